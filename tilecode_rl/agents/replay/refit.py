"""Replay as the engine's rule, and its work in Python: new tiles, and a new unit of value.

That work is done on copies, in short kernel calls, so Ctrl-C is heard and loses nothing.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, in_python
from tilecode_rl._numba.packed import Packed
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.replay.batches import Replayer
from tilecode_rl.agents.replay.buffer import (
    SPARE_ROWS,
    STATS,
    Replay,
    new_buffer,
    with_room,
)
from tilecode_rl.agents.replay.columns import Columns
from tilecode_rl.agents.replay.devices import Devices
from tilecode_rl.agents.replay.guide import DIRECTIONS
from tilecode_rl.agents.replay.recording import HOOKS, batch_at
from tilecode_rl.agents.replay.survey import is_small_and_certain, survey
from tilecode_rl.agents.replay.tiles import fitted_tiles, table_tiles
from tilecode_rl.agents.replay.update import current_gamma, replay_rows
from tilecode_rl.agents.replay.values import (
    MAX_REWARD,
    compressed,
    expanded,
    in_units,
    returns,
    value_range,
)
from tilecode_rl.tiling.spaces import FlatSpace

FIRST_FIT = 250  # Transitions.
_CHOICES_GROWTH = 2  # Of their count, from one fit of choices' tiles to the next.
FIT_ALPHA = 0.8  # Of the first pass that teaches new tiles.
_FOCUS = 0.7  # The weight of the best tenth of the states, while a guide leads to them.
_FIRST_ROWS = 1024


class ReplayRule(Rule):
    """It explores with the table "online", a recent copy of "replayed". See `batches.py`."""

    hooks, devices = HOOKS, Devices()
    options = ("alpha", "gamma", "first_gamma", "lam", "replay_ratio")
    arrays, trained, dtype, may_diverge = ("online", "replayed"), "online", np.float32, False

    def __init__(self, flat: FlatSpace, columns: Columns, settings: Mapping[str, Any]) -> None:
        self._flat, self.columns, self._settings = flat, columns, settings
        self.replayer = Replayer()

    def new_state(self, tables: Tables) -> Replay:
        columns, stats = self.columns, np.zeros(1, STATS)
        stats[["least", "second_least"]] = MAX_REWARD, MAX_REWARD
        stats[["most", "second_most"]] = -MAX_REWARD, -MAX_REWARD
        stats[["fit_at", "pace", "caution"]] = FIRST_FIT, 1.0, 1.0
        n_masked = columns.width * self._settings["action_masks"]
        sizes = self._flat.width, columns.n_dimensions, n_masked, tables.coder.n_active
        buffer, rows = new_buffer(_FIRST_ROWS, *sizes), np.zeros((2, columns.width), np.float32)
        replayed, average = (tables.arrays[name] for name in ("replayed", "weights"))
        visits, novel = np.zeros_like(average), np.zeros(_FIRST_ROWS, int)
        kept: Any = replayed, average, np.zeros((DIRECTIONS, self._flat.width + 1)), visits, novel
        return Replay(stats, buffer, columns.scaling, *kept, *rows)

    def grow(self, learner: Learner) -> Learner:
        cap = self._settings["buffer_size"]
        return learner._replace(state=with_room(learner.state, SPARE_ROWS + 1, cap))

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return self.devices._asdict()

    def refit(self, learner: Learner, tables: Tables) -> tuple[Learner, Tables] | None:
        """Fit new tiles if they are due, or else hand over a batch if that is full."""
        seen, rows, fit_at = learner.state.stats[0][["seen", "rows", "fit_at"]].item()
        if seen < fit_at:
            if seen >= in_python(batch_at)(learner.state.stats[0]):
                self.replayer.next_batch(learner)
            return None
        self.replayer.wait(learner)
        has_log = learner.state.stats[0]["imitation_weight"] > 0
        first = rows // 2 if seen > 4 * FIRST_FIT and not has_log else 0  # Where it now dwells.
        targets = tables.sums(learner.state.filled.tiles)
        learner = self._surveyed(learner, targets, first)
        # Short steps smooth away what luck had taught, but would blur an imitated policy too.
        alpha = FIT_ALPHA * (1.0 if has_log else learner.state.stats[0]["pace"])
        lesson = targets, np.arange(rows), first, [alpha, alpha / 2]
        learner, tables = self.on_new_tiles(learner, tables, *lesson)
        is_safe = has_log or not self._has_tiled_choices(learner.state)
        relearn(learner, tables, self.devices.relearning * rows if is_safe else 0)
        return learner, tables

    def on_new_tiles(
        self,
        learner: Learner,
        tables: Tables,
        targets: Rows,
        taught: Ints,
        first: int,
        alphas: Iterable[float],
    ) -> tuple[Learner, Tables]:
        """Fit tiles to the rows from `first` on, and teach them the `taught` rows' targets.

        There is a pass for each step size. A tile that no row meets holds the targets' mean.
        """
        state, seed = learner.state, int(learner.counters[0]["random"])
        points, rng = state.filled.points, np.random.default_rng(seed)
        coder, mixing = tables.coder, tables.mixing
        if state.stats[0]["is_exact"]:
            coder, mixing = table_tiles(self._flat, points)
        elif count := self._settings["n_tilings"]:
            fitted = np.arange(first, len(points))
            if state.stats[0]["charge"]:  # The zone is small, so it needs finer tiles.
                best = np.argsort(self.columns.best(targets))[-len(points) // 10 :]
                fitted = np.append(fitted, rng.choice(best, int(_FOCUS * len(fitted))))
            outputs = self.columns.outputs(targets[fitted]) if self.devices.whitening else None
            coder, mixing = fitted_tiles(
                self._flat, points[fitted], outputs, count, seed, self.devices.metric_rounds
            )
        orders = ((rng.permutation(taught), alpha) for alpha in alphas)
        mean, spare_rows = targets[taught].mean(axis=0), len(state.buffer.kinds) - len(points)
        tables, tiles = tables.refit(coder, mixing, points, targets - mean, orders, spare_rows)
        add_everywhere(tables, mean)
        growth = _CHOICES_GROWTH if self._has_tiled_choices(state) else self.devices.growth
        state.stats["fit_at"] = max(growth * state.stats[0]["seen"], FIRST_FIT)
        buffer = state.buffer._replace(tiles=tiles)
        replayed, average = (tables.arrays[name] for name in ("replayed", "weights"))
        replayed[:] = average
        state = state._replace(buffer=buffer, replayed=replayed, average=average).recounted()
        return learner._replace(**tables.learner_fields(), state=state), tables

    def _has_tiled_choices(self, state: Replay) -> bool:
        """Until new steps correct it, a maximum over those feeds on new tiles' errors."""
        return not (self.columns.continuous or state.stats[0]["is_exact"])

    def _surveyed(self, learner: Learner, sums: Rows, first: int) -> Learner:
        """A copy that has surveyed the buffer anew. `sums` are rewritten to mean what they did."""
        old, old_gamma = learner.state.stats[0], current_gamma(learner)
        state = learner.state._replace(
            stats=learner.state.stats.copy(), guide=learner.state.guide.copy()
        )
        learner = learner._replace(counters=learner.counters.copy(), state=state)
        may_be_exact = self._settings["n_tilings"] and not self.columns.continuous
        is_online = may_be_exact and not old["imitation_weight"]
        state.stats["is_exact"] = bool(is_online and is_small_and_certain(state.filled))
        usual = survey(learner, first)
        stats, gamma = state.stats[0], current_gamma(learner)
        if not stats["unit"]:
            return learner
        # The first steps were learned with no origin, so only their policy is kept.
        is_first, best = not old["horizon"], self.columns.best(sums).astype(np.float64)
        before = returns(best, old, old_gamma)
        values = usual.rediscounted(before, old["origin"], old_gamma, gamma)
        after = in_units(np.where(is_first, usual.value(gamma), values), stats, gamma)
        after = after.clip(-1e15, 1e15)
        # What an ending that was misread has taught is dropped.
        lowest, highest = in_python(value_range)(stats, gamma)
        possible = after.clip(lowest, highest)
        is_kept = (np.abs(after - possible) <= highest - lowest) & (not is_first)
        scale = is_kept * old["unit"] / stats["unit"]
        old_top, top = expanded(best), compressed(after)

        def stretched(gaps: Any) -> Floats:
            """Gaps below the best action's log value, which leave the same gaps in the return."""
            lower = after - scale * (old_top - expanded(best - np.abs(gaps)))
            return np.copysign(top - compressed(lower), gaps)

        stats["error_size"] = np.median(stretched(old["error_size"]))
        # Imitated choices are held as advantages, so those stay.
        if not (is_first and old["imitation_weight"] and not self.columns.continuous):
            self.columns.stretch_gaps(sums, stretched)
        sums[:, 0] += compressed(possible) - self.columns.best(sums)
        return learner


def add_everywhere(tables: Tables, sums: Any) -> None:
    """Raise every point's sums by these."""
    for name in tables.arrays:
        tables.matrix(name)[:] += np.float32(sums / tables.coder.n_active)


def relearn(learner: Learner, tables: Tables, updates: int) -> None:
    """Replay this many rows. The greedy policy becomes the mean over the last of them."""
    packed: Any = Packed(learner)
    average, stats = learner.state.average, learner.state.stats[0]
    for stage in range(-8, 8):
        for part in tables.chunks(updates // 16):
            replay_rows(packed, part.stop - part.start)
        if stage >= 0:
            average += (learner.weights - average) / np.float32(stage + 1)
    learner.state.replayed[:] = learner.weights
    stats["fresh"], stats["averaged_at"] = 0, stats["seen"]
