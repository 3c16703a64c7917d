"""Translate `reset` and `step` again and again, until the layout of the state settles."""

import contextlib
import inspect
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl.compiler import sequences
from tilecode_rl.compiler.arrays import as_array, converted
from tilecode_rl.compiler.attributes import get_attribute
from tilecode_rl.compiler.calls import Interpreter
from tilecode_rl.compiler.emitting import REAL, WHOLE, Module
from tilecode_rl.compiler.flow import fail_if, split, throw
from tilecode_rl.compiler.indexing import get_item
from tilecode_rl.compiler.iteration import unpack
from tilecode_rl.compiler.lifting import lift
from tilecode_rl.compiler.mappings import look_up
from tilecode_rl.compiler.memory import address, copy_out, element, positions
from tilecode_rl.compiler.models import load_models
from tilecode_rl.compiler.operators import truth
from tilecode_rl.compiler.registers import real, test, whole
from tilecode_rl.compiler.slots import Contents, Memory
from tilecode_rl.compiler.trace import Dead, Findings, Layout, Refusal, Trace
from tilecode_rl.compiler.values import (
    IN_MEMORY,
    MISSING,
    Array,
    Box,
    Buffer,
    Number,
    Place,
    Rows,
    Unknown,
    Value,
)

OUTCOME_SIZE = 3  # The reward and the two flags. Words of branches taken follow them.
_MOST_PASSES = 40
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(eq=False)
class Program:
    """`first` resets the environment as it was found, `reset` as it was left, and `step` steps."""

    env: Any
    findings: Findings
    wants_mask: bool
    roots: dict[Box, Contents] = field(default_factory=dict)  # The real objects that change.
    functions: list[str] = field(default_factory=list)
    mask_source: Any = None  # "info", or the layer that has `action_masks`.

    @property
    def mask_size(self) -> int:
        return 0 if self.mask_source is None else int(self.env.action_space.n)

    @property
    def observation_size(self) -> int:
        return sum(math.prod(leaf.shape) for _, leaf in leaves(self.env.observation_space))


class MaskRefusal(Exception):
    """Only the action mask cannot be translated."""


def trace_program(env: Any, private: set[int], hints: set[Any]) -> Program:
    """Translate an environment. Only the objects whose ids are `private` may be changed by it."""
    load_models()
    wants_mask, work = isinstance(env.action_space, spaces.Discrete), 0
    while True:
        program = Program(env, Findings(private, hints, work=work), wants_mask)
        try:
            with _deep_recursion():
                return _settle(program)
        except Refusal as refusal:
            if refusal.hints <= hints:
                raise
            hints |= refusal.hints
        except MaskRefusal:
            wants_mask = False
        work = program.findings.work


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The parts of a space, in the order that agents flatten them."""
    if isinstance(space, _LEAVES):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        raise ValueError(f"Cannot compile an environment with a {type(space).__name__} space.")


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each call or `elif` of the user's takes a score of the interpreter's own."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, 4000))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


def _settle(program: Program) -> Program:
    findings = program.findings
    for _ in range(_MOST_PASSES):
        findings.changed, findings.failures, findings.branches = False, [], {}
        findings.module, findings.state, findings.scratch = Module(), Layout(), Layout()
        findings.state.offset("fingerprint")
        for rows in (home for home in findings.homes if isinstance(home, Rows)):
            rows.size = findings.items[rows.site].size
        traces = [_function(program, name) for name in ("first", "reset", "step")]
        if not findings.changed:
            program.functions = [t.code.text() for t in traces]
            return program
    raise traces[-1].refusal("what the environment keeps never settles into one form")


def _function(program: Program, name: str) -> Trace:
    findings, method = program.findings, "step" if name == "step" else "reset"
    code = getattr(inspect.unwrap(getattr(program.env.unwrapped, method)), "__code__", None)
    place = Place(code.co_filename, code.co_firstlineno, None) if code else Place(method, 0, None)
    t = Interpreter(name, findings, place)
    memory = Memory(t, t.code.arguments["state"], findings.state, lambda box: box.born is None)
    try:
        if name == "first":
            _fill_homes(t)
        else:
            t.store |= {box: contents.read(memory) for box, contents in program.roots.items()}
        arguments = (_action(t, program.env.action_space),) if name == "step" else ()
        result = t.call(get_attribute(t, lift(t, program.env), method), *arguments)
        t.place = place
        split(t, result, lambda one: _write_result(t, program, method, one))
        _write_state(t, program, memory)
    except Dead:
        error, where = t.last_error or (None, place)
        raise Refusal(f"{method} always ends here, with {error!r}", where) from None
    except RecursionError:
        raise t.refusal("it nests too deeply") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise t.refusal("this use of it is not modelled") from error
    for word, taken in t.coverage.items():
        bits = t.code.compute(REAL, "bitcast i64 {} to double", t.code.load(WHOLE, taken))
        t.code.store(REAL, bits, t.code.shifted(t.code.arguments["outcome"], OUTCOME_SIZE + word))
    t.code.finish(0)
    return t


def _fill_homes(t: Trace) -> None:
    for buffer, start in list(t.findings.homes.items()):
        if isinstance(buffer, Rows):
            sequences.fill(t, buffer, start)
        else:
            t.code.copy(t.findings.module.table(start, key=buffer), address(t, buffer), buffer.size)


def _action(t: Trace, space: Any) -> Value:
    row = t.code.arguments["action"]
    if isinstance(space, spaces.Discrete):
        return Number(whole(t, t.code.load(REAL, row)), (int,))
    if not isinstance(space, _LEAVES):
        raise t.refusal(f"an action space of type {type(space).__name__} is not modelled")
    shape = space.shape or ()
    buffer = Buffer(np.float64, IN_MEMORY, t.code.block, size=math.prod(shape), address=row)
    return converted(t, Array(buffer, positions(shape)), np.dtype(space.dtype.name).type)


def _write_result(t: Trace, program: Program, method: str, result: Value) -> None:
    wanted = "(observation, info)"
    if method == "step":
        wanted = "(observation, reward, terminated, truncated, info)"
    is_sequence = isinstance(result, tuple | Box | Unknown)
    parts: tuple[Value, ...] = _needed(t, unpack(t, result)) if is_sequence else ()
    if len(parts) != wanted.count(",") + 1:
        raise throw(t, ValueError(f"{method} must return {wanted}"))
    at = 0
    for path, leaf in leaves(program.env.observation_space):
        part = parts[0]
        for key in path:
            part = get_item(t, part, key)
        _write_numbers(t, part, leaf.shape, at, "the observation")
        at += math.prod(leaf.shape)
    if method == "step":
        reward = real(t, _needed(t, split(t, parts[1], lambda x: _one_number(t, x))))
        fail_if(
            t,
            test(t, "une", t.code.compute(REAL, "fmul double {}, 0.0", reward), 0.0),
            ValueError("the reward is NaN or infinite"),
        )
        flags = [real(t, _needed(t, truth(t, flag))) for flag in parts[2:4]]
        for k, number in enumerate((reward, *flags)):
            t.code.store(REAL, number, t.code.shifted(t.code.arguments["outcome"], k))
    if program.wants_mask:
        try:
            _write_mask(t, program, parts[-1], at)
        except (Refusal, Dead) as error:
            if isinstance(error, Refusal) and not error.hints <= t.findings.hints:
                raise
            raise MaskRefusal from None


def _one_number(t: Trace, x: Value) -> Value:
    return t.call(float, element(t, x, 0) if isinstance(x, Array) and x.positions.size == 1 else x)


def _write_mask(t: Trace, program: Program, info: Value, at: int) -> None:
    if t.code.name == "first":
        layer = program.env
        while not hasattr(layer, "action_masks") and hasattr(layer, "env"):
            layer = layer.env
        program.mask_source = layer if hasattr(layer, "action_masks") else None
        if (
            getattr(info, "cls", None) is dict
            and not isinstance(t.read(info), Unknown)
            and look_up(t, info, "action_mask") is not MISSING
        ):
            program.mask_source = "info"
    if program.mask_source == "info":
        mask = get_item(t, info, "action_mask")
    elif program.mask_source is not None:
        mask = t.call(get_attribute(t, lift(t, program.mask_source), "action_masks"))
    else:
        return
    _write_numbers(t, as_array(t, mask, np.bool_), (program.mask_size,), at, "the action mask")


def _write_numbers(t: Trace, value: Value, shape: tuple[int, ...], at: int, role: str) -> None:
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


def _needed(t: Trace, value: Value) -> Value:
    if isinstance(value, Unknown):
        raise t.refusal(value)
    return value


def _write_state(t: Trace, program: Program, memory: Memory) -> None:
    for box, contents in list(t.store.items()):
        if box.born is not None:
            continue
        if not isinstance(box, Buffer):
            if box not in program.roots:
                program.roots[box], memory.changed = Contents(box.initial), True
        elif isinstance(contents, Unknown) and not isinstance(box.initial, Unknown):
            box.initial, memory.changed = contents, True
    for box, root in program.roots.items():
        root.write(memory, box)
    t.findings.changed |= memory.changed
    t.check_size()
