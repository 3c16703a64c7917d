"""What replay keeps: a row for each observation, in the order in which they came."""

from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, noinline
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import FARTHEST, Tiles
from tilecode_rl.agents.replay.columns import Scaling

# What follows a row's observation. Only the first three have an action.
STEP = 0  # The agent's own step, whose next observation is the next row.
LOGGED = 1  # Another controller's step.
IMITATED = 2  # Another controller's action, with no reward.
LAST = 3  # Nothing, or nothing yet: returns start from this row's value.
TERMINAL = 4

BATCH = 64  # New rows between two replays.
SPARE_ROWS = 3  # The most that one step or one `update` adds.

STATS = np.dtype(
    [
        ("seen", "i8"),  # Transitions with a reward, the logged included.
        ("rows", "i8"),  # In the buffer.
        ("fresh", "i8"),  # Of those, the last ones that have not been replayed.
        ("fit_at", "i8"),  # The count of transitions at which the tiles are fitted anew.
        ("averaged_at", "i8"),
        ("unit", "f8"),  # The return that the table holds as 1. It is 0 until a reward is not.
        ("least_reward", "f8"),  # These two count 0, and no reward that ended an episode.
        ("most_reward", "f8"),
        ("least_final", "f8"),
        ("most_final", "f8"),
        ("error_size", "f8"),  # The recent mean of |δ|, in log values.
        ("imitation_weight", "f8"),  # How firmly logged actions pull. 0 if none were given.
        ("repeats_left", "i8"),  # The further steps for which a random action is repeated.
        ("repeated_dimension", "i8"),  # Counting from 1. 0 is none.
    ]
)


class Buffer(NamedTuple):
    """Arrays with room for the same number of rows."""

    points: Floats  # (row, dimension)
    actions: NDArray[np.float32]  # (row, dimension), as `Columns` numbers or scales them
    rewards: Floats
    kinds: NDArray[np.uint8]
    allowed: NDArray[np.bool_]  # (row, column), with no columns if there are no masks
    tiles: Tiles  # Kept, since tiling costs more than an update. A file leaves them out.


class Replay(NamedTuple):
    """Replay's `learner.state`."""

    stats: NDArray[Any]  # One STATS record.
    buffer: Buffer
    scaling: Scaling
    average: Rows  # The recent mean of `learner.weights`. It is the model's table.
    sums: Rows  # Two rows to work in.
    change: Rows

    def store(self, out: SectionWriter) -> None:
        out.record(self.stats)
        for name in Buffer._fields[:-1]:
            out.array(name, getattr(self.buffer, name)[: self.stats[0]["rows"]])

    def restored(self, saved: SectionReader) -> "Replay":
        """Check all that becomes an index or the length of a loop."""
        saved.record(self.stats)
        stats, scaling = self.stats[0], self.scaling
        whole_number("fresh", stats["fresh"], 0, 4 * BATCH + stats["rows"])
        for name in ("unit", "error_size", "imitation_weight"):
            real_number(name, stats[name], 0.0)
        blanks = zip(Buffer._fields[:-1], list[Any](self.buffer), strict=False)
        arrays = [saved.array(n, x.dtype, (stats["rows"], *x.shape[1:])) for n, x in blanks]
        points, actions, _, kinds, _ = arrays
        least, most = (-1, 1) if scaling.continuous else (0, scaling.high - scaling.low)
        if len(kinds) and not (
            kinds.max() <= TERMINAL
            and kinds[-1] >= IMITATED
            and np.abs(points).max() <= FARTHEST
            and np.all((least <= actions) & (actions <= most))
        ):
            raise ValueError("the buffer holds a step that the spaces do not allow")
        longer = [_resized(array, len(kinds) + SPARE_ROWS) for array in arrays]
        return self._replace(buffer=Buffer._make([*longer, saved.tables.visit(points, SPARE_ROWS)]))


def new_buffer(rows: int, width: int, n_actions: int, n_masked: int, n_active: int) -> Buffer:
    return Buffer(
        np.zeros((rows, width)),
        np.zeros((rows, n_actions), np.float32),
        np.zeros(rows),
        np.full(rows, LAST, np.uint8),
        np.ones((rows, n_masked), np.bool_),
        np.zeros((rows, n_active), np.uint32),
    )


def with_room(state: Replay, needed: int, cap: int) -> Replay:
    """The state with room for more rows. A buffer at its cap drops its oldest quarter."""
    rows = int(state.stats[0]["rows"])
    if rows + needed <= len(state.buffer.kinds):
        return state
    dropped = max(rows // 4, rows + needed - cap) if rows + needed > cap else 0
    size, stats = min(2 * (rows + needed), cap), state.stats.copy()
    stats["rows"] -= dropped
    stats["fresh"] = min(stats[0]["fresh"], stats[0]["rows"])
    buffer = Buffer._make(_resized(array[dropped:rows], size) for array in state.buffer)
    return state._replace(stats=stats, buffer=buffer)


@noinline
def append(learner: Learner, point: Floats, terminal: bool) -> None:
    """Add a row on `next_tiles`, with no action yet. A terminal state repeats the row before."""
    stats, buffer = state_of(learner).stats[0], state_of(learner).buffer
    row = stats.rows
    for j in range(len(point)):
        given = buffer.points[row - 1, j] if terminal else point[j]
        buffer.points[row, j] = min(max(given, -FARTHEST), FARTHEST)
    for t in range(len(learner.next_tiles)):
        buffer.tiles[row, t] = buffer.tiles[row - 1, t] if terminal else learner.next_tiles[t]
    for d in range(buffer.actions.shape[1]):
        buffer.actions[row, d] = 0.0
    for column in range(buffer.allowed.shape[1]):
        buffer.allowed[row, column] = True
    buffer.kinds[row], buffer.rewards[row] = TERMINAL if terminal else LAST, 0.0
    stats.rows += 1
    stats.fresh += 1


@intrinsic
def state_of(typing: Any, learner: Any) -> Any:
    """A packed learner's state, as `Packed(state)` would be: a pointer, and not twenty arrays."""
    at = learner.fields.fields.index("state")

    def point(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.gep_inbounds(builder, arguments[0], 0, at)

    return type(learner)(learner.fields[at])(learner), point


def _resized(array: Any, rows: int) -> Any:
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
