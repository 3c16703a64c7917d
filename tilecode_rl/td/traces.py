"""Eligibility traces (Sutton and Barto, chapter 12), at a cost that follows the live ones."""

from typing import Any

import numpy as np

from tilecode_rl._jit import Floats, Ints, inline
from tilecode_rl.cmac import albus_update, value_of
from tilecode_rl.td.learner import ACCUMULATING, CLEARING, DUTCH, Trajectory


@inline
def trace_update(
    table: Floats, rule: Any, path: Trajectory, active: Ints, value: float, alpha: float
) -> None:
    """Mark the active tiles, then w ← w + ηδz and z ← γλz, where η = α / tilings.

    True online TD(λ) (van Seijen and Sutton, 2014) marks by 1 − η z·x, and corrects for the
    change in Q since the last step: w ← w + η(δ + Q − Q_old)z − η(Q − Q_old)x.
    """
    place = path.place[0]
    step_size, error, mark = alpha / len(active), place.error, 1.0
    if rule.trace == DUTCH:
        mark -= step_size * value_of(path.traces, active, place.output)
        drift = value - place.old_value
        albus_update(table, active, place.output, -drift, alpha)
        error += drift
    elif rule.trace == CLEARING:
        _clear_other_actions(path.traces, len(path.values), active, place.output)
    _mark(path, active, mark, rule.trace == DUTCH or rule.trace == ACCUMULATING)
    _apply_and_decay(table, path, step_size * error, rule.decay, rule.cutoff)


@inline
def clear_traces(path: Trajectory) -> None:
    place = path.place[0]
    for i in range(place.n_live):
        path.traces[path.live[i]] = 0.0
    place.n_live = 0


@inline
def _clear_other_actions(traces: Floats, n_outputs: int, active: Ints, output: int) -> None:
    for t in range(len(active)):
        for other in range(n_outputs):
            if other != output:
                traces[np.uint64(active[t] + other)] = 0.0


@inline
def _mark(path: Trajectory, active: Ints, mark: float, add: bool) -> None:
    place = path.place[0]
    n_live, output = place.n_live, place.output
    for t in range(len(active)):
        weight = np.uint64(active[t] + output)
        trace = path.traces[weight]
        path.live[np.uint64(n_live)] = weight  # It counts only if it is new: no branch to miss.
        n_live += trace == 0.0
        path.traces[weight] = trace + mark if add else mark
    place.n_live = n_live


@inline
def _apply_and_decay(
    table: Floats, path: Trajectory, step: float, decay: float, cutoff: float
) -> None:
    """One pass: move each live weight, decay its trace, and drop the faint ones."""
    place = path.place[0]
    i, n_live = 0, place.n_live
    while i < n_live:
        weight = path.live[np.uint64(i)]
        trace = path.traces[weight]
        table[weight] += step * trace
        trace *= decay
        if abs(trace) >= cutoff:
            path.traces[weight] = trace
            i += 1
        else:
            path.traces[weight] = 0.0
            n_live -= 1
            path.live[np.uint64(i)] = path.live[np.uint64(n_live)]
    place.n_live = n_live
