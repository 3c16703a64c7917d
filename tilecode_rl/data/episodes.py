"""Put a log's rows in time order, and find where episodes start and where rows are lost."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl.data.names import ENDINGS, LABELS, Role

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Columns = Mapping[Role, Sequence[Array]]  # for each role, its columns' values

_REGULAR = 0.6  # A clock is regular if this share of its ticks are about equal.


class Timeline(NamedTuple):
    """The masks are in time order."""

    rows: Array  # the source's rows, in time order
    starts: Mask | None  # each episode's first row, or None if the source marks no episodes
    continues: Mask  # whether a row is one step after the one before it, in one episode
    jumps: Mask  # whether it is a jump in time that parts them
    ordered: bool  # False for shuffled rows that no clock can sort


def find_timeline(columns: Columns, observations: Array, starts: Mask | None) -> Timeline:
    """Allow for lost rows, for episodes that take turns, and for shuffled or reversed rows.

    `starts` are those that the source's shape gives, if it does.
    """
    if starts is not None and Role.EPISODE not in columns:
        columns = {**columns, Role.EPISODE: [starts.cumsum()]}
    labels = [ids for role in LABELS for ids in columns.get(role, ())]
    rows = np.lexsort(labels) if any(map(_scattered, labels)) else np.arange(len(observations))
    parted = _after(len(rows), (np.diff(ids[rows]) != 0 for ids in labels))
    flagged = _after(len(rows), (f[rows[:-1]] == 1 for r in ENDINGS for f in columns.get(r, ())))
    clocks, ordered = columns.get(Role.CLOCK, ()), True
    if clocks and not any(_forward(clock[rows], parted | flagged) for clock in clocks):
        tries = (rows[np.lexsort([clock[rows], parted.cumsum()])] for clock in clocks)
        fits = (each for each, c in zip(tries, clocks, strict=True) if _rises(c[each], parted))
        found = next(fits, None)
        rows, ordered = (rows, False) if found is None else (found, True)
    elif clocks:
        rows = _with_strays_in_place(clocks[0], rows, parted)

    moved = (np.diff(rows) < 0).any()
    if moved:
        columns = {role: [each[rows] for each in values] for role, values in columns.items()}
    starts = find_starts(columns, observations[rows] if moved else observations)
    if starts is not None:
        parted = starts = starts | parted
    jumps = np.zeros(len(rows), bool)
    for clock in columns.get(Role.CLOCK, ()):
        if _forward(clock, parted):
            jumps[1:] |= _jumps(np.diff(clock), ~parted[1:])
    return Timeline(rows, starts, ~parted & ~jumps & ordered, jumps, ordered)


def find_starts(columns: Columns, observations: Array) -> Mask | None:
    """Mark each episode's first row, from the most direct evidence that the source has."""
    if Role.EPISODE in columns:
        evidence = [np.diff(ids) != 0 for ids in columns[Role.EPISODE]]
    elif Role.START in columns:
        evidence = [flags[1:] == 1 for flags in columns[Role.START]]
    else:
        evidence = _restarts(columns.get(Role.CLOCK, ())) or _endings(columns, observations)
    return _after(len(evidence[0]) + 1, evidence) if evidence else None


def starts_of(lengths: Sequence[int] | Array) -> Mask:
    """Mark the first rows of consecutive episodes of these lengths."""
    sizes = np.asarray(lengths, np.int64)
    starts = np.zeros(sizes.sum(), bool)
    starts[(sizes.cumsum() - sizes)[sizes > 0]] = True
    return starts


def _restarts(clocks: Sequence[Array]) -> list[Mask]:
    restarts = [(np.diff(clock) < 0) | ((clock[1:] == 0) & (clock[:-1] == 0)) for clock in clocks]
    # Shuffled rows restart and break everywhere, which says nothing about episodes.
    return [ends for ends in restarts if 0 < 3 * ends.sum() <= len(ends) + 1]


def _endings(columns: Columns, observations: Array) -> list[Mask]:
    ends = [flags[:-1] == 1 for role in ENDINGS for flags in columns.get(role, ())]
    for following in columns.get(Role.NEXT, ()):
        if following.shape == observations.shape:
            pairs = zip(following[:-1].T, observations[1:].T, strict=True)
            breaks = np.any([~np.isclose(a, b) & ~np.isnan(a - b) for a, b in pairs], axis=0)
            if not len(breaks) or breaks.mean() < 0.9:
                ends.append(breaks)
    return ends


def _after(n_rows: int, ends: Iterable[Mask]) -> Mask:
    """Mark the first row, and each that follows one of these ends."""
    return np.append(True, np.any([np.zeros(n_rows - 1, bool), *ends], axis=0))


def _scattered(ids: Array) -> bool:
    """Whether labels change often and come back, unlike those of files that were appended."""
    runs = 1 + np.count_nonzero(ids[1:] != ids[:-1])
    return bool(3 * runs > len(ids) and runs > 1.5 * len(np.unique(ids)))


def _forward(clock: Array, parted: Mask) -> bool:
    ticks = np.diff(clock)[~parted[1:]]
    return bool(2 * (ticks < 0).sum() <= (ticks > 0).sum())


def _rises(clock: Array, parted: Mask) -> bool:
    """Whether a sorted clock tells nearly every row from the next."""
    return bool((np.diff(clock)[~parted[1:]] == 0).mean() < 0.05)


def _with_strays_in_place(clock: Array, rows: Array, parted: Mask) -> Array:
    """Sort a clock that steps back, if that closes gaps. It would mix runs that restart it."""
    ticks = np.diff(clock[rows])[~parted[1:]]
    if not ((ticks < 0).any() and (ticks > 0).any()):
        return rows
    tick, by_time = np.median(ticks[ticks > 0]), rows[np.lexsort([clock[rows], parted.cumsum()])]
    sorted_ticks = np.diff(clock[by_time])[~parted[1:]]
    return by_time if _usual(sorted_ticks, tick).sum() > _usual(ticks, tick).sum() else rows


def _usual(ticks: Array, tick: float) -> Mask:
    return np.abs(ticks - tick) < tick / 2


def _jumps(ticks: Array, together: Mask) -> Mask:
    """Where a row is lost or out of place. An irregular clock shows only the longest pauses."""
    known = ticks[together & np.isfinite(ticks)]
    if not (known > 0).any():
        return together & (ticks < 0)
    tick = float(np.median(known))
    if _usual(known, tick).mean() >= _REGULAR:
        return together & ~_usual(ticks, tick) & np.isfinite(ticks)
    return together & ((ticks < 0) | (ticks > 3 * np.quantile(known[known > 0], 0.9)))
