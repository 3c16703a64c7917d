"""What a TD error bootstraps from. That alone tells Sarsa, Q-learning and Expected Sarsa apart."""

import functools
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.draws import scheduled
from tilecode_rl.agents.learner import Choice, Learner, Transition
from tilecode_rl.agents.policies.masks import count_allowed, is_allowed
from tilecode_rl.cmac import value_of


@inline
def taken(learner: Learner, choice: Choice) -> float:
    """q(S′, A′), or a predictor's v(S′)."""
    return learner.values[np.uint64(choice.output)]


@inline
def greedy(learner: Learner, choice: Choice) -> float:
    """max q(S′, ·)."""
    return choice.best


@inline
def expected(learner: Learner, choice: Choice) -> float:
    """Σ π(a | S′) q(S′, a), under the ε-greedy policy."""
    values, total = learner.values, 0.0
    for action in range(len(values)):
        if is_allowed(learner.mask, action):
            total += values[action]
    epsilon = scheduled(learner.options[0].epsilon, learner.counters[0].steps)
    return (1.0 - epsilon) * choice.best + epsilon * total / count_allowed(
        learner.mask, len(values)
    )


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
