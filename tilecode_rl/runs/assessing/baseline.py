"""The controller that the user already has."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl.envs.policies import Player
from tilecode_rl.envs.registry import import_from_here
from tilecode_rl.envs.stepping import find_mask, reset_env
from tilecode_rl.runs.loading import load_policy


class Baseline:
    """Calls it, and names it as the cause if it fails or gives something that is no action.

    Args:
        given: A function of the observation, anything with `predict`, a saved model's path, or
            "module:name" for one of those or for its class.
        role: What errors call it.
    """

    def __init__(self, given: Any, action_space: gym.Space[Any], role: str = "baseline") -> None:
        self._player, self._space, self._role = Player(find_policy(given)), action_space, role
        self.uses_action_masks = self._player.takes_masks

    def check(self, env: gym.Env[Any, Any], seed: int) -> None:
        """Ask it for one action, which is not taken."""
        observation, info = reset_env(env, seed)
        self.reset()
        self(observation, find_mask(env, info, observation) if self.uses_action_masks else None)

    def reset(self) -> None:
        try:
            self._player.begin()
        except Exception as error:
            raise ValueError(
                f"The {self._role}'s reset() raised {error!r:.200}. Mend it."
            ) from error

    def __call__(self, observation: Any, action_masks: Any = None) -> Any:
        try:
            action = self._player.act(observation, action_masks)
        except Exception as error:
            raise ValueError(
                f"The {self._role} raised {error!r:.200} on the observation "
                f"{observation!r:.200}. It must map one observation to one action."
            ) from error
        return self._as_action(action)

    def _as_action(self, action: Any) -> Any:
        """A bare number will do for a vector of one, and a Box's bounds are the plant's to keep."""
        space: Any = self._space
        if space.shape is None:  # A Dict or a Tuple, whose parts are checked as they are recorded.
            return action
        try:
            values = np.asarray(action, np.float64)
        except (TypeError, ValueError):
            values = np.full(space.shape, np.nan)
        if values.squeeze().shape != np.empty(space.shape).squeeze().shape:
            raise ValueError(
                f"The {self._role} returned an action of shape {values.shape}, but {space} "
                f"needs shape {space.shape}. Return one action."
            )
        if np.isfinite(values).all():
            if isinstance(space, gym.spaces.Box):
                is_ready = isinstance(action, np.ndarray) and action.shape == space.shape
                return action if is_ready else values.reshape(space.shape).astype(space.dtype)
            whole = values.reshape(space.shape).astype(space.dtype)
            if np.array_equal(whole.ravel(), values.ravel()) and whole in space:
                return whole[()]
        raise ValueError(
            f"The {self._role} returned {action!r:.80}, which is no action of {space}."
        )


def is_import(name: str) -> bool:
    """Whether this is "module:name", and not a path."""
    _, colon, attribute = name.rpartition(":")
    return bool(colon) and attribute.isidentifier() and not os.path.exists(name)  # noqa: PTH110


def find_policy(given: Any) -> Any:
    """Open a saved model's path, or import "module:name". Anything else is passed on."""
    if not isinstance(given, str | os.PathLike):
        return given
    name = os.fspath(given)
    if not is_import(name):
        return load_policy(name)
    module, _, attribute = name.rpartition(":")
    found = getattr(import_from_here(module), attribute, None)
    if found is None:
        raise ValueError(f"The module {module} has no {attribute}. Name the policy as module:name.")
    try:
        return found() if isinstance(found, type) else found
    except TypeError as error:
        raise ValueError(
            f"The policy {name} is a class that needs arguments ({error}). Name an instance."
        ) from None
