"""Indexing an array with a mask or with other arrays, and finding where a mask holds."""

import math
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.python import refuse, unknown
from tilecode_rl.compiler.library.shapes import flat
from tilecode_rl.compiler.operations import arrays
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.symbolic import DynamicArray

leading = intrinsic(pure=False)(lambda t, a, length: arrays.leading(t, a, length))
_for_each_form = intrinsic(pure=False)(lambda t, function, *values: t.call(function, *values))
_is_partial = intrinsic(pure=False)(lambda t, x: isinstance(x, DynamicArray))


def _is_mask(part: Any) -> Any:
    return (part if isinstance(part, np.ndarray) else np.asarray(part)).dtype == bool


def _is_basic(part: Any) -> Any:
    return part is None or part is ... or isinstance(part, slice)


def _indices(columns: Any) -> Any:
    """The shape that index arrays select, and a function from a flat place in it to an index."""
    shape = np.broadcast_shapes(*[column.shape for column in columns])
    spread = [flat(np.broadcast_to(column, shape)) for column in columns]
    return shape, lambda k: tuple(column[k] for column in spread)


def _rows_under(a: Any, mask: Any) -> Any:
    if mask.shape != a.shape[: mask.ndim]:
        raise IndexError("boolean index did not match")
    return flat(a) if mask.ndim == a.ndim else a.reshape((mask.size, *a.shape[mask.ndim :]))


@impure("array gather")
def _gather(a: Any, parts: Any) -> Any:
    if len(parts) == 2 and isinstance(parts[0], slice) and a.ndim == 2:
        return a[parts[0]].T[parts[1]].T
    if len(parts) == 2 and isinstance(parts[1], slice):
        return a[:, parts[1]][parts[0]]
    if any(_is_basic(part) or (len(parts) > 1 and _is_mask(part)) for part in parts):
        return unknown("this index is not modelled")
    if _is_mask(parts[0]):
        return _for_each_form(_masked, a, np.asarray(parts[0]))
    return _for_each_form(_gathered, a, *[np.asarray(part) for part in parts])


def _masked(a: Any, mask: Any) -> Any:
    rows = _rows_under(a, mask)
    kept, count = np.zeros(rows.shape, a.dtype), 0
    for row, wanted in zip(rows, flat(mask), strict=True):
        if wanted:
            kept[count] = row
            count += 1
    return leading(kept, count)


def _gathered(a: Any, *columns: Any) -> Any:
    shape, index = _indices(columns)
    result = np.zeros((math.prod(shape), *a.shape[len(columns) :]), a.dtype)
    for k in range(len(result)):
        result[k] = a[index(k)]
    return result.reshape((*shape, *result.shape[1:]))


@impure("array scatter")
def _scatter(a: Any, parts: Any, value: Any) -> None:
    if any(_is_basic(part) or (len(parts) > 1 and _is_mask(part)) for part in parts):
        refuse("assigning through this mixture of indices is not modelled")
    if not _is_mask(parts[0]):
        _for_each_form(_scattered, a, np.array(value, a.dtype), *[np.array(part) for part in parts])
        return
    mask = np.array(parts[0])
    if mask.ndim not in (1, a.ndim):
        refuse("assigning through this mask is not modelled")
    rows, count = _rows_under(a, mask), 0
    if np.ndim(value) == rows.ndim:
        value = value * 1 if _is_partial(value) else np.array(value)
        if len(value) not in (1, mask.sum()):
            raise ValueError("the values do not fit the mask")
    for k, wanted in enumerate(flat(mask)):
        if wanted:
            rows[k] = value[count % len(value)] if np.ndim(value) == rows.ndim else value
            count += 1


def _scattered(a: Any, value: Any, *columns: Any) -> None:
    shape, index = _indices(columns)
    rest = a.shape[len(columns) :]
    values = np.broadcast_to(value, (*shape, *rest)).reshape((math.prod(shape), *rest))
    for k in range(len(values)):
        a[index(k)] = values[k]


@impure("rows assignment")
def _assign_rows(a: Any, length: Any, rows: Any) -> None:
    for k in range(length):
        a[k] = rows[k]


@impure("partial item")
def _partial_item(partial: Any, whole: Any, key: Any) -> Any:
    if isinstance(key, tuple) and isinstance(key[0], int | np.integer):
        return partial[key[0]][key[1:]]
    if isinstance(key, tuple) and isinstance(key[0], slice) and key[0] == slice(None):
        return leading(whole[key], len(partial))
    is_list = isinstance(key, list | np.ndarray) and np.ndim(key) == 1
    if is_list and not _is_partial(key) and not _is_mask(key):
        return np.array([partial[k] for k in key])
    return np.asarray(partial)[key]


def _places(a: Any) -> Any:
    """The indices of the elements that are true, in the first rows of an array, and how many."""
    a = np.asarray(a)
    found, count = np.zeros((a.size, a.ndim), np.int64), 0
    for k, x in enumerate(flat(a)):
        if x:
            found[count] = _unravelled(k, a.shape)
            count += 1
    return found, count


implements(np.argwhere)(lambda a: leading(*_places(a)))
implements(np.flatnonzero)(lambda a: np.nonzero(flat(a))[0])


@implements(np.nonzero, np.ndarray.nonzero)
def _nonzero(a: Any) -> Any:
    found, count = _places(a)
    return tuple(leading(column, count) for column in found.T)


def _unravelled(index: Any, shape: Any) -> Any:
    return tuple(index // math.prod(shape[k + 1 :]) % shape[k] for k in range(len(shape)))


@implements(np.unravel_index)
def _unravel_index(index: Any, shape: Any) -> Any:
    index = np.int64(index)
    if np.any((index < 0) | (index >= math.prod(shape))):
        raise ValueError("index is out of bounds")
    return _unravelled(index, shape)


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    result = np.int64(0)
    for index, size in zip(multi_index, dims, strict=True):
        if np.any((index < 0) | (index >= size)):
            raise ValueError("invalid entry in coordinates array")
        result = result * size + index
    return result
