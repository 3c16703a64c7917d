"""The state of the interpreter, and what it has learned about the environment."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tilecode_rl.compiler.backend.ir import F64, I64, BasicBlock, FunctionBuilder, Module, Operand
from tilecode_rl.compiler.deadline import check_deadline
from tilecode_rl.compiler.errors import Location
from tilecode_rl.compiler.values.symbolic import MISSING, Box, Handle, Unknown, Value

MAX_INSTRUCTIONS = 60_000
MAX_NUMBERS = 2_000_000  # In the state, and again in temporary arrays.
MAX_WORK = 500_000  # Over all attempts. Evaluating a name counts as one.
UNREAD = "history that nothing reads"  # Something that is dropped.
_MOST_BLOCKS = 30_000  # Discarded ones too. Each new block takes longer than the last.
_ON_STACK = 64


class Refusal(ValueError):
    """The environment cannot be translated exactly."""

    def __init__(self, reason: str, place: Location, hints: frozenset[Any] = frozenset()) -> None:
        super().__init__(f"Cannot compile {place}: {reason}.")
        self.cause = Unknown(reason, place, hints)
        self.hints = hints

    def __reduce__(self) -> Any:
        return ValueError, self.args


class Unreachable(Exception):
    """The path being followed has ended, by a jump or a raise."""


class Offsets:
    """Hands out room in a row of numbers."""

    def __init__(self) -> None:
        self.offsets: dict[Any, int] = {}
        self.size = 0

    def offset(self, key: Any, size: int = 1) -> int:
        if key not in self.offsets:
            self.offsets[key] = self.size
            self.size += size
        return self.offsets[key]


@dataclass(eq=False)
class Analysis:
    """What is learned about an environment, and kept from one pass over it to the next."""

    private: set[int]  # The objects of our copy of it, which alone may be changed.
    hints: set[Any]
    changed: bool = False
    work: int = 0
    lifted: dict[int, tuple[Any, Value]] = field(default_factory=dict)
    resident: dict[Any, Value] = field(default_factory=dict)  # Buffers in the state, as they began.
    items: dict[Any, Any] = field(default_factory=dict)  # How each varying list holds its items.
    pools: dict[Any, Any] = field(default_factory=dict)
    random_names: dict[tuple[int, str], tuple[dict[str, Any], str]] = field(default_factory=dict)
    generator_fields: set[tuple[type, str]] = field(default_factory=set)  # Those that are read.
    dropped: set[str] = field(default_factory=set)
    rounds_to_float32: bool = False
    # These begin anew with each pass.
    module: Module = field(default_factory=Module)
    state: Offsets = field(default_factory=Offsets)
    scratch: Offsets = field(default_factory=Offsets)
    failures: list[tuple[BaseException, Location]] = field(default_factory=list)
    branches: dict[Any, int] = field(default_factory=dict)


@dataclass(eq=False)
class FlowPath:
    """One way through the code, set aside until it is joined with others."""

    block: BasicBlock
    store: dict[Box, Value]
    value: Value
    taints: dict[BasicBlock, Unknown]  # Unknown conditions that led here, by where they were met.


class Tracer:
    """The interpreter as it follows one path through one function."""

    call: Callable[..., Value]  # call(function, *arguments, **keywords), from the layer above.

    def __init__(self, name: str, analysis: Analysis, place: Location) -> None:
        self.analysis, self.place = analysis, place
        self.code = FunctionBuilder(name, analysis.module)
        self.store: dict[Box, Value] = {}
        self.taints: dict[BasicBlock, Unknown] = {}
        self.tainted: list[FlowPath] = []  # Paths under unknown conditions, yet to be joined.
        self.handlers: list[tuple[Any, list[FlowPath]]] = []
        self.coverage: dict[int, Operand] = {}
        self.stack: tuple[Any, ...] = ()  # The calls that led here.
        self.node: Any = None  # What is being evaluated, even in our own library.
        self.facts: dict[Operand, int] = {}  # What tags must be, in the arms being followed.
        self.turns = self.code.variable(I64)  # Counts those of all the function's real loops.
        self.being_copied: set[Box] = set()
        self.any_order: set[Any] = set()  # Comprehensions whose order cannot matter.
        self.set_loops = 0  # How many loops over a set are being followed.
        self.effects_barrier: tuple[int, str] | None = None  # No effects from this block on; why.
        self.last_error: tuple[BaseException, Location] | None = None

    def read(self, box: Box) -> Value:
        if type(box) is Handle:
            return box.pool.read(self, box)
        return self.store.get(box, box.initial)

    @contextlib.contextmanager
    def without_effects(self, reason: str) -> Iterator[None]:
        """Refuse random draws, and changes to whatever exists already."""
        self.code.block = self.code.successor([self.code.block])
        outer, self.effects_barrier = self.effects_barrier, (self.code.block.number, reason)
        try:
            yield
        finally:
            self.effects_barrier = outer

    def write(self, box: Box, contents: Value) -> None:
        if self.effects_barrier and (
            box.defined_in is None or box.defined_in.number < self.effects_barrier[0]
        ):
            raise self.refusal(self.effects_barrier[1])
        if box.frozen:
            reason = (
                "it changes in place an array, list or object that is also kept under another "
                "name or in a list; copy it where it is stored"
            )
            raise self.refusal(self.unknown(reason, [box.pool_hint]))
        if type(box) is Handle:
            box.pool.write(self, box, contents)
            return
        if (
            box.defined_in is None
            and box.live is not None
            and id(box.live) not in self.analysis.private
        ):
            raise self.refusal(
                "it changes something outside the environment, such as a global or a class "
                "attribute; keep that in an attribute of the environment"
            )
        if contents is box.initial:
            self.store.pop(box, None)
        else:
            self.store[box] = contents

    def set_field(self, box: Box, key: Any, value: Value) -> None:
        contents = self.read(box)
        if not isinstance(contents, Unknown):
            if contents.get(key) is MISSING:  # A key that comes back goes to the end.
                contents = {k: v for k, v in contents.items() if k != key}
            contents = {**contents, key: value}
        self.write(box, contents)

    def new(self, cls: Any, contents: Value, extra: Any = None) -> Box:
        return Box(cls, contents, self.code.block, extra=extra)

    def allocate(self, size: int) -> Operand:
        """Memory for this many numbers, until the function returns."""
        if size <= _ON_STACK:
            return self.code.variable(F64, size)
        offset = self.analysis.scratch.offset(object(), size)
        return self.code.shifted(self.code.arguments["scratch"], offset)

    def unknown(self, reason: str, hints: Iterable[Any] = (), shared: bool = False) -> Unknown:
        return Unknown(reason, self.place, frozenset(hints) - {None}, shared)

    def refusal(self, reason: str | Unknown) -> Refusal:
        if isinstance(reason, Unknown):
            return Refusal(reason.reason, reason.place, reason.hints)
        return Refusal(reason, self.place)

    def require_certainty(self) -> None:
        """Refuse an effect that hangs on an unknown condition."""
        for taint in self.taints.values():
            raise self.refusal(taint)

    def check_size(self, work: int = 1) -> None:
        analysis = self.analysis
        analysis.work += work
        check_deadline()
        if analysis.module.size > MAX_INSTRUCTIONS:
            raise self.refusal(
                f"the translation passes its limit of {MAX_INSTRUCTIONS:,} instructions"
            )
        if analysis.work > MAX_WORK or len(self.code.blocks) > _MOST_BLOCKS:
            raise self.refusal("translating it takes too much work; simplify its loops and calls")
        if max(analysis.state.size, analysis.scratch.size) > MAX_NUMBERS:
            raise self.refusal(f"its arrays pass the limit of {MAX_NUMBERS:,} changing numbers")
