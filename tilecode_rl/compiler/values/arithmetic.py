"""Operators on numbers, with Python's and NumPy's own rounding, overflow and errors."""

import math
import operator
from typing import Any

import numpy as np

from tilecode_rl.compiler.backend.ir import F64, I1, I64, PAIR, Operand, Register
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.values.operands import (
    boolean,
    both,
    c_function,
    is_f64,
    magnitude,
    test,
    to_f64,
    to_i64,
)
from tilecode_rl.compiler.values.scalars import (
    TOO_LARGE,
    Case,
    as_real,
    by_kind,
    require_fit,
    result_kind,
    rounded,
    wrapped,
)
from tilecode_rl.compiler.values.symbolic import BOOLS, EXACT, KINDS, REALS, Number, Value, kinds_of
from tilecode_rl.compiler.values.tracer import Tracer

RELATIONS = {
    operator.lt: ("olt", "slt"),
    operator.le: ("ole", "sle"),
    operator.gt: ("ogt", "sgt"),
    operator.ge: ("oge", "sge"),
    operator.eq: ("oeq", "eq"),
    operator.ne: ("une", "ne"),
}
_PLAIN = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_ADDITIVE = (operator.add, operator.sub)
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
_OTHERS = (operator.truediv, operator.floordiv, operator.mod, operator.pow)
OPERATORS = (*RELATIONS, *_PLAIN, *_BITWISE, *_OTHERS, operator.lshift, operator.rshift)


def binary(t: Tracer, op: Any, a: Value, b: Value) -> Value:
    """`op(a, b)` for a binary operator or a comparison."""
    result = by_kind(t, lambda case, a, b: _binary(case, op, a, b), a, b)
    is_whole = isinstance(result, Number) and result.kinds in ((int,), (np.int64,))
    if op in _ADDITIVE and type(b) is int and is_whole:
        base, shift = a.origin or (a, 0)
        return Number(result.code, result.kinds, origin=(base, op(shift, b)))
    return result


def unary(t: Tracer, op: Any, number: Value) -> Value:
    def one(case: Case, x: Value) -> Value:
        if (kind := result_kind(case, op, x)) is None:
            return 0
        if op is operator.invert:
            flipped = t.code.integer("xor", to_i64(t, x), 1 if kind in BOOLS else -1)
            return wrapped(t, flipped, kind)
        if op is operator.pos:
            return Number(x.code, (kind,))
        if kind in REALS:
            negated = t.code.compute(F64, "fneg double {}", to_f64(t, x))
            return Number(negated if op is operator.neg else magnitude(t, to_f64(t, x)), (kind,))
        value = to_i64(t, x)
        negated = t.code.compute(I64, "sub i64 0, {}", value)
        flips = op is operator.neg or test(t, "slt", value, 0)
        return wrapped(t, t.code.choose(I64, flips, negated, value), kind)

    return by_kind(t, one, number)


def _binary(case: Case, op: Any, a: Value, b: Value) -> Value:
    t = case.t
    if (kind := result_kind(case, op, a, b)) is None:
        return 0
    kinds = (*kinds_of(a), *kinds_of(b))
    if op in RELATIONS:
        if is_f64(a) or is_f64(b) or any(each in REALS for each in kinds):
            common = result_kind(case, operator.add, a, b) if np.float32 in kinds else float
            flag = test(t, RELATIONS[op][0], as_real(t, a, common), as_real(t, b, common))
        else:
            flag = test(t, RELATIONS[op][1], to_i64(t, a), to_i64(t, b))
        return boolean(t, flag, kind)
    if kind in REALS:
        result = _real_result(case, op, as_real(t, a, kind), as_real(t, b, kind), kind)
        return Number(rounded(t, result, kind), (kind,))
    if op in _ADDITIVE and kind in (int, np.int64) and (is_f64(a) or is_f64(b)):
        return Number(_real_result(case, op, to_f64(t, a), to_f64(t, b), kind), (kind,))
    for x in (a, b):
        require_fit(case, x, kind, OverflowError(f"a number does not fit {kind.__name__}"))
    if op is operator.pow:
        return _whole_power(case, to_i64(t, a), to_i64(t, b), kind)
    return wrapped(t, _whole_result(case, op, to_i64(t, a), to_i64(t, b), kind), kind)


def _real_result(case: Case, op: Any, x: Operand, y: Operand, kind: type) -> Operand:
    t, code = case.t, case.t.code
    if op in _PLAIN:
        return code.compute(F64, f"f{_PLAIN[op]} double {{}}, {{}}", x, y)
    if op is operator.pow:
        return _real_power(case, x, y, kind)
    by_zero = test(t, "oeq", y, 0.0)
    if kind is float:
        case.fail_if(by_zero, ZeroDivisionError("division by zero"))
    ratio = code.compute(F64, "fdiv double {}, {}", x, y)
    if op is operator.truediv:
        return ratio

    def step(name: str, a: Operand, b: Operand) -> Operand:
        return rounded(t, code.compute(F64, f"{name} double {{}}, {{}}", a, b), kind)

    # CPython's float_divmod, which NumPy follows.
    rest = c_function(t, "fmod", x, y)
    signs = code.compute(I1, "xor i1 {}, {}", test(t, "olt", y, 0.0), test(t, "olt", rest, 0.0))
    is_zero = test(t, "oeq", rest, 0.0)
    if op is operator.mod:
        moved = code.choose(F64, signs, step("fadd", rest, y), rest)
        return code.choose(F64, is_zero, c_function(t, "llvm.copysign.f64", 0.0, y), moved)
    exact = step("fdiv", step("fsub", x, rest), y)
    exact = code.choose(
        F64, code.choose(I1, is_zero, False, signs), step("fsub", exact, 1.0), exact
    )
    floor = c_function(t, "floor", exact)
    far = test(t, "ogt", step("fsub", exact, floor), 0.5)
    floor = code.choose(F64, far, step("fadd", floor, 1.0), floor)
    signed_zero = c_function(t, "llvm.copysign.f64", 0.0, ratio)
    floor = code.choose(F64, test(t, "oeq", exact, 0.0), signed_zero, floor)
    return code.choose(F64, by_zero, ratio, floor)


def _real_power(case: Case, x: Operand, y: Operand, kind: type) -> Operand:
    t, code = case.t, case.t.code
    if kind is not float:
        is_root = both(t, test(t, "oeq", y, 0.5), test(t, "oeq", x, -math.inf))
        case.fail_if(is_root, LimitError("NumPy's square root of -inf is sometimes inf"))
    if kind is np.float32:
        narrow = [("float", code.compute("float", "fptrunc double {} to float", z)) for z in (x, y)]
        power = code.call("float", "powf", *narrow, pure=True)
        return code.compute(F64, "fpext float {} to double", power)
    result = c_function(t, "square", x) if y == 2.0 else c_function(t, "pow", x, y)
    if kind is float:
        finite = both(t, *(test(t, "olt", magnitude(t, z), math.inf) for z in (x, y)))
        zero = both(t, finite, both(t, test(t, "olt", y, 0.0), test(t, "oeq", x, 0.0)))
        case.fail_if(zero, ZeroDivisionError("0.0 cannot be raised to a negative power"))
        overflow = both(t, finite, test(t, "oeq", magnitude(t, result), math.inf))
        case.fail_if(overflow, OverflowError("Numerical result out of range"))
        if not (isinstance(y, float) and y.is_integer()):
            complex_ = both(t, finite, test(t, "uno", result, result))
            case.fail_if(complex_, LimitError("a negative number to this power is complex"))
    return result


def _whole_result(case: Case, op: Any, x: Operand, y: Operand, kind: type) -> Operand:
    t, code = case.t, case.t.code
    if op in _BITWISE or (op in _PLAIN and kind is not int):
        return code.compute(I64, f"{(_BITWISE | _PLAIN)[op]} i64 {{}}, {{}}", x, y)
    if op in _PLAIN:
        name = f"llvm.s{_PLAIN[op]}.with.overflow.i64"
        pair = code.call(PAIR, name, (I64, x), (I64, y), pure=True)
        case.fail_if(
            code.compute(I1, "extractvalue {{i64, i1}} {}, 1", pair), LimitError(TOO_LARGE)
        )
        return code.compute(I64, "extractvalue {{i64, i1}} {}, 0", pair)
    if op in (operator.lshift, operator.rshift):
        case.fail_if(
            test(t, "ugt", y, 62), LimitError("a shift is negative or longer than 62 bits")
        )
        y = code.integer("and", y, 63)
        if op is operator.rshift:
            return code.integer("ashr", x, y)
        shifted = code.integer("shl", x, y)
        if kind is int:
            back = code.integer("ashr", shifted, y)
            case.fail_if(test(t, "ne", back, x), LimitError(TOO_LARGE))
        return shifted
    by_zero = test(t, "eq", y, 0)
    if kind is int:
        case.fail_if(by_zero, ZeroDivisionError("integer division or modulo by zero"))
    traps = both(t, test(t, "eq", y, -1), test(t, "eq", x, -(2**63)))
    case.fail_if(traps, LimitError(TOO_LARGE))
    y = code.choose(I64, by_zero, 1, code.choose(I64, traps, 1, y))
    rest = code.integer("srem", x, y)
    signs = test(t, "slt", code.integer("xor", rest, y), 0)
    rounds_up = both(t, test(t, "ne", rest, 0), signs)
    if op is operator.mod:
        return code.integer("add", rest, code.choose(I64, rounds_up, y, 0))
    quotient = code.integer("sdiv", x, y)
    floor = code.integer("sub", quotient, code.choose(I64, rounds_up, 1, 0))
    return code.choose(I64, by_zero, 0, floor)


def _whole_power(case: Case, x: Operand, y: Operand, kind: type) -> Value:
    t = case.t
    if isinstance(y, int) and 0 <= y <= 8:
        product: Operand = 1
        for _ in range(y):
            product = _whole_result(case, operator.mul, product, x, kind)
        return wrapped(t, product, kind)
    power, negative = c_function(t, "pow", to_f64(t, x), to_f64(t, y)), test(t, "slt", y, 0)
    case.fail_if(test(t, "ogt", magnitude(t, power), float(EXACT)), LimitError(TOO_LARGE))
    if kind is not int:
        case.fail_if(negative, ValueError("Integers to negative integer powers are not allowed"))
        return wrapped(t, to_i64(t, power), kind)
    tag = t.code.choose(I64, negative, KINDS.index(float), KINDS.index(int))
    return Number(power, (int, float), tag) if isinstance(tag, Register) else Number(power, (int,))
