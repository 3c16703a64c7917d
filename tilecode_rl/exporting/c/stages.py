"""The C for each kind of stage, and for the linear term."""

import functools
from typing import NamedTuple

import numpy as np

from tilecode_rl.exporting.c.text import Source, block, plus
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.stages.memory import ACTION, CELL, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.stages.stage import Stage


class StageNames(NamedTuple):
    """C's names for the arrays around one stage. Its tables' names end in its `number`."""

    number: int
    inputs: str
    n_inputs: int
    outputs: str  # Declared already.
    first_cell: int  # Where its part of `state->cells` starts.
    action: str


@functools.singledispatch
def stage_code(stage: Stage, source: Source, names: StageNames) -> tuple[str, str]:
    """Statements that fill the outputs, and statements that follow the choice of the action."""
    raise ValueError(f"A stage of kind {type(stage).__name__} cannot be written as C.")


@stage_code.register
def _mixing(stage: Mixing, source: Source, names: StageNames) -> tuple[str, str]:
    source.code_bytes += 120
    (width, count), n, text = stage.matrix.shape, names.number, _copied(stage, source, names)
    centred, outputs = f"(@_real){names.inputs}[j]", names.outputs
    if stage.centre.any():
        centred = f"({centred} - {source.real_entry(f'centre_{n}', stage.centre, 'j')})"
    gains = stage.matrix.diagonal()
    if not stage.appended and np.array_equal(stage.matrix, np.diag(gains)):
        text += f"""
        for (int32_t j = 0; j < {count}; j++)
            {outputs}[j] = {centred} * {source.real_entry(f"gain_{n}", gains, "j")};"""
        return block(text, 1), ""
    matrix = source.real_entry(f"matrix_{n}", stage.matrix, f"j * {count} + k")
    text += f"""
        for (int32_t k = 0; k < {count}; k++) {{
            @_real total = 0;
            for (int32_t j = 0; j < {width}; j++)
                total += {centred} * {matrix};
            {outputs}[{plus("k", width * stage.appended)}] = total;
        }}"""
    return block(text, 1), ""


@stage_code.register
def _memory(stage: Memory, source: Source, names: StageNames) -> tuple[str, str]:
    source.code_bytes += 190
    n, count, outputs = names.number, stage.state_size, names.outputs
    cell = f"state->cells[{plus('i', names.first_cell)}]"
    at = source.entry(f"source_{n}", stage.sources + names.n_inputs * (stage.kinds == CELL), "i")
    follows = source.entry(f"starts_at_source_{n}", np.isnan(stage.starts), "i")
    start = source.real_entry(f"start_{n}", np.nan_to_num(stage.starts), "i")
    reading = f"""{_copied(stage, source, names)}
        for (int32_t i = 0; i < {count}; i++) {{
            if (!state->started)
                {cell} = {follows} ? {outputs}[{at}] : {start};
            {outputs}[{names.n_inputs} + i] = {cell};
        }}"""
    acts = source.entry(f"from_action_{n}", stage.kinds == ACTION, "i")
    updating = f"""
        for (int32_t i = 0; i < {count}; i++) {{
            int32_t at = {at};
            @_real source = {acts} ? (@_real){names.action}[at] : {outputs}[at];
            {cell} += {source.real_entry(f"rate_{n}", stage.rates, "i")} * (source - {cell});
        }}"""
    return block(reading, 1), block(updating, 1)


def _copied(stage: Stage, source: Source, names: StageNames) -> str:
    if not stage.keeps_inputs:
        return ""
    source.code_bytes += 24
    return f"""
        for (int32_t j = 0; j < {names.n_inputs}; j++)
            {names.outputs}[j] = (@_real){names.inputs}[j];"""


def linear_code(term: LinearTerm, source: Source, inputs: str) -> str:
    """Statements that add the term to `sums[]`."""
    source.code_bytes += 56
    width, count = term.weights.shape
    gains = source.real_entry("gains", term.weights, f"j * {count} + k")
    text = f"""
        for (int32_t k = 0; k < {count}; k++) {{
            @_real total = {source.real_entry("bias", term.bias, "k")};
            for (int32_t j = 0; j < {width}; j++)
                total += (@_real){inputs}[j] * {gains};
            sums[k] += total;
        }}"""
    return block(text, 1)
