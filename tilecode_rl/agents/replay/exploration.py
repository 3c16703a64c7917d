"""Choosing actions: the greedy one with noise, and now and then a random one that is held.

Holds last for about a Zipf(2) number of steps (Dabney, Ostrovski and Barreto, 2021), which
reaches states that dithering never would.
"""

import math

import numpy as np

from tilecode_rl._numba.jit import Floats, inline, noinline
from tilecode_rl.agents.draws import random_below, uniform
from tilecode_rl.agents.learner import Choice, Learner, Mask
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.replay.heads import MEAN, best_column, best_limit, clipped
from tilecode_rl.agents.replay.rows import sum_rows
from tilecode_rl.agents.replay.state import Replay, state_of
from tilecode_rl.agents.replay.tilings import find_starts
from tilecode_rl.agents.replay.update import PATIENCE, falling

WARM_UP = 1000  # Transitions of random play.
LONGEST_HOLD = 20


@inline
def _read_mask(state: Replay, mask: Mask | None) -> bool:
    """Fill `state.allowed`. Return whether some dimension has no action, and so is left free."""
    if mask is None:
        return False
    firsts, blocked = state.columns.firsts, False
    for d in range(len(firsts) - 1):
        count = 0
        for column in range(firsts[d], firsts[d + 1]):
            count += mask.given[column - 1] != 0.0
        for column in range(firsts[d], firsts[d + 1]):
            state.allowed[column] = mask.given[column - 1] != 0.0 or not count
        blocked |= not count
    return blocked


@inline
def _write(state: Replay, d: int, action: float, written: Floats) -> None:
    columns = state.columns
    value = columns.offsets[d] + columns.scales[d] * action
    written[0, d] = min(max(value, columns.low[d]), columns.high[d])


@inline
def _choose(learner: Learner, given: int) -> Choice:
    state = state_of(learner)
    state.counters[0].blocked = _read_mask(state, learner.mask)
    _explore(state, learner.actions)
    return Choice(0, 0, 0.0)


@noinline
def _explore(state: Replay, written: Floats) -> None:
    """Choose for the buffer's last row."""
    options, counters, buffer = state.options[0], state.counters[0], state.buffer
    row, n_dimensions = counters.rows - 1, buffer.actions.shape[1]
    for column in range(len(state.allowed)):
        buffer.allowed[row, column] = state.allowed[column]
    sum_rows(state.table, buffer.starts[row], state.sums)
    warming, repeats = counters.seen < WARM_UP and not counters.anchor, counters.held > 0
    if repeats:
        counters.held -= 1
    elif warming or uniform(counters) < falling(options.epsilon, counters):
        counters.held_dimension = 1 + random_below(counters, n_dimensions)
        counters.held = min(int(1.0 / (1.0 - uniform(counters))), LONGEST_HOLD) - 1
    else:
        counters.held_dimension = 0
    noise = options.noise * (PATIENCE / max(counters.seen, PATIENCE)) ** 0.25
    for d in range(n_dimensions):
        first, held = state.columns.firsts[d], warming or d + 1 == counters.held_dimension
        action = 1.0 * buffer.actions[max(row - 1, 0), d]
        if not state.columns.continuous:
            forbidden = len(state.allowed) > 0 and not state.allowed[first + int(action)]
            if forbidden or not (held and repeats):
                action = _draw_column(state, d, not held) - first
        elif not held:
            action = clipped(clipped(state.sums[first + MEAN]) + noise * _normal(state))
            action = best_limit(state.sums, first) or action
        elif not repeats:
            action = clipped(4.0 * uniform(counters) - 2.0)  # Half of these are the limits.
        buffer.actions[row, d] = action
        _write(state, d, buffer.actions[row, d], written)


@inline
def _draw_column(state: Replay, d: int, greedy: bool) -> int:
    """An allowed column of dimension `d` at random: any, or one of the best."""
    sums, allowed, firsts = state.sums, state.allowed, state.columns.firsts
    chosen = best_column(sums, allowed, firsts[d], firsts[d + 1])
    least, count = sums[chosen] if greedy else -np.inf, 0
    for column in range(firsts[d], firsts[d + 1]):
        if sums[column] >= least and (len(allowed) == 0 or allowed[column]):
            count += 1
            if random_below(state.counters[0], count) == 0:
                chosen = column
    return chosen


@inline
def _normal(state: Replay) -> float:
    counters = state.counters[0]
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(counters)))
    return radius * math.cos(2.0 * math.pi * uniform(counters))


@inline
def _greedy(learner: Learner) -> int:
    state = state_of(learner)
    firsts, sums = state.columns.firsts, state.sums
    _read_mask(state, learner.mask)
    find_starts(state.tiler, learner.point, state.starts)
    sum_rows(state.average, state.starts, sums)
    for d in range(len(firsts) - 1):
        if state.columns.continuous:
            action = best_limit(sums, firsts[d]) or clipped(sums[firsts[d] + MEAN])
        else:
            action = best_column(sums, state.allowed, firsts[d], firsts[d + 1]) - firsts[d]
        _write(state, d, action, learner.actions)
    return 0


@inline
def _evaluate(learner: Learner) -> None:
    """Nothing: choosing and acting greedily read different tables."""


EXPLORER = Policy(
    _choose, _greedy, ("epsilon", "noise"), writes_action=True, evaluate=_evaluate, by_action=False
)
