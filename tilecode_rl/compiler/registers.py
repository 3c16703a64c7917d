"""Numbers as LLVM's operands: a float64, an int64 or a flag."""

from tilecode_rl.compiler.emitting import FLAG, REAL, WHOLE, Operand, Register
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import KINDS, Number, Value, kinds_of


def is_real(number: Value) -> bool:
    """Is the number held as a float64? An int is, where it might have been a float."""
    code: Value = number.code if isinstance(number, Number) else number
    return code.type == REAL if isinstance(code, Register) else isinstance(code, float)


def real(t: Trace, number: Value) -> Operand:
    code: Value = number.code if isinstance(number, Number) else number
    if not isinstance(code, Register):
        return float(code)
    return code if code.type == REAL else t.code.compute(REAL, "sitofp i64 {} to double", code)


def whole(t: Trace, number: Value) -> Operand:
    """Truncate, with no check of the range."""
    code: Value = number.code if isinstance(number, Number) else number
    if not isinstance(code, Register):
        return int(code)
    if code.type == WHOLE:
        return code
    return t.code.compute(
        WHOLE, "freeze i64 {}", t.code.compute(WHOLE, "fptosi double {} to i64", code)
    )


def tag_of(number: Value) -> Operand:
    kinds = kinds_of(number)
    return number.tag if len(kinds) > 1 else KINDS.index(kinds[0])


def integer(code: Operand) -> Value:
    """An int64 as a Python int."""
    return Number(code, (int,)) if isinstance(code, Register) else code


def boolean(t: Trace, flag: Operand, kind: type = bool) -> Value:
    if not isinstance(flag, Register):
        return kind(flag)
    return Number(t.code.compute(WHOLE, "zext i1 {} to i64", flag), (kind,))


def test(t: Trace, relation: str, a: Operand, b: Operand) -> Operand:
    """Compare by a relation of LLVM's. Those of floats begin with "o", or "un"."""
    if relation[0] == "o" or relation in ("une", "uno"):
        if isinstance(a, float) and isinstance(b, float) and relation in ("oeq", "olt"):
            return a == b if relation == "oeq" else a < b
        return t.code.compute(FLAG, f"fcmp {relation} double {{}}, {{}}", a, b)
    if isinstance(a, int) and isinstance(b, int) and relation in ("eq", "slt"):
        return a == b if relation == "eq" else a < b
    return t.code.compute(FLAG, f"icmp {relation} i64 {{}}, {{}}", a, b)


def both(t: Trace, a: Operand, b: Operand) -> Operand:
    if isinstance(b, bool):
        a, b = b, a
    return t.code.choose(FLAG, a, b, False)


def magnitude(t: Trace, x: Operand) -> Operand:
    return abs(x) if isinstance(x, float) else c_function(t, "llvm.fabs.f64", x)


def c_function(t: Trace, name: str, *arguments: Operand) -> Operand:
    return t.code.call(REAL, name, *((REAL, x) for x in arguments), pure=True)
