"""Make one value out of several, of which a run-time index picks one.

This serves the end of a branch and an index into a list alike.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl.compiler.emitting import FLAG, POINTER, REAL, WHOLE, Operand, Register
from tilecode_rl.compiler.registers import real, tag_of, whole
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import (
    EXACT,
    IN_MEMORY,
    MISSING,
    REALS,
    Array,
    Box,
    Buffer,
    Choice,
    Handle,
    Method,
    Number,
    Stream,
    Unknown,
    Value,
    in_order,
    kinds_of,
    retuple,
    same,
)

_LONGEST_CHAIN = 6


def select(
    t: Trace, index: Any, values: Sequence[Value], lone: Collection[Box] = (), gaps: bool = False
) -> Value:
    """`values[index]`, for an operand or Unknown. With `gaps`, None marks an entry never named."""
    cases = {k: value for k, value in enumerate(values) if not (gaps and value is None)}
    fact = t.facts.get(index)
    return cases[fact] if fact in cases else _select(t, index, cases, lone)


def pick(t: Trace, type: str, index: Operand, operands: dict[int, Operand]) -> Operand:
    """The same for LLVM's operands."""
    code, (*others, (_, result)) = t.code, operands.items()
    others = [(k, operand) for k, operand in others if not same(operand, result)]
    constant = type != POINTER and not any(isinstance(x, Register) for x in operands.values())
    fits = constant and (type == REAL or all(abs(x) <= EXACT for x in operands.values()))  # type: ignore[arg-type]
    if fits and len(others) > _LONGEST_CHAIN:
        numbers = np.zeros(max(operands) + 1)
        numbers[list(operands)] = np.array(list(operands.values()))
        inside = code.compute(FLAG, "icmp ult i64 {}, {}", index, len(numbers))
        address = code.shifted(code.module.table(numbers), code.choose(WHOLE, inside, index, 0))
        found = code.load(REAL, address)
        return found if type == REAL else code.compute(WHOLE, "fptosi double {} to i64", found)
    for k, operand in others:
        result = code.choose(
            type, code.compute(FLAG, "icmp eq i64 {}, {}", index, k), operand, result
        )
    return result


def _select(t: Trace, index: Any, cases: dict[int, Value], lone: Collection[Box]) -> Value:
    first = next(iter(cases.values()))
    if all(same(first, value) for value in cases.values()):
        return first
    if unknowns := [value for value in cases.values() if isinstance(value, Unknown)]:
        return replace(unknowns[0], may_be_shared=not all(map(_is_private, cases.values())))
    families: dict[Any, dict[int, Value]] = {}
    for k, value in cases.items():
        for option in value.options if isinstance(value, Choice) else (value,):
            family = _family(t, option, lone)
            while k in families.get(family, ()):  # Two of one Choice's options stay apart.
                family = (family,)
            families.setdefault(family, {})[k] = option
    if len(families) == 1 and (isinstance(first, dict | tuple) or not isinstance(index, Unknown)):
        return _unite(t, index, cases, lone)
    if isinstance(index, Unknown):
        return replace(index, may_be_shared=not all(map(_is_private, cases.values())))
    positions = {
        (k, id(v)): n for n, group in enumerate(families.values()) for k, v in group.items()
    }
    tags: dict[int, Operand] = {}
    for k, value in cases.items():
        if isinstance(value, Choice):
            moved = {old: positions[k, id(option)] for old, option in enumerate(value.options)}
            stays = all(old == new for old, new in moved.items())
            tags[k] = value.tag if stays else pick(t, WHOLE, value.tag, dict(moved))
        else:
            tags[k] = positions[k, id(value)]
    options = tuple(_unite(t, index, group, lone) for group in families.values())
    return Choice(pick(t, WHOLE, index, tags), options)


def _is_private(value: Value) -> bool:
    if isinstance(value, Unknown):
        return not value.may_be_shared
    return not isinstance(value, Array | Box | Choice)


def _family(t: Trace, value: Value, lone: Collection[Box]) -> Any:
    """Values of one family can be united with no tag to tell them apart."""
    if kinds_of(value):
        return Number
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, dict):
        return dict
    if isinstance(value, Handle):
        return value.pool, value.frozen
    if isinstance(value, Array) and value.buffer in lone and value.is_whole:
        if not value.buffer.is_home and not isinstance(t.read(value.buffer), Unknown):
            return Array, value.kind, value.shape
    elif type(value) is Box and value in lone and value.extra is None:
        contents = t.read(value)
        if isinstance(contents, tuple):
            return Box, value.cls, len(contents), value.site
        if isinstance(contents, dict):
            return Box, value.cls, tuple(contents)
    return (type(value), value) if isinstance(value, str | Method | Stream) else id(value)


def _unite(t: Trace, index: Any, cases: dict[int, Value], lone: Collection[Box]) -> Value:
    first = next(iter(cases.values()))
    if all(same(first, value) for value in cases.values()):
        return first
    if isinstance(first, tuple):
        columns = ({k: value[n] for k, value in cases.items()} for n in range(len(first)))
        return retuple(first, [_select(t, index, column, lone) for column in columns])
    if isinstance(first, dict):
        keys = {key: None for value in cases.values() for key in value}
        return {
            key: _select(t, index, {k: v.get(key, MISSING) for k, v in cases.items()}, lone)
            for key in keys
        }
    if isinstance(first, Array):
        address = pick(t, POINTER, index, {k: value.buffer.address for k, value in cases.items()})
        buffer = Buffer(
            first.kind, IN_MEMORY, t.code.block, size=first.buffer.size, address=address
        )
        return Array(buffer, first.positions)
    if isinstance(first, Handle):
        serials = {k: handle.serial for k, handle in cases.items()}
        return replace(first, born=t.code.block, serial=pick(t, WHOLE, index, serials))
    if isinstance(first, Box):
        contents = _select(t, index, {k: t.read(box) for k, box in cases.items()}, lone)
        return Box(first.cls, contents, t.code.block, site=first.site, maker=first.maker)
    kinds = in_order(kind for value in cases.values() for kind in kinds_of(value))
    type, convert = (REAL, real) if any(kind in REALS for kind in kinds) else (WHOLE, whole)
    code = pick(t, type, index, {k: convert(t, value) for k, value in cases.items()})
    return Number(code, kinds, pick(t, WHOLE, index, {k: tag_of(v) for k, v in cases.items()}))
