"""One-step TD (Sutton and Barto, chapters 6 and 10): δ = R + γ target(S′) − q(S, A).

A target is a compiled function of the learner and its next action. That alone tells Sarsa,
Q-learning and Expected Sarsa apart.
"""

import functools
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, NextAction, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.cmac import albus_update, value_of


@inline
def taken(learner: Learner, choice: NextAction) -> float:
    """q(S′, A′), or a predictor's v(S′)."""
    return learner.values[np.uint64(choice.output)]


@functools.cache
def td_error(target: Any) -> Any:
    """Compile δ = R + γ target(S′) − q(S, A). It returns δ, q(S, A) and target(S′)."""

    @inline
    def measure(learner: Learner, step: Transition) -> tuple[float, float, float]:
        episode = learner.episode[0]
        value = value_of(learner.weights, learner.tiles, episode.output)
        next_value = 0.0 if step.terminated else target(learner, step.choice)
        episode.error = error = (step.reward - value) + learner.options[0].gamma * next_value
        return error, value, next_value

    return measure


class OneStep(Rule):
    """w ← w + α δ x / tilings."""

    def __init__(self, target: Any) -> None:
        self.hooks = Hooks(one_step_update(target))


@functools.cache
def one_step_update(target: Any) -> Any:
    measure = td_error(target)

    @inline
    def update(learner: Learner, step: Transition) -> int:
        error, counters = measure(learner, step)[0], learner.counters[0]
        if not is_sound(counters, error):
            return DIVERGED
        alpha = scheduled(learner.options[0].alpha, counters.steps)
        albus_update(learner.weights, learner.tiles, learner.episode[0].output, error, alpha)
        return OK

    return update
