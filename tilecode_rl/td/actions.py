"""An agent's finite set of actions, for a Discrete or a Box space."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl.tiling.axes import UNBOUNDED, read_numbers

MAX_ACTIONS = 65_536


def action_set(space: Any, actions: Any) -> NDArray[Any]:
    """The action that each column of weights stands for, (n_actions, *space.shape)."""
    if not isinstance(space, spaces.Discrete | spaces.Box):
        raise ValueError(
            f"An action space of type {type(space).__name__} is not supported. Use Discrete or "
            "Box; a gymnasium.ActionWrapper can number other actions."
        )
    if isinstance(space, spaces.Discrete):
        if actions is None:
            _check_count(int(space.n))
            return np.arange(space.start, space.start + space.n, dtype=space.dtype)
        if np.ndim(actions) == 0:
            raise ValueError(f"The actions are already {space}. Drop actions, or list a subset.")
    elif actions is None or np.isscalar(actions):
        return _evenly_spaced(space, actions)
    return _listed(space, read_numbers("actions", actions))


def _evenly_spaced(space: spaces.Box, count: Any) -> NDArray[Any]:
    low, high = space.low.ravel(), space.high.ravel()
    if not (space.is_bounded() and np.abs([low, high], dtype=float).max() < UNBOUNDED):
        raise ValueError(f"The action space {space} is unbounded. List the values in actions=.")
    default = 5 if low.size == 1 else 3
    count = whole_number("actions, as a count,", default if count is None else count, 2)
    _check_count(count**low.size)
    levels = np.linspace(low, high, count).astype(space.dtype).T
    return np.array(list(itertools.product(*map(np.unique, levels)))).reshape(-1, *space.shape)


def _listed(space: Any, values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim == 1 and math.prod(space.shape) == 1:
        values = values.reshape(-1, *space.shape)
    if values.shape[1:] != space.shape or not len(values):
        raise ValueError(
            f"actions has shape {values.shape}. List one or more actions of shape {space.shape}."
        )
    _check_count(len(values))
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = values.astype(space.dtype)
    for value, action in zip(values, rounded, strict=True):
        if action not in space or not (np.isfinite(value).all() and np.allclose(value, action)):
            raise ValueError(f"actions holds {value}, which is outside {space}. Leave it out.")
    return rounded


def _check_count(count: int) -> None:
    if count > MAX_ACTIONS:
        raise ValueError(
            f"There would be more than {MAX_ACTIONS:,} actions, each with weights of its own. "
            "List the few that matter in actions=."
        )
