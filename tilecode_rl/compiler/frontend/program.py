"""Translate `reset` and `step` again and again, until the state's layout reaches a fixed point."""

import contextlib
import inspect
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl.compiler.backend.ir import F64, I64, OUTCOME_SIZE, Module
from tilecode_rl.compiler.backend.journal import Journal
from tilecode_rl.compiler.backend.machine_code import MachineCode, assemble
from tilecode_rl.compiler.errors import Location
from tilecode_rl.compiler.frontend.calls import Interpreter
from tilecode_rl.compiler.library import load_library
from tilecode_rl.compiler.operations import sequences
from tilecode_rl.compiler.operations.arrays import as_array, converted
from tilecode_rl.compiler.operations.attributes import get_attribute
from tilecode_rl.compiler.operations.indexing import get_item
from tilecode_rl.compiler.operations.iteration import unpack
from tilecode_rl.compiler.operations.lifting import lift
from tilecode_rl.compiler.operations.mappings import look_up
from tilecode_rl.compiler.operations.operators import truth
from tilecode_rl.compiler.values.control_flow import fail_if, split, throw
from tilecode_rl.compiler.values.memory import address, copy_out, element, positions
from tilecode_rl.compiler.values.operands import test, to_f64, to_i64
from tilecode_rl.compiler.values.slots import Contents, SlotMemory
from tilecode_rl.compiler.values.symbolic import (
    IN_MEMORY,
    MISSING,
    Array,
    ArrayBuffer,
    Box,
    Number,
    Rows,
    Unknown,
    Value,
)
from tilecode_rl.compiler.values.tracer import Analysis, Offsets, Refusal, Tracer, Unreachable
from tilecode_rl.envs.limits import layers_of
from tilecode_rl.model.masks import mask_size_of
from tilecode_rl.tiling.spaces import LEAVES, leaves_of

_MOST_PASSES = 40


@dataclass(eq=False)
class Program:
    """`first` resets the environment as it was found, `reset` as it was left, and `step` steps."""

    env: Any
    analysis: Analysis
    wants_mask: bool
    roots: dict[Box, Contents] = field(default_factory=dict)  # The real objects that change.
    functions: list[str] = field(default_factory=list)
    mask_source: Any = None  # "info", "observation", or the layer that has `action_masks`.

    @property
    def mask_size(self) -> int:
        return 0 if self.mask_source is None else mask_size_of(self.env.action_space)

    @property
    def observation_size(self) -> int:
        return sum(math.prod(leaf.shape) for _, leaf in leaves_of(self.env.observation_space))

    def assemble(self) -> MachineCode:
        found, action_size = self.analysis, math.prod(self.env.action_space.shape)
        journal = Journal.of(found.state.size, len(found.branches), action_size, found.scratch.size)
        # Saved states hash these names, so each must stay as it is, whatever its class is called.
        layout = [
            ("Buffer" if type(key) is ArrayBuffer else type(key).__name__, offset)
            for key, offset in found.state.offsets.items()
        ]
        return assemble(found.module, self.functions, found.failures, journal, layout)


class MaskRefusal(Exception):
    """Only the action mask cannot be translated."""


def trace_program(env: Any, private: set[int], hints: set[Any]) -> Program:
    """Translate an environment. Only the objects whose ids are `private` may be changed by it."""
    load_library()
    wants_mask, work = not isinstance(env.action_space, spaces.Box), 0
    while True:
        program = Program(env, Analysis(private, hints, work=work), wants_mask)
        try:
            with _deep_recursion():
                return _fixed_point(program)
        except Refusal as refusal:
            if refusal.hints <= hints:
                raise
            hints |= refusal.hints
        except MaskRefusal:
            wants_mask = False
        work = program.analysis.work


def flat_mask(source: Any, observation: Any, info: Any) -> Any:
    """The flat action mask. This is both translated and really called."""
    if isinstance(source, str):
        mask = (info if source == "info" else observation)["action_mask"]
    else:
        mask = source.action_masks()
    is_joined = isinstance(mask, tuple) and np.ndim(mask[0])
    return np.asarray(np.concatenate(mask) if is_joined else mask, np.bool_)


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each call or `elif` of the user's takes a score of the interpreter's own."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, 4000))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


def _fixed_point(program: Program) -> Program:
    analysis = program.analysis
    for _ in range(_MOST_PASSES):
        analysis.changed, analysis.failures, analysis.branches = False, [], {}
        analysis.module, analysis.state, analysis.scratch = Module(), Offsets(), Offsets()
        analysis.state.offset("fingerprint")
        for rows in (buffer for buffer in analysis.resident if isinstance(buffer, Rows)):
            rows.size = analysis.items[rows.site].size
        traces = [_function(program, name) for name in ("first", "reset", "step")]
        if not analysis.changed:
            program.functions = [t.code.text() for t in traces]
            return program
    raise traces[-1].refusal("what the environment keeps never settles into one form")


def _function(program: Program, name: str) -> Tracer:
    analysis, method = program.analysis, "step" if name == "step" else "reset"
    code = getattr(inspect.unwrap(getattr(program.env.unwrapped, method)), "__code__", None)
    place = (
        Location(code.co_filename, code.co_firstlineno, None) if code else Location(method, 0, None)
    )
    t = Interpreter(name, analysis, place)
    memory = SlotMemory(t, t.code.arguments["state"], analysis.state)
    try:
        if name == "first":
            _fill_resident(t)
        else:
            t.store |= {box: contents.read(memory) for box, contents in program.roots.items()}
        arguments = (_action(t, program.env.action_space),) if name == "step" else ()
        result = t.call(get_attribute(t, lift(t, program.env), method), *arguments)
        t.place = place
        split(t, result, lambda one: _write_result(t, program, method, one))
        _write_state(t, program, memory)
    except Unreachable:
        error, where = t.last_error or (None, place)
        raise Refusal(f"{method} always ends here, with {error!r}", where) from None
    except RecursionError:
        raise t.refusal("it nests too deeply") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise t.refusal("this use of it is not modelled") from error
    for word, taken in t.coverage.items():
        bits = t.code.compute(F64, "bitcast i64 {} to double", t.code.load(I64, taken))
        t.code.store(F64, bits, t.code.shifted(t.code.arguments["outcome"], OUTCOME_SIZE + word))
    t.code.finish(0)
    return t


def _fill_resident(t: Tracer) -> None:
    for buffer, start in list(t.analysis.resident.items()):
        if isinstance(buffer, Rows):
            sequences.fill(t, buffer, start)
        else:
            t.code.copy(t.analysis.module.table(start, key=buffer), address(t, buffer), buffer.size)


def _action(t: Tracer, space: Any) -> Value:
    row = t.code.arguments["action"]
    if isinstance(space, spaces.Discrete):
        return Number(to_i64(t, t.code.load(F64, row)), (int,))
    if not isinstance(space, LEAVES):
        raise t.refusal(f"an action space of type {type(space).__name__} is not modelled")
    shape = space.shape or ()
    buffer = ArrayBuffer(np.float64, IN_MEMORY, t.code.block, size=math.prod(shape), address=row)
    return converted(t, Array(buffer, positions(shape)), np.dtype(space.dtype.name).type)


def _write_result(t: Tracer, program: Program, method: str, result: Value) -> None:
    wanted = "(observation, info)"
    if method == "step":
        wanted = "(observation, reward, terminated, truncated, info)"
    is_sequence = isinstance(result, tuple | Box | Unknown)
    parts: tuple[Value, ...] = _needed(t, unpack(t, result)) if is_sequence else ()
    if len(parts) != wanted.count(",") + 1:
        raise throw(t, ValueError(f"{method} must return {wanted}"))
    at = 0
    for path, leaf in leaves_of(program.env.observation_space):
        part = parts[0]
        for key in path:
            part = get_item(t, part, key)
        _write_numbers(t, part, leaf.shape, at, "the observation")
        at += math.prod(leaf.shape)
    if method == "step":
        reward = to_f64(t, _needed(t, split(t, parts[1], lambda x: _one_number(t, x))))
        fail_if(
            t,
            test(t, "une", t.code.compute(F64, "fmul double {}, 0.0", reward), 0.0),
            ValueError("the reward is NaN or infinite"),
        )
        flags = [to_f64(t, _needed(t, truth(t, flag))) for flag in parts[2:4]]
        for k, number in enumerate((reward, *flags)):
            t.code.store(F64, number, t.code.shifted(t.code.arguments["outcome"], k))
    if program.wants_mask:
        try:
            _write_mask(t, program, parts[0], parts[-1], at)
        except (Refusal, Unreachable) as error:
            if isinstance(error, Refusal) and not error.hints <= t.analysis.hints:
                raise
            raise MaskRefusal from None


def _one_number(t: Tracer, x: Value) -> Value:
    return t.call(float, element(t, x, 0) if isinstance(x, Array) and x.positions.size == 1 else x)


def _write_mask(t: Tracer, program: Program, observation: Value, info: Value, at: int) -> None:
    if t.code.name == "first":
        program.mask_source = _mask_source(t, program.env, info)
    if program.mask_source is not None:
        mask = t.call(flat_mask, lift(t, program.mask_source), observation, info)
        _write_numbers(t, mask, (program.mask_size,), at, "the action mask")


def _mask_source(t: Tracer, env: Any, info: Value) -> Any:
    is_dict = getattr(info, "cls", None) is dict and not isinstance(t.read(info), Unknown)
    if is_dict and look_up(t, info, "action_mask") is not MISSING:
        return "info"
    for layer in layers_of(env):
        if hasattr(layer, "action_masks"):
            return layer
    space = env.observation_space
    return (
        "observation" if isinstance(space, spaces.Dict) and "action_mask" in space.spaces else None
    )


def _write_numbers(t: Tracer, value: Value, shape: tuple[int, ...], at: int, role: str) -> None:
    def write(array: Value) -> None:
        _needed(t, t.read(_needed(t, array).buffer))
        if array.positions.size != math.prod(shape):
            raise throw(
                t, ValueError(f"{role} has shape {array.shape}, where its space has {shape}")
            )
        copy_out(t, array, t.code.shifted(t.code.arguments["observation"], at))

    split(
        t,
        value,
        lambda x: split(t, as_array(t, x, None if isinstance(x, Array) else np.float64), write),
    )


def _needed(t: Tracer, value: Value) -> Value:
    if isinstance(value, Unknown):
        raise t.refusal(value)
    return value


def _write_state(t: Tracer, program: Program, memory: SlotMemory) -> None:
    for box, contents in list(t.store.items()):
        if box.defined_in is not None:
            continue
        if not isinstance(box, ArrayBuffer):
            if box not in program.roots:
                program.roots[box], memory.changed = Contents(box.initial), True
        elif isinstance(contents, Unknown) and not isinstance(box.initial, Unknown):
            box.initial, memory.changed = contents, True
    for box, root in program.roots.items():
        root.write(memory, box)
    t.analysis.changed |= memory.changed
    t.check_size()
