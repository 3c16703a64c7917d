"""What the interpreter computes with.

A value that is known already, and cannot change, stands for itself: a number, a string, None, a
function, a class. A tuple is a tuple of values. The classes below are all the rest.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilecode_rl.compiler.backend.ir import BasicBlock, Operand
from tilecode_rl.compiler.errors import Location

Value = Any

# The types of number that are modelled. A run-time tag is a position in this tuple.
KINDS: tuple[type, ...] = (
    *(bool, int, float, np.bool_, np.float32, np.float64),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
)
REALS = (float, np.float32, np.float64)
BOOLS = (bool, np.bool_)
SEQUENCES = (list, set, frozenset, deque)
MAPPINGS = (dict, OrderedDict, defaultdict)
EXACT = 2**53  # Memory holds float64, and so whole numbers up to this size.


class Marker(Enum):
    MISSING = "an attribute, key or variable that does not exist"
    IN_MEMORY = "contents that only the running code knows"


MISSING, IN_MEMORY = Marker.MISSING, Marker.IN_MEMORY


@dataclass(frozen=True, eq=False)
class Number:
    """A number that is known only at run time.

    Its type may be too: after `x = 0` on one path and `x = np.float32(y)` on another, `kinds`
    lists both, `tag` says which holds, and `code` is a float64.
    """

    code: Operand
    kinds: tuple[type, ...]
    tag: Operand = 0
    origin: "tuple[Number, int] | None" = None  # This is that number plus that constant.


@dataclass(frozen=True, eq=False)
class Variant:
    """One of several unlike values, such as None or a number. `tag` is the position."""

    tag: Operand
    options: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that is not modelled. It spreads harmlessly until something that matters needs it."""

    reason: str
    place: Location
    hints: frozenset[Any] = frozenset()  # With these, another attempt could model it.
    may_be_shared: bool = False  # It could be a list or array that is modelled elsewhere.


class Variables:
    """The class of the box that holds a function's variables."""


@dataclass(eq=False, repr=False)
class Box:
    """Something that can change. Each path holds its own idea of the contents.

    Those are a tuple for a list, set or deque, and a dict for a dict, an object or a function's
    variables.
    """

    cls: Any
    initial: Value
    defined_in: BasicBlock | None = None  # None for what existed before the translation.
    live: Any = None  # That real object.
    site: Any = None  # What names it from one attempt to the next.
    extra: Any = None  # A deque's maxlen, or a defaultdict's factory.
    frozen: bool = False  # It has been copied, so changing it would miss the copy.
    pool_hint: Any = None  # The hint that would put it in a pool, where it is never copied.


@dataclass(eq=False, repr=False)
class Handle(Box):
    """An object in a pool, whose contents are read and written in memory."""

    pool: Any = None
    serial: Operand = 0


@dataclass(eq=False, repr=False)
class ArrayBuffer(Box):
    """An array's memory. The contents are a flat ndarray for as long as they are known."""

    size: int = 0
    address: Operand | None = None
    in_slot: bool = False  # It belongs to a slot.


@dataclass(eq=False, repr=False)
class Rows(ArrayBuffer):
    """A list, set or deque whose length varies. Its memory holds the length, then the items."""

    capacity: int = 0


@dataclass(frozen=True, eq=False)
class Array:
    """An ndarray: the position in the buffer of each element, less a run-time offset."""

    buffer: ArrayBuffer
    positions: NDArray[np.int64]
    offset: Operand = 0

    @property
    def kind(self) -> Any:
        return self.buffer.cls

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape

    @property
    def is_run(self) -> bool:
        """Do the elements follow each other in memory?"""
        return bool((np.diff(self.positions.ravel()) == 1).all())

    @property
    def is_whole(self) -> bool:
        return self.positions.size == self.buffer.size and self.is_run


@dataclass(frozen=True)
class Method:
    """A function with its first argument."""

    function: Value
    owner: Value


@dataclass(frozen=True, eq=False)
class Closure:
    """A function defined while translating."""

    node: Any
    scope: Any
    defaults: tuple[Value, ...]
    keyword_defaults: dict[str, Value]


@dataclass(frozen=True, eq=False)
class LazyIterator:
    """A generator. `run(consume)` calls `consume` with each item."""

    run: Callable[[Callable[[Value], None]], None]
    used: Box


@dataclass(frozen=True, eq=False)
class LazySequence:
    """A sequence that is worked out as it is read, such as a range with run-time bounds."""

    length: Callable[[], Value]
    item: Callable[[Value], Value]
    is_mixed: bool = False  # Its items are objects or strings, best visited one by one.
    used: Box | None = None  # An iterator, such as a zip, can be read only once.


@dataclass(frozen=True, eq=False)
class DynamicArray(LazySequence):
    """An array with a run-time number of rows, such as `x[x > 0]`: the first rows of `array`."""

    array: Any = None


@dataclass(frozen=True)
class RandomStream:
    """A random generator of this class. All of them draw from the training loop's one."""

    cls: type


SYMBOLIC = (
    Number,
    Variant,
    Unknown,
    Box,
    Array,
    Method,
    Closure,
    LazyIterator,
    LazySequence,
    RandomStream,
    Marker,
)


def kind_of(known: Any) -> type | None:
    """Which of KINDS a known value is, if any."""
    kind = type(known)
    if kind in KINDS:
        return kind
    if isinstance(known, np.number):  # np.longlong is np.int64 by another name.
        kind = np.dtype(known.dtype.name).type
    return kind if kind in KINDS else None


def kinds_of(value: Value) -> tuple[type, ...]:
    """The types that a number may have. Empty for anything else."""
    if isinstance(value, Number):
        return value.kinds
    kind = kind_of(value)
    return (kind,) if kind and (kind is not int or -(2**63) <= value < 2**63) else ()


def in_order(kinds: Any) -> tuple[type, ...]:
    return tuple(sorted(set(kinds), key=KINDS.index))


def is_known(value: Value) -> bool:
    """Does the value stand for itself?"""
    if isinstance(value, tuple):
        return all(map(is_known, value))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    return not isinstance(value, SYMBOLIC)


def box_of(value: Value) -> Value:
    """An array's buffer. Anything else is left as it is."""
    return value.buffer if isinstance(value, Array) else value


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Variant) else (value,)


def is_object(value: Value) -> bool:
    """Is this an instance with attributes, and not one of Python's containers?"""
    return isinstance(value, Box) and value.cls not in (*SEQUENCES, *MAPPINGS)


def same(a: Value, b: Value) -> bool:
    """Are two values sure to be interchangeable? 1, 1.0 and True are not."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, np.ndarray):
        return a.tobytes() == b.tobytes()
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)
    return isinstance(a, int | str | np.generic | range | Method | RandomStream) and bool(a == b)


def in_one_order(dicts: list[dict[Any, Value]]) -> bool:
    """Would each of these keep the order of its keys, if they were merged?"""
    places = {key: k for k, key in enumerate({key: None for each in dicts for key in each})}
    orders = ([places[k] for k, v in each.items() if v is not MISSING] for each in dicts)
    return all(order == sorted(order) for order in orders)


def retuple(prototype: Any, items: Any) -> Value:
    """A tuple of the same class as `prototype`, which may be a named one."""
    return tuple.__new__(type(prototype), items)


def type_name(value: Value) -> str:
    if isinstance(value, Array):
        return "array"
    if isinstance(value, Number):
        return "number"
    return str((value.cls if isinstance(value, Box | RandomStream) else type(value)).__name__)


def first_unknown(value: Value) -> Unknown | None:
    """An Unknown that is this value, or in this tuple or slice."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return next(filter(None, map(first_unknown, value)), None)
    return value if isinstance(value, Unknown) else None


def plain(value: Value) -> Value:
    """A member of an IntEnum as its number. Anything else is left as it is."""
    return value.value if isinstance(value, Enum) and isinstance(value, int | float) else value
