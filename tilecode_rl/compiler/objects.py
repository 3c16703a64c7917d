"""Make a private copy of an environment, and tell the user's objects from libraries'."""

import argparse
import copy
import functools
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

# Code in these is never read: a function of theirs is in library/, or is refused.
_LIBRARIES = (
    *("numpy", "scipy", "pandas", "sklearn", "networkx", "numba", "torch", "jax", "tensorflow"),
    *("matplotlib", "pygame", "cv2", "PIL", "Box2D", "mujoco", "pybullet", "pymunk"),
)
# Objects of libraries that are wholly described by a few attributes.
_FIELDS = {("pygame", "Rect"): "xywh", ("pygame", "Vector2"): "xy"}


@functools.cache
def is_library(module: str | None) -> bool:
    top = (module or "builtins").partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in _LIBRARIES
    # It may be the user's own queue.py, say. Homebrew reaches its standard library by a link.
    file = Path(getattr(sys.modules.get(top), "__file__", None) or "").resolve()
    return file.suffix != ".py" or file.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


def generator_class(thing: Any) -> type | None:
    for cls in (np.random.Generator, np.random.RandomState, random.Random):
        if isinstance(thing, cls):
            return cls
    return None


def has_plain_fields(thing: Any) -> bool:
    """Is this an object of the user's or Gymnasium's, wholly described by its attributes?"""
    return not isinstance(thing, type) and is_plain_class(type(thing))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def is_plain_class(cls: type) -> bool:
    if cls in (SimpleNamespace, argparse.Namespace) or _named_fields(cls):
        return True
    bases = [base for base in cls.__mro__ if base.__module__ not in ("typing", "abc")][:-1]
    in_python = all(
        _is_written_in_python(base) and not is_library(base.__module__) for base in bases
    )
    return bool(bases) and in_python and not issubclass(cls, Enum)


def plain_fields(thing: Any) -> dict[str, Any]:
    """An object's own attributes, those in `__slots__` included."""
    if names := _named_fields(type(thing)):
        return {name: getattr(thing, name) for name in names}
    fields = dict(getattr(thing, "__dict__", {}))
    for cls in type(thing).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(member, MemberDescriptorType) and hasattr(thing, name):
                fields[name] = member.__get__(thing)
    return fields


def set_plain_field(thing: Any, name: str, value: Any) -> None:
    member = getattr(type(thing), name, None)
    if _named_fields(type(thing)):
        setattr(thing, name, value)
    elif isinstance(member, MemberDescriptorType):
        member.__set__(thing, value)
    else:
        vars(thing)[name] = value


class Copier:
    """Like `copy.deepcopy`, but faithful where that is not.

    Views of one array still share it, a closure gets copies of what it closes over, and no
    constructor runs again. Libraries' objects, such as windows and files, are shared: an
    environment that changes one while stepping is refused.
    """

    def __init__(self, generator: Callable[[Any], Any] = copy.deepcopy) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}  # By id: the original and its copy.
        self._generator = generator

    def __call__(self, thing: Any) -> Any:
        if type(thing) in (int, float, bool, str, type(None)):
            return thing
        if id(thing) not in self.copies:
            self.copies[id(thing)] = thing, self._copy(thing)
        return self.copies[id(thing)][1]

    def _begin(self, thing: Any, empty: Any) -> Any:
        self.copies[id(thing)] = thing, empty
        return empty

    def _copy(self, thing: Any) -> Any:
        if generator_class(thing):
            return self._generator(thing)
        if isinstance(thing, np.ndarray):
            return self._array(thing)
        if isinstance(thing, tuple):
            parts = [self(part) for part in thing]
            unchanged = all(a is b for a, b in zip(parts, thing, strict=True))
            return thing if unchanged else tuple.__new__(type(thing), parts)
        if isinstance(thing, list | deque | set | dict):
            clone = self._begin(thing, copy.copy(thing))
            if isinstance(thing, dict):
                clone.update({key: self(value) for key, value in thing.items()})
            elif not isinstance(thing, set):
                clone.clear()
                clone.extend(map(self, thing))
            return clone
        if isinstance(thing, MethodType):
            return MethodType(self(thing.__func__), self(thing.__self__))
        if isinstance(thing, functools.partial):
            return functools.partial(self(thing.func), *self(thing.args), **self(thing.keywords))
        if isinstance(thing, FunctionType) and not is_library(thing.__module__):
            return self._function(thing) if thing.__closure__ or thing.__defaults__ else thing
        if isinstance(thing, CellType):
            cell = self._begin(thing, CellType())
            if thing != CellType():
                cell.cell_contents = self(thing.cell_contents)
            return cell
        if has_plain_fields(thing):
            clone = self._begin(thing, blank(type(thing)))
            for name, value in plain_fields(thing).items():
                set_plain_field(clone, name, self(value))
            return clone
        owner = (
            getattr(thing, "__self__", None) if type(thing).__name__.endswith("method") else None
        )
        return thing if self(owner) is owner else getattr(self(owner), thing.__name__)

    def _array(self, array: Any) -> Any:
        base = array.base
        is_view = type(base) is type(array) is np.ndarray and base.flags.c_contiguous
        if is_view and array.size and not base.dtype.hasobject:
            offset = array.ctypes.data - base.ctypes.data
            return np.ndarray(array.shape, array.dtype, self(base), offset, array.strides)
        return copy.deepcopy(array) if array.dtype.hasobject else array.copy()

    def _function(self, old: FunctionType) -> FunctionType:
        cells = tuple(map(self, old.__closure__ or ()))
        new = FunctionType(
            old.__code__, old.__globals__, old.__name__, self(old.__defaults__), cells
        )
        new.__kwdefaults__, new.__qualname__ = self(old.__kwdefaults__), old.__qualname__
        vars(new).update(vars(old))
        return new


def blank(cls: type) -> Any:
    if cls is SimpleNamespace or _named_fields(cls):
        return cls(*[0] * len(_named_fields(cls)))
    return object.__new__(cls)


def _named_fields(cls: type) -> str:
    return _FIELDS.get((str(cls.__module__).partition(".")[0], cls.__name__), "")


def _is_written_in_python(cls: type) -> bool:
    from_c = (WrapperDescriptorType, MethodDescriptorType, BuiltinFunctionType)
    return not any(
        isinstance(member, from_c) and name[:2] == "__" for name, member in vars(cls).items()
    )
