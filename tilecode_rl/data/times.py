"""Read a log's clocks: numbers, durations, dates and times of day, all as seconds."""

import re
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tilecode_rl.data.cells import is_numeric, read_floats, spread_sample
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.names import words_of

_DATE = r"\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ][^\W\d]{3,9}[- ]\d{2,4}|[^\W\d]{3,9} \d\d?,? \d{4}"
_TIME = r"\d+:\d\d[\d:.,]*(?: ?[a-zA-Z]{1,4})? ?(?:[-+][\d:]+)?"
STAMP = re.compile(rf"(?:{_DATE})(?:[T ,_]+{_TIME})?|(?:\d+ days?,? )?{_TIME}")
_DURATION = re.compile(r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?")
_DAY = 86_400.0
_UNITS = {"ms": 1e-3, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}


def holds_stamps(column: pd.Series) -> bool:
    """Whether most of a column's cells are dates, times of day or durations."""
    return _mostly(STAMP, column)


def is_regular(ticks: Array) -> bool:
    """Whether most of the steps from one value to the next are the same, and not 0."""
    tick = np.median(ticks)
    return bool(tick != 0 and (np.abs(ticks - tick) < 0.02 * abs(tick)).mean() >= 0.6)


def read_clocks(columns: Mapping[str, pd.Series]) -> dict[str, Array]:
    """Each column in seconds, with NaN where unreadable. A date is added to its time of day."""
    clocks = {name: _read_clock(name, column) for name, column in columns.items()}
    stamps = [name for name, column in columns.items() if holds_stamps(column)]
    times = [name for name in stamps if _mostly(re.compile(_TIME), columns[name])]
    dates = [name for name in stamps if not np.nan_to_num(clocks[name] % _DAY).any()]
    for name in times:
        if dates and name not in dates:
            clocks[name] = clocks[name] % _DAY + pd.Series(clocks.pop(dates.pop(0))).ffill().values
        else:
            # Only a fall from late evening to early morning is midnight: a stopwatch may restart.
            seconds = pd.Series(clocks[name] % _DAY).ffill()
            midnights = (seconds.diff() < -0.9 * _DAY) & (pd.Series(clocks[name]).diff() < 0)
            clocks[name] = clocks[name] + _DAY * midnights.cumsum().to_numpy()
    return clocks


def _read_clock(name: str, column: pd.Series) -> Array:
    if pd.api.types.is_timedelta64_dtype(column):
        return _seconds(column)
    if pd.api.types.is_datetime64_any_dtype(column):
        return _since_1970(column, None, dayfirst=False)
    if not holds_stamps(column):
        return read_floats(column) * _UNITS.get(words_of(name).rpartition(" ")[2], 1.0)
    texts = column.astype(str).str.strip()
    if _mostly(_DURATION, column):
        return _seconds(pd.to_timedelta(texts, errors="coerce"))
    return _read_dates(texts)


def _read_dates(texts: pd.Series) -> Array:
    """01/02 is read the way that makes time run more smoothly. Within a day, both ways agree."""
    sample = spread_sample(texts[texts.str.contains(r"\d", na=False)])

    def travel(dayfirst: bool) -> float:
        return float(np.nansum(np.abs(np.diff(_since_1970(sample, "mixed", dayfirst)))))

    with warnings.catch_warnings(action="ignore"):  # pandas remarks on each order that it tries.
        dayfirst = travel(True) < travel(False)
        usual = guess_datetime_format(sample.iloc[0], dayfirst=dayfirst)
        seconds = np.full(len(texts), np.nan)
        for form in (usual or "ISO8601", "ISO8601", "mixed"):  # The last is general, but slow.
            left = np.isnan(seconds)
            seconds[left] = _since_1970(texts[left], form, dayfirst)
    return seconds


def _since_1970(column: pd.Series, form: str | None, dayfirst: bool) -> Array:
    times = pd.to_datetime(column, errors="coerce", format=form, dayfirst=dayfirst, utc=True)
    return _seconds(times - pd.Timestamp("1970-01-01", tz="UTC"))


def _seconds(durations: pd.Series) -> Array:
    return np.asarray(durations.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))


def _mostly(pattern: re.Pattern[str], column: pd.Series) -> bool:
    cells = [] if is_numeric(column) else spread_sample(column)
    return 2 * sum(bool(pattern.fullmatch(str(cell).strip())) for cell in cells) > len(cells)
