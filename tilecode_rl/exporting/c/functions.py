"""A header's functions: one step of the model, part by part, and those that call it."""

import itertools

import numpy as np

from tilecode_rl.exporting.c.compact import compact_sums
from tilecode_rl.exporting.c.heads import HeadNames, head_code
from tilecode_rl.exporting.c.inputs import BITS, check, converted, familiar_function
from tilecode_rl.exporting.c.stages import StageNames, linear_code, stage_code
from tilecode_rl.exporting.c.tables import table_sums
from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.exporting.compact import CompactTable
from tilecode_rl.exporting.interface import Interface
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.mixing import Mixing

_FLOAT_TILES = 2**10  # Past this many tiles from 0, a float no longer places a point well.
_NEEDS_DOUBLE = """
/* A 32-bit double, such as AVR's, would find other tiles. Export with max_bytes instead. */
typedef char @_needs_a_64_bit_double[sizeof(double) >= 8 ? 1 : -1];
"""
_STATE = """
typedef struct {{
{cells}    uint8_t started;
}} @_state;

static inline void @_reset(@_state *state)
{{
    for (unsigned i = 0; i < sizeof *state; i++)
        ((unsigned char *)state)[i] = 0;
}}
"""


def signatures(model: Model, interface: Interface) -> list[str]:
    """The functions that act: those with no state first, and of each pair, that with no mask."""
    verbs = [("act" if interface.acts else "predict", ""), ("step", "@_state *state, ")]
    masks = [("", ""), ("_masked", "const uint8_t *mask, ")][: 1 + model.uses_action_masks]
    return [
        f"int @_{verb}{suffix}({state}const float *observation, {mask}float *{interface.output})"
        for verb, state in verbs[bool(model.state_size) :]
        for suffix, mask in masks
    ]


def functions(model: Model, interface: Interface) -> tuple[str, int]:
    """The tables and the functions, and the bytes of those that acting needs."""
    is_compact = any(isinstance(table, CompactTable) for table in model.tables)
    float_suffices = is_compact or _float_suffices(model, interface)
    is_quantised = any(table.weights.dtype.kind == "i" for table in model.tables)
    source = Source(single=is_quantised and float_suffices)
    helpers, body = _step(source, model, interface, is_compact)
    if source.f and not is_compact:  # The estimates are for doubles, which take longer code.
        source.code_bytes = source.code_bytes * 4 // 5
    nbytes, listed = source.nbytes, signatures(model, interface)
    core = listed.pop(int(model.uses_action_masks))
    cells = f"    @_real cells[{model.state_size}];\n" if model.state_size else ""
    parts = [
        f"\ntypedef {'float' if source.f else 'double'} @_real;\n",
        "" if float_suffices else _NEEDS_DOUBLE,
        _STATE.format(cells=cells),
        BITS,
        helpers,
        f"\nstatic inline {core}\n{{\n{body}    return 0;\n}}\n",
        *(_forwarding(each, core, interface.output) for each in listed),
        familiar_function(source, interface),
    ]
    return source.declarations() + "".join(parts), nbytes


def _forwarding(signature: str, core: str, output: str) -> str:
    """A function that leaves the work to the core, with or without its state and its mask."""
    state, unused = "state, " * ("*state" in core), "*state" in signature and "*state" not in core
    mask = ("mask, " if "*mask" in signature else "0, ") * ("*mask" in core)
    call = f"{core[4 : core.index('(')]}({state}observation, {mask}{output})"
    body = "    (void)state;\n" * unused + f"    return {call};\n"
    return f"\nstatic inline {signature}\n{{\n{body}}}\n"


def _step(source: Source, model: Model, interface: Interface, is_compact: bool) -> tuple[str, str]:
    """Helper functions, and the statements of one step."""
    conversions, output, updating = interface.conversions, interface.output, ""
    body = ""
    if conversions.observation:
        body = block("float converted[@_OBSERVATION_SIZE];", 1)
        body += converted(source, conversions.observation, "observation", "converted")
        body += block("observation = converted;", 1)
    body += check(source, interface.domain)
    if is_compact:
        helpers, sums = compact_sums(source, model)
        body, inputs = body + sums, "places"
    else:
        inputs, first_cell = "observation", 0
        for n, stage in enumerate(model.stages):
            width, count = map(len, model.signal_names[n : n + 2])
            names = StageNames(n, inputs, width, f"inputs_{n}", first_cell, output)
            reading, update = stage_code(stage, source, names)
            body += block(f"@_real {names.outputs}[{count}];", 1) + reading
            inputs, first_cell = names.outputs, first_cell + stage.state_size
            updating += update
        helpers, sums = table_sums(source, model, inputs)
        body += sums
    if model.linear:
        body += linear_code(model.linear, source, inputs)
    body += _heads(source, model, output) + updating
    if model.state_size:
        body += block("state->started = 1;", 1)
    if conversions.action:
        body += converted(source, conversions.action, output, output)
    return helpers, body


def _heads(source: Source, model: Model, output: str) -> str:
    """All choices come before any writing, since one may fail."""
    firsts = itertools.accumulate([0, *(head.n_outputs for head in model.heads)])
    parts = []
    for n, (head, first) in enumerate(zip(model.heads, firsts, strict=False)):
        shifts = model.mask_shifts[first:] if model.uses_action_masks else None
        parts.append(head_code(head, source, HeadNames(n, output, first, shifts)))
    return "".join(itertools.chain(*zip(*parts, strict=True)))


def _float_suffices(model: Model, interface: Interface) -> bool:
    """Whether 32-bit arithmetic finds nearly the same tiles, and can hold the sums."""
    if model.state_size or model.linear:  # Slopes and gains rest on small differences.
        reach, span = np.abs(interface.familiar).max(axis=0), np.ptp(interface.familiar, axis=0)
        if ((reach > _FLOAT_TILES * span) & (span > 0)).any():
            return False
    cancelled = np.zeros(len(model.signal_names[-1]))
    if model.stages and isinstance(stage := model.stages[-1], Mixing):
        cancelled[-stage.matrix.shape[1] :] = np.abs(stage.centre) @ np.abs(stage.matrix)
    for table in model.tables:
        axes = table.grid.axes[np.unique(table.records[1]["axis"])]
        reach = np.maximum(np.abs(axes["low"]), np.abs(axes["high"])) + cancelled[axes["source"]]
        finest = np.where(axes["discrete"], 2.0**13, axes["span"] / axes["tiles"])
        largest = (np.abs(table.weights).max(axis=0) * table.scale).max()
        if not ((reach < _FLOAT_TILES * finest).all() and largest < 1e30):
            return False
    return True
