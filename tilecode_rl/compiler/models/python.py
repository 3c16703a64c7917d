"""Python's built-in functions."""

import dataclasses
import operator
import typing
from collections.abc import Callable, Iterable

import numpy as np

from tilecode_rl.compiler import attributes, operators, scalars, sequences
from tilecode_rl.compiler.flow import follow, join, throw
from tilecode_rl.compiler.indexing import get_item
from tilecode_rl.compiler.iteration import indexed
from tilecode_rl.compiler.lifting import MAPPINGS, SEQUENCES, attempt, known
from tilecode_rl.compiler.mappings import keys_of
from tilecode_rl.compiler.memory import element
from tilecode_rl.compiler.merging import select
from tilecode_rl.compiler.models.table import native, pure, real_class
from tilecode_rl.compiler.trace import Path, Trace
from tilecode_rl.compiler.values import (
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


@native(pure=False, splits=False)
def either(t: Trace, condition: Value, yes: Value, no: Value) -> Value:
    """`yes if condition else no`, for values that exist already. It needs no branch."""
    condition = operators.truth(t, condition)
    if isinstance(condition, bool):
        return yes if condition else no
    return select(t, getattr(condition, "code", condition), [no, yes])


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


@native(pure=False)
def _item_of(t: Trace, key: Value, owner: Value) -> Value:
    return get_item(t, owner, key)


native(operator.itemgetter, pure=False)(lambda t, key: Method(_item_of, key))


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
