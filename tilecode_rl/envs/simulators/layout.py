"""How an environment's spaces lie in flat rows of float64."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

MAX_SIZE = 1000  # numba's longest tuple.


class RowLayout(NamedTuple):
    """All that compiled code depends on in a pair of spaces."""

    observation_size: int
    observation_float32: bool
    whole_bounds: tuple[tuple[int, int], ...]  # Inclusive, one pair an entry; empty for floats.
    action_size: int  # 0 for Discrete.
    action_float32: bool


def layout_of(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> RowLayout:
    """Describe two spaces, or refuse those that compiled code cannot serve."""
    bounds = _whole_bounds(observation_space)
    if not bounds and not _is_float_box(observation_space):
        raise ValueError(
            "observation_space must be a Box (of float32, float64 or integers), Discrete, "
            f"MultiDiscrete or a Tuple of Discretes, not {observation_space!r}."
        )
    discrete = isinstance(action_space, spaces.Discrete)
    if not discrete and not (_is_float_box(action_space) and len(action_space.shape or ()) == 1):
        raise ValueError(
            f"action_space must be Discrete or a 1-D Box of floats, not {action_space!r}."
        )
    observation_size = len(bounds) or math.prod(observation_space.shape or ())
    action_size = 0 if discrete else math.prod(action_space.shape or ())
    if max(observation_size, action_size) > MAX_SIZE:
        raise ValueError(f"An observation or action may hold at most {MAX_SIZE:,} numbers.")
    return RowLayout(
        observation_size,
        observation_space.dtype == np.float32,
        bounds,
        action_size,
        action_space.dtype == np.float32,
    )


def _is_float_box(space: Any) -> bool:
    floats = isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64)
    return floats and space.low.size > 0


def _whole_bounds(space: Any) -> tuple[tuple[int, int], ...]:
    if isinstance(space, spaces.Discrete):
        return ((int(space.start), int(space.start) + int(space.n) - 1),)
    if isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space):
        return tuple(_whole_bounds(part)[0] for part in space)
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.integer):
        low, high = space.low, space.high
    else:
        return ()
    return tuple(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True))
