"""Choose a table's columns for the observation and the action, where the user did not."""

import re

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import holds_numbers, read_numbers, spread_sample
from tilecode_rl.data.frames import LogTable
from tilecode_rl.data.log import Note, RawSignal
from tilecode_rl.data.names import (
    REWARD,
    SIGNALS,
    Choices,
    Role,
    ambiguous,
    hints_of,
    listed,
    one_vector,
    stem_of,
    words_of,
)
from tilecode_rl.data.roles import Positions, find_roles, next_positions
from tilecode_rl.data.times import holds_stamps, is_regular

_NAME_THEM = "observation= (--observation)"


def choose_columns(table: LogTable, choices: Choices) -> tuple[Positions, list[Note]]:
    """The columns to read for each role. Of the two SIGNALS, only those that `choices` has."""
    names, first = table.names, table.first
    positions, notes = find_roles(table.source, names, choices, lambda p: first.iloc[:, p])
    bookkeeping = positions.pop(Role.BOOKKEEPING, [])
    wanted = [role for role in SIGNALS if role in choices]
    rest, words = [], []
    for position in positions.pop(Role.UNKNOWN, ()):
        column = first.iloc[:, position]
        if holds_stamps(column):
            positions.setdefault(Role.CLOCK, []).append(position)
        elif not holds_numbers(column):
            words.append(position)
        elif position or not _counts_rows(table, len(wanted)):
            rest.append(position)
    has_input = Role.OBSERVATION in positions or any(rest)
    unclaimed = 0 in rest + bookkeeping and Role.CLOCK not in positions
    if unclaimed and has_input and len(wanted) == 2 and _begins_with_clock(table):
        if 0 in rest and choices[Role.OBSERVATION] is None:
            text = f"{names[0]!r} rises as a clock does, and was taken for one."
            notes.append(Note(f"{text} If it is an input, name it in {_NAME_THEM}."))
        positions[Role.CLOCK], rest = [0], [position for position in rest if position]

    if choices.get(Role.ACTION, "") is None:
        if named := _named_vector(table, Role.ACTION, positions.get(Role.ACTION, [])):
            positions[Role.ACTION] = named
        elif len(wanted) == 1:
            positions[Role.ACTION] = rest
        else:
            alone = choices[Role.OBSERVATION] is not None or Role.OBSERVATION in positions
            positions[Role.ACTION], rest = [_unnamed_action(table, rest, alone)], rest[:-1]
            if not alone:
                text = f"{table.source} names no columns, so the last was taken for the action."
                notes.append(Note(f"{text} If it is not, pass action= (--action)."))
    if choices.get(Role.OBSERVATION, "") is None:
        hinted, hints = positions.get(Role.OBSERVATION, []), hints_of(names)
        if rest and not any(hints[position].sure for position in hinted):
            positions[Role.OBSERVATION] = sorted(hinted + rest)  # O2 or S1 is a signal like others.
            rest += [p for p in bookkeeping if _may_be_signal(table, p, Role.REWARD in positions)]
        else:
            positions[Role.OBSERVATION] = _named_vector(table, Role.OBSERVATION, hinted)
    for role in SIGNALS:
        if role not in wanted:
            positions.pop(role, None)
        elif not positions.get(role):
            raise ambiguous(table.source, role, "column", names)

    following = positions.pop(Role.NEXT, [])
    if matched := next_positions(names, positions.get(Role.OBSERVATION, ()), following):
        positions[Role.NEXT] = matched
    if choices.get(Role.OBSERVATION, "") is None:
        used = set().union(*positions.values())
        if unread := [names[p] for p in words if names[p] or first.iloc[:, p].count()]:
            text = f"No numbers could be read in {listed(unread)}, so they are not input."
            notes.append(Note(f"{text} Name the inputs with {_NAME_THEM} to confirm that."))
        if left := [names[position] for position in rest + following if position not in used]:
            text = f"The numbers in {listed(left)} were left out, for the names of the columns."
            notes.append(Note(f"{text} Name the inputs with {_NAME_THEM} to settle that."))
    inputs = {position for role in wanted for position in positions[role]}
    if unused := [name for position, name in enumerate(names) if position not in inputs]:
        notes.insert(0, Note(f"Not used as input: {listed(unused)}.", warns=False))
    return positions, notes


def check_one_state(table: LogTable, obs: RawSignal) -> None:
    """Ask about columns such as `x, v, x2, v2`, of which half are the other half a row later."""
    values, width = obs.values[:1000], obs.values.shape[1]
    if width % 2 or len(values) < 8 or len(set(map(stem_of, obs.names))) == 1:
        return
    for now, then in (np.hsplit(values, 2), (values[:, ::2], values[:, 1::2])):
        continued, still = ((each[:-1] == now[1:]).all(axis=1).mean() for each in (then, now))
        if continued > 0.75 and still < 0.5 and len(np.unique(now)) > 2:
            raise ValueError(
                f"In {table.source}, half of the columns {listed(obs.names)} repeat the other "
                "half a row later, so they may hold the next state. Name the inputs with "
                "observation= (--observation on the command line)."
            )


def _named_vector(table: LogTable, role: Role, named: list[int]) -> list[int]:
    """The columns named for a role, in order, if they are the parts of one vector."""
    if len(named) < 2:
        return named
    columns = {position: table.first.iloc[:, position] for position in named}
    # `action_name` may stand beside `action`.
    named = [p for p, column in columns.items() if holds_numbers(column) or not column.count()]
    found = one_vector(table.names, named) if named else None
    if found is None or (len(found) > 1 and any(_is_vector(table, p) for p in found)):
        raise ambiguous(table.source, role, "column", table.names)
    return found


def _is_vector(table: LogTable, position: int) -> bool:
    """Whether a column holds vectors, and is no part of a Dict such as `obs.goal`."""
    name, top = table.names[position], table.first.iloc[:1, position]
    values = read_numbers(top, name, lambda row: table.locate(top.index[row]), table.decimal)
    return values.shape[1] > 1 and "." not in name


def _unnamed_action(table: LogTable, rest: list[int], alone: bool) -> int:
    """The last column, unless it may be a flag, or another may be the action instead."""
    if len(table.names) == 1:
        raise ValueError(
            f"{table.source} has one column, so it cannot hold both observations and actions. If "
            "they are in two files, pass both; else see observation= and action= (--observation, "
            "--action)."
        )
    if rest and all(table.names[position].isdecimal() for position in rest):
        if len(rest) == 1:
            return rest[0]
        *others, last = (_floats(table, position) for position in rest)
        whole = [len(column) and (column % 1 == 0).all() for column in (*others, last)]
        in_doubt = any(is_whole and np.ptp(c) for is_whole, c in zip(whole, others, strict=False))
        # A flag is seldom raised, and never twice running.
        rare = len(last) >= 20 and last.mean() <= 0.2 and not (last[1:] * last[:-1]).any()
        flag = rare and len(others) > 1 and np.isin(last, (0, 1)).all()
        if not (alone or flag) and (all(whole) or not in_doubt):
            return rest[-1]
    raise ambiguous(table.source, Role.ACTION, "column", table.names)


def _may_be_signal(table: LogTable, position: int, has_reward: bool) -> bool:
    """Whether a column that its name alone sets aside, such as `Return`, has numbers that vary."""
    name, column = table.names[position], table.first.iloc[:, position]
    derived = has_reward and re.search(REWARD, words_of(name))
    varies = holds_numbers(column) and spread_sample(column).astype(str).nunique() > 1
    return hints_of([name])[0].sure and varies and not derived


def _begins_with_clock(table: LogTable) -> bool:
    """Whether the first column has a name, and always rises, mostly by one amount."""
    ticks = np.diff([] if table.names[0].isdecimal() else _floats(table, 0))
    return len(ticks) >= 20 and bool((ticks > 0).all()) and is_regular(ticks)


def _counts_rows(table: LogTable, n_wanted: int) -> bool:
    """Whether a file with no header begins with a count of its rows."""
    if table.header or not table.by_line or len(table.names) <= n_wanted:
        return False
    lead = _floats(table, 0)
    return len(lead) > 2 and lead[0] in (0, 1) and bool((np.diff(lead) == 1).all())


def _floats(table: LogTable, position: int) -> np.ndarray:
    numbers = pd.to_numeric(table.first.iloc[:, position], errors="coerce")
    return np.asarray(numbers.dropna().to_numpy(np.float64))
