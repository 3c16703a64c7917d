"""Python's built-in functions."""

import copy
import dataclasses
import functools
import itertools
import operator
import typing
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tilecode_rl.translation import attributes, operators, scalars, sequences
from tilecode_rl.translation.flow import follow, join, throw
from tilecode_rl.translation.indexing import get_item
from tilecode_rl.translation.iteration import indexed, unpack
from tilecode_rl.translation.lifting import MAPPINGS, SEQUENCES, attempt, known
from tilecode_rl.translation.mappings import keys_of
from tilecode_rl.translation.memory import element
from tilecode_rl.translation.models.table import model, native, pure, real_class
from tilecode_rl.translation.trace import Path, Trace
from tilecode_rl.translation.values import (
    KINDS,
    MISSING,
    Array,
    Box,
    Closure,
    Indexed,
    Lazy,
    Method,
    Number,
    Partial,
    Stream,
    Unknown,
    Value,
    is_known,
    type_name,
)

pure(str, repr, format, chr, ord, bin, hex, hash, complex, bytes, slice, np.dtype, ascii)


@native(pure=False)
def unknown(t: Trace, reason: str) -> Value:
    """For a model to say that it does not cover these arguments."""
    return t.unknown(reason)


@native(pure=False)
def refuse(t: Trace, reason: str) -> Value:
    raise t.refusal(reason)


@native("unknown result", pure=False)
def _unknown_result(t: Trace, owner: Value, *arguments: Value, **keywords: Value) -> Value:
    return dataclasses.replace(owner, may_be_shared=True)


def _register_cast(kind: type) -> None:
    @native(kind)
    def convert(t: Trace, x: Value) -> Value:
        if kind is bool:
            return operators.truth(t, x)
        if issubclass(kind, np.generic) and not isinstance(x, Number):
            return (
                t.call(np.asarray, x, kind)
                if getattr(x, "shape", 1)
                else convert(t, element(t, x, 0))
            )
        if isinstance(x, Array):
            attempt(t, kind, np.zeros(x.shape, x.kind))  # NumPy's versions differ over shape (1,).
            x = element(t, x, 0)
        if isinstance(x, Number):
            return scalars.cast(
                t, x, kind, strict=kind is int or int in x.kinds or float in x.kinds
            )
        return (
            x
            if isinstance(x, Unknown)
            else attempt(t, kind, x)
            if is_known(x)
            else t.unknown("this conversion is not modelled")
        )


for _kind in KINDS:
    _register_cast(_kind)
for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]:
    _op = getattr(operator, _name)
    native(_op, splits=False)(lambda t, a, b, /, *, op=_op: operators.binary(t, op, a, b))
native(pow)(lambda t, a, b: operators.binary(t, operator.pow, a, b))
native(abs, operator.abs)(lambda t, x: operators.unary(t, operator.abs, x))
native(operator.neg)(lambda t, x: operators.unary(t, operator.neg, x))
native(operator.not_)(operators.negate)
native(typing.cast, pure=False, splits=False)(lambda t, cls, value: value)
native(object.__init__, pure=False)(lambda t, made: None)
native(object.__setattr__, pure=False, splits=False)(attributes.set_field)
native(operator.itemgetter, pure=False)(lambda t, key: Method(_item_of, key))


@native(pure=False)
def _item_of(t: Trace, key: Value, owner: Value) -> Value:
    return get_item(t, owner, key)


@native(len, fresh=False)
def _len(t: Trace, x: Value) -> Value:
    if isinstance(x, Box) and x.cls in SEQUENCES:
        return sequences.length(t, x)
    if isinstance(x, Box):
        if x.cls in MAPPINGS:
            return t.call(len, keys_of(t, x))
        return t.call(attributes.get_attribute(t, x, "__len__"))
    if isinstance(x, Number | Lazy):
        raise throw(t, TypeError(f"{type_name(x)} has no len()"))
    return indexed(t, x).length() if isinstance(x, Array | Indexed) else attempt(t, len, x)


def _with_class(t: Trace, x: Value, function: Callable[[type], Value]) -> Value:
    if isinstance(x, Number):
        return scalars.by_kind(t, lambda _, number: function(number.kinds[0]), x)
    if isinstance(x, Closure | Method):
        return function(type(_with_class))
    if type(x) in (Indexed, Lazy):
        return function(Iterable)
    return function(
        np.ndarray
        if isinstance(x, Array | Partial)
        else real_class(x.cls)
        if isinstance(x, Box | Stream)
        else type(x)
    )


native(type, fresh=False)(lambda t, x: _with_class(t, x, lambda cls: cls))
native(isinstance, fresh=False)(
    lambda t, x, kinds: _with_class(t, x, lambda c: issubclass(c, kinds))
)
native(callable, fresh=False)(lambda t, x: _with_class(t, x, lambda cls: "__call__" in dir(cls)))
pure(issubclass)


@native(getattr, pure=False)
def _getattr(t: Trace, owner: Value, name: Value, default: Value = MISSING) -> Value:
    name = known(t, name, "the attribute's name")
    if default is MISSING:
        return attributes.get_attribute(t, owner, name)
    exits: list[Path] = []
    raised: list[Path] = []
    outer, t.handlers = t.handlers, [*t.handlers, (AttributeError, raised)]
    follow(t, lambda: attributes.get_attribute(t, owner, name), exits)
    t.handlers = outer
    for path in raised:
        path.value = default
    return join(t, exits + raised)


@native(hasattr, fresh=False)
def _hasattr(t: Trace, owner: Value, name: Value) -> Value:
    if isinstance(owner, Number | Array | Partial):
        return _with_class(t, owner, lambda cls: hasattr(cls, name))
    if is_known(owner) or isinstance(owner, tuple):
        return hasattr(owner, name)
    found = _getattr(t, owner, name, Ellipsis)
    return operators.negate(t, operators.identical(t, found, Ellipsis))


@native(setattr, pure=False, splits=False)
def _setattr(t: Trace, owner: Value, name: Value, value: Value) -> None:
    t.call(_set_named, name, owner, (value,))


@native(pure=False)
def _set_named(t: Trace, name: Value, owner: Value, value: Value) -> None:
    attributes.set_attribute(t, owner, known(t, name, "the attribute's name"), value[0])


native(vars, fresh=False)(lambda t, owner: attributes.get_attribute(t, owner, "__dict__"))


@native(pure=False, splits=False)
def computed(t: Trace, length: Value, item: Value) -> Value:
    """A sequence of this length, whose items come from a function of the index."""
    return Indexed(lambda: length, lambda k: t.call(item, k))


@model(range)
def _range(start: Any, stop: Any = None, step: Any = 1) -> Any:
    if stop is None:
        start, stop = 0, start
    start, stop, step = operator.index(start), operator.index(stop), operator.index(step)
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    length = stop - start if step == 1 else -((start - stop) // step)
    return computed(max(length, 0), lambda k: start + k * step)


@model(operator.index)
def _index(x: Any) -> Any:
    if isinstance(x, float | np.floating):
        raise TypeError("a float cannot be interpreted as an integer")
    return int(x)


@model(enumerate, fresh=False)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        yield start, item
        start += 1


@native(zip, fresh=False)
def _zip(t: Trace, *iterables: Value, strict: Value = False) -> Value:
    parts = [indexed(t, each) for each in iterables]
    if strict:
        t.call(_require_equal, tuple(part.length() for part in parts))
    return Indexed(
        lambda: t.call(min, tuple(part.length() for part in parts), default=0),
        lambda k: tuple(part.item(k) for part in parts),
        any(part.unlike for part in parts),
    )


def _require_equal(lengths: Any) -> None:
    if min(lengths) != max(lengths):
        raise ValueError("zip() arguments have different lengths")


@model(reversed, fresh=False)
def _reversed(sequence: Any) -> Any:
    length = len(sequence)
    for k in range(length):
        yield sequence[length - 1 - k]


@model(map, pure=False)
def _map(function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables, strict=False))


@model(filter, pure=False)
def _filter(function: Any, iterable: Any) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))


@model(iter, fresh=False)
def _iter(iterable: Any) -> Any:
    yield from iterable


@model(next, fresh=False)
def _next(iterator: Any, *default: Any) -> Any:
    for item in iterator:
        return item
    if default:
        return default[0]
    raise StopIteration


@model(itertools.chain, fresh=False)
def _chain(*iterables: Any) -> Any:
    return (item for iterable in iterables for item in iterable)


@model(itertools.product)
def _product(first: Any, *rest: Any) -> Any:
    return ((x, *more) for x in first for more in (itertools.product(*rest) if rest else ((),)))


pure(itertools.combinations, itertools.permutations)


@model(functools.reduce, pure=False)
def _reduce(function: Any, iterable: Any, *start: Any) -> Any:
    result, is_first = start[0] if start else None, not start
    for item in iterable:
        result, is_first = item if is_first else function(result, item), False
    return result


@native(fresh=False)
def unordered(t: Trace, items: Value) -> Value:
    """The items, for a use in which their order cannot matter."""
    if isinstance(items, Box) and items.cls in (set, frozenset):
        return Indexed(
            lambda: sequences.length(t, items),
            lambda k: sequences.item_at(t, items, k.code if isinstance(k, Number) else k),
        )
    return items


@model(sum)
def _sum(iterable: Any, start: Any = 0) -> Any:
    for item in unordered(iterable):
        start = start + item
    return start


@model(any)
def _any(iterable: Any) -> Any:
    for item in unordered(iterable):  # noqa: SIM110
        if item:
            return True
    return False


@model(all)
def _all(iterable: Any) -> Any:
    return not any(not item for item in unordered(iterable))


def _extreme(beats: Any, arguments: Any, key: Any, default: Any) -> Any:
    if len(arguments) == 2 and key is None:
        return arguments[1] if beats(arguments[1], arguments[0]) else arguments[0]
    best = rank = None
    found = False
    items = arguments if len(arguments) > 1 else arguments[0] if key else unordered(arguments[0])
    for item in items:
        this = item if key is None else key(item)
        if not found or beats(this, rank):
            best, rank, found = item, this, True
    if not found:
        if default is ...:
            raise ValueError("the sequence is empty")
        return default
    return without_none(best)


@native(splits=False, fresh=False)
def without_none(t: Trace, value: Value) -> Value:
    """A value that began as None, but cannot be None by now."""
    options = getattr(value, "options", ())
    if not any(option is None for option in options):
        return value
    return sequences.select(t, value.tag, options, gaps=True)


model(min)(lambda *items, key=None, default=...: _extreme(operator.lt, items, key, default))
model(max)(lambda *items, key=None, default=...: _extreme(operator.gt, items, key, default))
model(divmod)(lambda a, b: (a // b, a % b))


@model(sorted)
def _sorted(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable if key else unordered(iterable))
    items.sort(key=key, reverse=reverse)
    return items


@native(tuple)
def _tuple(t: Trace, iterable: Value = ()) -> Value:
    items = unpack(t, iterable)
    return tuple(items) if isinstance(items, tuple) else items


@native(copy.copy, fresh=False)
def _copy(t: Trace, x: Value) -> Value:
    if isinstance(x, Array) or (isinstance(x, Box) and x.cls in (*SEQUENCES, *MAPPINGS)):
        return t.call(attributes.get_attribute(t, x, "copy"))
    if isinstance(x, Box) and {"__copy__", "__deepcopy__", "__setstate__"} & set(dir(x.cls)):
        raise t.refusal(f"{type_name(x)} copies itself in its own way, which is not modelled")
    return t.new(x.cls, t.read(x)) if isinstance(x, Box) else x


@model(copy.deepcopy, fresh=False)
def _deepcopy(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(copy.deepcopy(item) for item in x) if type(x) is tuple else x
    if isinstance(x, list):
        return [copy.deepcopy(item) for item in x]
    twin = copy.copy(x)
    if isinstance(x, dict):
        for key in x:
            twin[key] = copy.deepcopy(x[key])
    elif _has_fields(x):
        for name, value in vars(x).items():
            object.__setattr__(twin, name, copy.deepcopy(value))
    return twin


@native(fresh=False)
def _has_fields(t: Trace, x: Value) -> Value:
    return isinstance(x, Box) and x.cls not in (*SEQUENCES, *MAPPINGS)


@native(fresh=False)
def _field_names(t: Trace, x: Value, trait: str = "name") -> Value:
    if not dataclasses.is_dataclass(cls := getattr(x, "cls", None)):
        return None
    return tuple(field.name for field in dataclasses.fields(cls) if getattr(field, trait))


@model(dataclasses.asdict, fresh=False)
def _asdict(x: Any) -> Any:
    names = _field_names(x)
    return {name: _asdict(getattr(x, name)) for name in names} if names else copy.deepcopy(x)


@model(dataclasses.astuple, fresh=False)
def _astuple(x: Any) -> Any:
    names = _field_names(x)
    return tuple(_astuple(getattr(x, name)) for name in names) if names else copy.deepcopy(x)


@model(dataclasses.replace, pure=False)
def _replace(x: Any, /, **changes: Any) -> Any:
    return type(x)(**{**{name: getattr(x, name) for name in _field_names(x, "init")}, **changes})


@model("dataclass equality", fresh=False)
def _equal_fields(a: Any, b: Any) -> Any:
    names = _field_names(a, "compare")
    return type(a) is type(b) and all(getattr(a, name) == getattr(b, name) for name in names)


@model("enum member")
def _member(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value or member == value:
            return member
    raise ValueError("the value is not in the enumeration")
