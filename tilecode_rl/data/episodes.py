"""Find where a source's episodes start, and which row holds the step after each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl.data.names import Role

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Marks = Mapping[Role, Sequence[Array]]  # for each role, its columns' values

_REGULAR = 0.8  # A clock is regular if this share of its ticks are about equal.


class Order(NamedTuple):
    """What a source's step, episode and environment columns say about the order of its rows."""

    successors: Array  # the row that holds each row's next step, or -1
    astray: int | None = None  # If the rows are not steps in order, the first that shows it.


def find_starts(marks: Marks, observations: Array) -> Mask | None:
    """Mark each episode's first row, from the most direct evidence that the source has."""
    if marks.get(Role.EPISODE):
        return _after(ids[1:] != ids[:-1] for ids in marks[Role.EPISODE])
    if marks.get(Role.START):
        return _after(flags[1:] == 1 for flags in marks[Role.START])
    restarts = [
        (steps[1:] < steps[:-1]) | ((steps[1:] == 0) & (steps[:-1] == 0))
        for steps in marks.get(Role.STEP, ())
    ]
    # Shuffled rows restart and break everywhere, which says nothing about episodes.
    if restarts := [ends for ends in restarts if 0 < 3 * ends.sum() <= len(ends) + 1]:
        return _after(restarts)
    evidence = [flags[:-1] == 1 for flags in marks.get(Role.DONE, ())]
    for following in marks.get(Role.NEXT, ()):
        if following.shape == observations.shape:
            pairs = zip(following[:-1].T, observations[1:].T, strict=True)
            breaks = np.any([~np.isclose(led_to, seen) for led_to, seen in pairs], axis=0)
            if not len(breaks) or breaks.mean() < 0.9:
                evidence.append(breaks)
    return _after(evidence) if evidence else None


def starts_of(lengths: Sequence[int] | Array) -> Mask:
    """Mark the first rows of consecutive episodes of these lengths."""
    sizes = np.asarray(lengths, np.int64)
    starts = np.zeros(sizes.sum(), bool)
    starts[(sizes.cumsum() - sizes)[sizes > 0]] = True
    return starts


def find_order(marks: Marks, starts: Mask | None) -> Order | None:
    """Allow for lost rows, for episodes that take turns, and for shuffled or reversed rows."""
    labels = [*marks.get(Role.EPISODE, ()), *marks.get(Role.STREAM, ())]
    clocks = [*marks.get(Role.STEP, ()), *marks.get(Role.DATE, ())]
    clocks = [clock for clock in clocks if np.isfinite(clock).any()]
    if not (labels or clocks):
        return None
    rows = np.arange(len([*labels, *clocks][0]))
    together = _together(labels, rows)
    if any(map(_scattered, labels)):
        astray = int((~together).argmax()) + 1
        rows = np.lexsort(labels)
        joined = _joined(clocks, rows, _together(labels, rows))
    else:
        together &= True if starts is None else ~starts[1:]
        if (joined := _joined(clocks, rows, together)) is not None:
            return Order(_successors(rows, joined))
        astray = int((together & (np.diff(clocks[0]) < 0)).argmax()) + 1
    if joined is not None:
        return Order(_successors(rows, joined), astray)
    for clock in clocks:
        rows = np.lexsort([clock, *labels])
        together, ticks = _together(labels, rows), np.diff(clock[rows])
        if (ticks[together] > 0).all() and _usual_ticks(ticks, together) is not None:
            return Order(_successors(rows, _unbroken(ticks, together)), astray)
    return Order(np.full(len(rows), -1), astray)


def _joined(clocks: Sequence[Array], rows: Array, together: Mask) -> Mask | None:
    """Whether each of these rows leads to the one after it, or None if no clock runs forward."""
    ticks = [np.diff(clock[rows]) for clock in clocks]
    forward = [each for each in ticks if 3 * (each[together] < 0).sum() <= together.sum()]
    if ticks and not forward:
        return None
    return np.all([together, *(_unbroken(each, together) for each in forward)], axis=0)


def _after(ends: Iterable[Mask]) -> Mask:
    return np.concatenate([[True], np.any(list(ends), axis=0)])


def _together(labels: Sequence[Array], rows: Array) -> Mask:
    """Whether each of these rows has the labels of the one after it."""
    same = [ids[rows[1:]] == ids[rows[:-1]] for ids in labels]
    return np.all([np.ones(len(rows) - 1, bool), *same], axis=0)


def _scattered(ids: Array) -> bool:
    """Whether labels change often and come back, unlike those of files that were appended."""
    runs = 1 + np.count_nonzero(ids[1:] != ids[:-1])
    return bool(3 * runs > len(ids) and runs > 1.5 * len(np.unique(ids)))


def _usual_ticks(ticks: Array, together: Mask) -> Mask | None:
    """Which ticks are about the usual length, or None if the clock has no usual tick."""
    known = ticks[together & np.isfinite(ticks)]
    tick = np.median(known) if len(known) else 0.0
    usual = np.abs(ticks - tick) < tick / 2
    return usual if tick > 0 and usual[together].mean() >= _REGULAR else None


def _unbroken(ticks: Array, together: Mask) -> Mask:
    """Where no row is lost or out of place. An irregular clock can only show the latter."""
    usual = _usual_ticks(ticks, together)
    return together & (~(ticks < 0) if usual is None else usual | np.isnan(ticks))


def _successors(rows: Array, joined: Mask) -> Array:
    successors = np.full(len(rows), -1)
    successors[rows[:-1][joined]] = rows[1:][joined]
    return successors
