"""The types of numbers, and conversions between them.

A result's type is found by doing the real operation on samples of the operands' types.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import F64, I1, I64, Operand, Register
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.control_flow import fail_if
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.operands import (
    boolean,
    both,
    is_f64,
    magnitude,
    test,
    to_f64,
    to_i64,
)
from tilecode_rl.compiler.values.symbolic import (
    BOOLS,
    EXACT,
    KINDS,
    REALS,
    Number,
    Value,
    kind_of,
    kinds_of,
)
from tilecode_rl.compiler.values.tracer import Tracer

TOO_LARGE = "a whole number has grown too large for compiled code"


@dataclass
class Case:
    """One combination of the operands' types. Its errors count only if it is the one that holds."""

    t: Tracer
    holds: Operand = True
    failures: list[tuple[Operand, BaseException]] = field(default_factory=list)

    def fail_if(self, flag: Operand, error: BaseException) -> None:
        self.failures.append((both(self.t, self.holds, flag), error))


def by_kind(t: Tracer, function: Callable[..., Value], *numbers: Value) -> Value:
    """`function(case, *numbers)`, for each type that the numbers may have.

    Most cases make the same instructions, which are then written once.
    """
    failures: list[tuple[Operand, BaseException]] = []

    def expand(holds: Operand, done: tuple[Value, ...]) -> Value:
        if len(done) == len(numbers):
            return function(Case(t, holds, failures), *done)
        number = numbers[len(done)]
        if len(kinds_of(number)) < 2:
            return expand(holds, (*done, number))
        results: list[Value] = [None] * len(KINDS)
        for kind in number.kinds:
            tag = KINDS.index(kind)
            guard = both(t, holds, test(t, "eq", number.tag, tag))
            results[tag] = expand(guard, (*done, Number(number.code, (kind,))))
        return select(t, number.tag, results, gaps=True)

    result = expand(True, ())
    for flag, error in failures:
        fail_if(t, flag, error)
    return result


def result_kind(case: Case, function: Callable[..., Any], *numbers: Value) -> Any:
    """The type of `function(*numbers)`. None if that is an error, which is then raised."""
    samples = [x.kinds[0](1) if isinstance(x, Number) else x for x in numbers]
    try:
        with np.errstate(all="ignore"):
            kind = kind_of(function(*samples))
    except (TypeError, ValueError, ArithmeticError) as error:
        case.fail_if(True, error)
        return None
    if kind is None:
        case.fail_if(
            True, LimitError("the result is of a type that is not modelled, such as float16")
        )
    return kind


def rounded(t: Tracer, x: Operand, kind: type) -> Operand:
    """A float64, rounded to this kind of float."""
    if kind is not np.float32:
        return x
    t.analysis.rounds_to_float32 = True
    if isinstance(x, float):
        with np.errstate(all="ignore"):
            return float(np.float32(x))
    narrow = t.code.compute("float", "fptrunc double {} to float", x)
    return t.code.compute(F64, "fpext float {} to double", narrow)


def as_real(t: Tracer, number: Value, kind: type) -> Operand:
    return to_f64(t, number) if kinds_of(number) == (kind,) else rounded(t, to_f64(t, number), kind)


def wrapped(t: Tracer, x: Operand, kind: Any) -> Value:
    """An int64 as this kind of whole number, overflowing as NumPy's do."""
    if kind in BOOLS:
        return boolean(t, test(t, "ne", x, 0), kind)
    if kind is np.uint64:
        fail_if(t, test(t, "slt", x, 0), LimitError(TOO_LARGE))
    elif kind not in (int, np.int64):
        bits, extend = np.iinfo(kind).bits, "zext" if np.iinfo(kind).min == 0 else "sext"
        narrow = t.code.compute(f"i{bits}", f"trunc i64 {{}} to i{bits}", x)
        x = t.code.compute(I64, f"{extend} i{bits} {{}} to i64", narrow)
    return Number(x, (kind,))


def require_fit(case: Case, number: Value, kind: Any, error: BaseException) -> None:
    """NumPy does not wrap a Python int around to make it one of its own narrower kinds."""
    if kinds_of(number) == (int,) and issubclass(kind, np.integer) and kind is not np.int64:
        t, x, bounds = case.t, to_i64(case.t, number), np.iinfo(kind)
        case.fail_if(test(t, "slt", x, bounds.min), error)
        case.fail_if(test(t, "slt", min(bounds.max, 2**63 - 1), x), error)


def cast(t: Tracer, number: Value, kind: Any, strict: bool = True) -> Value:
    """`kind(number)`. Unless `strict`, it is `astype`, which lets whole numbers wrap around."""
    if kinds_of(number) == (kind,):
        return number
    if kind in REALS:
        return Number(rounded(t, to_f64(t, number), kind), (kind,))
    if kind in BOOLS:
        x = test(t, "une", to_f64(t, number), 0.0) if is_f64(number) else to_i64(t, number)
        return boolean(t, x, kind) if is_f64(number) else wrapped(t, x, kind)
    if any(each in REALS for each in kinds_of(number)):
        size = magnitude(t, to_f64(t, number))
        if strict:
            fail_if(t, test(t, "uno", size, size), ValueError("cannot convert NaN to integer"))
            fail_if(t, test(t, "oeq", size, math.inf), OverflowError("cannot convert infinity"))
        fail_if(
            t, t.code.compute(I1, "fcmp uge double {}, {}", size, 2.0**63), LimitError(TOO_LARGE)
        )
    x = to_i64(t, number)
    result = wrapped(t, x, kind)
    if strict and result.code is not x:
        fail_if(
            t, test(t, "ne", result.code, x), LimitError(f"a number does not fit {kind.__name__}")
        )
    return result


def storable(t: Tracer, number: Value) -> Operand:
    """A number as the float64 that memory holds."""
    code: Value = number.code if isinstance(number, Number) else number
    if not is_f64(number) and {int, np.int64, np.uint64} & set(kinds_of(number)):
        if isinstance(code, Register):
            moved = t.code.integer("add", code, EXACT)
            fail_if(t, test(t, "ugt", moved, 2 * EXACT), LimitError(TOO_LARGE))
        else:
            fail_if(t, abs(int(code)) > EXACT, LimitError(TOO_LARGE))
    return to_f64(t, number)


def loaded(t: Tracer, x: Operand, kinds: tuple[type, ...], tag: Operand = 0) -> Number:
    """The reverse of `storable`."""
    return Number(x if set(kinds) & set(REALS) else to_i64(t, x), kinds, tag)
