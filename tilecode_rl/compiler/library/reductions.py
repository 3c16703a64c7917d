"""NumPy's sums, extremes and searches."""

import bisect
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from tilecode_rl.compiler.library.iterables import computed
from tilecode_rl.compiler.library.mathematics import strong
from tilecode_rl.compiler.library.python import unknown
from tilecode_rl.compiler.library.shapes import flat
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.symbolic import Rows, Value
from tilecode_rl.compiler.values.tracer import Tracer

ARRAY = np.ndarray


@intrinsic(pure=False)
def _varies(t: Tracer, a: Value) -> bool:
    return isinstance(a, Rows)


def _along(a: Any, axis: Any, keepdims: Any, reduce: Any) -> Any:
    if axis is None and not keepdims:
        if _varies(a) and (not a or np.ndim(a[0]) == 0):
            return reduce(computed(len(a), lambda k: strong(a[k])))
        return reduce(flat(a))
    if not isinstance(axis, int):
        return unknown("reducing over several axes is not modelled")
    rows = np.moveaxis(a, axis, -1)
    lines = rows.reshape(-1, rows.shape[-1])
    result = np.zeros(len(lines), np.asarray(reduce(lines[0])).dtype)
    for k in range(len(lines)):
        result[k] = reduce(lines[k])
    result = result.reshape(rows.shape[:-1])
    return np.expand_dims(result, axis) if keepdims else result[()]


def reduction(*reals: Any) -> Callable[[Any], Any]:
    """Register a function of a flat sequence as one that takes any array, and an axis."""

    def register(reduce: Any) -> Any:
        implements(*reals)(
            lambda a, axis=None, *, keepdims=False: _along(a, axis, keepdims, reduce)
        )
        return reduce

    return register


def _widened(x: Any) -> Any:
    if isinstance(x, np.floating):
        return x
    return np.uint64(x) if isinstance(x, np.unsignedinteger) else np.int64(x)


@reduction(np.sum, ARRAY.sum)
def _sum(x: Any) -> Any:
    """In NumPy's order, for up to 128 numbers: eight running sums, then the rest."""
    n = len(x)
    if n == 0:
        return np.float64(0.0)
    total, done = _widened(x[0]), 1
    if n >= 8 and isinstance(x, ARRAY) and isinstance(total, np.floating):
        r, done = x[:8].copy(), n - n % 8
        for row in x[8:done].reshape(-1, 8) if done > 8 else ():
            r += row
        total = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]))
    for k in range(done, n):
        total = total + x[k]
    return total


reduction(np.mean, ARRAY.mean)(lambda x: _sum(x) / len(x))
reduction(np.prod, ARRAY.prod)(lambda x: math.prod(_widened(each) for each in x))
reduction(np.any, ARRAY.any)(lambda x: np.bool_(sum(bool(each) for each in x) > 0))
reduction(np.all, ARRAY.all)(lambda x: np.bool_(sum(not each for each in x) == 0))
reduction(np.count_nonzero)(lambda x: np.intp(sum(bool(each) for each in x)))
reduction(np.ptp)(lambda x: np.max(x) - np.min(x))


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.shape(weights) != np.shape(a):
        return unknown("weights of another shape are not modelled")
    a, weights = np.asarray(a) * 1.0, np.asarray(weights) * 1.0
    if np.any(np.sum(weights, axis) == 0):
        raise ZeroDivisionError("the weights sum to zero")
    return np.sum(a * weights, axis) / np.sum(weights, axis)


@implements(np.var, ARRAY.var)
def _var(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    def variance(x: Any) -> Any:
        mean = _sum(x) / len(x)
        if isinstance(x, ARRAY):
            return _sum(np.square(x - mean)) / (len(x) - ddof)
        return _sum(computed(len(x), lambda k: np.square(x[k] - mean))) / (len(x) - ddof)

    return _along(a, axis, False, variance)


implements(np.std, ARRAY.std)(lambda a, axis=None, *, ddof=0: np.sqrt(np.var(a, axis, ddof=ddof)))


def _fold(x: Any, combine: Any) -> Any:
    if len(x) == 0:
        raise ValueError("zero-size array to reduction operation")
    result = x[0]
    for k in range(1, len(x)):
        result = combine(result, x[k])
    return result


reduction(np.max, np.amax, ARRAY.max)(lambda x: _fold(x, np.maximum))
reduction(np.min, np.amin, ARRAY.min)(lambda x: _fold(x, np.minimum))


def _place_of(x: Any, beats: Any) -> Any:
    """The first NaN wins."""
    if len(x) == 0:
        raise ValueError("attempt to get the extreme of an empty sequence")
    place, best = 0, x[0]
    for k in range(1, len(x)):
        if (best == best) & (beats(x[k], best) | (x[k] != x[k])):
            place, best = k, x[k]
    return np.intp(place)


reduction(np.argmax, ARRAY.argmax)(lambda x: _place_of(x, np.greater))
reduction(np.argmin, ARRAY.argmin)(lambda x: _place_of(x, np.less))


@implements(np.cumsum, ARRAY.cumsum)
def _cumsum(a: Any, axis: Any = None) -> Any:
    return _running(np.add, a, axis)


implements(np.cumprod, ARRAY.cumprod)(lambda a, axis=None: _running(np.multiply, a, axis))


def _running(combine: Any, a: Any, axis: Any) -> Any:
    x = flat(a) if axis is None else np.asarray(a)
    result = x.astype(type(_widened(flat(x)[0])))
    rows = np.swapaxes(result, 0, axis or 0)
    for k in range(1, len(rows)):
        rows[k] = combine(rows[k - 1], rows[k])
    return result


@implements(np.diff)
def _diff(a: Any, *, axis: Any = -1) -> Any:
    a = np.swapaxes(a, 0, axis)
    return np.swapaxes(a[1:] != a[:-1] if a.dtype == bool else a[1:] - a[:-1], 0, axis)


@implements(np.argsort, ARRAY.argsort)
def _argsort(a: Any, *, kind: Any = None) -> Any:
    a, order = np.asarray(a), _stable_order(a)
    if kind not in ("stable", "mergesort"):
        ranked = a[order]
        if np.any(ranked[1:] == ranked[:-1]):
            raise NotImplementedError(
                "NumPy puts equal numbers in no set order; pass kind='stable'"
            )
    return order


def _precedes(a: Any, b: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return (a < b) | ((b != b) & (a == a))


def _stable_order(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim != 1:
        return unknown("sorting along an axis is not modelled")
    order = np.arange(len(a))
    for done in range(1, len(a)):
        k = done
        while k > 0 and _precedes(a[done], a[order[k - 1]]):
            order[k] = order[k - 1]
            k -= 1
        order[k] = done
    return order


implements(np.sort)(lambda a: np.asarray(a)[_stable_order(a)])


@impure(ARRAY.sort)
def _sort_in_place(a: Any) -> None:
    a[:] = np.sort(a)


@implements(np.median)
def _median(a: Any) -> Any:
    x = np.sort(flat(a))
    return x[-1] if np.isnan(x[-1]) else np.mean(x[(len(x) - 1) // 2 : len(x) // 2 + 1])


def _each(v: Any, function: Any, dtype: Any) -> Any:
    v = np.asarray(v)
    result = np.zeros(v.size, dtype)
    for k, x in enumerate(flat(v)):
        result[k] = function(x)
    return result.reshape(v.shape)[()]


@implements(np.searchsorted, ARRAY.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a = np.asarray(a)

    def search(x: Any) -> Any:
        def is_before(y: Any) -> Any:
            return _precedes(y, x) if side == "left" else not _precedes(x, y)

        return sum(int(is_before(y)) for y in a) if len(a) <= 8 else _bisect(a, is_before)

    return _each(v, search, np.intp)


def _bisect(a: Any, is_before: Any) -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        if is_before(a[middle]):
            low = middle + 1
        else:
            high = middle
    return low


implements(bisect.bisect_right)(lambda a, x: _bisect(a, lambda item: not x < item))
implements(bisect.bisect_left)(lambda a, x: _bisect(a, lambda item: item < x))


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    side: Literal["left", "right"] = "left" if right else "right"
    if bins[0] > bins[-1]:
        return len(bins) - np.searchsorted(bins[::-1], x, side)
    return np.searchsorted(bins, x, side)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)

    def between(x: Any) -> Any:
        x = np.float64(x)
        if x < xp[0]:
            return fp[0] if left is None else left
        if not x < xp[-1]:
            return x if x != x else fp[-1] if right is None or x == xp[-1] else right
        k = np.searchsorted(xp, x, "right") - 1
        return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (x - xp[k]) + fp[k]

    return _each(x, between, float)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    y = np.zeros_like(x)
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y


@implements(np.array_equal)
def _array_equal(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return a is b
    return np.shape(a) == np.shape(b) and bool(np.all(np.equal(a, b)))


implements(np.allclose)(
    lambda a, b, rtol=1e-5, atol=1e-8: bool(np.all(np.isclose(a, b, rtol, atol)))
)
implements(np.isin)(lambda x, among: np.any(np.equal(np.expand_dims(x, -1), flat(among)), axis=-1))


@implements(np.percentile)
def _percentile(a: Any, q: Any) -> Any:
    x = np.sort(flat(a))

    def one(q: Any) -> Any:
        if not 0 <= q <= 100:
            raise ValueError("percentiles must be in the range [0, 100]")
        at = (len(x) - 1) * (q / 100)
        low, high, share = x[int(at)], x[min(int(at) + 1, len(x) - 1)], float(at - int(at))
        found = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
        return x[-1] if x[-1] != x[-1] else found

    return _each(q, one, np.float32 if x.dtype == np.float32 and np.ndim(q) == 0 else float)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    full = np.zeros(len(a) + len(v) - 1, np.result_type(a.dtype, v.dtype))
    short = min(len(a), len(v))
    for k in range(len(v)):
        full[k : k + len(a)] += a * v[k]
    if mode == "same":
        return full[(short - 1) // 2 :][: max(len(a), len(v))]
    return full if mode == "full" else full[short - 1 : len(full) - short + 1]
