"""Everything that the kernels read and write, as a few named tuples of arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._jit import Floats, Ints
from tilecode_rl.tiling.kernel import Grid

# What an update bootstraps from: q(S′, A′), its maximum, its expectation, or v(S′).
TAKEN, GREEDY, EXPECTED, STATE = range(4)
NO_TRACE, REPLACING, CLEARING, ACCUMULATING, DUTCH = range(5)
TRACES = {
    "replacing": REPLACING,
    "clearing": CLEARING,
    "accumulating": ACCUMULATING,
    "dutch": DUTCH,
}
WHOLE_EPISODE = 2**62  # Monte Carlo is n-step learning with this n.

# A kernel returns an action's number, or one of these.
EPISODE_OVER, NEEDS_ROOM, BAD_POINT, BAD_REWARD, DIVERGED = range(-1, -6, -1)

_LINE = np.dtype([("start", "f8"), ("end", "f8"), ("steps", "f8")])
RULE = np.dtype(
    [
        ("target", "i8"),
        ("trace", "i8"),
        ("n_steps", "i8"),
        ("n_actions", "i8"),
        ("gamma", "f8"),
        ("decay", "f8"),  # γλ
        ("cutoff", "f8"),
        ("beta", "f8"),  # 0 unless the rule is differential
        ("alpha", _LINE),
        ("epsilon", _LINE),
    ]
)
TALLY = np.dtype(
    [
        ("steps", "i8"),
        ("episodes", "i8"),
        ("clipped", "i8"),
        ("random", "u8"),  # The state of the generator that chooses actions.
        ("average_reward", "f8"),
        ("error_sum", "f8"),  # Of every step's absolute TD error.
        ("scale", "f8"),  # The largest reward or initial value: divergence is judged by it.
    ]
)
PLACE = np.dtype(
    [
        ("running", "i8"),
        ("action", "i8"),
        ("output", "i8"),  # The action's column of weights.
        ("length", "i8"),
        ("n_live", "i8"),
        ("crowd", "i8"),  # Past this many live traces, those that have died are removed.
        ("n_pending", "i8"),
        ("oldest", "i8"),  # The pending steps form a ring, which starts here.
        ("total_reward", "f8"),
        ("best_value", "f8"),  # The largest value when the action was chosen.
        ("old_value", "f8"),  # True online TD's Q_old.
        ("error", "f8"),  # The latest TD error.
    ]
)
PENDING = np.dtype([("output", "i8"), ("reward", "f8"), ("rewards_since", "f8")])
EPISODE = np.dtype([("total_reward", "f8"), ("length", "i8")])


class Trajectory(NamedTuple):
    """What a learner remembers of the episode that it is in."""

    place: NDArray[Any]  # one PLACE record
    tiles: Ints  # of the current state; this and the next two are `vector_view`s
    next_tiles: Ints
    values: Floats  # of the latest state: one per action, or one in all
    traces: Floats  # with the next two, the sparse set of `td.traces`
    live: NDArray[np.uint32]
    slots: NDArray[np.uint32]
    pending: NDArray[Any]  # PENDING records: steps that await their n-step return
    pending_tiles: Ints  # (pending step, tiling)


class Learner(NamedTuple):
    """A value function, the rule that trains it, and its progress."""

    grid: Grid  # spaced, so that a tile is known by where its row of weights starts
    table: Floats  # the CMAC's weights
    visited: NDArray[np.bool_]  # one per weight, of which a tile marks its first
    rule: NDArray[Any]  # one RULE record
    tally: NDArray[Any]  # one TALLY record
    episodes: NDArray[Any]  # EPISODE records, with room to spare
    point: Floats  # the observation just seen
    path: Trajectory
