"""Read the chosen columns of a table."""

import itertools

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import read_numbers
from tilecode_rl.data.columns import check_one_state, choose_columns
from tilecode_rl.data.frames import LogTable
from tilecode_rl.data.limits import check_numbers
from tilecode_rl.data.log import RawSignal, column_names
from tilecode_rl.data.names import SIGNALS, Choices, Role, words_of
from tilecode_rl.data.roles import add_columns

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_MOST_SKIPS = 0.4


def read_table(table: LogTable, choices: Choices) -> list[RawSignal]:
    """Read the observations, the actions or both: those that `choices` has."""
    if table.first.empty:
        raise ValueError(f"{table.source} is empty: it has no rows of numbers.")
    names, wanted = table.names, [role for role in SIGNALS if role in choices]
    positions, notes = choose_columns(table, choices)
    frame = _gather(table, sorted(set().union(*positions.values())))
    labels = frame.index

    def locate(row: int) -> str:
        return table.locate(labels[row]) + f" (data row {row + 1})" * table.by_line

    def read(role: Role) -> RawSignal:
        parts = [read_numbers(frame[p], names[p], locate, table.decimal) for p in positions[role]]
        check_numbers(table.source, sum(part.size for part in parts))
        widths = ((names[p], part.shape[1]) for p, part in zip(positions[role], parts, strict=True))
        return RawSignal(np.hstack(parts), column_names(widths), locate, table.starts)

    signals = list(map(read, wanted))
    lead = signals[0]
    lead.notes = table.notes + notes
    if choices.get(Role.OBSERVATION, "") is None:
        check_one_state(table, lead)
    for role, found in positions.items():
        add_columns(lead, role, [(names[p], frame[p]) for p in found], table.decimal)
    if Role.NEXT in positions:
        lead.add_following(read(Role.NEXT), lead.values.shape[1])
    if table.by_line and (skips := np.diff(labels) > 1).any():
        lead.blank = table.locate(labels[skips.argmax()] + 1)
    if not table.by_line and labels.dtype.kind == "i":
        # An index that mostly counts rows shows where some were dropped or joined on.
        skips = np.diff(labels, prepend=labels[0] - 1) != 1
        lead.skips = skips if skips.mean() < _MOST_SKIPS else None
    return signals


def _gather(table: LogTable, positions: list[int]) -> pd.DataFrame:
    """These columns, whole, each under its position."""
    parts, count = [], 0
    for chunk in itertools.chain([table.first], table.rest):
        parts.append(chunk.iloc[:, positions].set_axis(positions, axis=1))
        count += parts[-1].size
        check_numbers(table.source, count)
    # A spreadsheet's row of totals would pass for a step, if its label is in a column of text.
    words = chunk.iloc[-2:].map(lambda cell: words_of(cell) if isinstance(cell, str) else "")
    if words.isin(_TOTALS).any(axis=1).tolist() == [False, True]:
        raise ValueError(
            f"There are totals, not a step, in {table.locate(chunk.index[-1])}. Delete it."
        )
    return pd.concat(parts)
