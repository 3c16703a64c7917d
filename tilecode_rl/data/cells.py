"""Turn a column's cells into numbers, vectors, flags or labels."""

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
GROUPED = {  # For each decimal sign, a number with thousands separators.
    decimal: re.compile(
        rf"\s*[-+−(]?[1-9]\d{{0,2}}(?:[{signs}]\d{{3}})+(?:[{decimal}]\d+)?[-)]?\s*"
    )
    for decimal, signs in ((".", ",'\xa0\u202f"), (",", ".' \xa0\u202f"))
}
# What NumPy, torch and Python print around numbers: array([1., 2.], dtype=float32), ([1], {}).
_PACKAGING = re.compile(r"dtype=[\w.]++|(?<![\w.])[a-zA-Z][\w.]*+\(|\{\}|[][(),;]")
_ACCOUNTING = re.compile(r"\s*\(\s*[\d.][-+\w.]*+\s*\)\s*")
_WORDS = {"true": "1", "false": "0"} | dict.fromkeys(("n/a", "na", "none", "null"), "nan")
_SWITCH = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_FLAG = _SWITCH | {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0, "": 0.0}
# A number in some notation, such as `12 %`, unlike `#DIV/0!` or `[-11059] No Good Data`.
_NUMBER_LIKE = re.compile(r"(?!.*[a-zA-Z]{2} [a-zA-Z]{2})[^\w#]*\d")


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
    """Whether some of a column's cells are numbers or vectors, or most look like numbers."""
    cells = spread_sample(column)
    number_like = sum(bool(_NUMBER_LIKE.match(str(cell))) for cell in cells)
    return any(_numbers(cell, ".") for cell in cells) or 2 * number_like > len(cells)


def spread_sample(column: pd.Series) -> pd.Series:
    """A hundred or two of a column's filled cells, from all along it."""
    filled = column.dropna()
    return filled.iloc[:: max(len(filled) // 100, 1)]


def read_numbers(
    column: pd.Series, name: str, locate: Callable[[int], str], decimal: str = "."
) -> Array:
    """A column as floats, (rows, width), with NaN where a cell is empty or says `Bad` or the like.

    A rare malformed number is NaN too. Many are refused: they would be a notation that we do not
    read, and leaving their rows out would bias the rest.
    """
    if is_numeric(column):
        return column.to_numpy(np.float64, na_value=np.nan)[:, None]
    cells = column.to_numpy(object)
    plain = np.fromiter(map(_plain, cells), np.float64, len(cells))
    is_plain = ~np.isnan(plain)
    others = np.flatnonzero(~is_plain & column.notna().to_numpy())
    rows = [_numbers(cell, decimal) for cell in cells[others]]
    widths = Counter(len(row) for row in rows if row and not np.isnan(row[0]))
    widths[1] += int(is_plain.sum())
    width = max(widths, key=widths.__getitem__)
    check_columns(f"Column {name!r}", width)

    def refusal(row: int, fault: str) -> ValueError:
        return ValueError(f"In {locate(row)}, column {name!r}, {str(cells[row])[:80]!r} {fault}.")

    if fault := _doubtful_sign(cells, decimal):
        raise refusal(*fault)
    values = np.full((len(cells), width), np.nan)
    malformed = [] if width == 1 else list(np.flatnonzero(is_plain))
    if width == 1:
        values[:, 0] = plain
    for at, row in zip(others, rows, strict=True):
        if row and len(row) == width:
            values[at] = row
        elif _NUMBER_LIKE.match(str(cells[at])):
            malformed.append(at)
    if len(malformed) > 1 + len(cells) // 100:
        kind = "a plain number" if width == 1 else f"a vector of {width} numbers"
        raise refusal(
            int(min(malformed)),
            f"is not {kind}, nor are {len(malformed) - 1:,} more. Save numbers with no unit or "
            "thousands separator, and put quotes around a vector with commas",
        )
    return values


def read_floats(column: pd.Series) -> Array:
    """A column of counts or times as floats, with NaN for whatever is no plain number."""
    if not is_numeric(column):
        column = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def read_flags(column: pd.Series) -> Array:
    """A column as 1 and 0, with NaN for a cell that is neither. An empty cell is 0."""
    if is_numeric(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, words = pd.factorize(column.astype(str).str.strip().str.lower())
        meanings = [_FLAG.get(word, (parse_cell(word) or [np.nan])[0]) for word in words]
        values = np.array([*meanings, 0.0])[codes]
    return np.where(column.isna(), 0.0, np.where(np.isin(values, (0, 1)), values, np.nan))


def read_labels(column: pd.Series) -> Array:
    """Numbers that are equal where the labels are. An empty cell repeats the one above."""
    column = column.ffill()
    if not is_numeric(column):  # 7 and "7" are one label.
        numbers = pd.to_numeric(column, errors="coerce")
        column = numbers.astype(object).where(numbers.notna(), column.astype(str))
    return np.asarray(pd.factorize(column)[0])


def is_numeric(column: pd.Series) -> bool:
    """Whether pandas holds the column as numbers or booleans."""
    return pd.api.types.is_any_real_numeric_dtype(column) or pd.api.types.is_bool_dtype(column)


def _doubtful_sign(cells: Array, decimal: str) -> tuple[int, str] | None:
    """The first cell whose comma or point may be no decimal sign, and what to say of it."""
    texts = {at: cell for at, cell in enumerate(cells) if isinstance(cell, str)}
    grouped = [at for at, text in texts.items() if GROUPED[decimal].fullmatch(text)]
    other = "," if decimal == "." else "."
    if grouped and len(grouped) >= sum(other in text for text in texts.values()):
        return grouped[0], "seems to have a thousands separator. Save numbers with none"
    commas = [at for at, text in texts.items() if DECIMAL_COMMA.fullmatch(text)]
    if commas and any("." in text and np.isfinite(_plain(text)) for text in texts.values()):
        return commas[0], "has a comma where other rows have a decimal point. Write all alike"
    return None


def _plain(cell: Any) -> float:
    try:
        return float(cell) if isinstance(cell, str | float | int) else np.nan
    except (ValueError, OverflowError):
        return np.nan


def _numbers(cell: Any, decimal: str) -> list[float] | None:
    """A DataFrame's cell may also hold a list, an array or a tensor."""
    if isinstance(cell, str):
        text = cell.strip().lower()
        if text in _SWITCH:
            return [_SWITCH[text]]
        # Accountants write -0.5 as (0.5) or 0.5-.
        negative = re.fullmatch(rf"\((\d*[{decimal}]?\d+)\)|(\d*[{decimal}]?\d+)-", text)
        return parse_cell(f"-{negative[1] or negative[2]}" if negative else text)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return list(np.asarray(unnest(cell), np.float64).ravel())
    return None


def unnest(cell: Any) -> Any:
    """Arrow hands out a matrix as an array of arrays, which NumPy stacks only as a list."""
    nested = isinstance(cell, np.ndarray) and cell.dtype.hasobject
    return [unnest(each) for each in cell] if nested else cell
