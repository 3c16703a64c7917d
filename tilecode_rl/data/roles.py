"""Give columns or keys their roles: the user's word first, then names that the values bear out."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tilecode_rl.data.cells import read_flags, read_floats, read_labels, read_numbers
from tilecode_rl.data.episodes import Array
from tilecode_rl.data.log import Note, RawSignal, finite_rows
from tilecode_rl.data.names import (
    ENDINGS,
    FLAGS,
    LABELS,
    REWARD,
    SIGNALS,
    Choices,
    Hint,
    Role,
    choose,
    hints_of,
    is_count,
    is_index,
    listed,
    words_of,
)
from tilecode_rl.data.times import holds_stamps, is_regular, read_clocks

Positions = dict[Role, list[int]]

_NOT_A_PART = re.compile(
    r"\b(?:tp 1|next|nxt|successor|new|prime|tp|after|ns|sp|t|"
    r"(?:next|new)?(?:obs|ob|observations?|states?|s|o))\b"
)


def find_roles(
    source: str, names: Sequence[str], choices: Choices, sample: Callable[[int], pd.Series]
) -> tuple[Positions, list[Note]]:
    """The positions that have each role. `sample` gives the first values at a position.

    Where the user named no observation or action, its positions are only candidates.
    """
    positions = _named(source, names, choices)
    named, taken, notes = set(positions), set().union(*positions.values()), []
    for position, hint in enumerate(hints_of(names)):
        if position in taken:
            continue
        role, name = hint.role, names[position]
        if role in named:
            role = Role.BOOKKEEPING if hint.sure else Role.UNKNOWN
        elif (not hint.sure and role is not Role.UNKNOWN) or is_count(name):
            role = role if _borne_out(hint, name, sample(position)) else Role.UNKNOWN
        if not hint.sure and role in (Role.REWARD, *FLAGS):
            text = f"{name!r} was taken for the {role.name.lower()}{' flag' * (role in FLAGS)}."
            notes.append(
                Note(f"{text} If it is an input, name it in observation= (--observation).")
            )
        positions.setdefault(role, []).append(position)
    if Role.REWARD not in named and len(candidates := positions.get(Role.REWARD, [])) > 1:
        exact = [p for p in candidates if re.fullmatch(REWARD, words_of(names[p]))]
        if len(exact) != 1:
            raise ValueError(
                f"Any of {listed([names[p] for p in candidates])} could be the reward in {source}. "
                'Name it with reward= (--reward), or several to add them up, or "" for none.'
            )
        positions[Role.REWARD] = exact
    return {role: found for role, found in positions.items() if found}, notes


def next_positions(names: Sequence[str], obs: Sequence[int], found: Sequence[int]) -> list[int]:
    """Of the positions `found` to be NEXT, those of the observation, in its order; or none."""

    def part(position: int) -> tuple[str, ...]:
        return tuple(_NOT_A_PART.sub("", words_of(names[position])).split())

    namesakes, wanted = {part(position): position for position in found}, list(map(part, obs))
    distinct = len(namesakes) == len(found) and len(set(wanted)) == len(wanted)
    if distinct and set(wanted) <= set(namesakes):
        return [namesakes[each] for each in wanted]
    # `next_obs` speaks of the state, unlike `sp` or `new_target`.
    of_state = all(re.search(r"obs|state|\bn?s\b", words_of(names[p])) for p in found)
    return list(found) if of_state and list(obs) == sorted(obs) else []


def add_columns(
    signal: RawSignal, role: Role, columns: Sequence[tuple[str, pd.Series]], decimal: str = "."
) -> None:
    """Read named columns of rewards, flags, labels or times into the signal that has their rows."""
    values: list[Array] = []
    if role is Role.REWARD:
        values = [_read_reward(signal, name, column, decimal) for name, column in columns]
    elif role in FLAGS:
        values = [_read_flag(signal, name, column, role) for name, column in columns]
    elif role in LABELS:
        values = [read_labels(column) for _, column in columns if column.count()]
    elif role is Role.CLOCK:
        for name, clock in read_clocks(dict(columns)).items():
            if np.isfinite(clock).mean() >= 0.75:
                values.append(clock)
            else:
                text = f"{name!r} could not be read as times, so lost rows may go unseen."
                signal.notes.append(Note(f"{text} Write 2024-05-31 13:00:00."))
    if values:
        signal.others.setdefault(Role.DONE if role is Role.NOT_DONE else role, []).extend(values)


def _read_reward(signal: RawSignal, name: str, column: pd.Series, decimal: str) -> Array:
    values = read_numbers(column, name, signal.locate, decimal)
    if values.shape[1] > 1 or not np.isfinite(values).any():
        raise ValueError(
            f"No rewards can be read from {name!r}; see {signal.locate(0)}. Give each row one "
            'plain number, name another column with reward= (--reward), or pass "" for none.'
        )
    return values[:, 0]


def _read_flag(signal: RawSignal, name: str, column: pd.Series, role: Role) -> Array:
    """An odd flag is a gap, but many are refused. A logger's fault may fill a whole row, though."""
    values = read_flags(column)
    if role is Role.NOT_DONE:
        values = np.where(column.isna(), 0.0, 1 - values)
    odd = np.isnan(values) & finite_rows(signal.values)
    if odd.sum() > np.nansum(values):
        row = int(odd.argmax())
        raise ValueError(
            f"In {signal.locate(row)}, {name!r} holds {str(column.iloc[row])[:80]!r}, which is no "
            "flag. Write 1 and 0, true and false, or yes and no. If it does not mark episodes, "
            "name it in observation= (--observation)."
        )
    return values


def _named(source: str, names: Sequence[str], choices: Choices) -> Positions:
    positions: Positions = {}
    for role, choice in choices.items():
        if choice is None:
            continue
        none = role not in SIGNALS and isinstance(choice, Sequence) and not choice
        found = [] if none else choose(names, role.name.lower(), choice, source)
        for other, theirs in positions.items():
            # An input may be the reward or a flag too.
            exclusive = {role, other} <= set(SIGNALS) or {role, other} <= set(ENDINGS)
            if exclusive and (both := set(found) & set(theirs)):
                raise ValueError(
                    f"Column {names[both.pop()]!r} cannot be both {other.name.lower()} and "
                    f"{role.name.lower()}."
                )
        positions[role] = found
    return positions


def _borne_out(hint: Hint, name: str, column: pd.Series) -> bool:
    if hint.role in FLAGS:
        flags = read_flags(column)
        return bool(
            column.count() and np.isnan(flags).mean() < 0.1 and np.nansum(flags) < len(flags) * 0.6
        )
    if hint.role not in (*LABELS, Role.CLOCK, Role.BOOKKEEPING):
        return True
    if holds_stamps(column):
        return hint.role is not Role.BOOKKEEPING
    values = read_floats(column)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return hint.role in LABELS or bool(len(values))
    ticks, whole = np.diff(values), (values == np.round(values)).all()
    regular = is_regular(ticks)
    if hint.role is Role.BOOKKEEPING:
        return bool(
            (whole or regular) if is_index(name) else whole and (regular or not ticks.any())
        )
    if hint.role is Role.CLOCK:
        # Steps in any order still count up from 0 or 1. By custom, `t` is time and `T` is not.
        distinct = np.unique(values)
        counts = whole and distinct[0] in (0, 1) and len(distinct) > max(2, 0.9 * distinct[-1])
        rises = (hint.sure or name.islower()) and (ticks > 0).mean() > 0.9
        return bool(regular or counts or rises or (hint.sure and whole))
    # A `run` that goes on and off is a machine's, though two environments may take turns.
    switches = set(values) == {0, 1} and np.count_nonzero(ticks) > 1
    return bool(whole and not (switches and hint.role is Role.EPISODE))
