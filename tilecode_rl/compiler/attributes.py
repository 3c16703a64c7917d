"""`x.name`, read and written, by Python's rules for properties, methods and `super`."""

import functools
from dataclasses import dataclass, replace
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tilecode_rl.compiler.flow import present, split, throw
from tilecode_rl.compiler.lifting import MAPPINGS, SEQUENCES, attempt, lift
from tilecode_rl.compiler.merging import select
from tilecode_rl.compiler.models import table
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import (
    MISSING,
    Array,
    Box,
    Choice,
    Handle,
    Method,
    Number,
    Partial,
    Stream,
    Unknown,
    Value,
    is_known,
    kinds_of,
    type_name,
)

# Methods that change nothing, whatever they belong to.
_PURE_METHODS = frozenset(
    [
        "copy",
        "get",
        "keys",
        "values",
        "items",
        "index",
        "count",
        "tolist",
        "item",
        "astype",
        "mean",
        "sum",
        "std",
        "var",
        "min",
        "max",
        "any",
        "all",
        "round",
        "flatten",
        "ravel",
        "reshape",
        "clip",
        "dot",
        "argmax",
        "argmin",
        "squeeze",
        "format",
        "join",
        "lower",
        "upper",
        "strip",
        "split",
        "replace",
        "title",
        "capitalize",
        "strftime",
        "isoformat",
        "total_seconds",
    ]
)


@dataclass(frozen=True)
class Super:
    cls: type
    owner: Value


def get_attribute(t: Trace, owner: Value, name: str) -> Value:
    if isinstance(owner, Unknown):
        if name in _PURE_METHODS:
            return Method(table.by_name["unknown result"], owner)
        return replace(owner, may_be_shared=True)
    if isinstance(owner, Choice):
        if all(_is_plain_field(t, option, name) for option in owner.options):
            return select(t, owner.tag, [t.read(option)[name] for option in owner.options])
        return split(t, owner, lambda option: get_attribute(t, option, name))
    if isinstance(owner, ModuleType):
        return global_value(t, vars(owner), name, attempt(t, getattr, owner, name))
    if isinstance(owner, Super):
        return _inherited(t, owner, name)
    if isinstance(owner, Array | Number | Partial):
        if (model := table.by_name.get(f"array.{name}")) is not None:
            return t.call(model, owner)
        if not callable(member := getattr(np.ndarray, name, getattr(float, name, None))):
            if hasattr(np.ndarray, name):
                return t.unknown(f"an array's {name} is not modelled", shared=True)
            raise throw(t, AttributeError(name))
        return Method(member, owner)
    if isinstance(owner, Box) and owner.cls not in (*SEQUENCES, *MAPPINGS):
        return _of_object(t, owner, name)
    if isinstance(owner, Box | Stream):
        if name in ("maxlen", "default_factory") and isinstance(owner, Box):
            return owner.extra
        if not callable(member := attempt(t, getattr, owner.cls, name)):
            return t.unknown(f"{name} is not modelled", shared=True)
        return Method(member, owner)
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if (
        isinstance(owner, tuple | str)
        and (member := _class_member(type(owner), name)) is not MISSING
    ):
        return _bound(t, member, owner, type(owner))
    if not is_known(owner):
        raise t.refusal(f"{name} of a {type_name(owner)} is not modelled")
    if isinstance(member := _class_member(type(owner), name), FunctionType | property) and (
        not table.is_opaque(getattr(member, "fget", member)) or table.find(member)
    ):
        return _bound(t, member, owner, type(owner))
    return lift(t, attempt(t, getattr, owner, name))


def set_attribute(t: Trace, owner: Value, name: str, value: Value) -> None:
    """Assigning MISSING deletes."""
    if isinstance(owner, Choice):
        split(t, owner, lambda option: set_attribute(t, option, name, value))
        return
    if isinstance(owner, Unknown):
        raise t.refusal(owner)
    if owner is None or kinds_of(owner):
        raise throw(t, AttributeError(name))
    if not isinstance(owner, Box) or owner.cls in (*SEQUENCES, *MAPPINGS):
        raise t.refusal(
            f"it changes a {type_name(owner)}, which is not part of the environment's own state"
        )
    if (setter := owner.cls.__setattr__) is not object.__setattr__ and isinstance(
        setter, FunctionType
    ):
        if not hasattr(owner.cls, "__dataclass_params__"):
            t.call(setter, owner, name, value)
            return
        if owner.cls.__dataclass_params__.frozen:
            raise throw(t, AttributeError(f"cannot assign to field {name!r}"))
    set_field(t, owner, name, value)


def set_field(t: Trace, owner: Box, name: str, value: Value) -> None:
    """`object.__setattr__`."""
    member = _class_member(owner.cls, name)
    if isinstance(member, property):
        if member.fset is None:
            raise throw(t, AttributeError(f"{name} has no setter"))
        t.call(member.fset, owner, value)
    elif hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType):
        raise t.refusal(f"{name} is a descriptor, which is not modelled")
    else:
        t.set_field(owner, name, value)


def global_value(t: Trace, namespace: dict[str, Any], name: str, thing: Any) -> Value:
    """Lift a module's member. One that draws is noted, so that checks can give it our stream."""
    value = lift(t, thing)
    draws = isinstance(value.owner if isinstance(value, Method) else value, Stream)
    if draws or (callable(thing) and getattr(table.find(thing), "seeds", False)):
        t.findings.random_names[id(namespace), name] = namespace, name
        if draws:
            t.findings.dropped.add("the global random stream")
    return value


def _is_plain_field(t: Trace, owner: Value, name: str) -> bool:
    if not isinstance(owner, Box) or hasattr(owner.cls, name) or owner.cls in MAPPINGS:
        return False
    fields = None if isinstance(owner, Handle) else t.read(owner)
    value = fields.get(name, MISSING) if isinstance(fields, dict) else MISSING
    return value is not MISSING and not isinstance(value, Choice)


def _of_object(t: Trace, owner: Box, name: str) -> Value:
    cls, fields = owner.cls, t.read(owner)
    if name == "__class__":
        return cls
    if name == "__dict__":
        copy = t.new(dict, fields)
        copy.frozen = True
        return copy
    if isinstance(cls.__getattribute__, FunctionType):
        raise t.refusal(f"{cls.__name__} defines __getattribute__, which is not modelled")
    member = _class_member(cls, name)
    if isinstance(member, property):
        return _bound(t, member, owner, cls)

    def from_class() -> Value:
        if member is not MISSING and not isinstance(member, MemberDescriptorType):
            return _bound(t, member, owner, cls)
        if hasattr(cls, "__getattr__"):
            return t.call(cls.__getattr__, owner, name)
        raise throw(t, AttributeError(f"{cls.__name__!r} object has no attribute {name!r}"))

    return (
        fields if isinstance(fields, Unknown) else present(t, fields.get(name, MISSING), from_class)
    )


def _inherited(t: Trace, parent: Super, name: str) -> Value:
    owner = parent.owner
    cls = owner.cls if isinstance(owner, Box) else owner if isinstance(owner, type) else type(owner)
    for base in cls.__mro__[cls.__mro__.index(parent.cls) + 1 :]:
        if name in vars(base):
            return _bound(t, vars(base)[name], owner, cls)
    raise throw(t, AttributeError(f"'super' object has no attribute {name!r}"))


def _class_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def _bound(t: Trace, member: Any, owner: Value, cls: type) -> Value:
    if isinstance(member, property):
        return t.call(member.fget, owner)
    if isinstance(member, functools.cached_property):
        value = t.call(member.func, owner)
        t.set_field(owner, member.attrname, value)
        return value
    if isinstance(member, staticmethod):
        return lift(t, member.__func__)
    if isinstance(member, classmethod):
        return Method(member.__func__, cls)
    if hasattr(type(member), "__get__") and not isinstance(member, functools.partial):
        if not callable(member):
            raise t.refusal("this descriptor is not modelled")
        return Method(member, owner)
    return lift(t, member)
