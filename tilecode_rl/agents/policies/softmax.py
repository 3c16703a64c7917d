"""The softmax policy: π(a | s) ∝ exp h(s, a), over the allowed actions.

The first columns of weights hold the preferences h. A choice leaves the gradient of its ln π with
respect to them in `learner.memory.score`.
"""

import math

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.draws import uniform
from tilecode_rl.agents.learner import Choice, Learner
from tilecode_rl.agents.policies.epsilon_greedy import largest, maximiser
from tilecode_rl.agents.policies.masks import is_allowed
from tilecode_rl.agents.policies.policy import Policy

_SHRINKAGE = 0.005


def probabilities(preferences: Floats) -> Floats:
    """Each action's chance. A forbidden one has the preference −∞."""
    shares = np.exp(preferences - preferences.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


@inline
def _choose(learner: Learner, given: int) -> Choice:
    """∂ ln π(A) / ∂h(a) = [a = A] − π(a)."""
    score, mask = learner.memory.score, learner.mask
    preferences = learner.values[: len(score)]
    best, total = largest(preferences, mask)[0], 0.0
    for a in range(len(score)):
        score[a] = math.exp(preferences[a] - best) if is_allowed(mask, a) else 0.0
        total += score[a]
    left, action = uniform(learner.counters[0]) * total, 0
    for a in range(len(score)):
        if left >= 0.0 and score[a] > 0.0:
            action = a
        left -= score[a]
        score[a] /= -total
    score[action] += 1.0
    return Choice(action, action, best)


@inline
def _greedy(learner: Learner) -> int:
    preferences = learner.values[: len(learner.actions)]
    return maximiser(preferences, learner.mask, largest(preferences, learner.mask)[0], 0)


@inline
def shrink(learner: Learner, step: int, action: int, preference: float) -> float:
    """A pull on a preference toward 0, so that no action's chance vanishes for good."""
    return -_SHRINKAGE * preference


SOFTMAX = Policy(_choose, _greedy)
