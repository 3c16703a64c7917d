"""What an update aims at: the next state's worth, and n-step returns."""

from typing import Any

import numpy as np

from tilecode_rl._jit import Floats, Ints, inline, outline
from tilecode_rl.cmac import albus_update, value_of, values_of
from tilecode_rl.td.choice import expected_value, largest, scheduled
from tilecode_rl.td.learner import EXPECTED, GREEDY, Learner, Trajectory

# No sound TD error is this many times the largest reward. Divergence is exponential, so it
# gets here within moments of leaving the sound range.
DIVERGENCE = 1e8


@inline
def bootstrap(rule: Any, values: Floats, output: int, best: float, epsilon: float) -> float:
    """A state's worth to Q-learning, to Expected Sarsa, or to Sarsa and TD prediction."""
    if rule.target == GREEDY:
        return best
    if rule.target == EXPECTED:
        return expected_value(values, best, epsilon)
    return values[np.uint64(output)]


@inline
def is_sound(tally: Any, error: float) -> bool:
    return abs(error) <= DIVERGENCE * tally.scale


@inline
def postpone(path: Trajectory, active: Ints, reward: float) -> None:
    """Queue a step until its n-step return is known."""
    place = path.place[0]
    slot = (place.oldest + place.n_pending) % len(path.pending)
    path.pending[slot].output, path.pending[slot].reward = place.output, reward
    for t in range(len(active)):
        path.pending_tiles[slot, t] = active[t]
    place.n_pending += 1


@outline
def settle(learner: Learner, count: int, terminated: bool) -> bool:
    """Update the `count` oldest pending steps. Return False if the weights have diverged.

    A step h steps back moves toward G = Σ γ^(i−1) R_i + γ^h q(S, A), where (S, A) is the present.
    """
    rule, tally, path = learner.rule[0], learner.tally[0], learner.path
    place, size, table = path.place[0], len(path.pending), learner.table
    rewards = 0.0
    for i in range(place.n_pending - 1, -1, -1):
        step = path.pending[(place.oldest + i) % size]
        step.rewards_since = rewards = step.reward + rule.gamma * rewards
    alpha, epsilon = scheduled(rule.alpha, tally.steps), scheduled(rule.epsilon, tally.steps)
    for _ in range(count):
        step, active = path.pending[place.oldest], path.pending_tiles[place.oldest]
        target = step.rewards_since
        if not terminated:
            values_of(table, path.tiles, path.values)
            best = largest(path.values)[0]
            worth = bootstrap(rule, path.values, place.output, best, epsilon)
            target += rule.gamma**place.n_pending * worth
        error = target - value_of(table, active, step.output)
        if not is_sound(tally, error):
            return False
        albus_update(table, active, step.output, error, alpha)
        place.oldest, place.n_pending = (place.oldest + 1) % size, place.n_pending - 1
    return True
