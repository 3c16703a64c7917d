"""The state of the interpreter, and what it has learned about the environment."""

import ast
import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tilecode_rl.compiler.emitting import REAL, WHOLE, Block, Code, Module, Operand
from tilecode_rl.compiler.values import MISSING, Box, Handle, Place, Unknown, Value

MAX_INSTRUCTIONS = 60_000
MAX_NUMBERS = 2_000_000  # In the state, and again in temporary arrays.
MAX_WORK = 500_000  # Over all attempts. Evaluating a name counts as one.
UNREAD = "history that nothing reads"  # Something that is dropped.
_MOST_BLOCKS = 30_000  # Discarded ones too. Each new block takes longer than the last.
_ON_STACK = 64


class Refusal(ValueError):
    """The environment cannot be translated exactly."""

    def __init__(self, reason: str, place: Place, hints: frozenset[Any] = frozenset()) -> None:
        super().__init__(f"Cannot compile {describe(place)}: {reason}.")
        self.cause = Unknown(reason, place, hints)
        self.hints = hints

    def __reduce__(self) -> Any:
        return ValueError, self.args


class Dead(Exception):
    """The path being followed has ended, by a jump or a raise."""


class Limit(Exception):
    """Raised in translated code, and never caught there, where it cannot do what Python would."""

    def __init__(self, reason: str, hint: Any = None) -> None:
        super().__init__(reason)
        self.hint = hint  # With this, another attempt could.


def describe(place: Place) -> str:
    if place.node is None:
        return f"{place.file}, line {place.line}"
    construct = ast.unparse(place.node).partition("\n")[0]
    return f"`{construct[:100]}` ({place.file}, line {place.line})"


class Layout:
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
class Findings:
    """What is learned about an environment, and kept from one pass over it to the next."""

    private: set[int]  # The objects of our copy of it, which alone may be changed.
    hints: set[Any]
    changed: bool = False
    work: int = 0
    lifted: dict[int, tuple[Any, Value]] = field(default_factory=dict)
    homes: dict[Any, Value] = field(default_factory=dict)  # Buffers in the state, as they began.
    items: dict[Any, Any] = field(default_factory=dict)  # How each varying list holds its items.
    pools: dict[Any, Any] = field(default_factory=dict)
    random_names: dict[tuple[int, str], tuple[dict[str, Any], str]] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)
    rounds_to_float32: bool = False
    # These begin anew with each pass.
    module: Module = field(default_factory=Module)
    state: Layout = field(default_factory=Layout)
    scratch: Layout = field(default_factory=Layout)
    failures: list[tuple[BaseException, Place]] = field(default_factory=list)
    branches: dict[Any, int] = field(default_factory=dict)


@dataclass(eq=False)
class Path:
    """One way through the code, set aside until it is joined with others."""

    block: Block
    store: dict[Box, Value]
    value: Value
    doubts: dict[Block, Unknown]  # Unknown conditions that led here, by where they were met.


class Trace:
    """The interpreter as it follows one path through one function."""

    call: Callable[..., Value]  # call(function, *arguments, **keywords), from the layer above.

    def __init__(self, name: str, findings: Findings, place: Place) -> None:
        self.findings, self.place = findings, place
        self.code = Code(name, findings.module)
        self.store: dict[Box, Value] = {}
        self.doubts: dict[Block, Unknown] = {}
        self.doubtful: list[Path] = []  # Paths with doubts, that have yet to be joined.
        self.handlers: list[tuple[Any, list[Path]]] = []
        self.coverage: dict[int, Operand] = {}
        self.stack: tuple[Any, ...] = ()  # The calls that led here.
        self.node: Any = None  # What is being evaluated, be it in one of our own models.
        self.facts: dict[Operand, int] = {}  # What tags must be, in the arms being followed.
        self.turns = self.code.variable(WHOLE)  # Counts those of all the function's real loops.
        self.being_copied: set[Box] = set()
        self.any_order: set[Any] = set()  # Comprehensions whose order cannot matter.
        self.set_loops = 0  # How many loops over a set are being followed.
        self.ban: tuple[int, str] | None = None  # No effects from this block on, and why.
        self.last_error: tuple[BaseException, Place] | None = None

    def read(self, box: Box) -> Value:
        if type(box) is Handle:
            return box.pool.read(self, box)
        return self.store.get(box, box.initial)

    @contextlib.contextmanager
    def without_effects(self, reason: str) -> Iterator[None]:
        """Refuse random draws, and changes to whatever exists already."""
        self.code.block = self.code.successor([self.code.block])
        outer, self.ban = self.ban, (self.code.block.number, reason)
        try:
            yield
        finally:
            self.ban = outer

    def write(self, box: Box, contents: Value) -> None:
        if self.ban and (box.born is None or box.born.number < self.ban[0]):
            raise self.refusal(self.ban[1])
        if box.frozen:
            reason = (
                "it changes in place an array, list or object that is also kept under another "
                "name or in a list; copy it where it is stored"
            )
            raise self.refusal(self.unknown(reason, [box.maker]))
        if type(box) is Handle:
            box.pool.write(self, box, contents)
            return
        if box.born is None and box.live is not None and id(box.live) not in self.findings.private:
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

    def room(self, size: int) -> Operand:
        """Memory for this many numbers, until the function returns."""
        if size <= _ON_STACK:
            return self.code.variable(REAL, size)
        offset = self.findings.scratch.offset(object(), size)
        return self.code.shifted(self.code.arguments["scratch"], offset)

    def unknown(self, reason: str, hints: Iterable[Any] = (), shared: bool = False) -> Unknown:
        return Unknown(reason, self.place, frozenset(hints) - {None}, shared)

    def refusal(self, reason: str | Unknown) -> Refusal:
        if isinstance(reason, Unknown):
            return Refusal(reason.reason, reason.place, reason.hints)
        return Refusal(reason, self.place)

    def require_certainty(self) -> None:
        """Refuse an effect that hangs on an unknown condition."""
        for doubt in self.doubts.values():
            raise self.refusal(doubt)

    def check_size(self, work: int = 1) -> None:
        findings = self.findings
        findings.work += work
        if findings.module.size > MAX_INSTRUCTIONS:
            raise self.refusal(
                f"the translation passes its limit of {MAX_INSTRUCTIONS:,} instructions"
            )
        if findings.work > MAX_WORK or len(self.code.blocks) > _MOST_BLOCKS:
            raise self.refusal("translating it takes too much work; simplify its loops and calls")
        if max(findings.state.size, findings.scratch.size) > MAX_NUMBERS:
            raise self.refusal(f"its arrays pass the limit of {MAX_NUMBERS:,} changing numbers")
