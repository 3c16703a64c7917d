"""Pass between real objects and the interpreter's values."""

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import Enum
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from tilecode_rl.compiler.objects import generator_class, has_plain_fields, plain_fields
from tilecode_rl.compiler.operations import registry
from tilecode_rl.compiler.operations.sequences import live_rows, new_sequence
from tilecode_rl.compiler.values.control_flow import throw
from tilecode_rl.compiler.values.memory import element_kind, known_array, known_contents, positions
from tilecode_rl.compiler.values.symbolic import (
    MAPPINGS,
    MISSING,
    SEQUENCES,
    SYMBOLIC,
    Array,
    ArrayBuffer,
    Box,
    Method,
    RandomStream,
    Unknown,
    Value,
    retuple,
)
from tilecode_rl.compiler.values.tracer import Tracer

_PLAIN = (int, float, bool, str, type(None))


class NotKnown(Exception):
    """A value has no real counterpart until the code runs."""


def lift(t: Tracer, thing: Any) -> Value:
    """The value of an object that existed before the translation."""
    if type(thing) in _PLAIN:
        return thing
    lifted = t.analysis.lifted
    if id(thing) not in lifted:
        lifted[id(thing)] = thing, _lift(t, thing)
    return lifted[id(thing)][1]


def _lift(t: Tracer, thing: Any) -> Value:
    cls = type(thing)
    if isinstance(thing, tuple):
        return retuple(thing, [lift(t, part) for part in thing])
    if stream := generator_class(thing):
        return RandomStream(stream)
    if isinstance(thing, MethodType | BuiltinMethodType) or cls.__name__ == "method":
        owner = lift(t, thing.__self__)
        if isinstance(owner, RandomStream):
            return Method(getattr(owner.cls, thing.__name__), owner)
        if isinstance(thing, MethodType) and isinstance(owner, Box | type):
            return Method(lift(t, thing.__func__), owner)
        if isinstance(owner, Box | Array):
            return Method(getattr(type(thing.__self__), thing.__name__), owner)
    if isinstance(thing, np.ndarray):
        return _live_array(t, thing)
    if cls in registry.READ_AS:
        return lift(t, registry.READ_AS[cls](thing))
    if ("live", id(thing)) in t.analysis.hints:
        items = list(thing.items() if cls in MAPPINGS else thing)
        return live_rows(t, thing, [lift(t, item) for item in items])
    if cls in SEQUENCES or cls in MAPPINGS or has_plain_fields(thing):
        return LiveBox(t, thing)
    return thing


class LiveBox(Box):
    """Its contents are lifted when first read, since most of what can be reached never is."""

    def __init__(self, t: Tracer, thing: Any) -> None:
        self.cls, self.live = registry.STAND_INS.get(type(thing), type(thing)), thing
        self.site, self._t = ("live", id(thing)), t
        if self.cls in (deque, defaultdict):
            self.extra = thing.maxlen if self.cls is deque else thing.default_factory

    @functools.cached_property
    def initial(self) -> Value:
        if self.cls in SEQUENCES:
            return tuple(lift(self._t, item) for item in self.live)
        fields = self.live if self.cls in MAPPINGS else plain_fields(self.live)
        return {key: lift(self._t, value) for key, value in fields.items()}


def _stands_for_itself(array: Any) -> bool:
    """An array of text, or of Python's constants, is itself a constant, and cannot be changed."""
    if array.dtype == object:
        return all(isinstance(x, (*_PLAIN, Enum)) for x in array.flat)
    return array.dtype.kind in "US"


def _live_array(t: Tracer, array: Any) -> Value:
    """Views of one array share a buffer."""
    if _stands_for_itself(array):
        return array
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
    return Array(
        ArrayBuffer(kind, array.flatten(), live=array, size=array.size), positions(array.shape)
    )


def lower(t: Tracer, value: Value, made: dict[int, tuple[Any, Value]]) -> Any:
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


def known(t: Tracer, value: Value, role: str) -> Any:
    """The real object, for something that must not vary, such as a shape."""
    try:
        return lower(t, value, {})
    except NotKnown:
        reason = value if isinstance(value, Unknown) else f"{role} varies from step to step"
        raise t.refusal(reason) from None


def fold(t: Tracer, function: Callable[..., Any], *arguments: Value, **keywords: Value) -> Value:
    """Really call a function that has no effects. Raises NotKnown if an argument is not known."""
    made: dict[int, tuple[Any, Value]] = {}
    real = lower(t, arguments, made), {k: lower(t, v, made) for k, v in keywords.items()}
    return _lift_result(t, attempt(t, function, *real[0], **real[1]), made)


def attempt(t: Tracer, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Really call a function. What it raises, the translated code raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise throw(t, error.with_traceback(None)) from None


def _lift_result(t: Tracer, thing: Any, made: dict[int, tuple[Any, Value]]) -> Value:
    cls = type(thing)
    if id(thing) in made:
        return made[id(thing)][1]
    if isinstance(thing, tuple):
        return retuple(thing, [_lift_result(t, part, made) for part in thing])
    if isinstance(thing, np.ndarray) and not _stands_for_itself(thing):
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
