"""What some played steps show of a task: the ranges to tile, and the size of its values."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl.bounds import estimate_bounds
from tilecode_rl.envs.episodes import TERMINATED, Episodes
from tilecode_rl.tiling.fit import find_angles, rounded_outward
from tilecode_rl.tiling.spaces import FlatSpace

_OUTLIERS = 0.0005
_MARGIN = 0.1


class Measures(NamedTuple):
    """The ranges to tile, by dimension, and what the rewards were like."""

    low: list[float]
    high: list[float]
    angles: list[list[int]]
    n_values: list[int]  # How many different values each dimension took.
    best_reward: float
    worst_reward: float
    best_gain: float  # The largest sum of an episode's positive rewards.
    terminates: bool
    episode_steps: float

    def optimistic_value(self, gamma: float) -> float:
        """A value that no state is likely to pass, so that untried actions get tried."""
        horizon, spread = (
            1 / (1 - gamma) if gamma < 1 else math.inf,
            self.best_reward - self.worst_reward,
        )
        if self.best_reward > 0:
            value = min(self.best_reward * horizon, self.best_gain)
        elif not spread:  # Nothing has happened yet, so the goal is still to be found.
            value = float(self.best_reward == 0)
        else:  # Ending is worth 0, and so is a cost that falls away; but rewards may be offset.
            value = 0.0 if self.terminates else min(self.best_reward + spread, 0.0) * horizon
        return float(f"{value:.3g}")


def measure(plays: Sequence[Episodes], space: gym.Space[Any]) -> Measures:
    """Measure, trusting no declared bound to be tight."""
    flat = FlatSpace(space)
    steps = [each.steps for each in plays if each.steps]
    points = np.concatenate([each.observations for each in steps])
    low, high = rounded_outward(*estimate_bounds(points, quantile=_OUTLIERS, margin=_MARGIN))
    own_low, own_high = flat.declared_bounds()
    inside = (
        (own_low <= points.min(axis=0)) & (points.max(axis=0) <= own_high) & (own_low < own_high)
    )
    low, high = np.where(inside, np.clip([low, high], own_low, own_high), [low, high])
    low[flat.discrete], high[flat.discrete] = own_low[flat.discrete], own_high[flat.discrete]
    angles = [list(pair) for pair in find_angles(points) if not set(pair) & set(flat.discrete)]
    for pair in angles:
        low[pair], high[pair] = -1.0, 1.0
    rewards = np.concatenate([each.rewards for each in steps])
    lengths = np.concatenate([np.append(each.lengths, each.unfinished) for each in plays])
    endings = np.concatenate([each.endings for each in plays])
    return Measures(
        low.tolist(),
        high.tolist(),
        angles,
        [len(np.unique(column)) for column in points.T],
        float(rewards.max()),
        float(rewards.min()),
        float(np.bincount(np.arange(len(lengths)).repeat(lengths), rewards.clip(min=0)).max()),
        TERMINATED in endings,
        len(rewards) / max(len(endings), 1),
    )
