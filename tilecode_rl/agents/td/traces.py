"""TD(λ), Sarsa(λ) and Watkins's Q(λ) (Sutton and Barto, chapter 12).

A step's cost follows the live traces, which are a sparse set: `values[i]` belongs to the weight
`live[i]`, and `slots` leads back from a weight to its `i`. A stale slot is harmless, since `live`
does not confirm it.
"""

import functools
import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.td.one_step import td_error
from tilecode_rl.cmac import albus_update

_COUNTS = np.dtype(
    [
        ("n_live", "i8"),
        ("crowd", "i8"),  # Past this many live traces, those that have died are removed.
        ("old_value", "f8"),  # True online TD's Q_old.
    ]
)


class Traces(NamedTuple):
    """One trace per weight, of which few are not zero."""

    counts: NDArray[Any]  # one _COUNTS record
    values: Floats
    live: NDArray[np.uint32]
    slots: NDArray[np.uint32]

    def store(self, out: SectionWriter) -> None:
        n_live = self.counts[0]["n_live"]
        out.record(self.counts)
        out.array("live", self.live[:n_live].astype(np.int64))
        out.array("traces", self.values[:n_live])

    def restored(self, saved: SectionReader) -> "Traces":
        saved.record(self.counts)
        live = saved.indices("live", (int(self.counts[0]["n_live"]),), len(self.slots))
        if len(np.unique(live)) < len(live):
            raise ValueError("the live traces are not each listed once")
        self.live[: len(live)], self.values[: len(live)] = live, saved.floats("traces", live.shape)
        self.slots[live] = np.arange(len(live))
        return self


class WithTraces(Rule):
    """Mark the active tiles, then w ← w + ηδz and z ← γλz, where η = α / tilings.

    True online TD(λ) (van Seijen and Sutton, 2014) marks by 1 − η z·x, and corrects for the
    change in Q since the last step: w ← w + η(δ + Q − Q_old)z − η(Q − Q_old)x.

    With `shares`, the step of `dueling.py` follows the traces too.
    """

    def __init__(
        self, target: Any, trace: str, *, cuts: bool = False, shares: bool = False
    ) -> None:
        self.options = (*self.options, "state_alpha") if shares else self.options
        hooks = Hooks(_update(target, trace, _share if shares else _keep), end=end_traces)
        self.hooks = hooks._replace(observe=_cut_if_explored) if cuts else hooks

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        decay = settings["gamma"] * settings["lam"]
        return {"decay": decay, "cutoff": least_trace(settings["trace_cutoff"])}

    def new_episode_state(self, tables: Tables) -> Traces:
        return new_traces(tables.size)


@functools.cache
def _update(target: Any, trace: str, share: Any) -> Any:
    measure, is_dutch, is_clearing = td_error(target), trace == "dutch", trace == "clearing"
    accumulates = is_dutch or trace == "accumulating"

    @inline
    def update(learner: Learner, step: Transition) -> int:
        error, value, next_value = measure(learner, step)
        options, counters, traces = learner.options[0], learner.counters[0], learner.episode_state
        if not is_sound(counters, error):
            return DIVERGED
        tiles, output = learner.tiles, learner.episode[0].output
        alpha = scheduled(options.alpha, counters.steps)
        step_size, amount = alpha / len(tiles), 1.0
        if is_dutch:
            amount -= step_size * sum_over(traces, tiles, output)
            drift = value - traces.counts[0].old_value
            albus_update(learner.weights, tiles, output, -drift, alpha)
            error += drift
            traces.counts[0].old_value = next_value
        if is_clearing:  # Of every action. The one taken is marked again straight after.
            for t in range(len(tiles)):
                for other in range(len(learner.values)):
                    traces.values[slot_of(traces, tiles[t] + other, traces.counts[0].n_live)] = 0
        mark(traces, tiles, output, amount, accumulates)
        add_to(learner.weights, traces, step_size * error)
        share(learner, traces)
        decay(traces, options.decay, options.cutoff)
        return OK

    return update


@inline
def _share(learner: Learner, traces: Traces) -> None:
    """Move every action of each tile that has a trace."""
    step = learner.options[0].state_alpha / len(learner.tiles) * learner.episode[0].error
    weights, n_actions = learner.weights, np.uint64(len(learner.values))
    for i in range(traces.counts[0].n_live):
        first, change = traces.live[i] // n_actions * n_actions, step * traces.values[i]
        for action in range(n_actions):
            weights[first + action] += change


@inline
def _keep(learner: Learner, traces: Traces) -> None:
    pass


@inline
def _cut_if_explored(learner: Learner, terminated: bool) -> None:
    """Watkins's Q(λ): credit does not flow back through an exploratory action."""
    episode = learner.episode[0]
    if learner.values[episode.output] < episode.best_value:
        clear(learner.episode_state)


@inline
def end_traces(learner: Learner, terminated: bool) -> int:
    clear(learner.episode_state)
    learner.episode_state.counts[0].old_value = 0.0
    return OK


def new_traces(n_weights: int) -> Traces:
    """Untouched traces take address space, but no memory."""
    size = n_weights + 1  # A weight with no trace gets the slot past the last.
    counts = np.zeros(1, _COUNTS)
    return Traces(counts, np.zeros(size), np.zeros(size, np.uint32), np.zeros(n_weights, np.uint32))


def least_trace(cutoff: float) -> float:
    """A trace of zero must count as dropped, and subnormal ones are slow."""
    return max(cutoff, math.sqrt(sys.float_info.min))


@inline
def clear(traces: Traces) -> None:
    traces.counts[0].n_live = traces.counts[0].crowd = 0


@inline
def slot_of(traces: Traces, weight: int, n_live: int) -> Any:
    """Where a weight's trace is, or `n_live` if it has none."""
    slot = traces.slots[np.uint64(weight)]
    return np.int64(slot) if (slot < n_live) & (traces.live[slot] == weight) else n_live


@inline
def sum_over(traces: Traces, tiles: Ints, output: int) -> float:
    """z·x."""
    total, n_live = 0.0, traces.counts[0].n_live
    for t in range(len(tiles)):
        slot = slot_of(traces, tiles[t] + output, n_live)
        total += traces.values[slot] if slot < n_live else 0.0
    return total


@inline
def mark(traces: Traces, tiles: Ints, output: int, amount: float, add: bool) -> None:
    """Add `amount` to the tiles' traces, or else set them to it."""
    n_live = traces.counts[0].n_live
    for t in range(len(tiles)):
        weight = tiles[t] + output
        slot = slot_of(traces, weight, n_live)
        at, is_new = np.uint64(slot), slot == n_live
        traces.slots[np.uint64(weight)], traces.live[at] = slot, weight
        traces.values[at] = amount + (0.0 if is_new else traces.values[at]) if add else amount
        n_live += is_new
    traces.counts[0].n_live = n_live


@inline
def add_to(weights: Floats, traces: Traces, step: float) -> None:
    """w ← w + step z."""
    for i in range(traces.counts[0].n_live):
        weights[traces.live[i]] += step * traces.values[i]


@inline
def decay(traces: Traces, factor: float, cutoff: float) -> None:
    """z ← factor z. Dead traces move nothing, so they go once the set has grown by a sixth."""
    counts, values, kept = traces.counts[0], traces.values, 0
    for i in range(counts.n_live):
        trace = values[i] * factor
        values[i] = trace if abs(trace) >= cutoff else 0.0
    if counts.n_live > counts.crowd:
        for i in range(counts.n_live):
            at, weight, trace = np.uint64(kept), traces.live[i], values[i]
            traces.slots[weight], traces.live[at], values[at] = kept, weight, trace
            kept += trace != 0.0
        counts.n_live, counts.crowd = kept, kept + kept // 6 + 4
