"""Make, combine and index arrays. NumPy itself works out views, on the elements' positions."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import I64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.operations.lifting import NotKnown, attempt, lower
from tilecode_rl.compiler.operations.sequences import item_at
from tilecode_rl.compiler.values.control_flow import fail_if, split, switch, throw
from tilecode_rl.compiler.values.loops import for_range
from tilecode_rl.compiler.values.memory import (
    add,
    address,
    copy_out,
    element,
    known_array,
    may_overwrite,
    new_array,
    set_element,
)
from tilecode_rl.compiler.values.merging import pick
from tilecode_rl.compiler.values.operands import integer, tag_of, test, to_i64
from tilecode_rl.compiler.values.scalars import by_kind, cast
from tilecode_rl.compiler.values.slots import count
from tilecode_rl.compiler.values.symbolic import (
    KINDS,
    SEQUENCES,
    Array,
    Box,
    DynamicArray,
    Number,
    Rows,
    Unknown,
    Value,
    Variant,
    kinds_of,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer

MOST_LENGTHS = 32  # An array whose length varies is translated once for each length up to this.


def as_array(t: Tracer, value: Value, kind: Any = None, copy: bool = False) -> Value:
    """`np.asarray(value, kind)`. The result may be a Variant between arrays, or Unknown."""
    if isinstance(value, Variant):
        return split(t, value, lambda option: as_array(t, option, kind, copy))
    if isinstance(value, DynamicArray):
        rows, length = value.array, to_i64(t, value.length())
        most = min(len(rows.positions), MOST_LENGTHS)
        return for_each_length(
            t, length, most, lambda n: as_array(t, view(rows, rows.positions[:n]), kind, copy)
        )
    if isinstance(value, Array) and kind in (None, value.kind) and not copy:
        return value
    with contextlib.suppress(NotKnown):
        return known_array(t, attempt(t, np.array, lower(t, value, {}), kind))
    if isinstance(value, Array):
        return converted(t, value, kind or value.kind)
    if isinstance(value, Rows) and not isinstance(t.read(value), Unknown):
        return for_each_length(
            t,
            count(t, value),
            value.extra or MOST_LENGTHS,
            lambda n: as_array(t, tuple(item_at(t, value, k) for k in range(n)), kind),
        )
    return _stacked(t, value, kind)


def leading(t: Tracer, array: Array, length: Value) -> Value:
    """`array[:length]`, for a length that is in range."""
    if isinstance(length, Unknown):
        return length
    if not isinstance(length, Number):
        return view(array, array.positions[:length])

    def row(k: Value) -> Value:
        found = view(
            array, array.positions[0], add(t, array.offset, to_i64(t, k), stride(array, 0))
        )
        return found if found.shape else element(t, found, 0)

    return DynamicArray(lambda: length, row, array=array)


def stride(array: Array, axis: int) -> int:
    steps = np.diff(array.positions, axis=axis)
    return int(steps.flat[0]) if steps.size else 0


def for_each_length(t: Tracer, length: Operand, most: int, build: Callable[[int], Value]) -> Value:
    if most > 4 * MOST_LENGTHS:
        return t.unknown("the length of this array varies")
    fail_if(
        t, test(t, "ugt", length, most), LimitError(f"an array of varying length is past {most}")
    )
    return switch(t, length, most + 1, build)


def _stacked(t: Tracer, value: Value, kind: Any) -> Value:
    parts = t.read(value) if isinstance(value, Box) and value.cls in SEQUENCES else value
    if isinstance(parts, Unknown):
        return replace(parts, may_be_shared=parts is value and parts.may_be_shared)
    if not kinds_of(value) and not isinstance(parts, tuple):
        return t.unknown(f"an array of {type_name(value)} is not modelled")
    is_scalar = not isinstance(parts, tuple)
    parts = [value] if is_scalar else [x if kinds_of(x) else as_array(t, x, kind) for x in parts]

    def with_option(k: int, option: Value) -> Value:
        return _stacked(t, (*parts[:k], option, *parts[k + 1 :]), kind)

    for k, part in enumerate(parts):
        if isinstance(part, Unknown):
            return part
        if isinstance(part, Variant):
            return split(t, part, functools.partial(with_option, k))
    shapes = {part.shape if isinstance(part, Array) else () for part in parts}
    if len(shapes) > 1:
        raise throw(t, ValueError("setting an array element with a sequence"))

    def build(kind: type) -> Value:
        array = new_array(t, (len(parts), *next(iter(shapes))), kind)
        for k, part in enumerate(parts):
            assign(t, view(array, array.positions[k]), part)
        return view(array, array.positions[0]) if is_scalar else array

    if kind:
        return build(kind)
    common: Value = np.False_
    for part in parts:
        sample = part.kind(0) if isinstance(part, Array) else part
        common = by_kind(t, _promoted, common, sample)
    return for_each_kind(t, common, lambda number: build(kinds_of(number)[0]))


def _promoted(case: Any, a: Value, b: Value) -> Value:
    return Number(0.0, (np.result_type(*kinds_of(a), *kinds_of(b)).type,))


def for_each_kind(t: Tracer, number: Value, function: Callable[[Value], Value]) -> Value:
    """Apply a function once for each type that a number may have."""
    kinds = kinds_of(number)
    if len(kinds) < 2:
        return function(number)
    index = pick(t, I64, tag_of(number), {KINDS.index(kind): k for k, kind in enumerate(kinds)})
    return switch(t, index, len(kinds), lambda k: function(Number(number.code, (kinds[k],))))


def view(array: Array, positions: Any, offset: Operand | None = None) -> Array:
    return Array(array.buffer, np.asarray(positions), array.offset if offset is None else offset)


def converted(t: Tracer, array: Array, kind: type) -> Value:
    """`array.astype(kind)`."""
    if isinstance(contents := t.read(array.buffer), Unknown):
        return replace(contents, may_be_shared=False)
    result = new_array(t, array.shape, kind)
    assign(t, result, array)
    return result


def assign(t: Tracer, target: Array, value: Value) -> None:
    """`target[...] = value`."""
    if isinstance(value, Variant):
        split(t, value, lambda option: assign(t, target, option))
        return
    size, kind = target.positions.size, target.kind
    if kinds_of(value) or isinstance(value, Unknown):
        if not isinstance(value, Unknown):
            value = cast(t, value, kind) if isinstance(value, Number) else attempt(t, kind, value)
        for_range(t, size, lambda k: set_element(t, target, k, value))
        return
    if not isinstance(value, Array):
        assign(t, target, as_array(t, value, kind))
        return
    if value.buffer is target.buffer:
        if value.offset is target.offset and np.array_equal(value.positions, target.positions):
            return
        assign(t, target, converted(t, value, kind))
        return
    positions = value.positions
    while positions.ndim > max(len(target.shape), 1) and len(positions) == 1:
        positions = positions[0]
    source = view(value, attempt(t, np.broadcast_to, positions, target.shape))
    if size > 8 and source.kind is kind and source.is_run and target.is_whole:
        if may_overwrite(t, target.buffer, t.read(source.buffer)):
            copy_out(t, source, address(t, target.buffer))
        return

    def move(k: Value) -> None:
        x = element(t, source, k)
        if not isinstance(x, Unknown):
            x = cast(t, x, kind, strict=False) if isinstance(x, Number) else x.astype(kind)
        set_element(t, target, k, x)

    for_range(t, size, move)


def elementwise(t: Tracer, function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a function of numbers across arrays, broadcast together."""
    partials = [x for x in operands if isinstance(x, DynamicArray)]
    if partials and all(_goes_with(partials[0], x) for x in operands):
        length, wholes = partials[0].length(), (getattr(x, "array", x) for x in operands)
        result = _elementwise(t, function, tuple(wholes), length)
        return split(t, result, lambda x: leading(t, x, length) if isinstance(x, Array) else x)
    return _elementwise(t, function, operands)


def _goes_with(partial: DynamicArray, other: Value) -> bool:
    if isinstance(other, DynamicArray):
        return other.length() is partial.length() and other.array.shape == partial.array.shape
    return bool(kinds_of(other)) or (
        isinstance(other, Array) and len(other.shape) < len(partial.array.shape)
    )


def _elementwise(
    t: Tracer, function: Callable[..., Value], operands: tuple[Value, ...], rows: Value = None
) -> Value:
    operands = tuple(x if kinds_of(x) else as_array(t, x) for x in operands)
    arrays = [x for x in operands if isinstance(x, Array)]
    for k, x in enumerate(operands):
        if isinstance(x, Array) and isinstance(t.read(x.buffer), Unknown):
            x = t.read(x.buffer)
        if isinstance(x, Unknown):
            return replace(x, may_be_shared=False)

        def again(x: Value, k: int = k) -> Value:
            return _elementwise(t, function, (*operands[:k], x, *operands[k + 1 :]), rows)

        if isinstance(x, Variant):
            return split(t, x, again)
        if len(kinds_of(x)) > 1 and arrays and any(a.kind is not np.float64 for a in arrays):
            return for_each_kind(t, x, again)
    shape = attempt(t, np.broadcast_shapes, *(array.shape for array in arrays))
    spread = [
        view(x, np.broadcast_to(x.positions, shape)) if isinstance(x, Array) else x
        for x in operands
    ]

    def at(k: Value) -> Value:
        return function(*(element(t, x, k) if isinstance(x, Array) else x for x in spread))

    if not shape:
        return at(0)
    if 0 in shape:
        first = function(*(x.kind(1) if isinstance(x, Array) else x for x in operands))
    else:
        first = at(0)
    if isinstance(first, Unknown):
        return first
    result = new_array(t, shape, np.result_type(*kinds_of(first)).type)

    def fill(k: Value) -> None:
        assign(t, view(result, 0, to_i64(t, k)), first if isinstance(k, int) and k == 0 else at(k))

    size = result.positions.size
    for_range(
        t, size if rows is None else integer(add(t, 0, to_i64(t, rows), size // shape[0])), fill
    )
    return result
