"""An environment's time limit, under whatever wrappers."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from tilecode_rl.envs.simulators.compiled_env import CompiledEnv
from tilecode_rl.envs.simulators.simulator import HasSimulator


def time_limit(env: gym.Env[Any, Any]) -> int | None:
    """The step at which episodes are truncated."""
    layers = layers_of(env)
    limits = [int(layer._max_episode_steps) for layer in layers if isinstance(layer, TimeLimit)]
    if isinstance(layers[-1], CompiledEnv | HasSimulator) and layers[-1].max_episode_steps:
        limits.append(layers[-1].max_episode_steps)
    return min(limits, default=None)


def layers_of(env: gym.Env[Any, Any]) -> list[gym.Env[Any, Any]]:
    """The wrappers from the outside in, and last the environment itself."""
    return [env, *(layers_of(env.env) if isinstance(env, gym.Wrapper) else ())]
