"""The buffer: a row for each observation, in the order in which they came."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats

# What follows a row's observation. Only the first three have an action.
STEP = 0  # The agent's own step, whose next observation is the next row.
LOGGED = 1  # Another controller's step.
IMITATED = 2  # Another controller's action, with no reward.
LAST = 3  # Nothing, or nothing yet: returns start from this row's value.
TERMINAL = 4


class Buffer(NamedTuple):
    """Arrays with room for the same number of rows."""

    points: Floats  # (row, dimension)
    actions: NDArray[np.float32]  # (row, dimension), as `Heads` numbers or scales them
    rewards: Floats
    kinds: NDArray[np.uint8]
    allowed: NDArray[np.bool_]  # (row, column), with no columns if there are no masks
    starts: NDArray[np.uint32]  # (row, tiling). Kept, since tiling costs more than an update.


def new_buffer(rows: int, width: int, n_actions: int, n_masked: int) -> Buffer:
    """An empty buffer, for no tilings yet."""
    return Buffer(
        np.zeros((rows, width)),
        np.zeros((rows, n_actions), np.float32),
        np.zeros(rows),
        np.full(rows, LAST, np.uint8),
        np.ones((rows, n_masked), np.bool_),
        np.zeros((rows, 0), np.uint32),
    )


def resized(buffer: Buffer, kept: slice, rows: int) -> Buffer:
    """A buffer with room for `rows`, that starts with the kept ones."""

    def moved(array: NDArray[Any]) -> NDArray[Any]:
        part, result = array[kept], np.zeros((rows, *array.shape[1:]), array.dtype)
        result[: len(part)] = part
        return result

    return Buffer._make(moved(array) for array in list[Any](buffer))
