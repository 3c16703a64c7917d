"""Calling an environment from Python, and reading what it returns."""

import contextlib
import inspect
import random
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.limits import layers_of
from tilecode_rl.envs.simulators.simulator import SimulatedEnv
from tilecode_rl.tiling.spaces import FlatSpace

_SMALL_SEEDS = 2**31
_FIVE_VALUES = (
    "The environment's step must return five values, as in Gymnasium: "
    "return observation, reward, terminated, truncated, info."
)


def reset_env(
    env: gym.Env[Any, Any], seed: int | None = None, options: dict[str, Any] | None = None
) -> tuple[Any, dict[str, Any]]:
    """`env.reset`, with a plain error for an environment of the old Gym's kind."""
    keywords = {} if options is None else {"options": options}
    try:
        result = env.reset(seed=seed and accepted_seed(env, seed), **keywords)
    except (TypeError, gym.error.Error) as error:
        _check_reset_signature(env, error)
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | None)):
        raise ValueError(
            "The environment's reset must return two values, as in Gymnasium: "
            "return observation, {}."
        )
    check_discrete(env.observation_space, result[0], "reset")
    return result[0], result[1] or {}


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Many environments draw from `random` or `np.random`. Seed both, and then put them back."""
    states = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed % _SMALL_SEEDS)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def accepted_seed(env: gym.Env[Any, Any], seed: int) -> int:
    """The seed, or its low 31 bits for a `reset` that might hand it to a narrower generator."""
    if seed < _SMALL_SEEDS:
        return seed
    layers = layers_of(env)
    if isinstance(layers[-1], SimulatedEnv):  # A translation meets its original's episodes.
        layers += layers_of(layers[-1].original)
    origins = (str(getattr(layer.reset, "__module__", "")) for layer in layers)
    takes_any = all(origin.startswith(("gymnasium.", "tilecode_rl.")) for origin in origins)
    return seed if takes_any else seed % _SMALL_SEEDS


def step_env(env: gym.Env[Any, Any], action: Any) -> tuple[Any, float, bool, bool, Any]:
    """`env.step`, with a plain error for an environment of the old Gym's kind."""
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except (ValueError, gym.error.Error) as error:
        check_step_error(error)
        raise
    if type(observation) is np.ndarray:
        check_discrete(env.observation_space, observation, "step")
    return observation, read_reward(reward), bool(terminated), bool(truncated), info


def check_step_error(error: Exception) -> None:
    """Raise a plainer error, if this one comes from unpacking what `step` returned."""
    if any(words in str(error) for words in ("unpack (expected 5", "a four or five element")):
        raise ValueError(_FIVE_VALUES) from error


def check_discrete(space: gym.Space[Any], observation: Any, method: str) -> None:
    """Refuse a Discrete state in an array, which would pass for a batch."""
    if isinstance(space, gym.spaces.Discrete) and np.ndim(observation):
        raise ValueError(
            f"The environment's {method} returned {observation!r:.60} for the space {space}. "
            "Return a plain number, as in int(state[0])."
        )


def read_reward(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError):
        raise ValueError(f"The reward must be one number, not {reward!r:.80}.") from None


def single_point(space: FlatSpace, observation: Any) -> Floats:
    """Flatten one observation, and refuse a batch."""
    point = space.flatten(observation)
    if point.ndim != 1:
        raise ValueError(
            f"This is a batch of {point.size // space.width} observations. Pass one at a time."
        )
    return point


def find_mask(env: gym.Env[Any, Any], info: Any, observation: Any = None) -> Any:
    """The first of `info["action_mask"]`, `action_masks()` and `observation["action_mask"]`."""
    if isinstance(info, dict) and (mask := info.get("action_mask")) is not None:
        return mask
    if env.has_wrapper_attr("action_masks"):
        return env.get_wrapper_attr("action_masks")()
    return observation.get("action_mask") if isinstance(observation, dict) else None


def _check_reset_signature(env: gym.Env[Any, Any], error: Exception) -> None:
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0, options=None)
    except TypeError:
        raise ValueError(
            "The environment's reset must take seed and options, as in Gymnasium: "
            "def reset(self, *, seed=None, options=None)."
        ) from error
