"""Ranges for observations whose space does not give them."""

from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.play import play
from tilecode_rl.envs.policies import RandomPolicy
from tilecode_rl.envs.registry import using_env
from tilecode_rl.tiling.axes import read_numbers
from tilecode_rl.tiling.fit import value_range, widened
from tilecode_rl.tiling.spaces import FlatSpace

MAX_STEPS = 10**7


def estimate_bounds(
    env_or_array: Any,
    *,
    policy: Any = None,
    n_steps: int = 10_000,
    seed: int | None = 0,
    quantile: float = 0.0,
    margin: float = 0.1,
) -> tuple[Floats, Floats]:
    """Measure a `low` and `high` to tile, from an environment's rollouts or from observations.

    >>> low, high = estimate_bounds([[0.0, 5.0], [10.0, 7.0]])
    >>> low.tolist(), high.tolist()
    ([-1.0, 4.8], [11.0, 7.2])

    Args:
        env_or_array: An environment, its id, or observations (n, ...). An environment's own
            finite bounds are kept, since rollouts may never reach its goal.
        policy: A function from an observation to an action, or anything with `predict`.
            By default, actions are drawn at random from those that any mask allows.
        n_steps: How many steps to play.
        seed: Seeds the environment and the random actions.
        quantile: The share of each dimension's values to leave out at either end, as outliers.
        margin: Room to add at either end, as a share of the measured range.
    """
    quantile = real_number("quantile", quantile, 0.0, 0.49)
    margin = real_number("margin", margin, 0.0)
    n_steps = whole_number("n_steps", n_steps, 1, MAX_STEPS)
    seed = None if seed is None else whole_number("seed", seed, 0)
    if hasattr(env_or_array, "num_envs"):
        raise ValueError("This is a vector environment. Pass a single gymnasium.Env, or its id.")
    if not isinstance(env_or_array, str | gym.Env):
        return _measure(read_numbers("The observations", env_or_array), quantile, margin)
    with using_env(env_or_array) as env:
        flat = FlatSpace(env.observation_space)
        low, high = _measure(_play(env, policy, n_steps, seed), quantile, margin)
    own_low, own_high = flat.declared_bounds()
    low = np.where(np.isfinite(own_low), own_low, low)
    high = np.where(np.isfinite(own_high), own_high, high)
    # With no margin, a value that never left its one finite bound would have no range.
    return widened(low, high, (low >= high) & ~np.isfinite(own_high - own_low))


def _play(env: gym.Env[Any, Any], policy: Any, n_steps: int, seed: int | None) -> Floats:
    """Every observation, an episode's last included."""
    policy = RandomPolicy(env.action_space, seed) if policy is None else policy
    limits: dict[str, Any] = {"budget": Budget(steps=n_steps), "max_steps": n_steps + 1}
    played = play(policy, env, seed=seed, min_episodes=0, keep_steps=True, **limits)
    assert played.steps is not None
    seen, last = played.steps.observations, np.append(played.lengths.cumsum(), n_steps) - 1
    return np.vstack([seen, played.steps.next_observations[np.unique(last)]])


def _measure(points: Floats, quantile: float, margin: float) -> tuple[Floats, Floats]:
    if not points.ndim or not points.size:
        raise ValueError("There are no observations to measure. Pass an array (n, d), or an env.")
    points = points.reshape(len(points), -1)
    if len(bad := np.argwhere(~np.isfinite(points))):
        row, j = bad[0]
        raise ValueError(
            f"dimension {j} of observation {row} is {points[row, j]}, so it has no range. "
            "Fix what produced it, or drop that observation."
        )
    low, high = value_range(points, quantile, margin)
    return widened(low, high, low == high)
