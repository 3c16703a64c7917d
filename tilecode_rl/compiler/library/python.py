"""Python's built-in functions."""

import dataclasses
import operator
import typing
from collections.abc import Callable, Iterable

import numpy as np

from tilecode_rl.compiler.operations import attributes, operators, sequences
from tilecode_rl.compiler.operations.indexing import get_item
from tilecode_rl.compiler.operations.iteration import indexed
from tilecode_rl.compiler.operations.lifting import attempt, known
from tilecode_rl.compiler.operations.mappings import keys_of
from tilecode_rl.compiler.operations.registry import intrinsic, pure, real_class
from tilecode_rl.compiler.values import arithmetic, scalars
from tilecode_rl.compiler.values.control_flow import follow, join, throw
from tilecode_rl.compiler.values.memory import element
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.symbolic import (
    KINDS,
    MAPPINGS,
    MISSING,
    SEQUENCES,
    Array,
    Box,
    Closure,
    DynamicArray,
    LazyIterator,
    LazySequence,
    Method,
    Number,
    RandomStream,
    Unknown,
    Value,
    is_known,
    type_name,
)
from tilecode_rl.compiler.values.tracer import FlowPath, Tracer

pure(str, repr, format, chr, ord, bin, hex, hash, complex, bytes, slice, np.dtype, ascii)


@intrinsic(pure=False)
def unknown(t: Tracer, reason: str) -> Value:
    """For an implementation to say that it does not cover these arguments."""
    return t.unknown(reason)


@intrinsic(pure=False)
def refuse(t: Tracer, reason: str) -> Value:
    raise t.refusal(reason)


@intrinsic(pure=False, splits=False)
def either(t: Tracer, condition: Value, yes: Value, no: Value) -> Value:
    """`yes if condition else no`, for values that exist already. It needs no branch."""
    condition = operators.truth(t, condition)
    if isinstance(condition, bool):
        return yes if condition else no
    return select(t, getattr(condition, "code", condition), [no, yes])


@intrinsic("unknown result", pure=False)
def _unknown_result(t: Tracer, owner: Value, *arguments: Value, **keywords: Value) -> Value:
    return dataclasses.replace(owner, may_be_shared=True)


def _register_cast(kind: type) -> None:
    @intrinsic(kind)
    def convert(t: Tracer, x: Value) -> Value:
        if kind is bool:
            return operators.truth(t, x)
        if issubclass(kind, np.generic) and not isinstance(x, Number):
            if getattr(x, "shape", 1):
                return t.call(np.asarray, x, kind)
            return convert(t, element(t, x, 0))
        if isinstance(x, Array):
            attempt(t, kind, np.zeros(x.shape, x.kind))  # NumPy's versions differ over shape (1,).
            x = element(t, x, 0)
        if isinstance(x, Number):
            strict = kind is int or int in x.kinds or float in x.kinds
            return scalars.cast(t, x, kind, strict)
        if is_known(x):
            return attempt(t, kind, x)
        return x if isinstance(x, Unknown) else t.unknown("this conversion is not modelled")


for _kind in KINDS:
    _register_cast(_kind)
for _op in arithmetic.OPERATORS:
    intrinsic(_op, splits=False)(lambda t, a, b, /, *, op=_op: operators.binary(t, op, a, b))
intrinsic(pow)(lambda t, a, b: operators.binary(t, operator.pow, a, b))
intrinsic(abs, operator.abs)(lambda t, x: operators.unary(t, operator.abs, x))
intrinsic(operator.neg)(lambda t, x: operators.unary(t, operator.neg, x))
intrinsic(operator.not_)(operators.negate)
intrinsic(typing.cast, pure=False, splits=False)(lambda t, cls, value: value)
intrinsic(object.__init__, pure=False)(lambda t, made: None)
intrinsic(object.__setattr__, pure=False, splits=False)(attributes.set_field)


@intrinsic(pure=False)
def _item_of(t: Tracer, key: Value, owner: Value) -> Value:
    return get_item(t, owner, key)


intrinsic(operator.itemgetter, pure=False)(lambda t, key: Method(_item_of, key))


@intrinsic(len, fresh=False)
def _len(t: Tracer, x: Value) -> Value:
    if isinstance(x, Box) and x.cls in SEQUENCES:
        return sequences.length(t, x)
    if isinstance(x, Box):
        if x.cls in MAPPINGS:
            return t.call(len, keys_of(t, x))
        return t.call(attributes.get_attribute(t, x, "__len__"))
    if isinstance(x, Number | LazyIterator):
        raise throw(t, TypeError(f"{type_name(x)} has no len()"))
    return indexed(t, x).length() if isinstance(x, Array | LazySequence) else attempt(t, len, x)


def _with_class(t: Tracer, x: Value, function: Callable[[type], Value]) -> Value:
    if isinstance(x, Number):
        return scalars.by_kind(t, lambda _, number: function(number.kinds[0]), x)
    if isinstance(x, Closure | Method):
        return function(type(_with_class))
    if type(x) in (LazySequence, LazyIterator):
        return function(Iterable)
    if isinstance(x, Array | DynamicArray):
        return function(np.ndarray)
    return function(real_class(x.cls) if isinstance(x, Box | RandomStream) else type(x))


intrinsic(type, fresh=False)(lambda t, x: _with_class(t, x, lambda cls: cls))
intrinsic(isinstance, fresh=False)(
    lambda t, x, kinds: _with_class(t, x, lambda c: issubclass(c, kinds))
)
intrinsic(callable, fresh=False)(lambda t, x: _with_class(t, x, lambda cls: "__call__" in dir(cls)))
pure(issubclass)


@intrinsic(getattr, pure=False)
def _getattr(t: Tracer, owner: Value, name: Value, default: Value = MISSING) -> Value:
    name = known(t, name, "the attribute's name")
    if default is MISSING:
        return attributes.get_attribute(t, owner, name)
    exits: list[FlowPath] = []
    raised: list[FlowPath] = []
    outer, t.handlers = t.handlers, [*t.handlers, (AttributeError, raised)]
    follow(t, lambda: attributes.get_attribute(t, owner, name), exits)
    t.handlers = outer
    for path in raised:
        path.value = default
    return join(t, exits + raised)


@intrinsic(hasattr, fresh=False)
def _hasattr(t: Tracer, owner: Value, name: Value) -> Value:
    if isinstance(owner, Number | Array | DynamicArray):
        return _with_class(t, owner, lambda cls: hasattr(cls, name))
    if is_known(owner) or isinstance(owner, tuple):
        return hasattr(owner, name)
    found = _getattr(t, owner, name, Ellipsis)
    return operators.negate(t, operators.identical(t, found, Ellipsis))


@intrinsic(setattr, pure=False, splits=False)
def _setattr(t: Tracer, owner: Value, name: Value, value: Value) -> None:
    t.call(_set_named, name, owner, (value,))


@intrinsic(pure=False)
def _set_named(t: Tracer, name: Value, owner: Value, value: Value) -> None:
    attributes.set_attribute(t, owner, known(t, name, "the attribute's name"), value[0])


intrinsic(vars, fresh=False)(lambda t, owner: attributes.get_attribute(t, owner, "__dict__"))
