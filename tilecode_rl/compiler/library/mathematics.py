"""`math`, and NumPy's functions that go element by element."""

import contextlib
import math
import operator
import statistics
from typing import Any

import numpy as np

from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.library.python import either, unknown
from tilecode_rl.compiler.operations import operators
from tilecode_rl.compiler.operations.arrays import elementwise
from tilecode_rl.compiler.operations.lifting import NotKnown, fold
from tilecode_rl.compiler.operations.registry import IMPLEMENTATIONS, implements, intrinsic
from tilecode_rl.compiler.values.control_flow import fail_if
from tilecode_rl.compiler.values.operands import both, c_function, magnitude, test, to_f64
from tilecode_rl.compiler.values.scalars import (
    Case,
    as_real,
    by_kind,
    cast,
    require_fit,
    result_kind,
    rounded,
)
from tilecode_rl.compiler.values.symbolic import REALS, Number, Unknown, Value, kinds_of
from tilecode_rl.compiler.values.tracer import Tracer

# The C library's name, which is also `math`'s, and NumPy's where that differs.
_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_EXPONENTIAL = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt")
_C_FUNCTIONS = {
    **{name: name for name in (*_CIRCULAR, *_EXPONENTIAL, "fabs", "hypot", "copysign", "fmod")},
    **{f"a{name}": f"arc{name}" for name in (*_CIRCULAR, "tan2")},
    **dict.fromkeys(("erf", "erfc", "pow", "remainder"), ""),
}
_ROUNDERS = ("floor", "ceil", "trunc", "rint")
_OPERATORS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.mod: operator.mod,
    np.power: operator.pow,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    np.invert: operator.invert,
}


def _register_math(name: str) -> None:
    @intrinsic(getattr(math, name))
    def function(t: Tracer, *arguments: Value) -> Value:
        numbers = [t.call(float, x) for x in arguments]
        if any(isinstance(x, Unknown) for x in numbers):
            return next(x for x in numbers if isinstance(x, Unknown))
        operands = [to_f64(t, x) for x in numbers]
        result = c_function(t, name, *operands)
        if name in ("atan", "atan2", "tanh", "fabs", "copysign", "erf", "erfc", "cbrt"):
            return Number(result, (float,))
        # Python raises where C gives a NaN or an infinity that it was not given.
        x, y, undefined = operands[0], operands[-1], ValueError("math domain error")
        if name in ("sin", "cos", "tan"):  # Asked of the argument, the answer need not be awaited.
            fail_if(t, test(t, "oeq", magnitude(t, x), math.inf), undefined)
            return Number(result, (float,))
        fail_if(t, both(t, test(t, "ord", x, y), test(t, "uno", result, result)), undefined)
        finite = both(t, *(test(t, "olt", magnitude(t, z), math.inf) for z in (x, y)))
        diverges = both(t, finite, test(t, "oeq", magnitude(t, result), math.inf))
        at_pole = name.startswith(("log", "atanh")) or (name == "pow" and test(t, "oeq", x, 0.0))
        fail_if(t, both(t, diverges, at_pole), undefined)
        fail_if(t, diverges, OverflowError("math range error"))
        return Number(result, (float,))


def across(real_function: Any, *others: Any, promote: bool = True) -> Any:
    """Register a function of numbers as one that NumPy applies across arrays.

    With `promote`, it is given its arguments in the type that NumPy computes in.
    """

    def register(on_scalars: Any) -> Any:
        def on_numbers(t: Tracer, *numbers: Value) -> Value:
            with contextlib.suppress(NotKnown):
                return fold(t, real_function, *numbers)
            if promote:
                numbers = by_kind(t, _in_common_type, *numbers)
            return t.call(on_scalars, *numbers)

        intrinsic(real_function, *others)(
            lambda t, *operands: elementwise(t, lambda *xs: on_numbers(t, *xs), *operands)
        )
        return on_scalars

    return register


def _in_common_type(case: Case, *numbers: Value) -> Value:
    kind = result_kind(case, lambda *xs: np.result_type(*xs).type(0), *numbers) or np.float64
    with np.errstate(all="ignore"):
        return tuple(_as_kind(case, x, kind) for x in numbers)


def _as_kind(case: Case, x: Value, kind: Any) -> Value:
    require_fit(case, x, kind, LimitError(f"a number does not fit {kind.__name__}"))
    if isinstance(x, Number):
        return cast(case.t, x, kind, strict=False)
    return np.asarray(x).astype(kind)[()]


def _whole_fmod(a: Any, b: Any) -> Any:
    """The remainder with the sign of `a`."""
    rest = a % b
    return either((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def _register_numpy(ufunc: Any, name: str) -> None:
    def one(case: Case, *numbers: Value) -> Value:
        t, kind = case.t, result_kind(case, ufunc, *numbers)
        if kind not in REALS:  # The floor of a whole number, or the remainder of two.
            return t.call(_whole_fmod, *numbers) if name == "fmod" else numbers[0]
        result = c_function(t, name, *(as_real(t, x, kind) for x in numbers))
        return Number(rounded(t, result, kind), (kind,))

    across(ufunc)(intrinsic(pure=False)(lambda t, *numbers: by_kind(t, one, *numbers)))


for _name, _numpy_name in _C_FUNCTIONS.items():
    _register_math(_name)
    if _numpy_name:
        _register_numpy(getattr(np, _numpy_name), _name)
for _name in _ROUNDERS:
    _register_numpy(getattr(np, _name), _name)
for _ufunc, _op in _OPERATORS.items():
    across(_ufunc)(_op)
intrinsic(operator.invert)(lambda t, x: operators.unary(t, operator.invert, x))


@intrinsic()
def _c(t: Tracer, name: str, *numbers: Value) -> Value:
    """Call the C library, with none of Python's checks."""
    return Number(c_function(t, name, *(to_f64(t, x) for x in numbers)), (float,))


_natural_log: Any = IMPLEMENTATIONS[math.log].function
implements(math.log)(
    lambda x, base=None: _natural_log(x) if base is None else math.log(x) / math.log(base)
)
_planar_hypot: Any = IMPLEMENTATIONS[math.hypot].function
implements(math.hypot)(
    lambda x, *rest: _planar_hypot(x, math.hypot(*rest)) if rest else abs(float(x))
)
implements(math.floor)(lambda x: int(x) if isinstance(x, int) else int(_c("floor", float(x))))
implements(math.ceil)(lambda x: int(x) if isinstance(x, int) else int(_c("ceil", float(x))))
implements(math.trunc)(lambda x: int(x))
implements(math.radians)(lambda x: float(x) * (math.pi / 180.0))
implements(math.degrees)(lambda x: float(x) * (180.0 / math.pi))
implements(math.isnan)(lambda x: float(x) != float(x))
implements(math.isinf)(lambda x: abs(float(x)) == math.inf)
implements(math.isfinite)(lambda x: abs(float(x)) < math.inf)
implements(float.is_integer)(lambda x: x % 1 == 0)


@implements(math.dist)
def _dist(p: Any, q: Any) -> Any:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = _c("hypot", length, float(a) - float(b))
    return length


def _two_sum(a: Any, b: Any) -> Any:
    """A sum, and exactly what rounding it lost (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _exact_sum(items: Any) -> Any:
    """The correctly rounded sum, and what that lacks of the true one."""
    high = low = slack = 0.0
    for item in items:
        high, lost = _two_sum(high, float(item))
        low, lost = _two_sum(low, lost)
        slack += abs(lost)
    if not high + (low - 4 * slack) == high + (low + 4 * slack):
        raise NotImplementedError("this sum is not finite, or needs more than twice a float's bits")
    return _two_sum(high, low)


implements(math.fsum)(lambda items: _exact_sum(items)[0])


@implements(statistics.fmean)
def _fmean(data: Any) -> Any:
    if len(data) == 0:
        raise statistics.StatisticsError("a mean needs at least one number")
    return math.fsum(data) / len(data)


@implements(statistics.mean)
def _mean(data: Any) -> Any:
    """It is rounded only once, and keeps the type of the data if it can."""
    if len(data) == 0:
        raise statistics.StatisticsError("a mean needs at least one number")
    total, n = sum(data), len(data)
    if isinstance(total, int):
        return total / n if total % n else total // n
    if not isinstance(total, float):
        raise NotImplementedError("statistics.mean would round to this type; use np.mean")
    high, low = _exact_sum(data)
    mean = high / n + (_c("llvm.fma.f64", -(high / n), n, high) + low) / n
    return np.float64(mean) if isinstance(total, np.float64) else mean


@implements(math.prod)
def _prod(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@implements(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = float(a), float(b)
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (near and math.isfinite(a) and math.isfinite(b)))


@implements(round)
def _round(x: Any, ndigits: Any = None) -> Any:
    if isinstance(x, np.ndarray):
        raise TypeError("an array does not define __round__")
    if ndigits is None:
        return int(x) if isinstance(x, int | np.integer) else int(_c("rint", float(x)))
    if isinstance(x, np.generic):
        return np.round(x, ndigits)
    if not 0 <= ndigits <= 15:
        return unknown("rounding to this many digits is not modelled")
    if isinstance(x, int):
        return int(x)
    # Python rounds the exact decimal value, so a tie made by multiplying is not a tie.
    scale = float(10**ndigits)
    scaled = x * scale
    nearest, lost = _c("rint", scaled), _c("llvm.fma.f64", x, scale, -scaled)
    if abs(scaled - nearest) == 0.5 and lost != 0:
        nearest = _c("floor", scaled) if lost < 0 else _c("ceil", scaled)
    return nearest / scale if abs(scaled) < 2.0**53 else x


@implements(np.round, np.around, np.ndarray.round)
def _numpy_round(a: Any, decimals: Any = 0) -> Any:
    a = np.asarray(a)
    if np.issubdtype(a.dtype, np.integer):
        return a[()] if decimals >= 0 else unknown("rounding whole numbers is not modelled")
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


across(np.maximum)(lambda a, b: either((a > b) | (a != a), a, b))
across(np.minimum)(lambda a, b: either((a < b) | (a != a), a, b))
across(np.fmax)(lambda a, b: a if a > b or b != b else b)
across(np.fmin)(lambda a, b: a if a < b or b != b else b)
across(np.square)(lambda x: x * x)
across(np.reciprocal)(
    lambda x: 1 / x if isinstance(x, np.floating) else unknown("whole numbers are not inverted")
)
across(np.sign)(lambda x: x if x != x else type(x)(1 if x > 0 else -1 if x < 0 else 0))
across(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180.0))
across(np.rad2deg, np.degrees)(lambda x: x * (180.0 / math.pi))
across(np.isnan)(lambda x: x != x)
across(np.isinf)(lambda x: abs(x) == math.inf)
across(np.isfinite)(lambda x: abs(x) < math.inf)
across(np.logical_and)(lambda a, b: (a != 0) & (b != 0))
across(np.logical_or)(lambda a, b: (a != 0) | (b != 0))
across(np.logical_xor)(lambda a, b: (a != 0) ^ (b != 0))
across(np.logical_not)(lambda x: x == 0)
across(np.heaviside)(
    lambda x, at_zero: (x if x != x else at_zero if x == 0 else type(x)(x > 0)) * 1.0
)


def _real_clip(x: Any, low: Any, high: Any) -> Any:
    return np.clip(x, low, high)


@across(_real_clip)
def _clip_number(x: Any, low: Any, high: Any) -> Any:
    x = either((x < low) | (low != low), low, x)
    return either((x > high) | (high != high), high, x)


@implements(np.clip, np.ndarray.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = strong(a)
    if low is None or high is None:
        return np.minimum(a, high) if low is None else np.maximum(a, low)
    return _real_clip(a, low, high)


@intrinsic(fresh=False)
def strong(t: Tracer, x: Value) -> Value:
    """A Python number as NumPy's, as if it had been through `np.asarray`."""
    if not kinds_of(x):
        return x
    return by_kind(t, _in_common_type, x)[0]


def _real_where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)[()]


@across(_real_where, promote=False)
def _where_number(condition: Any, a: Any, b: Any) -> Any:
    a, b = _promote(a, b)
    return either(condition, a, b)


@intrinsic(pure=False)
def _promote(t: Tracer, *numbers: Value) -> Value:
    return by_kind(t, _in_common_type, *numbers)


@implements(np.where)
def _where(condition: Any, *values: Any) -> Any:
    return np.asarray(_real_where(condition, *values)) if values else np.nonzero(condition)


@implements(np.isclose)
def _numpy_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = np.multiply(b, 1.0) if isinstance(b, np.ndarray | np.integer) else b
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if not np.issubdtype(x.dtype, np.floating):
        return x.copy()[()]
    most = np.finfo(x.dtype).max
    x = np.where(x == math.inf, most if posinf is None else posinf, np.where(x != x, nan, x))
    return np.where(x == -math.inf, -most if neginf is None else neginf, x)[()]
