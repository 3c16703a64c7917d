"""Turn demonstrated actions into what a table learns."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.episodes import Array

_COUNTABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Targets(NamedTuple):
    """Class numbers (n,) among the demonstrated `choices`, or with no choices, values (n, k)."""

    values: Array
    choices: Floats | None


def read_targets(actions: Array, space: Any) -> Targets:
    """The targets for flat actions (n, k) that lie in `space`."""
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
