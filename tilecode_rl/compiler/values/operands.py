"""Numbers as LLVM's operands: a float64, an int64 or a flag."""

from tilecode_rl.compiler.backend.ir import F64, I1, I64, Operand, Register
from tilecode_rl.compiler.values.symbolic import KINDS, Number, Value, kinds_of
from tilecode_rl.compiler.values.tracer import Tracer


def is_f64(number: Value) -> bool:
    """Is the number held as a float64? An int is, where it might have been a float."""
    code: Value = number.code if isinstance(number, Number) else number
    return code.type == F64 if isinstance(code, Register) else isinstance(code, float)


def to_f64(t: Tracer, number: Value) -> Operand:
    code: Value = number.code if isinstance(number, Number) else number
    if not isinstance(code, Register):
        return float(code)
    return code if code.type == F64 else t.code.compute(F64, "sitofp i64 {} to double", code)


def to_i64(t: Tracer, number: Value) -> Operand:
    """Truncate, with no check of the range."""
    code: Value = number.code if isinstance(number, Number) else number
    if not isinstance(code, Register):
        return int(code)
    if code.type == I64:
        return code
    return t.code.compute(
        I64, "freeze i64 {}", t.code.compute(I64, "fptosi double {} to i64", code)
    )


def tag_of(number: Value) -> Operand:
    kinds = kinds_of(number)
    return number.tag if len(kinds) > 1 else KINDS.index(kinds[0])


def integer(code: Operand) -> Value:
    """An int64 as a Python int."""
    return Number(code, (int,)) if isinstance(code, Register) else code


def boolean(t: Tracer, flag: Operand, kind: type = bool) -> Value:
    if not isinstance(flag, Register):
        return kind(flag)
    return Number(t.code.compute(I64, "zext i1 {} to i64", flag), (kind,))


def test(t: Tracer, relation: str, a: Operand, b: Operand) -> Operand:
    """`code.compare`, worked out at once where the commonest relations meet constants."""
    if not (isinstance(a, Register) or isinstance(b, Register)):
        if relation in ("eq", "oeq"):
            return bool(a == b)
        if relation in ("slt", "olt"):
            return bool(a < b)  # type: ignore[operator]
    return t.code.compare(relation, a, b)


def both(t: Tracer, a: Operand, b: Operand) -> Operand:
    if isinstance(b, bool):
        a, b = b, a
    return t.code.choose(I1, a, b, False)


def magnitude(t: Tracer, x: Operand) -> Operand:
    return abs(x) if isinstance(x, float) else c_function(t, "llvm.fabs.f64", x)


def c_function(t: Tracer, name: str, *arguments: Operand) -> Operand:
    return t.code.call(F64, name, *((F64, x) for x in arguments), pure=True)
