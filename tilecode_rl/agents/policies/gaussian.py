"""The Gaussian policy, for a Box: A ~ N(μ(s), σ²) in each dimension, clipped to the bounds.

The first columns of weights hold μ, in units that put the bounds at −1 and 1. A choice leaves the
gradient of its ln π with respect to μ, times σ², in `learner.memory.score`.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.agents.draws import uniform
from tilecode_rl.agents.learner import Choice, Learner
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.tiling.axes import UNBOUNDED

# The rows of `learner.state.box`: action = clip(offset + scale μ, low, high), and the range of μ.
OFFSET, SCALE, LOW, HIGH, LEAST, MOST = range(6)

PERSISTENCE = 0.5  # The correlation of one step's noise with the last's. Plants filter out hiss.
_FINAL_SHARE = 0.1  # Of the first σ.
_OVERSHOOT = 0.2  # How far μ may pass a bound, so that full effort survives the noise.
_JUMP = 0.03  # A change in μ larger than this is meant, and is resisted no harder.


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
def _choose(learner: Learner, given: int) -> Choice:
    """σ² ∂ ln π(A) / ∂μ = A − μ, with A as it was before clipping."""
    counters, score, noise = learner.counters[0], learner.memory.score, learner.memory.noise
    sigma = _deviation(learner.options[0], counters.steps)
    for j in range(len(score)):
        noise[j] = PERSISTENCE * noise[j] + math.sqrt(1.0 - PERSISTENCE**2) * _normal(counters)
        score[j] = sigma * noise[j]
        _write(learner, j, learner.values[j] + score[j])
    return Choice(0, 0, 0.0)


@inline
def _greedy(learner: Learner) -> int:
    for j in range(learner.actions.shape[1]):
        _write(learner, j, learner.values[j])
    return 0


@inline
def _write(learner: Learner, j: int, level: float) -> None:
    box = learner.state.box
    action = min(max(box[OFFSET, j] + box[SCALE, j] * level, box[LOW, j]), box[HIGH, j])
    # Gymnasium is handed the space's type, and a simulator must get the same number.
    learner.actions[0, j] = np.float32(action) if learner.options[0].is_float32 else action


@inline
def _normal(counters: Any) -> float:
    """Box and Muller's transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(counters)))
    return radius * math.cos(2.0 * math.pi * uniform(counters))


@inline
def smooth(learner: Learner, step: int, j: int, mean: float) -> float:
    """A pull on a rollout's μ toward those of the steps before and after, and back into range.

    Where effort is free the best policy chatters between its bounds, for next to no gain.
    """
    box, rollout = learner.state.box, learner.memory
    means, pull = rollout.values, 0.0
    if step > 0:
        pull += min(max(means[step - 1, j] - means[step, j], -_JUMP), _JUMP)
    if step + 1 < rollout.visits.filled[0].n_steps:
        pull += min(max(means[step + 1, j] - means[step, j], -_JUMP), _JUMP)
    inside = min(max(mean, box[LEAST, j]), box[MOST, j])
    return learner.options[0].smoothness * pull + inside - mean


GAUSSIAN = Policy(_choose, _greedy, ("sigma", "smoothness"), writes_action=True)
