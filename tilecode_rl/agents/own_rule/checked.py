"""Compile a user's rule so that its mistakes raise, where numba's own code would crash."""

import inspect
import re
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import ir
from numba.extending import is_jitted

# numba checks no bounds in these, even when it is asked to.
_UNCHECKED = frozenset(("flat", "take", "put", "take_along_axis", "as_strided", "ctypes", "carray"))


class CheckedFunction:
    """A function and its helpers, compiled with bounds checks and Python's errors."""

    def __init__(self, role: str, function: Any) -> None:
        if not (inspect.isfunction(function) or is_jitted(function)):
            raise ValueError(f"A rule's {role} must be a plain function, not {function!r:.80}.")
        self._role, self._compiled = role, dict[Any, Any]()
        self.dispatcher = self._checked(function)

    @property
    def fingerprint(self) -> list[Any]:
        """What an edit to the function, or to a helper, changes."""
        found: list[Any] = []
        for dispatcher in self._compiled.values():
            twin, code = dispatcher.py_func, dispatcher.py_func.__code__
            outside = [each for _, each in sorted(twin.__globals__.items())]
            outside += [cell.cell_contents for cell in twin.__closure__ or ()]
            values = *code.co_consts, *outside, *(twin.__defaults__ or ())
            numbers = [v for v in values if isinstance(v, int | float | np.generic | np.ndarray)]
            tuples = [v for v in values if isinstance(v, tuple)]
            found += [code.co_code, code.co_names, tuples, [np.array(v).tolist() for v in numbers]]
        return found

    def compile(self, *arguments: Any) -> Any:
        """Compile it for arguments like these, and return the type of its result."""
        signature = tuple(map(numba.typeof, arguments))
        try:
            inspect.signature(self.dispatcher.py_func).bind(*arguments)
            self.dispatcher.compile(signature)
        except Exception as error:  # Besides numba's own errors, whatever its passes stumble on.
            report = re.sub(r"\x1b\[[\d;]*m|Failed in nopython mode.*\n", "", str(error))
            raise ValueError(
                f"The rule's {self._role} cannot be compiled: {report:.1500}"
            ) from None
        for dispatcher in self._compiled.values():
            for result in dispatcher.overloads.values():
                _refuse_array_indices(result.type_annotation.calltypes)
        return self.dispatcher.overloads[signature].signature.return_type

    def _checked(self, value: Any) -> Any:
        function = value.py_func if is_jitted(value) else value
        library = str(getattr(function, "__module__", "")).partition(".")[0]
        if not inspect.isfunction(function) or library in ("numpy", "numba", "random"):
            return value
        if function not in self._compiled:
            names = set(_names(function.__code__))
            if unsafe := names & _UNCHECKED:
                raise ValueError(
                    f"{function.__name__} uses {min(unsafe)}, whose indices cannot be checked. "
                    "Loop over the tiles, and index with one number at a time."
                )
            scope = {"__name__": function.__module__}
            cells = tuple(CellType() for _ in function.__closure__ or ())
            twin = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
            self._compiled[function] = numba.njit(boundscheck=True, forceinline=True, _nrt=True)(
                twin
            )
            for name in names & function.__globals__.keys():
                scope[name] = self._member(function.__globals__[name], names)
            for cell, original in zip(cells, function.__closure__ or (), strict=True):
                cell.cell_contents = self._member(original.cell_contents, names)
        return self._compiled[function]

    def _member(self, value: Any, names: set[str]) -> Any:
        """A helper may be reached through its module, as `helpers.bonus(...)`."""
        if inspect.ismodule(value) and value.__name__.partition(".")[0] not in ("numpy", "numba"):
            used = {name: each for name, each in vars(value).items() if name in names}
            value = type(value)(value.__name__)
            vars(value).update({name: self._checked(each) for name, each in used.items()})
            return value
        return self._checked(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _refuse_array_indices(calls: dict[Any, Any]) -> None:
    for node, signature in calls.items():
        reads = isinstance(node, ir.Expr) and node.op in ("getitem", "static_getitem")
        if signature and (reads or isinstance(node, ir.SetItem | ir.StaticSetItem)):
            index = signature.args[1]
            parts = index if isinstance(index, types.BaseTuple) else [index]
            if any(isinstance(part, types.Array | types.List) for part in parts):
                raise ValueError(
                    f"{node.loc.short()} indexes with an array, whose entries cannot be checked. "
                    "Loop over it, as in `for tile in step.tiles: weights[tile, action]`."
                )
