"""Read named arrays: a dict, an .npz or an HDF5 file. Only the keys in use are fetched."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilecode_rl.data.arrays import array_signal, array_signals, array_table
from tilecode_rl.data.episodes import starts_of
from tilecode_rl.data.limits import check_columns
from tilecode_rl.data.log import Note, RawSignal
from tilecode_rl.data.names import (
    ENDINGS,
    FLAGS,
    LABELS,
    SIGNALS,
    Choices,
    Role,
    ambiguous,
    listed,
    roles_of,
)
from tilecode_rl.data.roles import add_columns, find_roles, next_positions
from tilecode_rl.data.tables import read_table
from tilecode_rl.data.vector_buffers import by_environment

Fetch = Callable[[str], Any]

_LENGTHS = ("episode_lengths", "ep_lens", "traj_lengths", "lengths")


def read_keys(source: str, arrays: Mapping[Any, Any], choices: Choices) -> list[RawSignal]:
    """Read the observations, the actions or both: those that `choices` has."""
    originals = {str(key): key for key in arrays}
    keys, wanted = list(originals), [role for role in SIGNALS if role in choices]
    fetch: Fetch = functools.cache(lambda key: arrays[originals[key]])
    check_columns(source, len(keys))
    if len(keys) == 1 and roles_of(keys)[0] not in wanted:
        return read_table(array_table(fetch(keys[0]), source), choices)
    positions, notes = find_roles(source, keys, choices, lambda p: _column(fetch(keys[p]))[:1000])
    for role in wanted:
        if choices[role] is None and len(positions.get(role, ())) != 1:
            raise ambiguous(source, role, "key", keys)
    positions[Role.NEXT] = next_positions(
        keys, positions.get(Role.OBSERVATION, ()), positions.get(Role.NEXT, ())
    )
    groups = {role: [keys[p] for p in found] for role, found in positions.items() if found}
    if len(wanted) == 2:
        fetch, assumed = by_environment(source, groups, fetch)
        notes += assumed

    data, names = zip(*(_side_by_side(groups[role], fetch) for role in wanted), strict=True)
    titles = [listed(groups[role]) for role in wanted]
    if len(wanted) == 1:
        signals = [array_signal(data[0], titles[0], per_episode=3)]
    else:
        signals = array_signals(data[0], data[1], titles)
    for signal, title, own in zip(signals, titles, names, strict=True):
        if f"{title}_names" in keys:  # as `record` writes for a Dict
            own = list(map(str, np.ravel(fetch(f"{title}_names"))))
        signal.names = own if len(own) == len(signal.names) else signal.names
    if signals[0].starts is None:
        _split_by_lengths(signals, keys, fetch)
    signals[0].notes = notes
    _read_other_keys(source, signals, groups, fetch)
    return signals


def _side_by_side(keys: Sequence[str], fetch: Fetch) -> tuple[Any, list[str]]:
    """These keys as one array, and where there are several, the name of each column."""
    if len(keys) == 1:
        return fetch(keys[0]), []
    signals = [array_signal(fetch(key), key, None) for key in keys]
    parts = [signal.values for signal in signals]
    if len({len(part) for part in parts}) > 1:
        raise ValueError(f"The lengths of {listed(keys)} do not pair: {list(map(len, parts))}.")
    return np.hstack(parts), [name for signal in signals for name in signal.names]


def _split_by_lengths(signals: list[RawSignal], keys: list[str], fetch: Fetch) -> None:
    """Find episodes from their lengths, or from the `indices` that imitation splits actions at."""
    total = len(signals[-1].values)
    for key in keys:
        if key.lower() in ("indices", *_LENGTHS):
            counts = pd.to_numeric(_column(fetch(key)), errors="coerce").to_numpy(np.float64)
            lengths = counts if key.lower() in _LENGTHS else np.diff([0, *counts, total])
            if ((lengths > 0) & (lengths % 1 == 0)).all() and lengths.sum() == total:
                signals[-1].starts = starts_of(lengths)


def _read_other_keys(
    source: str, signals: list[RawSignal], groups: dict[Role, list[str]], fetch: Fetch
) -> None:
    """Give each other key to the signal that is as long as it is.

    A reward or an ending that cannot be used is refused, and any other key is noted.
    """
    for role in (Role.REWARD, *FLAGS, *LABELS, Role.CLOCK):
        for key in groups.get(role, ()):
            try:
                _add_column(signals, role, key, _column(fetch(key)))
            except ValueError as error:
                if role in (Role.REWARD, *FLAGS):
                    raise
                signals[0].notes.append(Note(f"Key {key!r} of {source} was not used. {error}"))
    if keys := groups.get(Role.NEXT):
        following = array_signal(_side_by_side(keys, fetch)[0], listed(keys), None)
        width = signals[0].values.shape[1]
        _as_long(signals, following.values.size // width).add_following(following, width)


def _as_long(signals: list[RawSignal], n_rows: int) -> RawSignal:
    return next((each for each in signals[::-1] if len(each.values) == n_rows), signals[-1])


def _add_column(signals: list[RawSignal], role: Role, key: str, column: pd.Series) -> None:
    signal = _as_long(signals, len(column))
    if len(column) != len(signal.values):
        starts = signal.starts
        per_episode = starts is not None and len(column) == starts.sum()
        if role in (*LABELS, Role.CLOCK) and (per_episode or len(column) == 1):
            return
        if starts is None or not per_episode or role not in ENDINGS:
            raise ValueError(
                f"{key!r} has {len(column):,} values for {len(signal.values):,} actions. Give it "
                'one for each, or leave it out; reward="" (--reward "") reads no rewards.'
            )
        column = column.set_axis(np.flatnonzero(np.roll(starts, -1))).reindex(range(len(starts)))
        role = Role.DONE if key == "terminal" else role  # imitation raises it at a time limit too.
    add_columns(signal, role, [(key, column)])


def _column(data: Any) -> pd.Series:
    """All of an array's values, or those of a list of episodes, in one column."""
    try:
        values = np.ravel(data)
    except ValueError:
        values = np.concatenate([np.ravel(episode) for episode in data])
    return pd.Series(values.astype(str) if values.dtype.kind == "S" else values)
