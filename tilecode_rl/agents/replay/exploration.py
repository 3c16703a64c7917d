"""Choosing actions: the greedy one with noise, and now and then a random one that is repeated.

Repeats last for about a Zipf(2) number of steps (Dabney, Ostrovski and Barreto, 2021), which
reaches states that dithering never would.
"""

from typing import Any

import numpy as np

from tilecode_rl._numba.jit import inline, noinline
from tilecode_rl.agents.engine.draws import normal, random_below, scheduled, uniform
from tilecode_rl.agents.engine.learner import Learner, NextAction
from tilecode_rl.agents.engine.masks import is_allowed
from tilecode_rl.agents.engine.rule import BehaviourPolicy
from tilecode_rl.agents.replay.buffer import state_of
from tilecode_rl.agents.replay.columns import MEAN, best_column, best_limit, clipped
from tilecode_rl.agents.replay.update import DECAY_START, decay

WARM_UP = 1000  # Transitions of random play.
MOST_REPEATS = 20


@noinline
def _choose(learner: Learner, given: int) -> NextAction:
    """Choose for the buffer's last row, whose sums are `learner.values`."""
    state, options, counters = state_of(learner), learner.options[0], learner.counters[0]
    stats, buffer, scaling, sums = state.stats[0], state.buffer, state.scaling, learner.values
    row, n_dimensions = stats.rows - 1, buffer.actions.shape[1]
    allowed = buffer.allowed[row]
    for column in range(1, min(len(allowed), scaling.firsts[-1])):
        allowed[column] = is_allowed(learner.mask, column - 1)
    epsilon = scheduled(options.epsilon, counters.steps) * decay(options.epsilon, stats)
    warming, repeats = stats.seen < WARM_UP and not stats.imitation_weight, stats.repeats_left > 0
    if repeats:
        stats.repeats_left -= 1
    elif warming or uniform(counters) < epsilon:
        stats.repeated_dimension = 1 + random_below(counters, n_dimensions)
        stats.repeats_left = min(int(1.0 / (1.0 - uniform(counters))), MOST_REPEATS) - 1
    else:
        stats.repeated_dimension = 0
    for d in range(n_dimensions):
        first, is_random = scaling.firsts[d], warming or d + 1 == stats.repeated_dimension
        action = 1.0 * buffer.actions[max(row - 1, 0), d]
        if not scaling.continuous:
            forbidden = len(allowed) > 0 and not allowed[first + int(action)]
            if forbidden or not (is_random and repeats):
                stop = scaling.firsts[d + 1]
                action = _draw_column(learner, allowed, first, stop, not is_random) - first
        elif not is_random:
            action = clipped(sums[first + MEAN]) + noise_size(options, stats) * normal(counters)
            action = best_limit(sums, first) or clipped(action)
        elif not repeats:
            action = clipped(4.0 * uniform(counters) - 2.0)  # Half of these are the limits.
        buffer.actions[row, d] = action
        value = scaling.offsets[d] + scaling.scales[d] * buffer.actions[row, d]
        learner.actions[0, d] = min(max(value, scaling.low[d]), scaling.high[d])
    return NextAction(0, 0, 0.0)


@inline
def noise_size(options: Any, stats: Any) -> float:
    return options["noise"] * (DECAY_START / max(stats["seen"], DECAY_START)) ** 0.25


@inline
def _draw_column(learner: Learner, allowed: Any, first: int, stop: int, greedy: bool) -> int:
    """An allowed one of these columns at random: any, or one of the best."""
    chosen = best_column(learner.values, allowed, first, stop)
    least, count = learner.values[chosen] if greedy else -np.inf, 0
    for column in range(first, stop):
        if learner.values[column] >= least and (len(allowed) == 0 or allowed[column]):
            count += 1
            if random_below(learner.counters[0], count) == 0:
                chosen = column
    return chosen


EXPLORER = BehaviourPolicy(_choose, ("epsilon", "noise"), writes_action=True)
