"""The actor's policies. Its outputs are the first columns of weights.

Gaussian, for a Box: A ~ N(μ(s), σ²) in each dimension, clipped to the bounds. μ is in units that
put the bounds at −1 and 1. Softmax: π(a | s) ∝ exp h(s, a), over the allowed actions.

A choice leaves the gradient of its ln π with respect to the outputs, for a Gaussian times σ², in
the rollout's `score`. Each policy also has a pull, which is added to that gradient.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.engine.draws import normal, uniform
from tilecode_rl.agents.engine.learner import Learner, NextAction
from tilecode_rl.agents.engine.masks import is_allowed
from tilecode_rl.agents.engine.rule import BehaviourPolicy
from tilecode_rl.agents.td.epsilon_greedy import largest
from tilecode_rl.tiling.axes import UNBOUNDED

# The rows of `learner.constants`: action = clip(offset + scale μ, low, high); the range of μ.
OFFSET, SCALE, LOW, HIGH, LEAST, MOST = range(6)

PERSISTENCE = 0.5  # The correlation of one step's noise with the last's. Plants filter out hiss.
_FINAL_SHARE = 0.1  # Of the first σ.
_OVERSHOOT = 0.2  # How far μ may pass a bound, so that full effort survives the noise.
_JUMP = 0.03  # A change in μ larger than this is meant, and is resisted no harder.
_SHRINKAGE = 0.005


def read_box(space: Box) -> Floats:
    """The rows above. A dimension that lacks a bound keeps its own units."""
    low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
    low, high = np.maximum(low, -UNBOUNDED), np.minimum(high, UNBOUNDED)
    has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
    scale = np.where(has_low & has_high, (high - low) / 2, 1.0)
    offset = np.where(has_low, low + scale, np.where(has_high, high - scale, 0.0))
    least, most = (np.where(has, 1 + _OVERSHOOT, UNBOUNDED) for has in (has_low, has_high))
    return np.array([offset, scale, low, high, -least, most])


def deviation(options: Any, steps: int) -> float:
    """σ after this many steps."""
    falling = (1.0 - _FINAL_SHARE) / (1.0 + steps / options["decay_steps"])
    return options["sigma"] * (_FINAL_SHARE + falling)


_deviation = inline(deviation)


@inline
def _draw_gaussian(learner: Learner, given: int) -> NextAction:
    """σ² ∂ ln π(A) / ∂μ = A − μ, with A as it was before clipping."""
    counters, score, noise = (
        learner.counters[0],
        learner.episode_state.score,
        learner.episode_state.noise,
    )
    sigma = _deviation(learner.options[0], counters.steps)
    for j in range(len(score)):
        noise[j] = PERSISTENCE * noise[j] + math.sqrt(1.0 - PERSISTENCE**2) * normal(counters)
        score[j] = sigma * noise[j]
        _write(learner, j, learner.values[j] + score[j])
    return NextAction(0, 0, 0.0)


@inline
def _write(learner: Learner, j: int, level: float) -> None:
    box = learner.constants
    action = min(max(box[OFFSET, j] + box[SCALE, j] * level, box[LOW, j]), box[HIGH, j])
    # Gymnasium is handed the space's type, and a simulator must get the same number.
    learner.actions[0, j] = np.float32(action) if learner.options[0].is_float32 else action


@inline
def smooth(learner: Learner, step: int, j: int, mean: float) -> float:
    """A pull on a rollout's μ toward those of the steps before and after, and back into range.

    Where effort is free the best policy chatters between its bounds, for next to no gain.
    """
    box, rollout = learner.constants, learner.episode_state
    means, pull = rollout.values, 0.0
    if step > 0:
        pull += min(max(means[step - 1, j] - means[step, j], -_JUMP), _JUMP)
    if step + 1 < rollout.visits.filled[0].n_steps:
        pull += min(max(means[step + 1, j] - means[step, j], -_JUMP), _JUMP)
    inside = min(max(mean, box[LEAST, j]), box[MOST, j])
    return learner.options[0].smoothness * pull + inside - mean


@inline
def _draw_softmax(learner: Learner, given: int) -> NextAction:
    """∂ ln π(A) / ∂h(a) = [a = A] − π(a)."""
    score, mask = learner.episode_state.score, learner.mask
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
    return NextAction(action, action, best)


@inline
def shrink(learner: Learner, step: int, action: int, preference: float) -> float:
    """A pull on a preference toward 0, so that no action's chance vanishes for good."""
    return -_SHRINKAGE * preference


GAUSSIAN = BehaviourPolicy(_draw_gaussian, ("sigma", "smoothness"), writes_action=True)
SOFTMAX = BehaviourPolicy(_draw_softmax)
