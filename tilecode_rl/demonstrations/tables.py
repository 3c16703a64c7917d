"""Read the observations, actions, episodes and outcomes from a table's rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.demonstrations.cells import read_column
from tilecode_rl.demonstrations.columns import (
    Table,
    Wanted,
    check_one_state,
    choose_columns,
    column_roles,
    mark_columns,
    outcome_columns,
)
from tilecode_rl.demonstrations.episodes import Array, find_order, find_starts
from tilecode_rl.demonstrations.limits import check_numbers
from tilecode_rl.demonstrations.names import Role, listed, words_of
from tilecode_rl.demonstrations.outcomes import Outcome
from tilecode_rl.demonstrations.pairing import Track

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
    chosen = dict(zip(wanted, choose_columns(table, names, roles, first, wanted), strict=True))
    used = {position for positions in chosen.values() for position in positions}
    led_to, notes = outcome_columns(names, roles, chosen)
    marks = mark_columns(roles, used, first)
    # A fault in an input is an error. In an outcome, which cloning has no use for, it is a gap.
    numeric = {p: None for positions in led_to.values() for p in positions} | dict.fromkeys(
        used, table.locate
    )

    parts: dict[Any, list[Any]] = defaultdict(list)
    count = 0
    for chunk in itertools.chain([first], chunks):
        parts["labels"].append(chunk.index)
        for p, locate in numeric.items():
            parts[p].append(read_column(chunk.iloc[:, p], names[p], locate))
            count += parts[p][-1].size if locate else 0
        for role, p in marks:
            parts[role, p].append(_read_mark(role, chunk.iloc[:, p], names[p], table))
        check_numbers(table.source, count)
    _check_no_totals(table, chunk)

    def joined(positions: Sequence[int]) -> Array | None:
        if any(len({block.shape[1] for block in parts[p]}) > 1 for p in positions):
            return None
        return np.block(
            [list(blocks) for blocks in zip(*(parts[p] for p in positions), strict=True)]
        )

    outcomes = {}
    for outcome, positions in led_to.items():
        if (values := joined(positions)) is not None and outcome is Outcome.NEXT:
            outcomes[outcome] = values
        elif values is not None and values.shape[1] == 1:
            outcomes[outcome] = values[:, 0]
    labels = parts["labels"][0].append(parts["labels"][1:])
    if unused := [name for position, name in enumerate(names) if position not in used]:
        notes.insert(0, f"Not used as input: {listed(unused)}.")
    tracks = []
    for role, positions in chosen.items():
        if (values := joined(positions)) is None:
            raise ValueError(
                f"The vectors in {table.source} change their width part of the way down."
            )
        track = Track(
            values, [names[p] for p in positions], lambda row: table.locate(labels[row], row)
        )
        track.labels = [names[p] for p in positions for _ in range(parts[p][0].shape[1])]
        track.notes, track.gap, track.outcomes = notes, gaps[0] if gaps else None, outcomes
        if role is Role.OBSERVATION and wanted[role] is None:
            check_one_state(table, track)
        tracks.append(track)

    evidence = defaultdict(
        list, {Role.NEXT: [outcomes[Outcome.NEXT]]} if Outcome.NEXT in outcomes else {}
    )
    for role, p in marks:
        evidence[role].append(np.concatenate(parts[role, p]))
    parts.clear()
    starts = table.starts if table.starts is not None else find_starts(evidence, tracks[0].values)
    for track in tracks:
        track.starts = starts
    tracks[0].order = find_order(evidence, starts)
    return tracks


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
        times = pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True)
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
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
