"""Eligibility traces (Sutton and Barto, chapter 12), at a cost that follows the live ones.

They are a sparse set: `traces[i]` belongs to the weight `live[i]`, and `slots` leads back from a
weight to its `i`. A stale slot is harmless, since `live` does not confirm it.
"""

from typing import Any

import numpy as np

from tilecode_rl._jit import Floats, Ints, inline
from tilecode_rl.cmac import albus_update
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
        mark -= step_size * _sum_of_traces(path, active, place.output)
        drift = value - place.old_value
        albus_update(table, active, place.output, -drift, alpha)
        error += drift
    elif rule.trace == CLEARING:
        _clear_every_action(path, active)
    _mark(path, active, mark, rule.trace == DUTCH or rule.trace == ACCUMULATING)
    _apply_and_decay(table, path, step_size * error, rule.decay, rule.cutoff)
    if place.n_live > place.crowd:
        _remove_dead(path)


@inline
def clear_traces(path: Trajectory) -> None:
    path.place[0].n_live = path.place[0].crowd = 0


@inline
def _slot(path: Trajectory, weight: int, n_live: int) -> Any:
    """Where a weight's trace is, or `n_live` if it has none."""
    slot = path.slots[np.uint64(weight)]
    return np.int64(slot) if (slot < n_live) & (path.live[slot] == weight) else n_live


@inline
def _sum_of_traces(path: Trajectory, active: Ints, output: int) -> float:
    total, n_live = 0.0, path.place[0].n_live
    for t in range(len(active)):
        slot = _slot(path, active[t] + output, n_live)
        total += path.traces[slot] if slot < n_live else 0.0
    return total


@inline
def _clear_every_action(path: Trajectory, active: Ints) -> None:
    """Zero the tiles' traces. The action taken is marked again straight after."""
    for t in range(len(active)):
        for output in range(len(path.values)):
            path.traces[_slot(path, active[t] + output, path.place[0].n_live)] = 0.0


@inline
def _mark(path: Trajectory, active: Ints, mark: float, add: bool) -> None:
    place = path.place[0]
    n_live, output = place.n_live, place.output
    for t in range(len(active)):
        weight = active[t] + output
        slot = _slot(path, weight, n_live)
        at, is_new = np.uint64(slot), slot == n_live
        path.slots[np.uint64(weight)], path.live[at] = slot, weight
        path.traces[at] = mark + (0.0 if is_new else path.traces[at]) if add else mark
        n_live += is_new
    place.n_live = n_live


@inline
def _apply_and_decay(
    table: Floats, path: Trajectory, step: float, decay: float, cutoff: float
) -> None:
    """Move each live weight, and decay its trace. Kept apart, the second loop vectorises."""
    n_live, traces = path.place[0].n_live, path.traces
    for i in range(n_live):
        table[path.live[i]] += step * traces[i]
    for i in range(n_live):
        trace = traces[i] * decay
        traces[i] = trace if abs(trace) >= cutoff else 0.0


@inline
def _remove_dead(path: Trajectory) -> None:
    """A trace of zero moves nothing, so these go in batches, once the set has grown by a third."""
    place, kept = path.place[0], 0
    for i in range(place.n_live):
        at, weight, trace = np.uint64(kept), path.live[i], path.traces[i]
        path.slots[weight], path.live[at], path.traces[at] = kept, weight, trace
        kept += trace != 0.0
    place.n_live, place.crowd = kept, kept + kept // 3 + 4
