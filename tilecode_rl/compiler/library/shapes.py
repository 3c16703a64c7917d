"""NumPy's ways to make, view, join and index arrays."""

import math
import operator
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.python import unknown
from tilecode_rl.compiler.operations import arrays
from tilecode_rl.compiler.operations.arrays import as_array, view
from tilecode_rl.compiler.operations.lifting import attempt, known
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.control_flow import split
from tilecode_rl.compiler.values.memory import strided
from tilecode_rl.compiler.values.symbolic import (
    Array,
    DynamicArray,
    Number,
    Unknown,
    Value,
    kind_of,
    kinds_of,
)
from tilecode_rl.compiler.values.tracer import Tracer

ARRAY = np.ndarray


def with_array(t: Tracer, value: Value, function: Any) -> Value:
    return split(t, as_array(t, value), lambda a: a if isinstance(a, Unknown) else function(a))


@intrinsic(np.asarray, np.asanyarray, fresh=False)
def _asarray(t: Tracer, a: Value, dtype: Value = None, *, copy: Value = False) -> Value:
    kind = (
        None if dtype is None else kind_of(attempt(t, np.dtype, known(t, dtype, "dtype")).type(0))
    )
    if dtype is not None and kind is None:
        return t.unknown(f"arrays of {np.dtype(dtype)} are not modelled", shared=True)
    return as_array(t, a, kind, bool(known(t, copy, "copy")))


implements(np.array, fresh=False)(
    lambda object, dtype=None, *, copy=True: _asarray(object, dtype, copy=copy)
)
implements(np.ascontiguousarray, fresh=False)(
    lambda a, dtype=None: np.atleast_1d(_asarray(a, dtype))
)
implements(np.copy)(lambda a: np.array(a))
implements(ARRAY.copy)(lambda a: np.array(a) if isinstance(a, ARRAY) else a)
implements(ARRAY.flatten)(lambda a: np.array(a).ravel())
implements(ARRAY.tolist)(lambda a: [row.tolist() for row in a] if a.ndim else a.item())


@implements(ARRAY.astype, fresh=False)
def _astype(a: Any, dtype: Any, *, copy: Any = True) -> Any:
    result = _asarray(np.asarray(a), dtype, copy=copy)
    return result if isinstance(a, ARRAY) else result[()]


@implements(ARRAY.item)
def _item(a: Any, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    x = a[index] if len(index) > 1 else flat(a)[index[0] if index else 0]
    return (
        float(x) if isinstance(x, np.floating) else bool(x) if isinstance(x, np.bool_) else int(x)
    )


@intrinsic("array.flat", fresh=False)
def flat(t: Tracer, a: Value) -> Value:
    """All the elements in a row, as a view even where NumPy would copy. Index it with numbers."""
    if isinstance(a, DynamicArray):
        rows = flat(t, a.array)
        return arrays.leading(
            t, rows, t.call(operator.mul, a.length(), rows.shape[0] // a.array.shape[0])
        )
    return with_array(t, a, lambda array: view(array, array.positions.ravel()))


def _register_view(real: Any) -> Any:
    @intrinsic(real, fresh=False)
    def viewed(t: Tracer, a: Value, *arguments: Value, **keywords: Value) -> Value:
        def apply(array: Array) -> Value:
            settings = known(
                t, (arguments, tuple(keywords.items())), f"an argument of {real.__name__}"
            )
            # NumPy copies or not by the strides, so it is asked about an array with the same ones.
            memory = np.arange(array.buffer.size)
            like = strided(memory, array.positions)
            result = attempt(t, real, like, *settings[0], **dict(settings[1]))

            def part(result: Any) -> Value:
                is_view = np.may_share_memory(result, memory) or not result.size
                moved = view(array, np.array(result))
                return moved if is_view else arrays.converted(t, moved, array.kind)

            return (
                t.call(list, tuple(map(part, result))) if isinstance(result, list) else part(result)
            )

        return with_array(t, a, apply)

    return viewed


# These only move elements about, so NumPy is run on the elements' positions.
for _name in ("reshape", "ravel", "squeeze", "transpose", "swapaxes", "repeat", "diagonal"):
    _register_view(getattr(ARRAY, _name))
    _register_view(getattr(np, _name))
for _real in (np.expand_dims, np.atleast_1d, np.atleast_2d, np.broadcast_to, np.moveaxis, np.tile):
    _register_view(_real)
for _mover in (np.flip, np.fliplr, np.flipud, np.split, np.array_split, np.delete):
    _register_view(_mover)
_rolled, _turned = _register_view(np.roll), _register_view(np.rot90)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if not is_run_time(shift):
        return _rolled(a, shift, axis)
    rows = flat(a) if axis is None else np.swapaxes(a, 0, axis)
    rows = rows[(np.arange(len(rows)) - shift) % len(rows)]
    return rows.reshape(np.shape(a)) if axis is None else np.swapaxes(rows, 0, axis)


@implements(np.rot90, fresh=False)
def _rot90(m: Any, k: Any = 1) -> Any:
    return (_turned(m, 0), _turned(m, 1), _turned(m, 2), _turned(m, 3))[k % 4]


is_run_time = intrinsic(pure=False)(lambda t, x: isinstance(x, Number))
implements("array.T", fresh=False)(lambda a: np.transpose(a))
implements("array.real", fresh=False)(lambda a: a)


@intrinsic("array.shape", np.shape, fresh=False)
def _shape(t: Tracer, a: Value) -> Value:
    if isinstance(a, DynamicArray):
        return a.length(), *a.array.shape[1:]
    return () if kinds_of(a) else with_array(t, a, lambda x: x.shape)


implements("array.ndim", np.ndim, fresh=False)(lambda a: len(np.shape(a)))
implements("array.size", np.size, fresh=False)(
    lambda a, axis=None: math.prod(np.shape(a)) if axis is None else np.shape(a)[axis]
)
implements(np.isscalar, fresh=False)(lambda x: isinstance(x, int | float | str | np.generic))
intrinsic("array.dtype", fresh=False)(
    lambda t, a: with_array(t, getattr(a, "array", a), lambda x: np.dtype(x.kind))
)


@intrinsic(np.empty, pure=False)
def _empty(t: Tracer, shape: Value, dtype: Value = float) -> Value:
    return t.call(np.zeros, known(t, shape, "the array's shape"), dtype)


implements(np.zeros, np.ones)(lambda shape, dtype=None: unknown("the size of this array varies"))


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = np.zeros(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.full(np.shape(a), fill_value, np.asarray(a).dtype if dtype is None else dtype)


implements(np.zeros_like, np.empty_like, fresh=False)(lambda a, dtype=None: _full_like(a, 0, dtype))
implements(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))


@impure(ARRAY.fill)
def _fill(a: Any, value: Any) -> None:
    a[...] = value


impure(np.copyto)(lambda target, source: _fill(target, source))


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50) -> Any:
    result = np.arange(num) * ((stop - start) / max(num - 1, 1)) + start
    if num > 1:
        result[-1] = stop
    return result


@implements(np.diag, fresh=False)
def _diag(v: Any) -> Any:
    v = np.asarray(v)
    return (
        np.diagonal(v) if v.ndim == 2 else np.where(np.eye(len(v), dtype=bool), v, v.dtype.type(0))
    )


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = [np.ravel(a) if axis is None else np.swapaxes(a, 0, axis) for a in arrays]
    kind = np.result_type(*[part.dtype for part in parts]) if dtype is None else dtype
    result, at = np.zeros((sum(len(part) for part in parts), *parts[0].shape[1:]), kind), 0
    for part in parts:
        if part.shape[1:] != result.shape[1:]:
            raise ValueError("all the input array dimensions must match")
        result[at : at + len(part)] = part
        at += len(part)
    return np.swapaxes(result, 0, axis).copy() if axis else result


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(a) for a in tup]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


implements(np.vstack)(lambda tup: np.concatenate([np.atleast_2d(a) for a in tup]))
implements(np.stack)(
    lambda arrays, axis=0: np.concatenate([np.expand_dims(a, axis) for a in arrays], axis)
)
implements(np.column_stack)(lambda tup: np.hstack([np.reshape(a, (len(a), -1)) for a in tup]))
implements(np.append)(lambda arr, values, axis=None: np.concatenate((arr, values), axis))
implements(np.take, ARRAY.take)(lambda a, indices: flat(a)[indices])


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any) -> Any:
    if not isinstance(obj, int | np.integer):
        return unknown("inserting at several places is not modelled")
    arr = np.ravel(arr)
    if not -len(arr) <= obj <= len(arr):
        raise IndexError("the index is out of bounds")
    return np.concatenate((arr[:obj], np.ravel(np.asarray(values).astype(arr.dtype)), arr[obj:]))


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" or np.ndim(constant_values):
        return unknown("this padding is not modelled")
    array = np.asarray(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    result = np.full(np.array(array.shape) + widths.sum(axis=1), constant_values, array.dtype)
    result[tuple(slice(w[0], w[0] + n) for w, n in zip(widths, array.shape, strict=True))] = array
    return result
