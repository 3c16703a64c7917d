"""`x.name`, read and written, by Python's rules for properties, methods and `super`."""

import functools
from dataclasses import dataclass, replace
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tilecode_rl.compiler.operations import registry
from tilecode_rl.compiler.operations.lifting import attempt, lift
from tilecode_rl.compiler.values.control_flow import present, split, throw
from tilecode_rl.compiler.values.merging import select
from tilecode_rl.compiler.values.symbolic import (
    MAPPINGS,
    MISSING,
    Array,
    Box,
    DynamicArray,
    Handle,
    Method,
    Number,
    RandomStream,
    Unknown,
    Value,
    Variant,
    is_known,
    is_object,
    kinds_of,
    options_of,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer

# Methods that change nothing, whatever they belong to.
_PURE_METHODS = (
    *("copy", "get", "keys", "values", "items", "index", "count"),
    *("tolist", "item", "astype", "flatten", "ravel", "reshape", "squeeze", "round", "clip", "dot"),
    *("mean", "sum", "std", "var", "min", "max", "any", "all", "argmax", "argmin"),
    *("format", "join", "lower", "upper", "strip", "split", "replace", "title", "capitalize"),
    *("strftime", "isoformat", "total_seconds"),
)


@dataclass(frozen=True)
class Super:
    cls: type
    owner: Value


def get_attribute(t: Tracer, owner: Value, name: str) -> Value:
    if isinstance(owner, Unknown):
        if name in _PURE_METHODS:
            return Method(registry.by_name["unknown result"], owner)
        return replace(owner, may_be_shared=True)
    if isinstance(owner, Variant):
        if all(_is_plain_field(t, option, name) for option in owner.options):
            return select(t, owner.tag, [_field(t, x, t.read(x), name) for x in owner.options])
        return split(t, owner, lambda option: get_attribute(t, option, name))
    if isinstance(owner, ModuleType):
        return global_value(t, vars(owner), name, attempt(t, getattr, owner, name))
    if isinstance(owner, Super):
        return _inherited(t, owner, name)
    if isinstance(owner, Array | Number | DynamicArray):
        if (entry := registry.by_name.get(f"array.{name}")) is not None:
            return t.call(entry, owner)
        if not callable(member := getattr(np.ndarray, name, getattr(float, name, None))):
            if hasattr(np.ndarray, name):
                return t.unknown(f"an array's {name} is not modelled", shared=True)
            raise throw(t, AttributeError(name))
        return Method(member, owner)
    if is_object(owner):
        return _of_object(t, owner, name)
    if isinstance(owner, Box | RandomStream):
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
        not registry.is_opaque(getattr(member, "fget", member)) or registry.find(member)
    ):
        return _bound(t, member, owner, type(owner))
    return lift(t, attempt(t, getattr, owner, name))


def set_attribute(t: Tracer, owner: Value, name: str, value: Value) -> None:
    """Assigning MISSING deletes."""
    if isinstance(owner, Variant):
        split(t, owner, lambda option: set_attribute(t, option, name, value))
        return
    if isinstance(owner, Unknown):
        raise t.refusal(owner)
    if owner is None or kinds_of(owner):
        raise throw(t, AttributeError(name))
    if not is_object(owner):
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


def set_field(t: Tracer, owner: Box, name: str, value: Value) -> None:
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


def global_value(t: Tracer, namespace: dict[str, Any], name: str, thing: Any) -> Value:
    """Lift a module's member. One that draws is noted, so that checks can give it our stream."""
    value = lift(t, thing)
    draws = isinstance(value.owner if isinstance(value, Method) else value, RandomStream)
    if draws or (callable(thing) and getattr(registry.find(thing), "seeds", False)):
        t.analysis.random_names[id(namespace), name] = namespace, name
        if draws:
            t.analysis.dropped.add("the global random stream")
    return value


def _is_plain_field(t: Tracer, owner: Value, name: str) -> bool:
    if not isinstance(owner, Box) or hasattr(owner.cls, name) or owner.cls in MAPPINGS:
        return False
    fields = None if isinstance(owner, Handle) else t.read(owner)
    value = fields.get(name, MISSING) if isinstance(fields, dict) else MISSING
    return value is not MISSING and not isinstance(value, Variant)


def _of_object(t: Tracer, owner: Box, name: str) -> Value:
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

    if isinstance(fields, Unknown):
        return fields
    return present(t, _field(t, owner, fields, name), from_class)


def _field(t: Tracer, owner: Box, fields: dict[str, Value], name: str) -> Value:
    value = fields.get(name, MISSING)
    for option in options_of(value):
        if isinstance(option.owner if isinstance(option, Method) else option, RandomStream):
            t.analysis.generator_fields.add((owner.cls, name))
    return value


def _inherited(t: Tracer, parent: Super, name: str) -> Value:
    owner = parent.owner
    cls = owner.cls if isinstance(owner, Box) else owner if isinstance(owner, type) else type(owner)
    for base in cls.__mro__[cls.__mro__.index(parent.cls) + 1 :]:
        if name in vars(base):
            return _bound(t, vars(base)[name], owner, cls)
    raise throw(t, AttributeError(f"'super' object has no attribute {name!r}"))


def _class_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def _bound(t: Tracer, member: Any, owner: Value, cls: type) -> Value:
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
