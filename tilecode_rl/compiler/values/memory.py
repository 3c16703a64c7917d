"""Arrays' elements in memory. Every type of element is held as a float64."""

import math
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import F64, I64, Operand
from tilecode_rl.compiler.values.merging import pick
from tilecode_rl.compiler.values.operands import to_i64
from tilecode_rl.compiler.values.scalars import loaded, storable
from tilecode_rl.compiler.values.symbolic import (
    EXACT,
    IN_MEMORY,
    Array,
    ArrayBuffer,
    Number,
    Unknown,
    Value,
    kind_of,
)
from tilecode_rl.compiler.values.tracer import MAX_NUMBERS, Tracer

_FOLLOWED = 4096  # Known writes into a larger array are not followed, since each copies it.


def address(t: Tracer, buffer: ArrayBuffer) -> Operand:
    if buffer.address is not None:
        return buffer.address
    if buffer in t.analysis.resident:
        offset = t.analysis.state.offset(buffer, buffer.size)
        return t.code.shifted(t.code.arguments["state"], offset)
    return t.analysis.module.table(buffer.initial, key=buffer)


def element_kind(numbers: Any) -> type | None:
    """The type of a real array's elements, if memory can hold them."""
    if numbers.dtype.kind not in "biuf" or type(numbers) is not np.ndarray:
        return None
    if numbers.dtype.kind != "f" and numbers.size and np.abs(numbers, dtype=float).max() >= EXACT:
        return None
    return kind_of(numbers.dtype.type(0))


def positions(shape: tuple[int, ...]) -> Any:
    return np.arange(math.prod(shape)).reshape(shape)


def strided(memory: Any, places: Any) -> Any:
    """The view of a real, flat array that has its elements at these evenly spaced places."""
    if places.size == 0:
        return places
    steps = [
        int(np.diff(places, axis=k).flat[0]) if n > 1 else 0 for k, n in enumerate(places.shape)
    ]
    strides = [step * memory.itemsize for step in steps]
    return np.ndarray(
        places.shape, memory.dtype, memory, int(places.flat[0]) * memory.itemsize, strides
    )


def new_array(t: Tracer, shape: tuple[int, ...], kind: type) -> Array:
    """An array that the caller has yet to fill."""
    size = math.prod(shape)
    if size > MAX_NUMBERS:
        raise t.refusal(f"this array passes the limit of {MAX_NUMBERS:,} numbers")
    buffer = ArrayBuffer(kind, IN_MEMORY, t.code.block, size=size, address=t.allocate(size))
    return Array(buffer, positions(shape))


def known_array(t: Tracer, numbers: Any) -> Value:
    """A new array with these contents."""
    if (kind := element_kind(numbers)) is None:
        return t.unknown(f"arrays of {numbers.dtype} are not modelled")
    array = new_array(t, numbers.shape, kind)
    array.buffer.initial = flat = numbers.flatten()
    start = address(t, array.buffer)
    if flat.size <= 16:
        for k, number in enumerate(flat):
            t.code.store(F64, float(number), t.code.shifted(start, k))
    else:
        zeros = not any(flat.tobytes())
        t.code.copy(None if zeros else t.analysis.module.table(flat), start, flat.size)
    return array


def known_contents(t: Tracer, array: Array) -> Any:
    """The real ndarray, or None if it is not known."""
    contents = t.read(array.buffer)
    if isinstance(contents, np.ndarray) and isinstance(array.offset, int):
        return np.asarray(contents[array.positions + array.offset])
    return None


def element(t: Tracer, array: Array, index: Value) -> Value:
    """The element at a flat index, which the caller knows to be in range."""
    contents, position = t.read(array.buffer), _position(t, array, index)
    if isinstance(contents, Unknown):
        return contents
    if isinstance(contents, np.ndarray) and isinstance(position, int):
        return contents[position]
    pointer = t.code.shifted(address(t, array.buffer), position)
    return loaded(t, t.code.load(F64, pointer), (array.kind,))


def set_element(t: Tracer, array: Array, index: Value, value: Value) -> None:
    """Store a number of the array's own type."""
    buffer, contents, position = array.buffer, t.read(array.buffer), _position(t, array, index)
    if not may_overwrite(t, buffer, value):
        return
    t.code.store(F64, storable(t, value), t.code.shifted(address(t, buffer), position))
    if not isinstance(position, int) or isinstance(value, Number):
        return
    if isinstance(contents, np.ndarray) and buffer.defined_in and buffer.size <= _FOLLOWED:
        t.store[buffer] = changed = contents.copy()
        changed[position] = value


def may_overwrite(t: Tracer, buffer: ArrayBuffer, value: Value = None) -> bool:
    """Prepare for a write. False if the contents are unknown from now on, so that it is idle."""
    for cause in (t.read(buffer), value, *t.taints.values()):
        if isinstance(cause, Unknown):
            t.write(buffer, cause)
            return False
    t.write(buffer, IN_MEMORY)
    if buffer.defined_in is None and buffer not in t.analysis.resident:
        t.analysis.resident[buffer], buffer.initial = buffer.initial, IN_MEMORY
        t.analysis.changed = True
    return True


def copy_out(t: Tracer, array: Array, target: Operand) -> None:
    """Write the elements, in order, at an address."""
    code, start, size = t.code, address(t, array.buffer), array.positions.size
    if size > 8 and array.is_run:
        code.copy(code.shifted(start, _position(t, array, 0)), target, size)
        return
    for k in range(size):
        t.check_size()
        number = code.load(F64, code.shifted(start, _position(t, array, k)))
        code.store(F64, number, code.shifted(target, k))


def add(t: Tracer, a: Operand, b: Operand, times: int = 1) -> Operand:
    """`a + b * times`, for offsets."""
    if isinstance(b, int):
        b *= times
    elif times != 1:
        b = t.code.integer("mul", b, times)
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else t.code.integer("add", a, b)


def _position(t: Tracer, array: Array, index: Value) -> Operand:
    flat, at = array.positions.flat, to_i64(t, index)
    if isinstance(at, int):
        return add(t, array.offset, int(flat[at]))
    steps = np.unique(np.diff(array.positions.ravel()))
    if len(steps) == 1:
        return add(t, add(t, array.offset, int(flat[0])), at, int(steps[0]))
    return add(t, array.offset, pick(t, I64, at, dict(enumerate(map(int, flat))) or {0: 0}))
