"""Everything that the kernels read and write, as a few named tuples of arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.engine.masks import Mask
from tilecode_rl.agents.history import COUNTS
from tilecode_rl.tiling.kernel import Grid

# A kernel's status. PAUSED waits for `Engine.catch_up`, and UNREAD for Python to write the point.
# The later ones are errors.
OK, EPISODE_OVER, PAUSED, UNREAD, BAD_POINT, BAD_REWARD, NO_ACTION, DIVERGED = range(8)
CHOOSE = -1  # In place of a given action: let the policy choose one.

COUNTERS = np.dtype(
    [
        *COUNTS.descr,
        ("clipped", "i8"),
        ("random", "u8"),  # The state of the generator that chooses actions.
        ("error_sum", "f8"),  # Of every step's absolute TD error.
        ("scale", "f8"),  # The largest reward or initial value: divergence is judged by it.
    ]
)
EPISODE = np.dtype(
    [
        ("action", "i8"),  # A row of `Learner.actions`.
        ("output", "i8"),  # The action's column of weights.
        ("running", "i8"),
        ("length", "i8"),
        ("total_reward", "f8"),
        ("best_value", "f8"),  # The largest value when the action was chosen.
        ("error", "f8"),  # The latest TD error.
    ]
)


class Learner(NamedTuple):
    """A value function, its progress, and the episode that it is in."""

    grid: Grid  # spaced, so that a tile is known by where its row of weights starts
    mixer: Any  # what makes the grid's inputs of a point, or None if they are the point
    weights: NDArray[Any]  # flat: the table that the rule trains
    visited: NDArray[np.bool_]  # one per weight, of which a tile marks its first
    options: NDArray[Any]  # one record, of the rule's and the policy's options
    counters: NDArray[Any]  # one COUNTERS record
    constants: Any  # the rule's own, which follow from the spaces and are not saved
    state: Any  # the rule's own, kept from episode to episode
    actions: Floats  # (action, its numbers); a policy that makes its own writes them to row 0
    returns: Floats  # of the finished episodes, with room to spare
    lengths: Ints
    point: Floats  # the observation just seen
    mask: Mask | None
    episode: NDArray[Any]  # one EPISODE record
    tiles: Ints  # of S; this and the next two are `vector_view`s
    next_tiles: Ints  # of S′
    values: NDArray[Any]  # of the latest state, one per column of weights
    episode_state: Any  # the rule's own, of this episode


class NextAction(NamedTuple):
    """What a policy made of a state."""

    action: int
    output: int  # the action's column of weights
    best: float  # the largest value among the allowed actions


class Transition(NamedTuple):
    """A step from `tiles` to `next_tiles`. After a terminal state, `choice` means nothing."""

    reward: float
    terminated: bool
    truncated: bool
    choice: NextAction
