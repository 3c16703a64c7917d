"""Check demonstrations against an environment, and turn their actions into what a table learns."""

import warnings
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tilecode_rl._jit import Floats
from tilecode_rl.demonstrations.names import listed
from tilecode_rl.demonstrations.pairing import Array, Demonstrations
from tilecode_rl.tiling.spaces import FlatSpace

_COUNTABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_ROUNDING = 1e-4  # A bound that was printed to a few digits is still the bound.
_LARGEST = 1e100


class Targets(NamedTuple):
    """Class numbers (n,) among the demonstrated `choices`, or with no choices, values (n, k)."""

    values: Array
    choices: Floats | None


def read_targets(demos: Demonstrations, env: gym.Env[Any, Any]) -> Targets:
    """Refuse demonstrations that cannot have come from `env`."""
    space = env.action_space
    check_action_space(space)
    _check_width("observation", demos.observations, demos.observation_names, env.observation_space)
    if not max(-float(demos.observations.min()), float(demos.observations.max())) < _LARGEST:
        raise ValueError(f"Observations must lie within ±{_LARGEST:g}. Correct or scale them.")
    actions = demos.actions.reshape(len(demos), -1)
    if isinstance(space, spaces.Discrete) and 1 < space.n == actions.shape[1] and _one_hot(actions):
        actions = actions.argmax(axis=1, keepdims=True) + space.start
    _check_width("action", actions, demos.action_names, space)
    outside = ~within(space, actions)
    if outside.any():
        at = int(outside.argmax())
        cure = "clip the actions" if isinstance(space, spaces.Box) else "renumber the actions"
        raise ValueError(
            f"The action {actions[at].squeeze().tolist()} in pair {at} (counting from 0) is "
            f"outside the environment's action space, {space}; {outside.sum():,} of "
            f"{len(demos):,} are. "
            f"Check the environment and the action column (action=, --action), or {cure}."
        )
    _warn_if_misplaced(demos, env.observation_space)
    if isinstance(space, spaces.Box):
        return Targets(actions, None)
    if actions.shape[1] == 1:  # Far quicker than comparing rows.
        values = np.unique(actions)
        return Targets(np.searchsorted(values, actions[:, 0]), values[:, None].astype(np.float64))
    choices, numbers = np.unique(actions, axis=0, return_inverse=True)
    return Targets(numbers.ravel(), choices.astype(np.float64))


def check_action_space(space: Any) -> None:
    if not isinstance(space, (*_COUNTABLE, spaces.Box)):
        raise ValueError(
            f"A clone cannot act in a {type(space).__name__} space. Wrap the environment so that "
            "its actions are Discrete, MultiDiscrete, MultiBinary or Box."
        )


def within(space: Any, rows: Array) -> Array:
    """Whether each flat row lies in the space."""
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        inside = rows >= low - _ROUNDING * np.abs(low)
        inside &= rows <= high + _ROUNDING * np.abs(high)
    else:
        low, high = FlatSpace(space).bounds()
        inside = (low <= rows) & (rows <= high) & (rows % 1 == 0)
    return np.asarray(inside.all(axis=1))


def _warn_if_misplaced(demos: Demonstrations, space: Any) -> None:
    """Swapped columns and other units pass every other check, and give a useless clone."""
    if isinstance(space, spaces.Box) and within(space, demos.observations).mean() < 0.5:
        warnings.warn(
            f"Most of these observations lie outside the environment's space, {space}. Check the "
            f"units and the order of {listed(demos.observation_names)}; observation= "
            "(--observation) reorders them.",
            stacklevel=5,
        )


def _one_hot(actions: Array) -> bool:
    return bool(((actions == 0) | (actions == 1)).all() and (actions.sum(axis=1) == 1).all())


def _check_width(what: str, values: Array, names: tuple[str, ...], space: Any) -> None:
    width = FlatSpace(space).width
    if values.shape[1] != width:
        raise ValueError(
            f"The {what}'s width does not fit the environment: the demonstrations have "
            f"{values.shape[1]} value(s), from {listed(names)}, and its {what} space has {width}. "
            "Check the environment, or name the columns with observation= and action= "
            "(--observation, --action)."
        )
