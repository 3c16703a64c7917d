"""pandas's tables, as data that is read and never changed."""

from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.compiler.library.python import refuse, unknown
from tilecode_rl.compiler.operations.registry import READ_AS

_TIME_FIELDS = ("year", "month", "day", "hour", "minute", "second", "day_of_week", "day_of_year")


class _Indexer:
    """`iloc` or `loc`. Labels are modelled where they are the row numbers."""

    def __init__(self, table: Any, by_label: bool) -> None:
        self.table, self.by_label = table, by_label

    def __getitem__(self, key: Any) -> Any:
        rows, *column = key if isinstance(key, tuple) else (key,)
        if self.by_label:
            if not self.table.is_numbered or isinstance(rows, slice):
                return unknown("these labels of a table are not modelled; use iloc")
            if rows < 0:
                raise KeyError("a label is missing")
        if not column:
            return self.table.rows(rows)
        return self.table[column[0] if self.by_label else self.table.columns[column[0]]].iloc[rows]


class _PandasObject:
    """Stands for an object of pandas's, whose comparisons are not by identity."""

    is_transient = True  # The real object could not be made from it, so no state keeps it.

    def __eq__(self, other: object) -> Any:
        return unknown("comparing this part of a table is not modelled")


class _Times(_PandasObject):
    """An index or a column of times."""

    def __init__(self, times: Any) -> None:
        self.fields = {name: getattr(times, name).to_numpy(np.int64) for name in _TIME_FIELDS}

    def __len__(self) -> int:
        return len(self.fields["year"])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return _Time({name: int(column[key]) for name, column in self.fields.items()})
        return unknown("choosing several times is not modelled")

    def __getattr__(self, name: str) -> Any:
        return unknown(f"{name} of a table's times is not modelled")


class _Time(_PandasObject):
    def __init__(self, fields: dict[str, int]) -> None:
        self.fields = fields

    def weekday(self) -> int:
        return self.fields["day_of_week"]

    def __getattr__(self, name: str) -> Any:
        name = {"dayofweek": "day_of_week", "dayofyear": "day_of_year"}.get(name, name)
        return self.fields[name] if name in self.fields else unknown(f"{name} is not modelled")


class _Tabular(_PandasObject):
    is_numbered: bool

    def __getattr__(self, name: str) -> Any:
        if name in ("iloc", "iat", "loc", "at"):
            return _Indexer(self, by_label=not name.startswith("i"))
        return unknown(f"{name} of a table is not modelled")

    def __setitem__(self, key: Any, value: Any) -> None:
        refuse("changing a table is not modelled")

    def __len__(self) -> int:
        return len(self.values)

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)


class Series(_Tabular):
    def __init__(self, values: Any, is_numbered: bool) -> None:
        self.values, self.is_numbered = values, is_numbered

    def rows(self, key: Any) -> Any:
        return Series(self.values[key], False) if isinstance(key, slice) else self.values[key]

    def __getitem__(self, key: Any) -> Any:
        return self.loc[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.values, name) if name == "shape" else super().__getattr__(name)


class Frame(_Tabular):
    def __init__(self, frame: Any) -> None:
        self.columns, self.shape, self.values = tuple(frame), frame.shape, frame.to_numpy()
        self.is_numbered = _is_numbered(frame)
        if _are_times(frame.index):
            self.index = _Times(frame.index)
        self.series = {name: _series(frame[name]) for name in frame}
        self.row_type = self.values.dtype.type if self.values.dtype.kind in "fi" else None

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, key: Any) -> Any:
        return _FrameRows(self, key)

    def __getitem__(self, name: Any) -> Any:
        return self.series[name] if isinstance(name, str | int) else unknown("choosing columns")

    def __getattr__(self, name: str) -> Any:
        return self.series[name] if name in self.series else super().__getattr__(name)


class _FrameRows(_PandasObject):
    """One row, whose numbers share a type, or a slice of rows."""

    def __init__(self, frame: Frame, key: Any) -> None:
        self.frame, self.key = frame, key

    def __getitem__(self, name: Any) -> Any:
        value, kind = self.frame[name].iloc[self.key], self.frame.row_type
        return value if kind is None or isinstance(self.key, slice) else kind(value)

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self.frame.series else default

    def __getattr__(self, name: str) -> Any:
        if name == "values":
            return self.frame.values[self.key]
        return (
            self[name] if name in self.frame.series else unknown(f"a row's {name} is not modelled")
        )


def _is_numbered(table: Any) -> bool:
    return bool(table.index.equals(pd.RangeIndex(len(table))))


def _are_times(column: Any) -> bool:
    return column.dtype.kind == "M" and not column.hasnans


def _series(series: Any) -> Series:
    values = _Times(series.dt) if _are_times(series) else series.to_numpy(copy=True)
    return Series(values, _is_numbered(series))


READ_AS.update({pd.DataFrame: Frame, pd.Series: _series})
