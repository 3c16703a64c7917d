"""Tables, and which of their columns hold the observations, actions, episodes and outcomes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import holds_numbers, read_column
from tilecode_rl.data.episodes import Mask
from tilecode_rl.data.limits import check_columns
from tilecode_rl.data.names import (
    Choice,
    Role,
    ambiguous,
    choose,
    listed,
    one_vector,
    roles_of,
    stem_of,
)
from tilecode_rl.data.outcomes import Outcome, find_outcomes, is_next_state, match_next
from tilecode_rl.data.pairing import Track

Wanted = dict[Role, Choice]

_SAMPLE_ROWS = 1000
_COUNT_OR_MEASURE = ("level", "i", "n")  # With fractions: a liquid's level, a current, a speed.


@dataclass
class Table:
    """Rows that arrive in chunks, so that only the columns in use are ever held whole."""

    source: str
    header: list[str] | None
    chunks: Iterator[pd.DataFrame]
    locate: Callable[..., str]  # from a row's label, and its position if known
    counted: bool = False  # its first column may be a row count that no name gives away
    blank_rows: bool = True  # a row with no values is layout, not a fault
    starts: Mask | None = None
    decimal_commas: bool = False
    doubts: Mapping[int, str] = field(default_factory=dict)  # why a column must not be read


def frame_table(frame: pd.DataFrame, source: str = "the DataFrame") -> Table:
    """A DataFrame as a table. A named index, such as (episode, step), counts as columns."""
    check_columns(source, frame.shape[1])
    labels = frame.index
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True).set_axis(labels)
    header = [str(name) for name in frame.columns]
    return Table(source, header, iter([frame]), lambda label, row=None: f"row {label} of {source}")


def column_roles(table: Table, names: list[str], first: pd.DataFrame, n_wanted: int) -> list[Role]:
    """Roles by name; a column of unknown name and no numbers, or a row count, is set aside."""
    roles = roles_of(names)
    for position, name in enumerate(names):
        if name.isdecimal():
            roles[position] = Role.UNKNOWN
        elif stem_of(name) in _COUNT_OR_MEASURE:
            fractions = pd.to_numeric(first.iloc[:, position], errors="coerce") % 1 > 0
            roles[position] = Role.UNKNOWN if fractions.any() else roles[position]
        if roles[position] is Role.UNKNOWN and not holds_numbers(first.iloc[:, position]):
            roles[position] = Role.BOOKKEEPING
    if table.counted and len(names) > n_wanted and len(first) > 2:
        lead = pd.to_numeric(first.iloc[:, 0], errors="coerce").to_numpy()
        if lead[0] in (0, 1) and (np.diff(lead) == 1).all():
            roles[0] = Role.BOOKKEEPING
    return roles


def choose_columns(
    table: Table, names: list[str], roles: list[Role], first: pd.DataFrame, wanted: Wanted
) -> list[list[int]]:
    """The positions of each wanted role's columns, as the user chose them or as they are named."""
    chosen = {
        role: choose(names, role.name.lower(), choice, table.source)
        for role, choice in wanted.items()
        if choice is not None
    }
    if len(chosen) == 2 and (both := set.intersection(*map(set, chosen.values()))):
        raise ValueError(f"Column {names[both.pop()]!r} cannot be both observation and action.")
    for role in (Role.ACTION, Role.OBSERVATION):
        if role in chosen or role not in wanted:
            continue
        free = sorted(set(range(len(names))).difference(*chosen.values()))
        named = [position for position in free if roles[position] is role]
        rest = [position for position in free if roles[position] is Role.UNKNOWN]
        if len(named) > 1:  # `action_name` may stand beside `action`.
            named = [p for p in named if _is_numeric_or_blank(first.iloc[:, p])]
        found: list[int] | None = None
        if named:
            found = one_vector(names, named)
            if len(named) > 1 and any(_is_vector(table, first, names, p) for p in named):
                found = None
        elif role is Role.OBSERVATION or len(wanted) == 1:
            found = rest
        elif all(names[position].isdecimal() for position in rest):
            if len(names) == 1:
                raise ValueError(
                    f"{table.source} has one column, so it cannot hold both observations and "
                    "actions. If they are in two files, pass both; else see observation= and "
                    "action= (--observation, --action)."
                )
            found = _unnamed_action(first, rest, Role.OBSERVATION in chosen)
        if not found:
            raise ambiguous(table.source, role.name.lower(), "column", names)
        chosen[role] = found
    return [chosen[role] for role in wanted]


def mark_columns(roles: list[Role], used: set[int], first: pd.DataFrame) -> list[tuple[Role, int]]:
    """The columns that may tell where episodes start, and whether the rows are in order."""
    marks = []
    for position, role in enumerate(roles):
        column = first.iloc[:, position]
        if position in used or not column.count():
            continue
        counts = role in (Role.START, Role.STEP, Role.DONE) and holds_numbers(column)
        if counts or role in (Role.EPISODE, Role.STREAM, Role.DATE):
            marks.append((role, position))
        elif role is Role.STEP:
            marks.append((Role.DATE, position))
    numbered = any(role is Role.EPISODE for role, _ in marks)  # which makes flags needless
    return [mark for mark in marks if not (numbered and mark[0] in (Role.START, Role.DONE))]


def outcome_columns(
    names: Sequence[str], roles: list[Role], chosen: Mapping[Role, list[int]]
) -> tuple[dict[Outcome, list[int]], list[str]]:
    """The columns, or an archive's keys, that hold each outcome; and notes for the user."""
    free = sorted(set(range(len(names))).difference(*chosen.values()))
    found, notes = find_outcomes({position: names[position] for position in free})
    columns = {outcome: [position] for outcome, position in found.items()}
    following, seen = [p for p in free if roles[p] is Role.NEXT], chosen.get(Role.OBSERVATION)
    if following and seen:
        namesakes = match_next([names[p] for p in seen], [names[p] for p in following])
        if namesakes is not None:
            columns[Outcome.NEXT] = [following[place] for place in namesakes]
        elif seen == sorted(seen) and all(is_next_state(names[p]) for p in following):
            columns[Outcome.NEXT] = following
    return columns, notes


def check_one_state(table: Table, seen: Track) -> None:
    """Ask about columns such as `x, v, x2, v2`, of which half are the other half a row later."""
    values, width = seen.values[:_SAMPLE_ROWS], seen.values.shape[1]
    if width % 2 or len(values) < 8 or len(set(map(stem_of, seen.names))) == 1:
        return
    for now, then in (np.hsplit(values, 2), (values[:, ::2], values[:, 1::2])):
        continued, still = ((each[:-1] == now[1:]).all(axis=1).mean() for each in (then, now))
        if continued > 0.75 and still < 0.5 and len(np.unique(now)) > 2:
            raise ValueError(
                f"In {table.source}, half of the columns {listed(seen.names)} repeat the other "
                "half a row later, so they may hold the next state. Name the inputs with "
                "observation= (--observation on the command line)."
            )


def _unnamed_action(first: pd.DataFrame, rest: list[int], only_action_left: bool) -> list[int]:
    """The last column, unless another holds whole numbers and might be the action instead."""
    if only_action_left:
        return rest if len(rest) == 1 else []
    columns = [pd.to_numeric(first.iloc[:, p], errors="coerce").dropna() for p in rest]
    whole = [len(column) and (column.astype(float) % 1 == 0).all() for column in columns]
    rivals = (
        is_whole and c.nunique() > 1 for is_whole, c in zip(whole[:-1], columns, strict=False)
    )
    return rest[-1:] if all(whole) or not any(rivals) else []


def _is_numeric_or_blank(column: pd.Series) -> bool:
    return holds_numbers(column) or not column.count()


def _is_vector(table: Table, first: pd.DataFrame, names: list[str], position: int) -> bool:
    return read_column(first.iloc[:1, position], names[position], table.locate).shape[1] > 1
