"""Find the observations, actions and episodes among a table's columns."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.demonstrations.cells import holds_numbers, read_column
from tilecode_rl.demonstrations.limits import check_columns, check_numbers
from tilecode_rl.demonstrations.names import (
    Choice,
    Role,
    ambiguous,
    choose,
    listed,
    one_vector,
    roles_of,
)
from tilecode_rl.demonstrations.pairing import Array, Mask, Track, find_starts

Wanted = dict[Role, Choice]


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


def frame_table(frame: pd.DataFrame) -> Table:
    """A DataFrame as a table. A named index, such as (episode, step), counts as columns."""
    check_columns("The DataFrame", frame.shape[1])
    labels = frame.index
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True).set_axis(labels)
    header = [str(name) for name in frame.columns]
    return Table(
        "the DataFrame",
        header,
        iter([frame]),
        lambda label, row=None: f"row {label} of the DataFrame",
    )


def read_table(table: Table, wanted: Wanted) -> list[Track]:
    """Read the observations, the actions or both, in the order of `wanted`."""
    gaps: list[str] = []
    chunks = _filled_rows(table, gaps)
    first = next(chunks, None)
    if first is None:
        raise ValueError(f"{table.source} is empty: it has no rows of numbers.")
    names = table.header or [str(position) for position in range(first.shape[1])]
    roles = _roles(table, names, first, len(wanted))
    chosen: Sequence[Sequence[int]] = _choose_columns(table, names, roles, first, wanted)
    used = {position for positions in chosen for position in positions}
    marks = _mark_columns(roles, used, first)

    def block(chunk: pd.DataFrame, positions: Sequence[int]) -> Array:
        return np.hstack([read_column(chunk.iloc[:, p], names[p], table.locate) for p in positions])

    parts: dict[Any, list[Any]] = defaultdict(list)
    count = 0
    for chunk in itertools.chain([first], chunks):
        parts["labels"].append(chunk.index)
        for index, positions in enumerate(chosen):
            parts[index].append(block(chunk, positions))
            count += parts[index][-1].size
        for role, positions in marks:
            column = chunk.iloc[:, positions[0]]
            if role is Role.EPISODE:
                values = _episode_ids(column)
            elif role is Role.STEP:
                values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            else:
                values = block(chunk, positions)
                values = values if role is Role.NEXT else values[:, 0] == 1
            parts[role, positions].append(values)
        check_numbers(table.source, count)

    tracks = [_join(parts.pop(index), table.source) for index in range(len(chosen))]
    evidence = defaultdict(list)
    for role, positions in marks:
        evidence[role].append(_join(parts.pop((role, positions)), table.source))
    starts = table.starts if table.starts is not None else find_starts(evidence, tracks[0])
    labels = parts["labels"][0].append(parts["labels"][1:])
    unused = [name for position, name in enumerate(names) if position not in used]
    notes = [f"Not used as input: {listed(unused)}."] if unused else []
    return [
        Track(
            values,
            [names[position] for position in positions],
            lambda row: table.locate(labels[row], row),
            starts,
            notes,
            gaps[0] if gaps else None,
        )
        for values, positions in zip(tracks, chosen, strict=True)
    ]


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


def _roles(table: Table, names: list[str], first: pd.DataFrame, n_wanted: int) -> list[Role]:
    """Roles by name; a column of unknown name and no numbers, or a row count, is set aside."""
    roles = roles_of(names)
    for position, name in enumerate(names):
        if name.isdecimal():
            roles[position] = Role.UNKNOWN
        if roles[position] is Role.UNKNOWN and not holds_numbers(first.iloc[:, position]):
            roles[position] = Role.BOOKKEEPING
    if table.counted and len(names) > n_wanted and len(first) > 2:
        lead = pd.to_numeric(first.iloc[:, 0], errors="coerce").to_numpy()
        if lead[0] in (0, 1) and (np.diff(lead) == 1).all():
            roles[0] = Role.BOOKKEEPING
    return roles


def _choose_columns(
    table: Table, names: list[str], roles: list[Role], first: pd.DataFrame, wanted: Wanted
) -> list[list[int]]:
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


def _mark_columns(
    roles: list[Role], used: set[int], first: pd.DataFrame
) -> list[tuple[Role, Sequence[int]]]:
    """The columns that may tell where episodes start. An episode number makes the rest needless."""
    found = defaultdict(list)
    for position, role in enumerate(roles):
        column = first.iloc[:, position]
        if position not in used and (
            column.count() if role is Role.EPISODE else holds_numbers(column)
        ):
            found[role].append(position)
    kinds = [Role.EPISODE] if found[Role.EPISODE] else [Role.START, Role.STEP, Role.DONE]
    marks: list[tuple[Role, Sequence[int]]] = [(r, (p,)) for r in kinds for p in found[r]]
    if found[Role.NEXT] and not found[Role.EPISODE]:
        marks.append((Role.NEXT, tuple(found[Role.NEXT])))
    return marks


def _episode_ids(column: pd.Series) -> Array:
    """Numbers that are equal where the labels are, in any chunk. A blank repeats the one above."""
    column = column.ffill()
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    words = np.isnan(numbers)
    numbers = numbers.copy()
    numbers[words] = [hash(str(label)) for label in column[words]]
    return numbers


def _join(blocks: list[Array], source: str) -> Array:
    if len({block.shape[1:] for block in blocks}) > 1:
        raise ValueError(f"The vectors in {source} change their width part of the way down.")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
