"""Give a user's function outside values that numba can use.

numba freezes them. So a closure made anew with the same ones can share machine code, and a
function whose global has changed cannot: it needs an identity of its own.
"""

import dis
import functools
import hashlib
import inspect
import random
from collections import namedtuple
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from tilecode_rl._numba.jit import jit

Function = Callable[..., Any]

_CONSTANT = (int, float, str, np.generic, np.ndarray, Enum, type(None))
_LIBRARIES = ("numpy", "numba", "scipy", "math", "cmath", "operator", "random")
_FIRST_SEEN: dict[Hashable, Any] = {}


def frozen(function: Any, within: tuple[Any, ...] = ()) -> Function:
    """The one Python function that stands for all with this code and these outside values."""
    code, within = function.__code__, (*within, function)
    names = ["__name__", *(name for part in _codes(code) for name in part.co_names)]
    outside = {name: function.__globals__[name] for name in names if name in function.__globals__}
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    _refuse_global_draws(code, outside | dict(zip(code.co_freevars, cells, strict=True)))
    scope = {name: _usable(value, names, within) for name, value in outside.items()}
    closed_over = [_usable(value, names, within) for value in cells]
    defaults = tuple(_usable(value, names, within) for value in function.__defaults__ or ())
    key = code, _fingerprint((defaults, *scope.items(), *closed_over))
    snapshot = FunctionType(code, scope, None, defaults or None, tuple(map(CellType, closed_over)))
    return _FIRST_SEEN.setdefault(key, snapshot)


def _usable(value: Any, names: list[str], within: tuple[Any, ...]) -> Any:
    """A plain helper is jitted, and an object of parameters becomes a named tuple."""
    owner = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    if inspect.isfunction(helper := getattr(value, "py_func", None)) and helper not in within:
        frozen(helper, within)  # The user has jitted it. It is only looked over.
    if str(owner).partition(".")[0] in _LIBRARIES or any(value is outer for outer in within):
        return value
    if inspect.isfunction(value):
        return _jitted(frozen(value, within))
    if inspect.ismodule(value):
        used = (name for name in names if name in vars(value))
        members = {name: _usable(vars(value)[name], names, (*within, value)) for name in used}
        vars(twin := ModuleType(value.__name__)).update(members)
        return _FIRST_SEEN.setdefault((value, _fingerprint(tuple(members.items()))), twin)
    has_fields = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    if callable(value) or isinstance(value, (*_CONSTANT, tuple)) or not has_fields:
        return value
    return _parameters(value, (*within, value))


def _parameters(thing: Any, within: tuple[Any, ...]) -> Any:
    fields = {}
    for name in dir(thing):
        value = len if name.startswith("_") else getattr(thing, name, len)
        if isinstance(value, list):
            value = tuple(value)
        elif not callable(value) and len(within) < 8:
            value = _usable(value, [], within)
        if isinstance(value, (*_CONSTANT, tuple)):
            fields[name] = value
    return _record(type(thing).__name__, tuple(fields))(**fields) if fields else thing


@functools.cache
def _record(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields)


@functools.cache
def _jitted(helper: Function) -> Any:
    return jit(helper, boundscheck=True)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from _codes(part)


def _refuse_global_draws(code: CodeType, outside: dict[str, Any]) -> None:
    """numba gives `np.random` and `random` a stream of its own, which no seed of ours reaches."""
    value = None
    for step in (step for part in _codes(code) for step in dis.get_instructions(part)):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(value):
            value = getattr(value, step.argval, None)
        else:
            value = (
                outside.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
            )
        stream = getattr(value, "__self__", None)
        if isinstance(stream, np.random.RandomState | random.Random) or value is np.random.seed:
            line = step.positions and step.positions.lineno
            raise ValueError(
                f"{code.co_name} ({Path(code.co_filename).name}, line {line}) draws from a global "
                "random stream, which seeds would not fix. Draw from `rng`, as in rng.normal()."
            )


def _fingerprint(value: Any) -> tuple[Any, ...]:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return type(value), *map(_fingerprint, value)
    return type(value), value if isinstance(value, Hashable) else id(value)


@overload(np.clip)
def _clip_one_number(a, a_min, a_max):  # type: ignore[no-untyped-def]  # numba compares signatures.
    """numba's own `np.clip` takes only arrays."""
    if not isinstance(a, types.Integer | types.Float):
        return None
    if isinstance(a_min, types.NoneType):
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if isinstance(a_max, types.NoneType):
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)
