"""Read the observations, actions, episodes and outcomes from a table's rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import read_column
from tilecode_rl.data.columns import (
    Table,
    Wanted,
    check_one_state,
    choose_columns,
    column_roles,
    mark_columns,
    outcome_columns,
)
from tilecode_rl.data.episodes import Array, find_order, find_starts
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.names import Role, listed, words_of
from tilecode_rl.data.outcomes import Outcome, Outcomes
from tilecode_rl.data.pairing import Track

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_table(table: Table, wanted: Wanted) -> list[Track]:
    """Read the observations, the actions or both, in the order of `wanted`."""
    gaps: list[str] = []
    chunks = _filled_rows(table, gaps)
    first = next(chunks, None)
    if first is None:
        raise ValueError(f"{table.source} is empty: it has no rows of numbers.")
    names = table.header or [str(position) for position in range(first.shape[1])]
    roles = column_roles(table, names, first, len(wanted))
    named = (role for role, choice in wanted.items() if choice is None)
    _check_no_doubts(table, [p for role in named for p, has in enumerate(roles) if has is role])
    chosen = dict(zip(wanted, choose_columns(table, names, roles, first, wanted), strict=True))
    used = {position for positions in chosen.values() for position in positions}
    led_to, notes = outcome_columns(names, roles, chosen)
    _check_no_doubts(table, [*sorted(used), *led_to.get(Outcome.REWARD, ())])
    if unused := [name for position, name in enumerate(names) if position not in used]:
        notes.insert(0, f"Not used as input: {listed(unused)}.")
    columns = _Columns(table, names, used, led_to, mark_columns(roles, used, first))
    for chunk in itertools.chain([first], chunks):
        columns.add(chunk)
    _check_no_totals(table, chunk)

    tracks = [columns.track(positions) for positions in chosen.values()]
    if wanted.get(Role.OBSERVATION, "") is None:
        check_one_state(table, tracks[0])
    outcomes, marks = columns.outcomes(), columns.marks()
    if Outcome.NEXT in outcomes:
        marks[Role.NEXT] = [outcomes[Outcome.NEXT]]
    starts = table.starts if table.starts is not None else find_starts(marks, tracks[0].values)
    for track in tracks:
        track.starts, track.outcomes = starts, outcomes
        track.notes, track.gap = notes, gaps[0] if gaps else None
    tracks[0].order = find_order(marks, starts)
    return tracks


class _Columns:
    """The columns in use, gathered chunk by chunk."""

    def __init__(
        self,
        table: Table,
        names: Sequence[str],
        inputs: set[int],
        outcomes: dict[Outcome, list[int]],
        marks: list[tuple[Role, int]],
    ) -> None:
        self._table, self._names, self._inputs, self._outcomes = table, names, inputs, outcomes
        self._numbers: dict[int, list[Array]] = {p: [] for p in inputs.union(*outcomes.values())}
        self._marks: dict[tuple[Role, int], list[Array]] = {mark: [] for mark in marks}
        self._labels: list[pd.Index] = []
        self._count = 0

    def add(self, chunk: pd.DataFrame) -> None:
        self._labels.append(chunk.index)
        for p, blocks in self._numbers.items():
            # A fault in an input is an error. In an outcome, which cloning ignores, it is a gap.
            locate = self._table.locate if p in self._inputs else None
            blocks.append(read_column(chunk.iloc[:, p], self._names[p], locate))
        for (role, p), blocks in self._marks.items():
            blocks.append(_read_mark(role, chunk.iloc[:, p], self._names[p], self._table))
        self._count += sum(self._numbers[p][-1].size for p in self._inputs)
        check_numbers(self._table.source, self._count)

    def track(self, positions: Sequence[int]) -> Track:
        table, rows = self._table, self._labels[0].append(self._labels[1:])
        if (values := self._joined(positions)) is None:
            raise ValueError(
                f"The vectors in {table.source} change their width part of the way down."
            )
        names = [self._names[p] for p in positions]
        labels = [self._names[p] for p in positions for _ in self._numbers[p][0].T]
        return Track(values, names, lambda row: table.locate(rows[row], row), labels=labels)

    def outcomes(self) -> Outcomes:
        found = {}
        for outcome, positions in self._outcomes.items():
            values = self._joined(positions)
            if values is not None and (outcome is Outcome.NEXT or values.shape[1] == 1):
                found[outcome] = values if outcome is Outcome.NEXT else values[:, 0]
        return found

    def marks(self) -> dict[Role, list[Array]]:
        found = defaultdict(list)
        for (role, _), blocks in self._marks.items():
            found[role].append(np.concatenate(blocks))
        return found

    def _joined(self, positions: Sequence[int]) -> Array | None:
        columns = [self._numbers[p] for p in positions]
        if any(len({block.shape[1] for block in blocks}) > 1 for blocks in columns):
            return None
        return np.block([list(blocks) for blocks in zip(*columns, strict=True)])


def _check_no_doubts(table: Table, positions: Sequence[int]) -> None:
    for position in positions:
        if position in table.doubts:
            raise ValueError(table.doubts[position])


def _check_no_totals(table: Table, chunk: pd.DataFrame) -> None:
    """A spreadsheet's row of totals would pass for a step, if its label is in a column of text."""
    words = chunk.iloc[-2:].map(lambda cell: words_of(cell) if isinstance(cell, str) else "")
    if words.isin(_TOTALS).any(axis=1).tolist() == [False, True]:
        raise ValueError(
            f"There are totals, not a step, in {table.locate(chunk.index[-1])}. Delete it."
        )


def _read_mark(role: Role, column: pd.Series, name: str, table: Table) -> Array:
    if role in (Role.EPISODE, Role.STREAM):
        return _episode_ids(column)
    if role is Role.STEP:
        return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if role is Role.DATE:
        if not pd.api.types.is_timedelta64_dtype(column):
            column = pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True)
            column = column - pd.Timestamp(0, tz="UTC")
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan)
    return read_column(column, name, table.locate)[:, 0] == 1


def _filled_rows(table: Table, gaps: list[str]) -> Iterator[pd.DataFrame]:
    """Skip blank rows, and note in `gaps` the first that has data below it."""
    blanks: list[Any] = []
    for chunk in table.chunks:
        filled = chunk.notna().any(axis=1).to_numpy() | (not table.blank_rows)
        end = len(filled) - filled[::-1].argmax() if filled.any() else 0
        if end and not gaps:
            gaps += map(table.locate, [*blanks, *chunk.index[:end][~filled[:end]][:1]][:1])
        blanks = blanks or list(chunk.index[end : end + 1])
        if end:
            yield chunk if filled.all() else chunk[filled]


def _episode_ids(column: pd.Series) -> Array:
    """Numbers that are equal where the labels are, in any chunk. A blank repeats the one above."""
    column = column.ffill()
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    words = np.isnan(numbers)
    numbers = numbers.copy()
    numbers[words] = [hash(str(label)) for label in column[words]]
    return numbers
