"""Moving what has been learned onto new tiles, and into a new unit of value.

The work is done on copies, in short kernel calls, so Ctrl-C is heard and loses nothing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl._numba.packed import Packed
from tilecode_rl.agents.replay.buffer import IMITATED
from tilecode_rl.agents.replay.heads import MEAN, Heads
from tilecode_rl.agents.replay.rows import Rows, aligned_zeros
from tilecode_rl.agents.replay.state import Replay
from tilecode_rl.agents.replay.steps import MAX_REWARD
from tilecode_rl.agents.replay.tilings import Tilings, fill_starts
from tilecode_rl.agents.replay.update import current_gamma, fill_sums, regress, replay_rows

_WORK = 2**22  # Rows times tilings in one kernel call: about 0.05 s.
_SMALL_REWARDS = 0.15  # The quantile of the rewards' sizes that sets the unit.


def chunks(state: Replay, count: int) -> Iterator[slice]:
    size = max(_WORK * 8 // (len(state.starts) * len(state.sums)), 1)
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def retiled(state: Replay, tilings: Tilings) -> Replay:
    """The same experience, with blank tables on these tilings."""
    buffer, width, n_active = state.buffer, len(state.sums), tilings.coder.n_active
    size = tilings.coder.n_features * width
    if size >= 2**31:
        raise ValueError(f"The table would have {size:,} weights. Use fewer tiles or tilings.")
    new = state._replace(
        counters=state.counters.copy(),
        buffer=buffer._replace(starts=np.zeros((len(buffer.kinds), n_active), np.uint32)),
        tiler=tilings.tiler(width),
        table=aligned_zeros(size),
        average=aligned_zeros(size),
        starts=np.zeros(n_active, np.uint32),
    )
    for part in chunks(new, int(state.counters[0]["rows"])):
        done = part.start + fill_starts(new.tiler, buffer.points[part], new.buffer.starts[part])
        if done < part.stop:
            tilings.indices(buffer.points[done])  # It raises the error that says why.
    return new


def greedy_sums(state: Replay) -> Rows:
    """The averaged table's sums at each row of the buffer."""
    sums = np.empty((state.counters[0]["rows"], len(state.sums)), np.float32)
    for part in chunks(state, len(sums)):
        fill_sums(state.average, state.buffer.starts[part], sums[part])
    return sums


def expanded(held: Floats) -> Floats:
    """Values in the table's unit, from what it holds."""
    return np.where(held >= 0, held, -np.expm1(np.minimum(-held, 600.0).clip(0)))


def change_unit(state: Replay, heads: Heads, sums: Rows, first: int) -> None:
    """Measure the unit on the rows from `first` on, and rewrite `sums` in it.

    It is the return of a run of the smaller rewards. Costs well above it are held as logarithms.
    """
    counters, rows = state.counters[0], slice(first, len(sums))
    sizes = np.abs(state.buffer.rewards[rows][state.buffer.kinds[rows] < IMITATED])
    if sizes.max(initial=0) <= 1 / MAX_REWARD:
        return
    small = max(np.quantile(sizes[sizes > 0], _SMALL_REWARDS), 1e-6 * sizes.mean())
    old, counters["unit"] = counters["unit"], small / max(1 - current_gamma(state), 1e-3)
    if not old:
        return
    ratio, best = old / counters["unit"], heads.best(sums).astype(np.float64)
    before = expanded(best).clip(-1e15, 1e15)
    after = (ratio * before).clip(-1e15, 1e15)
    stretch = ratio * (1 - before.clip(None, 0)) / (1 - after.clip(None, 0))
    counters["error_size"] *= np.median(stretch)
    is_value = np.ones(sums.shape[1], bool)
    is_value[heads.firsts[:-1] + MEAN if heads.continuous else []] = False
    sums[:, is_value] *= stretch.clip(None, 1e15)[:, None]
    sums[:, 0] += np.where(after >= 0, after, -np.log1p(np.abs(after))) - stretch * best


def fit_sums(state: Replay, sums: Rows, rows: Ints, passes: int, rng: np.random.Generator) -> None:
    """Train the table to give these rows of the buffer their sums."""
    packed: Any = Packed(state)
    for count in range(1, passes + 1):
        order = rng.permutation(rows)
        for part in chunks(state, len(order)):
            regress(packed, order[part], sums, 0.8 / count)
    state.average[:] = state.table


def relearn(state: Replay, updates: int) -> None:
    """Replay this many rows. The greedy policy becomes the mean over the last of them."""
    packed: Any = Packed(state)
    for stage in range(-8, 8):
        for part in chunks(state, updates // 16):
            replay_rows(packed, part.stop - part.start)
        if stage >= 0:
            state.average[:] += (state.table - state.average) / np.float32(stage + 1)
    counters = state.counters[0]
    counters["fresh"], counters["averaged_at"] = 0, counters["seen"]
