"""What replay keeps: a row for each observation, in the order in which they came."""

from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline, kernel, noinline
from tilecode_rl._numba.packed import Packed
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

SPARE_ROWS = 3  # The most that one step or one `update` adds.
MAX_ROWS = 10**7  # Of the agent's own, and again of logs.
COUNTED = 16  # The tilings in which visits are counted.

STATS = np.dtype(
    [
        ("seen", "i8"),  # Transitions with a reward, the logged included.
        ("rows", "i8"),  # In the buffer.
        ("fresh", "i8"),  # Of those, the last ones that have not been replayed.
        ("fit_at", "i8"),  # The count of transitions at which the tiles are fitted anew.
        ("averaged_at", "i8"),  # That at the latest batch.
        ("n_novel", "i8"),  # See `Replay.novel`.
        ("next_novel", "i8"),  # The one of them that was replayed last.
        ("least", "f8"),  # Of all rewards.
        ("second_least", "f8"),
        ("second_most", "f8"),
        ("most", "f8"),
        ("terminates", "i8"),  # Whether any episode has.
        ("error_size", "f8"),  # The recent mean of |δ|, in log values.
        ("batch_error", "f8"),  # That of the latest batch's new steps, in the rewards' units.
        ("repeats_left", "i8"),  # The further steps for which a random action is repeated.
        ("repeated_dimension", "i8"),  # Counting from 1. 0 is none.
        # `survey.py` measures these.
        ("origin", "f8"),  # The reward whose endless run the table holds as 0.
        ("unit", "f8"),  # The gain on that which it holds as 1. It is 0 while rewards are all 0.
        ("horizon", "f8"),
        ("clock", "i8"),  # The length at which episodes end by time, or 0.
        ("sees_clock", "i8"),  # Whether the observation tells that they are about to.
        ("pace", "f8"),  # The factor on alpha, which is below 1 where rewards are mostly luck.
        ("is_exact", "i8"),  # Whether the task is small and certain enough for a plain table.
        ("caution", "f8"),  # The factor on exploration.
        ("bonus", "f8"),  # For a state that is wholly new, in the table's unit.
        ("charge", "f8"),  # For a step that is farthest from the rewards. See `guide.py`.
        # And `logs.py` these.
        ("imitation_weight", "f8"),  # How firmly logged actions pull. 0 if none were given.
        ("log_spread", "f8"),  # How much they vary, as a share of the usual exploration.
        ("logged_at", "i8"),  # The count of transitions after the latest log.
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
    replayed: Rows  # The table that replay trains. `learner.weights`, which acts, lags behind it.
    average: Rows  # Its recent mean. This is the model's table.
    guide: Floats  # See `guide.py`.
    visits: Rows  # Like the table: the buffer's own steps with each choice, or for a Box in V.
    novel: Ints  # The first `n_novel` are the rows that made such a count 1.
    sums: Rows  # Two rows to work in.
    change: Rows

    @property
    def filled(self) -> Buffer:
        return Buffer._make(array[: self.stats[0]["rows"]] for array in self.buffer)

    def recounted(self) -> "Replay":
        """With `visits` and `novel` as the buffer gives them. A file leaves them out."""
        visits, novel = (
            np.zeros(len(self.average), np.float32),
            np.zeros_like(self.buffer.kinds, int),
        )
        state = self._replace(visits=visits, novel=novel)
        packed: Any = Packed(state)
        _count_visits(packed)
        return state

    def store(self, out: SectionWriter) -> None:
        out.record(self.stats)
        out.part(self.guide)
        for name in Buffer._fields[:-1]:
            out.array(name, getattr(self.filled, name))

    def restored(self, saved: SectionReader) -> "Replay":
        """Check all that becomes an index or the length of a loop."""
        saved.record(self.stats)
        saved.part(self.guide)
        stats, scaling = self.stats[0], self.scaling
        stats["fresh"] = min(whole_number("fresh", stats["fresh"], 0), stats["rows"])
        whole_number("averaged_at", stats["averaged_at"], 0, stats["seen"])
        for name in (
            "unit",
            "error_size",
            "horizon",
            "caution",
            "charge",
            "imitation_weight",
            "log_spread",
        ):
            real_number(name, stats[name], 0.0)
        real_number("pace", stats["pace"], 1e-6, 1.0)
        blanks = zip(Buffer._fields[:-1], list[Any](self.buffer), strict=False)
        arrays = [saved.array(n, x.dtype, (stats["rows"], *x.shape[1:])) for n, x in blanks]
        points, actions, _, kinds, _ = arrays
        least, most = (-1, 1) if scaling.continuous else (0, np.diff(scaling.firsts) - 1)
        if len(kinds) and not (
            kinds.max() <= TERMINAL
            and kinds[-1] >= IMITATED
            and np.abs(points).max() <= FARTHEST
            and np.all((least <= actions) & (actions <= most))
        ):
            raise ValueError("the buffer holds a step that the spaces do not allow")
        longer = [_resized(array, len(kinds) + SPARE_ROWS) for array in arrays]
        buffer = Buffer._make([*longer, saved.tables.visit(points, SPARE_ROWS)])
        return self._replace(buffer=buffer).recounted()


def new_buffer(rows: int, width: int, n_actions: int, n_masked: int, n_active: int) -> Buffer:
    return Buffer(
        np.zeros((rows, width)),
        np.zeros((rows, n_actions), np.float32),
        np.zeros(rows),
        np.full(rows, LAST, np.uint8),
        np.ones((rows, n_masked), np.bool_),
        np.zeros((rows, n_active), np.uint32),
    )


def is_logged(kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which rows came from a log: its steps, and where they led."""
    return (kinds == LOGGED) | (kinds == IMITATED) | (np.roll(kinds, 1) == LOGGED)


def with_room(state: Replay, needed: int, cap: int) -> Replay:
    """The state with room for more rows. At `cap` of the agent's own, their oldest quarter goes."""
    rows = int(state.stats[0]["rows"])
    if rows + needed <= len(state.buffer.kinds):
        return state
    own = np.flatnonzero(~is_logged(state.filled.kinds))
    is_full = len(own) + SPARE_ROWS >= cap
    kept: Any = np.delete(np.arange(rows), own[: is_full * len(own) // 4])
    room = max(needed, min(rows + needed, cap - len(own) + rows - len(kept)))
    stats = state.stats.copy()
    stats["rows"], stats["fresh"] = len(kept), min(stats[0]["fresh"], len(kept))
    kept = kept if is_full else slice(rows)  # A slice is not copied twice.
    buffer = Buffer._make(_resized(array[kept], stats[0]["rows"] + room) for array in state.buffer)
    state = state._replace(stats=stats, buffer=buffer)
    return state.recounted()


@noinline
def append(learner: Learner, point: Floats, terminal: bool) -> None:
    """Add a row on `next_tiles`, with no action yet. A terminal state repeats the row before."""
    state = state_of(learner)
    stats, buffer = state.stats[0], state.buffer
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


@inline
def count_visit(state: Replay, row: int) -> None:
    """Count one of the agent's own steps, once."""
    stats, scaling, is_novel = state.stats[0], state.scaling, False
    for d in range(1 if scaling.continuous else state.buffer.actions.shape[1]):
        column = 0 if scaling.continuous else scaling.firsts[d] + int(state.buffer.actions[row, d])
        for tile in state.buffer.tiles[row, :COUNTED]:
            is_novel |= state.visits[tile + column] == 0
            state.visits[tile + column] += 1
    state.novel[stats.n_novel] = row
    stats.n_novel += is_novel


@kernel
def _count_visits(state: Replay) -> None:
    state.stats[0].n_novel = 0
    for row in range(state.stats[0].rows):
        if state.buffer.kinds[row] == STEP:
            count_visit(state, row)


@inline
def is_terminal(state: Replay, row: int) -> bool:
    """Whether nothing follows a row that has no action. The clock's endings ignore their flags."""
    stats, kinds = state.stats[0], state.buffer.kinds
    first = row - stats.clock
    if stats.clock and first >= 0 and (first == 0 or kinds[first - 1] >= IMITATED):
        while first < row and kinds[first] < IMITATED:
            first += 1
        if first == row:
            return stats.sees_clock != 0
    return kinds[row] == TERMINAL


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
