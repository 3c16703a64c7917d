"""Make one value out of several, of which a run-time index picks one.

This serves the end of a branch and an index into a list alike.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import F64, I64, POINTER, Operand, Register
from tilecode_rl.compiler.values.operands import tag_of, to_f64, to_i64
from tilecode_rl.compiler.values.symbolic import (
    EXACT,
    IN_MEMORY,
    MISSING,
    REALS,
    Array,
    ArrayBuffer,
    Box,
    Handle,
    Method,
    Number,
    RandomStream,
    Unknown,
    Value,
    Variant,
    in_order,
    kinds_of,
    options_of,
    retuple,
    same,
)
from tilecode_rl.compiler.values.tracer import Tracer

_LONGEST_CHAIN = 6


def select(
    t: Tracer,
    index: Any,
    values: Sequence[Value],
    unaliased: Collection[Box] = (),
    gaps: bool = False,
) -> Value:
    """`values[index]`, for an operand or Unknown. With `gaps`, None marks an entry never named."""
    cases = {k: value for k, value in enumerate(values) if not (gaps and value is None)}
    fact = t.facts.get(index)
    return cases[fact] if fact in cases else _select(t, index, cases, unaliased)


def pick(t: Tracer, type: str, index: Operand, operands: dict[int, Operand]) -> Operand:
    """The same for LLVM's operands."""
    code, (*others, (_, result)) = t.code, operands.items()
    others = [(k, operand) for k, operand in others if not same(operand, result)]
    constant = type != POINTER and not any(isinstance(x, Register) for x in operands.values())
    fits = constant and (type == F64 or all(abs(x) <= EXACT for x in operands.values()))  # type: ignore[arg-type]
    if fits and len(others) > _LONGEST_CHAIN:
        numbers = np.zeros(max(operands) + 1)
        numbers[list(operands)] = np.array(list(operands.values()))
        inside = code.compare("ult", index, len(numbers))
        address = code.shifted(code.module.table(numbers), code.choose(I64, inside, index, 0))
        found = code.load(F64, address)
        return found if type == F64 else code.compute(I64, "fptosi double {} to i64", found)
    for k, operand in others:
        result = code.choose(type, code.compare("eq", index, k), operand, result)
    return result


def _select(t: Tracer, index: Any, cases: dict[int, Value], unaliased: Collection[Box]) -> Value:
    first = next(iter(cases.values()))
    if all(same(first, value) for value in cases.values()):
        return first
    if unknowns := [value for value in cases.values() if isinstance(value, Unknown)]:
        return replace(unknowns[0], may_be_shared=not all(map(_is_private, cases.values())))
    families: dict[Any, dict[int, Value]] = {}
    for k, value in cases.items():
        for option in options_of(value):
            family = _family(t, option, unaliased)
            while k in families.get(family, ()):  # Two of one Variant's options stay apart.
                family = (family,)
            families.setdefault(family, {})[k] = option
    if len(families) == 1 and (isinstance(first, dict | tuple) or not isinstance(index, Unknown)):
        return _unite(t, index, cases, unaliased)
    if isinstance(index, Unknown):
        return replace(index, may_be_shared=not all(map(_is_private, cases.values())))
    positions = {
        (k, id(v)): n for n, group in enumerate(families.values()) for k, v in group.items()
    }
    tags: dict[int, Operand] = {}
    for k, value in cases.items():
        if isinstance(value, Variant):
            moved = {old: positions[k, id(option)] for old, option in enumerate(value.options)}
            stays = all(old == new for old, new in moved.items())
            tags[k] = value.tag if stays else pick(t, I64, value.tag, dict(moved))
        else:
            tags[k] = positions[k, id(value)]
    options = tuple(_unite(t, index, group, unaliased) for group in families.values())
    return Variant(pick(t, I64, index, tags), options)


def _is_private(value: Value) -> bool:
    if isinstance(value, Unknown):
        return not value.may_be_shared
    return not isinstance(value, Array | Box | Variant)


def _family(t: Tracer, value: Value, unaliased: Collection[Box]) -> Any:
    """Values of one family can be united with no tag to tell them apart."""
    if kinds_of(value):
        return Number
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, dict):
        return dict
    if isinstance(value, Handle):
        return value.pool, value.frozen
    if isinstance(value, Array) and value.buffer in unaliased and value.is_whole:
        if not value.buffer.in_slot and not isinstance(t.read(value.buffer), Unknown):
            return Array, value.kind, value.shape
    elif type(value) is Box and value in unaliased and value.extra is None:
        contents = t.read(value)
        if isinstance(contents, tuple):
            return Box, value.cls, len(contents), value.site
        if isinstance(contents, dict):
            return Box, value.cls, tuple(contents)
    return (type(value), value) if isinstance(value, str | Method | RandomStream) else id(value)


def _unite(t: Tracer, index: Any, cases: dict[int, Value], unaliased: Collection[Box]) -> Value:
    first = next(iter(cases.values()))
    if all(same(first, value) for value in cases.values()):
        return first
    if isinstance(first, tuple):
        columns = ({k: value[n] for k, value in cases.items()} for n in range(len(first)))
        return retuple(first, [_select(t, index, column, unaliased) for column in columns])
    if isinstance(first, dict):
        keys = {key: None for value in cases.values() for key in value}
        return {
            key: _select(t, index, {k: v.get(key, MISSING) for k, v in cases.items()}, unaliased)
            for key in keys
        }
    if isinstance(first, Array):
        address = pick(t, POINTER, index, {k: value.buffer.address for k, value in cases.items()})
        buffer = ArrayBuffer(
            first.kind, IN_MEMORY, t.code.block, size=first.buffer.size, address=address
        )
        return Array(buffer, first.positions)
    if isinstance(first, Handle):
        serials = {k: handle.serial for k, handle in cases.items()}
        return replace(first, defined_in=t.code.block, serial=pick(t, I64, index, serials))
    if isinstance(first, Box):
        contents = _select(t, index, {k: t.read(box) for k, box in cases.items()}, unaliased)
        return Box(first.cls, contents, t.code.block, site=first.site, pool_hint=first.pool_hint)
    kinds = in_order(kind for value in cases.values() for kind in kinds_of(value))
    type, convert = (F64, to_f64) if any(kind in REALS for kind in kinds) else (I64, to_i64)
    code = pick(t, type, index, {k: convert(t, value) for k, value in cases.items()})
    return Number(code, kinds, pick(t, I64, index, {k: tag_of(v) for k, v in cases.items()}))
