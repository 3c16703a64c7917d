"""C text: names, literals and constant tables. `@` stands for the header's name."""

import re
import textwrap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl.model.part import Array

_INTEGERS = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64)
_LINE = 96
_LONGEST_NAME = 40  # C99 tells identifiers apart by their first 63 characters.


def identifier(stem: str) -> str:
    """A file's name as the start of identifiers that neither C nor C++ reserves."""
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))[:_LONGEST_NAME].rstrip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def inert(text: object, longest: int = 200) -> str:
    """Text that cannot end a comment, start one, continue a line or form a trigraph."""
    return re.sub(r"[^\w .,:;()\[\]<>%°+=/'-]", "_", str(text))[:longest]


def block(text: str, depth: int = 0) -> str:
    """Lines of code, indented `depth` levels."""
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * depth) + "\n"


def plus(index: str, offset: int) -> str:
    return f"{index} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else index


def narrowest(values: ArrayLike) -> Array:
    """Floats as they are, and integers in the smallest type that holds them."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return array
    low, high = int(array.min()), int(array.max())
    fitting = (
        kind for kind in _INTEGERS if np.iinfo(kind).min <= low <= high <= np.iinfo(kind).max
    )
    return array.astype(next(fitting))


def type_of(array: Array) -> str:
    return {"float32": "float", "float64": "double"}.get(array.dtype.name, f"{array.dtype.name}_t")


def literals(array: Array) -> list[str]:
    """Text that gives each number back, even under -fsingle-precision-constant."""
    suffix = {"float32": "f", "uint32": "u", "uint64": "u"}.get(array.dtype.name, "")
    texts = [text + suffix for text in array.ravel().astype(str).tolist()]
    if array.dtype == np.float64:
        with np.errstate(over="ignore"):
            for i in np.flatnonzero(array != array.astype(np.float32)):
                texts[i] = f"{array.flat[i]:#.17g}L"  # That flag spares a long double.
    return texts


def literal(value: Any) -> str:
    text = literals(narrowest(value))[0]
    text = f"(double){text}" if text.endswith("L") else text
    return f"({text})" if text.startswith("-") else text


class Source:
    """A header's constant tables, and an estimate of its code's size."""

    def __init__(self, *, single: bool) -> None:
        self.real = np.float32 if single else np.float64  # what `@_real` stands for
        self.f = "f" if single else ""  # ends the names of math.h's functions
        self.sum_type = "@_real"  # that of `sums[]`
        self.tables: dict[str, Array] = {}
        self.code_bytes = 0

    @property
    def nbytes(self) -> int:
        """The tables, each padded to a whole word, and the code."""
        return self.code_bytes + sum(-(-table.nbytes // 4) * 4 for table in self.tables.values())

    def table(self, name: str, values: ArrayLike) -> str:
        """Declare a flat table, and return its name."""
        if name not in self.tables:
            self.tables[name] = narrowest(values).ravel()
            self.code_bytes += 12  # to find it and to read it
        return f"@_{name}"

    def entry(self, name: str, values: ArrayLike, index: str) -> str:
        """The expression for `values[index]`, which needs no table if they are all the same."""
        flat = np.ravel(values)
        if (flat == flat[0]).all():
            return literal(flat[0])
        return f"{self.table(name, flat)}[{index}]"

    def real_entry(self, name: str, values: ArrayLike, index: str) -> str:
        """Like `entry`, for an `@_real`. A table holds floats if they lose nothing."""
        reals = np.asarray(values).astype(self.real)
        with np.errstate(over="ignore"):
            floats = reals.astype(np.float32)
        if not self.f and (floats == reals).all() and np.ptp(reals):
            return f"(@_real){self.entry(name, floats, index)}"
        return self.entry(name, reals, index)

    def number(self, value: float) -> str:
        return literal(self.real(value))

    def declarations(self) -> str:
        return "".join(_declaration(name, table) for name, table in self.tables.items())


def _declaration(name: str, table: Array) -> str:
    start, texts = f"static const {type_of(table)} @_{name}[{table.size}] = {{", literals(table)
    step = max(_LINE // (max(map(len, texts)) + 2), 1)
    lines = [", ".join(texts[i : i + step]) for i in range(0, len(texts), step)]
    if len(lines) == 1 and len(start) + len(lines[0]) < _LINE:
        return f"{start}{lines[0]}}};\n"
    return f"{start}\n    " + ",\n    ".join(lines) + "\n};\n"
