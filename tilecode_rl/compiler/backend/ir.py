"""Write one LLVM function as text.

Nothing of the user's reaches the text but numbers: every name in it is made here.
"""

import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats

F64, I64, I1, POINTER, PAIR = "double", "i64", "i1", "double*", "{i64, i1}"
# Those of a simulator's ENTRY, after the two in which numba takes a result and an exception.
ARGUMENTS = ("outcome", "scratch", "state", "action", "observation", "generator")
OUTCOME_SIZE = 3  # The reward and the two flags. Words of branches taken follow them.
WORD_BITS = 52  # Branches in a word, which a float64 must hold.
# pow(x, 2), which calls pow only where it could differ from the product: see simulators.square.
_SQUARE = """
define private double @square(double %x) alwaysinline nounwind readnone willreturn {
  %product = fmul double %x, %x
  %negated = fneg double %product
  %residue = call double @llvm.fma.f64(double %x, double %x, double %negated)
  %margin = fmul double %residue, 1.125
  %nudged = fadd double %product, %margin
  %safe = fcmp oeq double %nudged, %product
  br i1 %safe, label %quick, label %slow
quick:
  ret double %product
slow:
  %power = call double @pow(double %x, double 2.0)
  ret double %power
}"""


@dataclass(eq=False)
class BasicBlock:
    """Instructions that run in a row. Sets of blocks are held as the bits of an int."""

    number: int
    dominators: int  # The blocks on every way here, this one included.
    ancestors: int  # The blocks on some way here.
    lines: list[str] = field(default_factory=list)
    ending: str = "unreachable"
    discarded: bool = False

    def always_follows(self, other: "BasicBlock") -> bool:
        return bool(self.dominators >> other.number & 1)

    def may_follow(self, other: "BasicBlock") -> bool:
        return bool(self.ancestors >> other.number & 1)


@dataclass(eq=False)
class Register:
    """A result that exists only while the machine code runs."""

    name: str
    type: str
    block: BasicBlock
    spill: "Register | None" = None  # Holds it for blocks that can be reached without its own.


@dataclass(eq=False)
class ConstantArray:
    """Constant numbers, which machine code finds by their address."""

    numbers: Floats


Operand = Register | ConstantArray | bool | int | float


class Module:
    """What the functions of one translation share."""

    def __init__(self) -> None:
        self.declarations = {
            "pow": "declare double @pow(double, double) nounwind readnone willreturn nobuiltin",
            "llvm.fma.f64": "declare double @llvm.fma.f64(double, double, double)",
            "square": _SQUARE,
        }
        self.tables: dict[Any, ConstantArray] = {}
        self.size = 0  # Instructions so far.

    def table(self, numbers: Any, key: Any = None) -> ConstantArray:
        key = key or np.asarray(numbers, np.float64).tobytes()
        if key not in self.tables:
            self.tables[key] = ConstantArray(np.array(numbers, np.float64).ravel())
        return self.tables[key]

    def text(self, functions: list[str]) -> str:
        return "\n".join([*self.declarations.values(), *functions])


class FunctionBuilder:
    """A function of ARGUMENTS that returns a status."""

    def __init__(self, name: str, module: Module) -> None:
        self.name, self.module = name, module
        self.entry = BasicBlock(0, 1, 1)
        self.blocks = [self.entry]
        self.block = self.entry
        self.arguments = {name: Register(f"%{name}", POINTER, self.entry) for name in ARGUMENTS}
        self._known: dict[str, Register] = {}
        self._allocations: dict[Register, int] = {}
        self._count = 0
        self.block = self.successor([self.entry])

    def new_block(self, sources: list[BasicBlock]) -> BasicBlock:
        number, dominators, ancestors = len(self.blocks), -1, 0
        for source in sources:
            dominators &= source.dominators
            ancestors |= source.ancestors
        self.blocks.append(BasicBlock(number, dominators | 1 << number, ancestors | 1 << number))
        return self.blocks[-1]

    def successor(self, sources: list[BasicBlock]) -> BasicBlock:
        """A new block, to which all of these jump."""
        block = self.new_block(sources)
        for source in sources:
            self.jump(source, block)
        return block

    def jump(self, source: BasicBlock, target: BasicBlock) -> None:
        source.ending = f"br label %b{target.number}"

    def fork(self, flag: Operand) -> tuple[BasicBlock, BasicBlock]:
        yes, no = self.new_block([self.block]), self.new_block([self.block])
        self.block.ending = f"br i1 {self._use(flag)}, label %b{yes.number}, label %b{no.number}"
        return yes, no

    def finish(self, status: Operand) -> None:
        self.block.ending = f"ret i32 {self._use(status)}"

    def compute(self, type: str, template: str, *operands: Operand, pure: bool = True) -> Register:
        """Add an instruction. A pure one that has already been computed is not repeated."""
        text = template.format(*map(self._use, operands))
        earlier = self._known.get(text)
        if pure and earlier and self.block.always_follows(earlier.block):
            return earlier
        result = self._known[text] = self._register(type, self.block)
        self._add(self.block, f"{result.name} = {text}")
        return result

    def integer(self, operation: str, a: Operand, b: Operand) -> Register:
        """One of LLVM's operations on two int64s, such as "add"."""
        return self.compute(I64, f"{operation} i64 {{}}, {{}}", a, b)

    def compare(self, relation: str, a: Operand, b: Operand) -> Register:
        """Compare by a relation of LLVM's. Those of floats begin with "o", or "un"."""
        operation = "fcmp {} double" if relation.startswith(("o", "un")) else "icmp {} i64"
        return self.compute(I1, operation.format(relation) + " {}, {}", a, b)

    def call(self, type: str, name: str, *arguments: tuple[str, Operand], pure: bool) -> Register:
        """Call a function of LLVM's, the C library's or NumPy's."""
        types = ", ".join(kind for kind, _ in arguments)
        # LLVM would rewrite pow(x, 2) as x * x, which differs in the last bit now and then.
        traits = "nounwind" + " readnone willreturn" * pure + " nobuiltin" * name.startswith("pow")
        self.module.declarations.setdefault(name, f"declare {type} @{name}({types}) {traits}")
        listed = ", ".join(f"{kind} {{}}" for kind, _ in arguments)
        operands = (operand for _, operand in arguments)
        result = type.replace("{", "{{").replace("}", "}}")
        return self.compute(type, f"call {result} @{name}({listed})", *operands, pure=pure)

    def choose(self, type: str, flag: Operand, yes: Operand, no: Operand) -> Operand:
        if isinstance(flag, bool):
            return yes if flag else no
        return self.compute(type, f"select i1 {{}}, {type} {{}}, {type} {{}}", flag, yes, no)

    def variable(self, type: str, count: int = 1) -> Register:
        """Room on the stack. A single variable starts as zero."""
        room = self._register(f"{type}*", self.entry)
        self._allocations[room] = count
        if count == 1:
            self._add(self.entry, f"store {type} zeroinitializer, {type}* {room.name}")
        return room

    def resize(self, room: Register, count: int) -> None:
        self._allocations[room] = count

    def shifted(self, pointer: Operand, offset: Operand) -> Operand:
        if offset == 0:
            return pointer
        return self.compute(POINTER, "getelementptr double, double* {}, i64 {}", pointer, offset)

    def load(self, type: str, pointer: Operand) -> Register:
        return self.compute(type, f"load {type}, {type}* {{}}", pointer, pure=False)

    def store(
        self, type: str, value: Operand, pointer: Operand, block: BasicBlock | None = None
    ) -> None:
        text = f"store {type} {self._use(value)}, {type}* {self._use(pointer)}"
        self._add(block or self.block, text)

    def copy(self, source: Operand | None, target: Operand, count: Operand) -> None:
        """Copy `count` numbers, which may overlap. With no source, write zeros."""
        size = self._use(self.integer("mul", count, 8))
        name, second, value = "llvm.memset.p0i8.i64", "i8", "0"
        if source is not None:
            name, second, value = "llvm.memmove.p0i8.p0i8.i64", "i8*", self._bytes(source)
        self.module.declarations[name] = f"declare void @{name}(i8*, {second}, i64, i1)"
        call = f"call void @{name}(i8* {self._bytes(target)}, {second} {value}, i64 {size}, i1 0)"
        self._add(self.block, call)

    def text(self) -> str:
        arguments = ", ".join(f"double* noalias %{name}" for name in ARGUMENTS)
        lines = [f"define i32 @{self.name}({arguments}) nounwind {{"]
        for room, count in self._allocations.items():
            lines.append(f"{room.name} = alloca {room.type[:-1]}, i64 {max(count, 1)}")
        lines.append("br label %b0")
        for block in self.blocks:
            if not block.discarded:
                lines += [f"b{block.number}:", *block.lines, block.ending]
        return "\n".join([*lines, "}"])

    def discard_from(self, number: int) -> None:
        for block in self.blocks[number:]:
            self.module.size -= len(block.lines)
            block.discarded, block.lines = True, []

    def _bytes(self, pointer: Operand) -> str:
        return self.compute("i8*", "bitcast double* {} to i8*", pointer).name

    def _register(self, type: str, block: BasicBlock) -> Register:
        self._count += 1
        return Register(f"%r{self._count}", type, block)

    def _add(self, block: BasicBlock, line: str) -> None:
        block.lines.append(line)
        self.module.size += 1

    def _use(self, operand: Operand) -> str:
        if isinstance(operand, Register):
            if self.block.always_follows(operand.block):
                return operand.name
            if operand.spill is None:
                operand.spill = self.variable(operand.type)
                kind = operand.type
                self._add(
                    operand.block, f"store {kind} {operand.name}, {kind}* {operand.spill.name}"
                )
            return self.load(operand.type, operand.spill).name
        if isinstance(operand, ConstantArray):
            return f"inttoptr (i64 {operand.numbers.ctypes.data} to double*)"
        return _real(operand) if isinstance(operand, float) else str(int(operand))


def _real(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex().upper()
