"""Truth, and Python's operators on any values."""

import contextlib
import operator
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from tilecode_rl.compiler.operations import registry, sequences
from tilecode_rl.compiler.operations.arrays import as_array, assign, elementwise
from tilecode_rl.compiler.operations.iteration import unpack
from tilecode_rl.compiler.operations.lifting import NotKnown, attempt, fold, lift
from tilecode_rl.compiler.values import arithmetic, scalars
from tilecode_rl.compiler.values.control_flow import split, throw
from tilecode_rl.compiler.values.memory import element
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.operands import boolean, test, to_i64
from tilecode_rl.compiler.values.symbolic import (
    BOOLS,
    MAPPINGS,
    SEQUENCES,
    Array,
    Box,
    DynamicArray,
    Handle,
    LazySequence,
    Number,
    Unknown,
    Value,
    Variant,
    box_of,
    is_known,
    is_object,
    kinds_of,
    plain,
    same,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer

_EQUALITY = (operator.eq, operator.ne)
_COPYABLE = (int, float, np.generic, str, tuple)  # Equal ones may or may not be one object.
_SETS = (set, frozenset)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def truth(t: Tracer, value: Value) -> Value:
    """A bool, a Number that is one, or Unknown."""
    if isinstance(value, Unknown):
        return value
    if isinstance(value, Number):
        if set(value.kinds) <= set(BOOLS):
            return Number(value.code, (bool,))
        return scalars.cast(t, value, bool)
    if isinstance(value, Variant):
        return split(t, value, lambda option: truth(t, option))
    if isinstance(value, DynamicArray):
        return truth(t, as_array(t, value))
    if isinstance(value, Array):
        if value.positions.size != 1:
            raise throw(t, ValueError("the truth value of this array is ambiguous"))
        return truth(t, element(t, value, 0))
    if isinstance(value, Box | LazySequence):
        cls: Any = getattr(value, "cls", list)
        if hasattr(cls, "__bool__"):
            return truth(t, t.call(lift(t, cls.__bool__), value))
        return truth(t, t.call(len, value)) if hasattr(cls, "__len__") else True
    return attempt(t, bool, value)


def negate(t: Tracer, value: Value) -> Value:
    value = truth(t, value)
    return value if isinstance(value, Unknown) else boolean(t, test(t, "eq", to_i64(t, value), 0))


def unary(t: Tracer, op: Any, x: Value) -> Value:
    if isinstance(x, Unknown):
        return replace(x, may_be_shared=False)
    if isinstance(x, Variant):
        return split(t, x, lambda option: unary(t, op, option))
    with contextlib.suppress(NotKnown):
        return fold(t, op, x)
    if isinstance(x, Array | DynamicArray):
        return elementwise(t, lambda number: unary(t, op, number), x)
    if isinstance(x, Box) and hasattr(x.cls, name := f"__{op.__name__}__"):
        return t.call(lift(t, getattr(x.cls, name)), x)
    if not isinstance(x, Number):
        raise throw(t, TypeError(f"bad operand type: {type_name(x)}"))
    return arithmetic.unary(t, op, x)


def binary(t: Tracer, op: Any, a: Value, b: Value) -> Value:
    """An arithmetic operator, or a comparison."""
    varies = isinstance(a, Number) or isinstance(b, Number)
    if varies and kinds_of(plain(a)) and kinds_of(plain(b)) and op is not operator.matmul:
        return arithmetic.binary(t, op, plain(a), plain(b))
    for x in (a, b):
        if isinstance(x, Unknown):
            return replace(x, may_be_shared=False)
    if isinstance(a, Variant):
        return _on_choice(t, a, is_known(b) and op in _EQUALITY, lambda x: binary(t, op, x, b))
    if isinstance(b, Variant):
        return _on_choice(t, b, is_known(a) and op in _EQUALITY, lambda x: binary(t, op, a, x))
    with contextlib.suppress(NotKnown):
        if not (op is operator.mul and Box in (type(a), type(b))):  # Its items would be copied.
            return fold(t, op, a, b)
    if op is operator.matmul:
        return t.call(np.matmul, a, b)
    for array, other in ((a, b), (b, a)) if op in _EQUALITY else ():
        if isinstance(array, Array | DynamicArray) and (other is None or isinstance(other, str)):
            return elementwise(t, lambda _: np.bool_(op is operator.ne), array)
    if _is_numeric(a, b) or _is_numeric(b, a):
        is_shortcut = op is operator.pow and type(b) in (int, float) and b in (2, 0.5)
        if is_shortcut and isinstance(a, Array):
            base = a if type(b) is int else binary(t, operator.mul, a, 1.0)
            return t.call(np.square if b == 2 else np.sqrt, base)
        return elementwise(t, lambda x, y: binary(t, op, x, y), a, b)
    return _on_objects(t, op, a, b)


def in_place(t: Tracer, op: Any, a: Value, b: Value) -> Value:
    if isinstance(a, Unknown) and a.may_be_shared:
        raise t.refusal(a)
    if isinstance(a, Variant):
        return split(t, a, lambda option: in_place(t, op, option, b))
    if isinstance(a, Array):

        def store(result: Value) -> None:
            if isinstance(result, Array) and not np.can_cast(result.kind, a.kind, "same_kind"):
                raise throw(t, TypeError(f"cannot cast the result to {a.kind.__name__}"))
            assign(t, a, result)

        split(t, binary(t, op, a, b), store)
        return a
    if isinstance(a, DynamicArray):
        t.call(registry.by_name["rows assignment"], a.array, a.length(), binary(t, op, a, b))
        return a
    name = f"__i{op.__name__.strip('_')}__"
    if isinstance(a, Box) and hasattr(a.cls, name):
        return t.call(lift(t, getattr(a.cls, name)), a, b)
    return binary(t, op, a, b)


def identical(t: Tracer, a: Value, b: Value) -> Value:
    """`a is b`."""
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Unknown):
            return x
        if isinstance(x, Variant):
            return _on_choice(
                t, x, is_known(other), lambda option, y=other: identical(t, option, y)
            )
        if isinstance(x, Number) and isinstance(other, bool):
            return scalars.by_kind(
                t, lambda _, n, y=other: n.kinds == (bool,) and binary(t, operator.eq, n, y), x
            )
    if any(isinstance(x, bool) or (is_known(x) and not isinstance(x, _COPYABLE)) for x in (a, b)):
        return a is b
    if isinstance(a, Box) != isinstance(b, Box) or isinstance(a, Array) != isinstance(b, Array):
        return False
    if bool(kinds_of(a)) != bool(kinds_of(b)) or isinstance(a, Enum) or isinstance(b, Enum):
        return a is b
    if isinstance(a, Handle) and isinstance(b, Handle):
        return a.pool is b.pool and boolean(t, test(t, "eq", a.serial, b.serial))
    boxes = [box_of(x) for x in (a, b)]
    if all(isinstance(x, Box) and not x.frozen for x in boxes):
        if isinstance(a, Box) or a is b or boxes[0] is not boxes[1]:
            return a is b
    elif is_known(a) and is_known(b) and (a is b or not same(a, b)):
        return a is b
    makers = (x.pool_hint for x in boxes if isinstance(x, Box) and x.frozen)
    return t.unknown("whether these are one object is not modelled", makers)


def contains(t: Tracer, container: Value, item: Value) -> Value:
    if is_object(container) and hasattr(container.cls, "__contains__"):
        return truth(t, t.call(lift(t, container.cls.__contains__), container, item))
    return t.call(operator.contains, container, item)


def _on_choice(t: Tracer, choice: Variant, is_simple: bool, function: Any) -> Value:
    if is_simple and is_known(choice.options):
        return select(t, choice.tag, [function(option) for option in choice.options])
    return split(t, choice, function)


def _is_numeric(array: Value, other: Value) -> bool:
    """Would NumPy take these two element by element?"""
    is_sequence = isinstance(other, tuple | range) or getattr(other, "cls", None) in SEQUENCES
    if isinstance(array, Array | DynamicArray):
        return (
            isinstance(other, Array | DynamicArray) or is_sequence or bool(kinds_of(plain(other)))
        )
    kinds = kinds_of(array)
    return is_sequence and bool(kinds) and all(issubclass(kind, np.floating) for kind in kinds)


def _on_objects(t: Tracer, op: Any, a: Value, b: Value) -> Value:
    name = op.__name__.strip("_")
    reflected = _MIRRORED.get(name, f"r{name}")
    for owner, other, method in ((a, b, f"__{name}__"), (b, a, f"__{reflected}__")):
        if is_object(owner):
            function = getattr(owner.cls, method, None)
            if function is not None and function is not getattr(object, method, None):
                result = t.call(lift(t, function), owner, other)
                if result is not NotImplemented:
                    return result
    if op is operator.ne:
        return negate(t, binary(t, operator.eq, a, b))
    first, second = (
        x.cls if isinstance(x, Box) else tuple if isinstance(x, tuple) else None for x in (a, b)
    )
    if first in _SETS and second in _SETS:
        return t.call(registry.by_name["set operator"], name, a, b)
    if first is second and first in (tuple, *SEQUENCES) and op in arithmetic.RELATIONS:
        return t.call(registry.by_name["sequence comparison"], op, a, b)
    if op is operator.add and first is second is tuple:
        return (*a, *b)
    if op is operator.add and first is second is list:
        return t.call(registry.by_name["list sum"], a, b)
    if op is operator.mul and (first in (list, tuple) or second in (list, tuple)):
        items, times = (a, b) if first else (b, a)
        if isinstance(times, Number) or isinstance(parts := unpack(t, items), Unknown):
            return t.call(registry.by_name["list product"], items, times)
        parts = attempt(t, operator.mul, parts, times)
        return parts if isinstance(items, tuple) else sequences.new_sequence(t, list, parts)
    if op is operator.eq and not (first in MAPPINGS and second in MAPPINGS):
        is_broadcast = any(map(_is_numpy, (a, b))) and (first or second) in (tuple, list)
        if is_broadcast or any(isinstance(x, Array | LazySequence) for x in (a, b)):
            return t.unknown("this comparison is not modelled")
        return identical(t, a, b) if first is second and isinstance(a, Box) else a is b
    may_accept_none = (
        isinstance(a, str | LazySequence) or isinstance(b, LazySequence) or first or second
    )
    if (a is None or b is None) and not may_accept_none:
        raise throw(t, TypeError(f"unsupported operands: {type_name(a)} and {type_name(b)}"))
    return t.unknown(f"this operation on {type_name(a)} and {type_name(b)} is not modelled")


def _is_numpy(value: Value) -> bool:
    return any(issubclass(kind, np.generic) for kind in kinds_of(value))
