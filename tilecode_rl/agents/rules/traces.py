"""TD(λ), Sarsa(λ) and Watkins's Q(λ) (Sutton and Barto, chapter 12)."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.draws import scheduled
from tilecode_rl.agents.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.rules import sparse_traces as z
from tilecode_rl.agents.rules.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.rules.targets import greedy, td_error
from tilecode_rl.cmac import albus_update

if TYPE_CHECKING:
    from tilecode_rl.agents.engine import Engine


class WithTraces(Rule):
    """Mark the active tiles, then w ← w + ηδz and z ← γλz, where η = α / tilings.

    True online TD(λ) (van Seijen and Sutton, 2014) marks by 1 − η z·x, and corrects for the
    change in Q since the last step: w ← w + η(δ + Q − Q_old)z − η(Q − Q_old)x.
    """

    def __init__(self, target: Any, trace: str) -> None:
        hooks = Hooks(_update(target, trace), end=_end)
        self.hooks = hooks._replace(observe=_cut_if_explored) if target is greedy else hooks

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        decay = settings["gamma"] * settings["lam"]
        return {"decay": decay, "cutoff": z.least_trace(settings["trace_cutoff"])}

    def new_memory(self, engine: "Engine") -> z.Traces:
        return z.new_traces(engine.tables.size)


@functools.cache
def _update(target: Any, trace: str) -> Any:
    measure, is_dutch, is_clearing = td_error(target), trace == "dutch", trace == "clearing"
    accumulates = is_dutch or trace == "accumulating"

    @inline
    def update(learner: Learner, step: Transition) -> int:
        error, value, next_value = measure(learner, step)
        options, counters, traces = learner.options[0], learner.counters[0], learner.memory
        if not is_sound(counters, error):
            return DIVERGED
        tiles, output = learner.tiles, learner.episode[0].output
        alpha = scheduled(options.alpha, counters.steps)
        step_size, amount = alpha / len(tiles), 1.0
        if is_dutch:
            amount -= step_size * z.sum_over(traces, tiles, output)
            drift = value - traces.counts[0].old_value
            albus_update(learner.weights, tiles, output, -drift, alpha)
            error += drift
            traces.counts[0].old_value = next_value
        if is_clearing:  # Of every action. The one taken is marked again straight after.
            for t in range(len(tiles)):
                for other in range(len(learner.values)):
                    traces.values[z.slot_of(traces, tiles[t] + other, traces.counts[0].n_live)] = 0
        z.mark(traces, tiles, output, amount, accumulates)
        z.add_to(learner.weights, traces, step_size * error)
        z.decay(traces, options.decay, options.cutoff)
        return OK

    return update


@inline
def _cut_if_explored(learner: Learner, terminated: bool) -> None:
    """Watkins's Q(λ): credit does not flow back through an exploratory action."""
    episode = learner.episode[0]
    if learner.values[episode.output] < episode.best_value:
        z.clear(learner.memory)


@inline
def _end(learner: Learner, terminated: bool) -> int:
    z.clear(learner.memory)
    learner.memory.counts[0].old_value = 0.0
    return OK
