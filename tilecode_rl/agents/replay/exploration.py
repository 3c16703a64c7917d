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
from tilecode_rl.agents.replay.columns import HIGH, LOW, MEAN, best_column, clipped
from tilecode_rl.agents.replay.novelty import add_bonuses
from tilecode_rl.agents.replay.update import DECAY_START, boldness, decay

WARM_UP = 1000  # Transitions of random play.


@noinline
def _choose(learner: Learner, given: int) -> NextAction:
    """Choose for the buffer's last row, whose sums are `learner.values`."""
    state, options, counters = state_of(learner), learner.options[0], learner.counters[0]
    stats, buffer, scaling = state.stats[0], state.buffer, state.scaling
    row, n_dimensions = stats.rows - 1, buffer.actions.shape[1]
    allowed, actions = buffer.allowed[row], buffer.actions[row]
    for column in range(1, min(len(allowed), scaling.firsts[-1])):
        allowed[column] = _is_allowed(learner, column - 1)
    if stats.bonus:
        add_bonuses(state, row, learner.values)
    epsilon = scheduled(options.epsilon, counters.steps) * decay(options.epsilon, stats)
    warming, repeats = stats.seen < WARM_UP and not stats.imitation_weight, stats.repeats_left > 0
    if repeats:
        stats.repeats_left -= 1
    elif warming or uniform(counters) < epsilon * boldness(stats) ** 3:
        stats.repeated_dimension = 1 + random_below(counters, n_dimensions)
        stats.repeats_left = min(int(1.0 / (1.0 - uniform(counters))), int(options.repeats)) - 1
    else:
        stats.repeated_dimension = 0
    for d in range(n_dimensions):
        first, is_random = scaling.firsts[d], warming or d + 1 == stats.repeated_dimension
        actions[d] = buffer.actions[max(row - 1, 0), d]
        if scaling.continuous:
            if not (is_random and repeats):
                actions[d] = _draw_level(learner, first, is_random)
        elif not (is_random and repeats and _permits(allowed, first + int(actions[d]))):
            stop = scaling.firsts[d + 1]
            actions[d] = _draw_column(learner, allowed, first, stop, not is_random) - first
    for d in range(len(scaling.low)):
        action = scaling.combinations[int(actions[0]), d] if len(scaling.likeness) else actions[d]
        value = scaling.offsets[d] + scaling.scales[d] * action
        learner.actions[0, d] = min(max(value, scaling.low[d]), scaling.high[d])
    return NextAction(0, 0, 0.0)


@inline
def noise_size(options: Any, stats: Any) -> float:
    return options["noise"] * (DECAY_START / max(stats["seen"], DECAY_START)) ** 0.25


@inline
def _draw_level(learner: Learner, first: int, is_random: bool) -> float:
    """A continuous action, from -1 to 1."""
    options, counters, stats = learner.options[0], learner.counters[0], state_of(learner).stats[0]
    mean, bold = clipped(learner.values[first + MEAN]), boldness(stats)
    if is_random:  # Half of these are the limits, unless a log has set a narrower example.
        reach = bold if stats.imitation_weight else 1.0
        return clipped(mean + reach * (4.0 * uniform(counters) - 2.0 - mean))
    low, high = learner.values[first + LOW], learner.values[first + HIGH]
    if max(low, high) > 0.0:
        return -1.0 if low >= high else 1.0
    return clipped(mean + bold * noise_size(options, stats) * normal(counters))


@inline
def _is_allowed(learner: Learner, choice: int) -> bool:
    """Whether the mask allows a choice, or each of those in a combination."""
    combinations, flag = state_of(learner).scaling.combinations, 0
    if not len(combinations):
        return is_allowed(learner.mask, choice)
    for d in range(combinations.shape[1]):
        if not is_allowed(learner.mask, flag + combinations[choice, d]):
            return False
        flag += combinations[-1, d] + 1
    return True


@inline
def _permits(allowed: Any, column: int) -> bool:
    return len(allowed) == 0 or allowed[column]


@inline
def _draw_column(learner: Learner, allowed: Any, first: int, stop: int, greedy: bool) -> int:
    """An allowed one of these columns at random: any, or one of the best."""
    chosen = best_column(learner.values, allowed, first, stop)
    least, count = learner.values[chosen] if greedy else -np.inf, 0
    for column in range(first, stop):
        if learner.values[column] >= least and _permits(allowed, column):
            count += 1
            if random_below(learner.counters[0], count) == 0:
                chosen = column
    return chosen


EXPLORER = BehaviourPolicy(_choose, ("epsilon", "noise"), writes_action=True)
