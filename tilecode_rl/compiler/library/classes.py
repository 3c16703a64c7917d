"""Copying objects; dataclasses and enumerations."""

import copy
import dataclasses
from typing import Any

from tilecode_rl.compiler.operations import attributes
from tilecode_rl.compiler.operations.registry import implements, impure, intrinsic
from tilecode_rl.compiler.values.symbolic import (
    Array,
    Box,
    RandomStream,
    Value,
    is_object,
    type_name,
)
from tilecode_rl.compiler.values.tracer import Tracer


@intrinsic(copy.copy, fresh=False)
def _copy(t: Tracer, x: Value) -> Value:
    if isinstance(x, RandomStream):
        raise t.refusal("a copy of a generator repeats its draws, and compiled code has one stream")
    if isinstance(x, Array | Box) and not is_object(x):
        return t.call(attributes.get_attribute(t, x, "copy"))
    if isinstance(x, Box) and {"__copy__", "__deepcopy__", "__setstate__"} & set(dir(x.cls)):
        raise t.refusal(f"{type_name(x)} copies itself in its own way, which is not modelled")
    return t.new(x.cls, t.read(x)) if isinstance(x, Box) else x


@implements(copy.deepcopy, fresh=False)
def _deepcopy(x: Any) -> Any:
    _require_tree(x)
    return _copy_tree(x)


def _copy_tree(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(_copy_tree(item) for item in x) if type(x) is tuple else x
    if isinstance(x, list):
        return [_copy_tree(item) for item in x]
    clone = copy.copy(x)
    if isinstance(x, dict):
        for key in x:
            clone[key] = _copy_tree(x[key])
    elif _has_fields(x):
        for name, value in vars(x).items():
            object.__setattr__(clone, name, _copy_tree(value))
    return clone


@intrinsic(pure=False)
def _require_tree(t: Tracer, x: Value) -> None:
    """Python would copy a part once, however often it appears."""
    waiting, seen = [x], set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, tuple | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif isinstance(part, Array | Box):
            if part in seen:
                raise t.refusal("a deep copy of something with a shared part is not modelled")
            seen.add(part)
            waiting += [t.read(part)] if isinstance(part, Box) else []


_has_fields = intrinsic(fresh=False)(lambda t, x: is_object(x))


@intrinsic(fresh=False)
def _field_names(t: Tracer, x: Value, trait: str = "name") -> Value:
    if not dataclasses.is_dataclass(cls := getattr(x, "cls", None)):
        return None
    return tuple(field.name for field in dataclasses.fields(cls) if getattr(field, trait))


@implements(dataclasses.asdict, fresh=False)
def _asdict(x: Any) -> Any:
    names = _field_names(x)
    return {name: _asdict(getattr(x, name)) for name in names} if names else copy.deepcopy(x)


@implements(dataclasses.astuple, fresh=False)
def _astuple(x: Any) -> Any:
    names = _field_names(x)
    return tuple(_astuple(getattr(x, name)) for name in names) if names else copy.deepcopy(x)


@impure(dataclasses.replace)
def _replace(x: Any, /, **changes: Any) -> Any:
    return type(x)(**{**{name: getattr(x, name) for name in _field_names(x, "init")}, **changes})


@implements("dataclass equality", fresh=False)
def _equal_fields(a: Any, b: Any) -> Any:
    names = _field_names(a, "compare")
    return type(a) is type(b) and all(getattr(a, name) == getattr(b, name) for name in names)


@implements("enum member")
def _member(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value or member == value:
            return member
    raise ValueError("the value is not in the enumeration")
