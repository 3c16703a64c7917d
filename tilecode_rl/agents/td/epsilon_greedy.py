"""The ε-greedy policy, and the uniform one."""

import math

import numpy as np

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl._numba.lanes import rolled
from tilecode_rl.agents.engine.draws import random_below, scheduled, uniform
from tilecode_rl.agents.engine.learner import CHOOSE, Learner, NextAction
from tilecode_rl.agents.engine.masks import Mask, count_allowed, is_allowed, nth_allowed
from tilecode_rl.agents.engine.rule import BehaviourPolicy


@inline
def largest(values: Floats, mask: Mask | None) -> tuple[float, int]:
    """The largest allowed value, and how many equal it."""
    best, ties, action = values[0] if is_allowed(mask, 0) else -math.inf, 1, 1
    while action < len(values):
        if is_allowed(mask, action):
            value = values[np.uint64(action)]
            ties = 1 if value > best else ties + (value == best)
            best = value if value > best else best
        action = rolled(action + 1, len(values))
    return best, ties


@inline
def _maximiser(values: Floats, mask: Mask | None, best: float, skip: int) -> int:
    """The allowed action of value `best` that follows `skip` others of that value."""
    # A search with an early exit is a branch, which the processor predicts: it starts on the
    # next step while the values are still being summed. A branch-free argmax would make it wait.
    for action in range(len(values)):
        if values[action] == best and is_allowed(mask, action):
            if skip == 0:
                return action
            skip -= 1
    return 0


@inline
def _choose(learner: Learner, action: int) -> NextAction:
    """Any allowed action with probability ε, else a maximiser, with ties broken at random."""
    counters, values, mask = learner.counters[0], learner.values, learner.mask
    best, ties = largest(values, mask)
    if action == CHOOSE:
        epsilon = scheduled(learner.options[0].epsilon, counters.steps)
        if epsilon > 0.0 and uniform(counters) < epsilon:
            action = nth_allowed(mask, random_below(counters, count_allowed(mask, len(values))))
        else:
            action = _maximiser(values, mask, best, random_below(counters, ties) if ties > 1 else 0)
    return NextAction(action, action, best)


@inline
def _choose_uniformly(learner: Learner, action: int) -> NextAction:
    if action == CHOOSE:
        count = count_allowed(learner.mask, len(learner.actions))
        action = nth_allowed(learner.mask, random_below(learner.counters[0], count))
    return NextAction(action, 0, learner.values[0])


EPSILON_GREEDY = BehaviourPolicy(_choose, ("epsilon",))
UNIFORM = BehaviourPolicy(_choose_uniformly)  # For a predictor.
