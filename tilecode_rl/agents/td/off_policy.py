"""Off-policy TD(λ) by importance sampling, and TDRC(λ) (Ghiassian and others, 2020).

With ρ = π(A | S) / b(A | S), η = α / tilings, and z ← ρ (γλz + x):

    importance sampling:  w ← w + η δ z
    TDRC:                 w ← w + η [δ z − γ (1 − λ) (z·h) x′]
                          h ← h + η [δ z − (h·x) x − βh]

The first can diverge however small α is. With β = 0, which is TDC(λ), a small α always converges.
A larger β learns faster, and moves the rule toward the first: β = 1 is stable on most tasks.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.td import traces as z
from tilecode_rl.agents.td.one_step import taken, td_error
from tilecode_rl.cmac import albus_update, value_of

_NUMBERS = np.dtype([("ratio", "f8"), ("h_scale", "f8")])
_LEAST_SCALE = 1e-100
_measure = td_error(taken)


class OffPolicyState(NamedTuple):
    """−βh touches every weight, so h is kept as `h_scale` times an array."""

    numbers: NDArray[Any]  # one _NUMBERS record. Whoever takes a step first writes its ρ here.
    h: Floats


class OffPolicy(Rule):
    """Importance sampling, with or without TDRC's correction of the gradient."""

    options = ("alpha", "gamma", "lam", "regularisation")

    def __init__(self, *, corrects_gradient: bool) -> None:
        self.hooks = Hooks(_update(corrects_gradient), end=z.end_traces)
        self.arrays = ("h",) * corrects_gradient

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"cutoff": z.least_trace(settings["trace_cutoff"])}

    def new_state(self, tables: Tables) -> OffPolicyState:
        return OffPolicyState(np.ones(1, _NUMBERS), tables.arrays.get("h", np.zeros(0)))

    def new_episode_state(self, tables: Tables) -> z.Traces:
        return z.new_traces(tables.size)


@functools.cache
def _update(corrects_gradient: bool) -> Any:
    @inline
    def update(learner: Learner, step: Transition) -> int:
        options, counters, traces = learner.options[0], learner.counters[0], learner.episode_state
        error = _measure(learner, step)[0]
        if not is_sound(counters, error):
            return DIVERGED
        alpha = scheduled(options.alpha, counters.steps)
        z.mark(traces, learner.tiles, 0, 1.0, True)
        z.decay(traces, learner.state.numbers[0].ratio, 0.0)
        z.add_to(learner.weights, traces, alpha / len(learner.tiles) * error)
        if corrects_gradient:
            _correct(learner, step.terminated, error, alpha)
        z.decay(traces, options.gamma * options.lam, options.cutoff)
        return OK

    return update


@inline
def _correct(learner: Learner, terminated: bool, error: float, alpha: float) -> None:
    """TDRC's second term of w, and its step of h."""
    options, traces, tiles = learner.options[0], learner.episode_state, learner.tiles
    numbers, h, step_size = learner.state.numbers[0], learner.state.h, alpha / len(tiles)
    h_x, z_h = numbers.h_scale * value_of(h, tiles, 0), 0.0
    for i in range(traces.counts[0].n_live):
        z_h += traces.values[i] * h[traces.live[i]]
    if not terminated:
        correction = options.gamma * (1.0 - options.lam) * z_h * numbers.h_scale
        albus_update(learner.weights, learner.next_tiles, 0, -correction, alpha)
    numbers.h_scale *= 1.0 - step_size * options.regularisation
    if abs(numbers.h_scale) < _LEAST_SCALE:
        for i in range(len(h)):
            h[i] *= numbers.h_scale
        numbers.h_scale = 1.0
    z.add_to(h, traces, step_size * error / numbers.h_scale)
    albus_update(h, tiles, 0, -h_x / numbers.h_scale, alpha)
