"""Pass between real objects and the interpreter's values."""

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from tilecode_rl.compiler.copying import generator_class, has_plain_fields, plain_fields
from tilecode_rl.compiler.flow import throw
from tilecode_rl.compiler.memory import element_kind, known_array, known_contents, positions
from tilecode_rl.compiler.models import table
from tilecode_rl.compiler.sequences import live_rows, new_sequence
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import (
    MISSING,
    SYMBOLIC,
    Array,
    Box,
    Buffer,
    Method,
    Stream,
    Unknown,
    Value,
    retuple,
)

SEQUENCES = (list, set, frozenset, deque)
MAPPINGS = (dict, OrderedDict, defaultdict)
_PLAIN = (int, float, bool, str, type(None))


class NotKnown(Exception):
    """A value has no real counterpart until the code runs."""


def lift(t: Trace, thing: Any) -> Value:
    """The value of an object that existed before the translation."""
    if type(thing) in _PLAIN:
        return thing
    lifted = t.findings.lifted
    if id(thing) not in lifted:
        lifted[id(thing)] = thing, _lift(t, thing)
    return lifted[id(thing)][1]


def _lift(t: Trace, thing: Any) -> Value:
    cls = type(thing)
    if isinstance(thing, tuple):
        return retuple(thing, [lift(t, part) for part in thing])
    if stream := generator_class(thing):
        return Stream(stream)
    if isinstance(thing, MethodType | BuiltinMethodType) or cls.__name__ == "method":
        owner = lift(t, thing.__self__)
        if isinstance(owner, Stream):
            return Method(getattr(owner.cls, thing.__name__), owner)
        if isinstance(thing, MethodType) and isinstance(owner, Box | type):
            return Method(lift(t, thing.__func__), owner)
        if isinstance(owner, Box | Array):
            return Method(getattr(type(thing.__self__), thing.__name__), owner)
    if isinstance(thing, np.ndarray):
        return _live_array(t, thing)
    if cls in table.READ_AS:
        return lift(t, table.READ_AS[cls](thing))
    if ("live", id(thing)) in t.findings.hints:
        items = list(thing.items() if cls in MAPPINGS else thing)
        return live_rows(t, thing, [lift(t, item) for item in items])
    if cls in SEQUENCES or cls in MAPPINGS or has_plain_fields(thing):
        extra = (
            thing.maxlen if cls is deque else thing.default_factory if cls is defaultdict else None
        )
        return LiveBox(t, thing, extra)
    return thing


class LiveBox(Box):
    """Its contents are lifted when first read, since most of what can be reached never is."""

    def __init__(self, t: Trace, thing: Any, extra: Any) -> None:
        self.cls, self.live, self.extra = (
            table.STAND_INS.get(type(thing), type(thing)),
            thing,
            extra,
        )
        self.site, self._t = ("live", id(thing)), t

    @functools.cached_property
    def initial(self) -> Value:
        if self.cls in SEQUENCES:
            return tuple(lift(self._t, item) for item in self.live)
        fields = self.live if self.cls in MAPPINGS else plain_fields(self.live)
        return {key: lift(self._t, value) for key, value in fields.items()}


def _live_array(t: Trace, array: Any) -> Value:
    """Views of one array share a buffer."""
    if array.dtype.kind in "US":
        return array  # An array of text stands for itself, and so cannot be changed.
    base = array.base
    if type(base) is np.ndarray and base.dtype == array.dtype and base.flags.c_contiguous:
        whole = lift(t, base)
        if isinstance(whole, Array):
            start = (array.ctypes.data - base.ctypes.data) // base.itemsize
            steps = np.array(array.strides, np.int64) // base.itemsize
            offsets = np.tensordot(steps, np.indices(array.shape), 1) + start
            return Array(whole.buffer, np.asarray(offsets, np.int64))
    if (kind := element_kind(array)) is None:
        return t.unknown(f"arrays of {array.dtype} are not modelled", shared=True)
    return Array(Buffer(kind, array.flatten(), live=array, size=array.size), positions(array.shape))


def lower(t: Trace, value: Value, made: dict[int, tuple[Any, Value]]) -> Any:
    """A real object equal to a value. `made` notes what each container stands for."""
    if isinstance(value, tuple):
        return retuple(value, [lower(t, part, made) for part in value])
    if isinstance(value, slice):
        return slice(*lower(t, (value.start, value.stop, value.step), made))
    if not isinstance(value, SYMBOLIC):
        return value
    real = None
    if isinstance(value, Array):
        real = known_contents(t, value)
    elif isinstance(value, Box) and isinstance(contents := t.read(value), tuple | dict):
        if value.cls in SEQUENCES:
            real = value.cls(lower(t, contents, made), *[value.extra] * (value.cls is deque))
        elif value.cls in (dict, OrderedDict) and isinstance(contents, dict):
            real = {k: lower(t, v, made) for k, v in contents.items() if v is not MISSING}
    if real is None:
        raise NotKnown
    made[id(real)] = real, value
    return real


def known(t: Trace, value: Value, role: str) -> Any:
    """The real object, for something that must not vary, such as a shape."""
    try:
        return lower(t, value, {})
    except NotKnown:
        reason = value if isinstance(value, Unknown) else f"{role} varies from step to step"
        raise t.refusal(reason) from None


def fold(t: Trace, function: Callable[..., Any], *arguments: Value, **keywords: Value) -> Value:
    """Really call a function that has no effects. Raises NotKnown if an argument is not known."""
    made: dict[int, tuple[Any, Value]] = {}
    real = lower(t, arguments, made), {k: lower(t, v, made) for k, v in keywords.items()}
    return _lift_result(t, attempt(t, function, *real[0], **real[1]), made)


def attempt(t: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Really call a function. What it raises, the translated code raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise throw(t, error.with_traceback(None)) from None


def _lift_result(t: Trace, thing: Any, made: dict[int, tuple[Any, Value]]) -> Value:
    cls = type(thing)
    if id(thing) in made:
        return made[id(thing)][1]
    if isinstance(thing, tuple):
        return retuple(thing, [_lift_result(t, part, made) for part in thing])
    if isinstance(thing, np.ndarray) and thing.dtype.kind not in "US":
        arrays = (real for real, _ in made.values() if isinstance(real, np.ndarray))
        if any(np.may_share_memory(thing, real) for real in arrays):
            return t.unknown("this view of an array is not modelled", shared=True)
        return known_array(t, thing)
    if cls in SEQUENCES:
        items = [_lift_result(t, item, made) for item in thing]
        return new_sequence(t, cls, items, getattr(thing, "maxlen", None))
    if cls is dict:
        return t.new(dict, {key: _lift_result(t, value, made) for key, value in thing.items()})
    if hasattr(thing, "__next__"):
        return tuple(_lift_result(t, item, made) for item in thing)
    return lift(t, thing)
