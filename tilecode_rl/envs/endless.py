"""The one rule for cutting a scored episode that nothing else would end."""

from typing import Any

import gymnasium as gym

from tilecode_rl.envs.episodes import ENDLESS_STEPS
from tilecode_rl.envs.limits import time_limit


def episode_limit(env: gym.Env[Any, Any], max_steps: int | None = None) -> int | None:
    """Where to cut an episode: as asked, or else only if the environment has no time limit."""
    return ENDLESS_STEPS if max_steps is None and time_limit(env) is None else max_steps
