"""Turn a table's cells into numbers, whether they hold one or a printed vector."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.episodes import Array
from tilecode_rl.data.limits import check_columns

DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
# What NumPy, torch and Python print around numbers: array([1., 2.], dtype=float32), ([1], {}).
_PACKAGING = re.compile(r"dtype=[\w.]++|(?<![\w.])[a-zA-Z][\w.]*+\(|\{\}|[][(),;]")
_ACCOUNTING = re.compile(r"\s*\(\s*[\d.][-+\w.]*+\s*\)\s*")
_WORDS = {"true": "1", "false": "0"} | dict.fromkeys(("n/a", "na", "none", "null"), "nan")


def parse_cell(text: str) -> list[float] | None:
    """The numbers in one cell, or None if it holds anything else."""
    if DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    balanced = text.count("[") == text.count("]") and text.count("(") == text.count(")")
    # To a spreadsheet, (0.5) is a negative number.
    if balanced and not _ACCOUNTING.fullmatch(text):
        words = _PACKAGING.sub(" ", text).replace("−", "-").lower().split()
        with contextlib.suppress(ValueError):
            return [float(_WORDS.get(word, word)) for word in words]
    return None


def holds_numbers(column: pd.Series) -> bool:
    """Whether any of a column's first values is a number or a vector."""
    return any(_numbers(cell) for cell in column.dropna().head(100))


def read_column(column: pd.Series, name: str, locate: Callable[[Any], str] | None) -> Array:
    """A column as floats, (rows, width), with NaN for what is missing.

    A faulty cell is refused at the place that `locate` gives. With none, it counts as missing.
    """
    if pd.api.types.is_any_real_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)[:, None]
    cells = column.to_numpy(object)
    rows = [
        [] if blank else _numbers(cell) for cell, blank in zip(cells, column.isna(), strict=True)
    ]
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=widths.__getitem__, default=1)
    check_columns(f"Column {name!r}", width)
    texts = [cell for cell in cells if isinstance(cell, str)] if width == 1 else []
    points = any("." in text for text in texts)
    for at, (label, cell, row) in enumerate(zip(column.index, cells, rows, strict=True)):
        if row is None:
            fault = "is not a number or a whole vector. Correct it"
            fault += ", or put quotes around a vector with commas" * str(cell).startswith("[")
        elif row and len(row) != width:
            fault = f"has {len(row)} values where other rows have {width}. Correct it"
        elif points and isinstance(cell, str) and DECIMAL_COMMA.fullmatch(cell):
            fault = "has a comma where other rows have a decimal point. Write them all one way"
        else:
            continue
        if locate:
            raise ValueError(f"In {locate(label)}, column {name!r}, {str(cell)[:80]!r} {fault}.")
        rows[at] = None
    gap = [np.nan] * width
    return np.array([row or gap for row in rows], np.float64).reshape(len(rows), width)


def _numbers(cell: Any) -> list[float] | None:
    """A DataFrame's cell may also hold a list, an array or a tensor."""
    if isinstance(cell, str):
        return parse_cell(cell)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return list(np.asarray(unnest(cell), np.float64).ravel())
    return None


def unnest(cell: Any) -> Any:
    """Arrow hands out a matrix as an array of arrays, which NumPy stacks only as a list."""
    nested = isinstance(cell, np.ndarray) and cell.dtype.hasobject
    return [unnest(each) for each in cell] if nested else cell
