"""The registry of library functions, which library/ fills.

An implementation is plain Python that the interpreter reads in place of the real function:

    @implements(np.ptp)
    def ptp(a):
        return np.max(a) - np.min(a)

An intrinsic is called by the interpreter instead, with the tracer first. A function that is known
to have no effects needs neither: it is really called if its arguments are known, and otherwise
gives an Unknown.
"""

import math
import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from tilecode_rl.compiler.objects import is_library
from tilecode_rl.compiler.values.symbolic import Method, Value


@dataclass(frozen=True, eq=False)
class Implementation:
    function: Callable[..., Any] | None
    intrinsic: bool = False
    pure: bool = True  # It changes nothing, so an Unknown argument gives an Unknown.
    fresh: bool = True  # Its result is no view of an argument, so the real one can be called.
    splits: bool = False  # It is called once for each option of a Variant.
    seeds: bool = False  # It makes or seeds a random generator.


IMPLEMENTATIONS: dict[Any, Implementation] = {}
by_name: dict[str, Implementation] = {}  # Parts of the language that are written in the library.
STAND_INS: dict[type, type] = {}  # A plain class for a library's, with the same fields.
READ_AS: dict[type, Callable[[Any], Any]] = {}  # Makes a plain object of one that never changes.
IDLE_CONTEXT = object()  # A context manager that changes no result.
# NumPy's functions whose result may be a view of an argument.
MAY_SHARE = (
    *("array", "asarray", "asanyarray", "ascontiguousarray", "astype", "view", "real"),
    *("ravel", "reshape", "squeeze", "expand_dims", "broadcast_to", "diag", "diagonal"),
    *("transpose", "swapaxes", "moveaxis", "flip", "fliplr", "flipud", "rot90"),
    *("split", "array_split", "hsplit", "vsplit", "atleast_1d", "atleast_2d", "atleast_3d"),
    *("trim_zeros", "nan_to_num", "diff"),
)
_PURE = Implementation(None, splits=True)
_NUMPY_EFFECTS = (
    *("put", "place", "copyto", "fill", "save", "load", "set", "from", "gen", "memmap", "nd"),
    *("sort", "resize", "partition", "tofile", "dump", "byteswap", "empty", "info", "show", "__"),
    *("test", "print", "get", "nested"),
)
_NUMPY_PURE = (np.sort, np.resize, np.partition, np.setdiff1d, np.ndim)
_PURE_CLASSES = (str, bytes, int, float, bool, complex, np.generic)


def implements(*reals: Any, **traits: bool) -> Callable[[Any], Any]:
    """Register a function as the meaning of these real ones, or under these names."""

    def register(function: Any) -> Any:
        entry = Implementation(function, **traits)
        for real in (*reals, function):
            (by_name if isinstance(real, str) else IMPLEMENTATIONS)[real] = entry
        return function

    return register


def impure(*reals: Any) -> Callable[[Any], Any]:
    """The same for a function that changes its arguments, draws, or calls what might."""
    return implements(*reals, pure=False)


def intrinsic(*reals: Any, splits: bool = True, **traits: bool) -> Callable[[Any], Any]:
    return implements(*reals, intrinsic=True, splits=splits, **traits)


def stands_in(real: type) -> Callable[[Any], Any]:
    return lambda cls: STAND_INS.setdefault(real, cls)


def real_class(cls: type) -> type:
    return next((real for real, ours in STAND_INS.items() if ours is cls), cls)


def pure(*reals: Any) -> None:
    IMPLEMENTATIONS.update(dict.fromkeys(reals, _PURE))


def find(function: Any) -> Implementation | None:
    if isinstance(function, Implementation):
        return function
    if type(function).__hash__ is not None and function in IMPLEMENTATIONS:
        return IMPLEMENTATIONS[function]
    return _PURE if _has_no_effects(function) else None


def is_opaque(function: Any) -> bool:
    """Is this a library's function, whose source is not to be read?"""
    return is_library(function.__globals__.get("__name__", "__main__"))


def may_have_effects(argument: Value) -> bool:
    """Is this a function that the one it is passed to might call?"""
    if isinstance(argument, Method):
        return True
    if not callable(argument) or isinstance(argument, type):
        return False
    return not getattr(find(argument), "pure", False)


def _has_no_effects(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) or any(function is each for each in _NUMPY_PURE):
        return True
    if any(vars(module).get(name) is function for module in (math, statistics, np.linalg, np.fft)):
        return True
    if vars(np).get(name) is function or vars(np.ndarray).get(name) is function:
        return not name.startswith(_NUMPY_EFFECTS)
    if function in (operator.itemgetter, operator.attrgetter):
        return True
    if isinstance(function, BuiltinMethodType | MethodType):
        owner = function.__self__
        if isinstance(owner, np.ndarray):  # One of text: see lifting.
            return not name.startswith(_NUMPY_EFFECTS)
        return isinstance(owner, (*_PURE_CLASSES, range, slice))
    return issubclass(getattr(function, "__objclass__", object), _PURE_CLASSES)
