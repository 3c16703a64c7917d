"""The score that commands report."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.endless import episode_limit
from tilecode_rl.envs.play import MAX_EPISODES, rollout


class Score(NamedTuple):
    """Greedy episodes on the real environment."""

    returns: Floats
    lengths: Ints
    n_cut: int  # The episodes that ended only because the environment has no time limit.


def score_policy(
    policy: Any,
    env: gym.Env[Any, Any],
    n_episodes: int,
    seed: int,
    max_steps: int | None,
    options: Mapping[str, Any] | None = None,
) -> Score:
    """Play the episodes that `evaluate` would."""
    n_episodes = whole_number("The number of episodes", n_episodes, 1, MAX_EPISODES)
    limit = episode_limit(env, max_steps)
    returns, lengths, n_cut = np.zeros(n_episodes), np.zeros(n_episodes, np.int64), 0
    for step in rollout(
        policy, env, n_episodes=n_episodes, seed=seed, max_steps=limit, options=options
    ):
        returns[step.episode] += step.reward
        lengths[step.episode] += 1
        n_cut += lengths[step.episode] == limit and max_steps is None
    return Score(returns, lengths, int(n_cut))
