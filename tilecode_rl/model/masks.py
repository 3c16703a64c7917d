"""Action masks. As in sb3-contrib, one has a flag for each choice of each dimension in turn."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline

NOTHING_ALLOWED = (
    "The action mask allows none of the agent's actions. Allow one, or terminate there."
)


class ActionMask(NamedTuple):
    """A mask as a head's compiled code reads it."""

    flags: Floats  # Empty if every action is allowed.
    shifts: Ints  # Value v of dimension d has flag `v + shifts[d]`.


@inline
def allows(mask: ActionMask, values: Floats, choice: int, first: int) -> bool:
    """Whether a row of `values` is allowed, as the action's dimensions from `first` on."""
    allowed = True
    if len(mask.flags):
        for k in range(values.shape[1]):
            allowed &= mask.flags[np.int64(values[choice, k]) + mask.shifts[first + k]] != 0.0
    return allowed


def choices_of(space: Any) -> tuple[Ints, Ints]:
    """Each dimension's first value, and its number of values."""
    if isinstance(space, spaces.Box):
        raise ValueError("A Box of actions has no mask. Leave out action_masks.")
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(math.prod(space.shape), np.int64), np.full(math.prod(space.shape), 2)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)


def mask_size_of(space: Any) -> int:
    return int(choices_of(space)[1].sum())


def mask_to_obey(obs: Any, given: Any, is_needed: bool) -> Any:
    """The one given, or else the observation's. What learned with masks never acts without one."""
    if given is not None or not is_needed:
        return given
    if isinstance(obs, Mapping) and "action_mask" in obs:
        return obs["action_mask"]
    raise ValueError("This agent obeys action masks. Pass the state's as action_masks=.")


def masks_for(space: Any, mask: Any, batch: tuple[int, ...]) -> NDArray[np.bool_]:
    """A checked mask for each of a batch of observations, (*batch, size)."""
    size = mask_size_of(space)
    flags = read_mask(mask, size)
    if flags.size != size and flags.shape[:-1] != batch:
        raise ValueError("There must be one action mask, or one for each observation.")
    return np.full((*batch, size), flags.ravel() if flags.size == size else flags)


def first_allowed(space: Any, masks: NDArray[np.bool_]) -> Ints:
    """The flat actions that take each dimension's first allowed value."""
    firsts, counts = choices_of(space)
    parts = np.split(masks, np.cumsum(counts)[:-1], axis=-1)
    if not all(part.any(axis=-1).all() for part in parts):
        raise ValueError(NOTHING_ALLOWED)
    return firsts + np.stack([part.argmax(axis=-1) for part in parts], axis=-1)


def read_mask(mask: Any, size: int) -> NDArray[np.bool_]:
    """Check one mask, or a batch: (..., size). A tuple of masks, one a dimension, is joined."""
    try:
        joined = isinstance(mask, tuple) and np.ndim(mask[0])
        values = np.asarray(np.concatenate(mask, axis=-1) if joined else mask, np.float64)
    except (TypeError, ValueError, IndexError):
        values = np.array(np.nan)
    if not ((values == 0) | (values == 1)).all():
        raise ValueError(f"An action mask holds only 0 and 1, or booleans, not {mask!r:.80}.")
    if values.shape[-1:] != (size,):
        raise ValueError(
            f"The action mask has shape {values.shape}, but its length must be {size}. "
            "Give one entry for each action."
        )
    return values != 0
