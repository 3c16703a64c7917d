"""What replay keeps, as kernels read it."""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.replay.buffer import Buffer
from tilecode_rl.agents.replay.heads import Columns
from tilecode_rl.agents.replay.rows import Rows, Starts
from tilecode_rl.tiling.kernel import Grid

COUNTERS = np.dtype(
    [
        ("steps", "i8"),  # Of the environment, for schedules.
        ("seen", "i8"),  # Transitions with a reward, the logged included.
        ("rows", "i8"),  # In the buffer.
        ("fresh", "i8"),  # Of those, the last ones that have not been replayed.
        ("fit_at", "i8"),  # The count of transitions at which the tiles are fitted anew.
        ("averaged_at", "i8"),
        ("random", "u8"),
        ("unit", "f8"),  # The return that the table holds as 1. It is 0 until a reward is not.
        ("least_reward", "f8"),  # These two count 0, and no reward that ended an episode.
        ("most_reward", "f8"),
        ("least_final", "f8"),
        ("most_final", "f8"),
        ("error_size", "f8"),  # The recent mean of |δ|, as the table holds it.
        ("anchor", "f8"),  # How firmly logged actions hold the policy. 0 if none were given.
        ("held", "i8"),  # The further steps for which a random action is repeated.
        ("held_dimension", "i8"),  # Counting from 1. 0 is none.
        ("blocked", "i8"),  # Whether the latest mask left some dimension no action.
    ]
)


class Tiler(NamedTuple):
    """Finds a point's rows. The coder takes the point, and then `point @ mixing`."""

    grid: Grid  # spaced, so that a tile is known by where its row starts
    mixing: Floats
    inputs: Floats  # Room to work.
    tiles: Ints


class Replay(NamedTuple):
    """The buffer, and the weights that learn from it. Tables are flat."""

    options: NDArray[Any]  # The learner's own record.
    counters: NDArray[Any]  # One COUNTERS record.
    columns: Columns
    buffer: Buffer
    tiler: Tiler
    table: Rows  # The weights that learn and explore.
    average: Rows  # Their recent mean, which is the greedy policy.
    starts: Starts  # Room to work, as are the rest.
    allowed: NDArray[np.bool_]
    sums: Rows
    change: Rows

    # `replay.saving` stores all this, together with the coder that gives it its shape.

    def store(self, out: Any) -> None:
        pass

    def restored(self, saved: Any) -> Self:
        return self


@intrinsic
def state_of(typing: Any, learner: Any) -> Any:
    """A packed learner's state, as `Packed(state)` would be: a pointer, and not thirty arrays."""
    at = learner.fields.fields.index("state")

    def point(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.gep_inbounds(builder, arguments[0], 0, at)

    return type(learner)(learner.fields[at])(learner), point
