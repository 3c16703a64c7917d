"""Replay as the engine's rule, and its work in Python: new tiles, and a new unit of value.

That work is done on copies, in short kernel calls, so Ctrl-C is heard and loses nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl._numba.packed import Packed
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.replay.buffer import (
    IMITATED,
    SPARE_ROWS,
    STATS,
    Replay,
    new_buffer,
    with_room,
)
from tilecode_rl.agents.replay.columns import MEAN, Columns
from tilecode_rl.agents.replay.update import HOOKS, MAX_REWARD, current_gamma, expanded, replay_rows
from tilecode_rl.tiling.axes import MAX_DIMENSIONS
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fit import fitted_options, sample, whitened_directions
from tilecode_rl.tiling.spaces import FlatSpace

FIRST_FIT = 250  # Transitions. The tiles are fitted again each time that their count doubles.
RELEARNING = 8  # Passes over the buffer after a fit.
_SMALL_REWARDS = 0.15  # The quantile of the rewards' sizes that sets the unit.
_ROWS_A_TILING = 2048
_FIRST_ROWS = 1024


class ReplayRule(Rule):
    """It trains and explores with the table "online". The model's weights are its recent mean."""

    hooks = HOOKS
    options = ("alpha", "gamma", "first_gamma", "lam", "replay_ratio")
    arrays, trained, dtype, may_diverge = ("online",), "online", np.float32, False

    def __init__(self, flat: FlatSpace, columns: Columns, settings: Mapping[str, Any]) -> None:
        self._flat, self.columns, self._settings = flat, columns, settings

    def new_state(self, tables: Tables) -> Replay:
        columns, stats = self.columns, np.zeros(1, STATS)
        stats["fit_at"], n_masked = FIRST_FIT, columns.width * self._settings["action_masks"]
        sizes = self._flat.width, columns.n_dimensions, n_masked, tables.coder.n_active
        buffer, rows = new_buffer(_FIRST_ROWS, *sizes), np.zeros((2, columns.width), np.float32)
        return Replay(stats, buffer, columns.scaling, tables.arrays["weights"], *rows)

    def grow(self, learner: Learner) -> Learner:
        cap = self._settings["buffer_size"]
        return learner._replace(state=with_room(learner.state, SPARE_ROWS + 1, cap))

    def refit(self, learner: Learner, tables: Tables) -> tuple[Learner, Tables] | None:
        seen, rows, fit_at = learner.state.stats[0][["seen", "rows", "fit_at"]].item()
        if seen < fit_at:
            return None
        first = rows // 2 if seen > 4 * FIRST_FIT else 0  # Where the policy now dwells.
        targets = tables.sums(learner.state.buffer.tiles[:rows])
        learner = self.in_new_unit(learner, targets, first)
        learner, tables = self.on_new_tiles(learner, tables, first, targets, np.arange(rows), 2)
        relearn(learner, tables, RELEARNING * rows)
        return learner, tables

    def on_new_tiles(
        self, learner: Learner, tables: Tables, first: int, targets: Rows, rows: Ints, passes: int
    ) -> tuple[Learner, Tables]:
        """Fit tiles to the buffer from `first` on, and teach them the targets of these rows."""
        state, stats, seed = (
            learner.state,
            learner.state.stats[0],
            int(learner.counters[0]["random"]),
        )
        points, rng = state.buffer.points[: stats["rows"]], np.random.default_rng(seed)
        coder, mixing = tables.coder, tables.mixing
        if count := self._settings["n_tilings"]:
            coder, mixing = self._fitted(points[first:], count, seed)
        orders = ((rng.permutation(rows), 0.8 / done) for done in range(1, passes + 1))
        spare_rows = len(state.buffer.kinds) - len(points)
        tables, tiles = tables.refit(coder, mixing, points, targets, orders, spare_rows)
        stats["fit_at"] = max(2 * stats["seen"], FIRST_FIT)
        buffer = state.buffer._replace(tiles=tiles)
        state = state._replace(buffer=buffer, average=tables.arrays["weights"])
        return learner._replace(**tables.learner_fields(), state=state), tables

    def in_new_unit(self, learner: Learner, sums: Rows, first: int) -> Learner:
        """A copy whose unit is measured on the rows from `first` on. `sums` are rewritten in it.

        The unit is the return of a run of the smaller rewards.
        """
        state = learner.state._replace(stats=learner.state.stats.copy())
        learner = learner._replace(counters=learner.counters.copy(), state=state)
        stats, buffer, rows = state.stats[0], state.buffer, slice(first, len(sums))
        sizes = np.abs(buffer.rewards[rows][buffer.kinds[rows] < IMITATED])
        if sizes.max(initial=0) <= 1 / MAX_REWARD:
            return learner
        small = max(np.quantile(sizes[sizes > 0], _SMALL_REWARDS), 1e-6 * sizes.mean())
        old, stats["unit"] = stats["unit"], small / max(1 - current_gamma(learner), 1e-3)
        if not old:
            return learner
        ratio, best = old / stats["unit"], self.columns.best(sums).astype(np.float64)
        before = expanded(best).clip(-1e15, 1e15)
        after = (ratio * before).clip(-1e15, 1e15)
        stretch = ratio * (1 - before.clip(None, 0)) / (1 - after.clip(None, 0))
        stats["error_size"] *= np.median(stretch)
        is_value = np.ones(sums.shape[1], bool)
        is_value[self.columns.firsts[:-1] + MEAN if self.columns.continuous else []] = False
        sums[:, is_value] *= stretch.clip(None, 1e15)[:, None]
        sums[:, 0] += np.where(after >= 0, after, -np.log1p(np.abs(after))) - stretch * best
        return learner

    def _fitted(self, points: Floats, count: int, seed: int) -> tuple[TileCoder, Floats]:
        """`count` tilings. For continuous actions, half of them lie on whitened directions."""
        flat, points, mixing = self._flat, sample(points), np.zeros((self._flat.width, 0))
        if self.columns.continuous and count > 1:
            mixing = whitened_directions(points, flat.discrete, np.random.default_rng(seed))
            mixing = np.ascontiguousarray(mixing[:, : MAX_DIMENSIONS - flat.width])
        if n_mixed := mixing.shape[1]:
            flat = FlatSpace(spaces.Tuple([flat.space, spaces.Box(-np.inf, np.inf, (n_mixed,))]))
        options = fitted_options(np.hstack([points, points @ mixing]), flat, count, seed, n_mixed)
        return TileCoder(**options, hash_size=_ROWS_A_TILING * count), mixing


def relearn(learner: Learner, tables: Tables, updates: int) -> None:
    """Replay this many rows. The greedy policy becomes the mean over the last of them."""
    packed: Any = Packed(learner)
    average, stats = learner.state.average, learner.state.stats[0]
    for stage in range(-8, 8):
        for part in tables.chunks(updates // 16):
            replay_rows(packed, part.stop - part.start)
        if stage >= 0:
            average += (learner.weights - average) / np.float32(stage + 1)
    stats["fresh"], stats["averaged_at"] = 0, stats["seen"]
