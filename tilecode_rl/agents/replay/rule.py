"""Replay as an update rule: its arrays, and the work that Python does between steps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecode_rl.agents.learner import Learner
from tilecode_rl.agents.replay import refitting
from tilecode_rl.agents.replay.buffer import new_buffer, resized
from tilecode_rl.agents.replay.heads import Heads
from tilecode_rl.agents.replay.state import COUNTERS, Replay
from tilecode_rl.agents.replay.steps import HOOKS, SPARE_ROWS
from tilecode_rl.agents.replay.tilings import Tilings
from tilecode_rl.agents.replay.update import PATIENCE
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.tiling.spaces import FlatSpace

if TYPE_CHECKING:
    from tilecode_rl.agents.engine import Engine

FIRST_FIT = 250  # Transitions. The tiles are fitted again each time that their count doubles.
RELEARNING = 8  # Passes over the buffer after a fit.
_FIRST_ROWS = 1024


class ReplayRule(Rule):
    """Owns the fitted tilings. The engine's own coder only checks each observation."""

    hooks = HOOKS
    options = ("alpha", "gamma", "first_gamma", "lam", "replay_ratio")

    def __init__(
        self, flat: FlatSpace, heads: Heads, tilings: Tilings, settings: Mapping[str, Any]
    ) -> None:
        self.flat, self.heads, self.tilings, self._settings = flat, heads, tilings, settings

    def blank(self, options: Any, seed: int) -> Replay:
        """The state before any experience."""
        heads, counters = self.heads, np.zeros(1, COUNTERS)
        counters["random"], counters["fit_at"] = seed, FIRST_FIT
        n_masked = heads.width if self._settings["action_masks"] else 0
        sums, change = np.zeros((2, heads.width), np.float32)
        missing: Any = None  # `retiled` makes them.
        state = Replay(
            options,
            counters,
            heads.columns,
            new_buffer(_FIRST_ROWS, self.flat.width, len(heads), n_masked),
            tiler=missing,
            table=missing,
            average=missing,
            starts=missing,
            allowed=np.ones(n_masked, np.bool_),
            sums=sums,
            change=change,
        )
        return refitting.retiled(state, self.tilings)

    def n_outputs(self, n_actions: int) -> int:
        return 1

    def make_room(self, engine: "Engine", learner: Learner) -> Learner:
        state = self.with_room(learner.state, SPARE_ROWS + 1)
        counters = state.counters[0]
        if counters["seen"] < counters["fit_at"]:
            return learner._replace(state=state)
        # The newer half shows where the policy now dwells.
        first = counters["rows"] // 2 if counters["seen"] > 4 * FIRST_FIT else 0
        sums = refitting.greedy_sums(state)
        tilings = self.fitted(state, first)
        state = refitting.retiled(state, tilings)
        refitting.change_unit(state, self.heads, sums, first)
        rng = np.random.default_rng(counters["random"])
        refitting.fit_sums(state, sums, np.arange(len(sums)), 2, rng)
        refitting.relearn(state, RELEARNING * len(sums))
        state.counters["fit_at"] = max(2 * counters["seen"], FIRST_FIT)
        self.adopt(engine, state, tilings)
        return engine.learner

    def adopt(self, engine: "Engine", state: Replay, tilings: Tilings) -> None:
        """Go on with this state, which lies on these tilings."""
        try:
            engine.adopt(engine.learner._replace(state=state))
        finally:  # Even after Ctrl-C, the two must match.
            if engine.learner.state is state:
                self.tilings = tilings

    def fitted(self, state: Replay, first: int) -> Tilings:
        """Tilings for the buffer's rows from `first` on, unless the user gave a coder."""
        if (count := self._settings["n_tilings"]) is None:
            return self.tilings
        counters = state.counters[0]
        points = state.buffer.points[first : counters["rows"]]
        seed = int(counters["random"])
        return Tilings.fitted(points, self.flat, count, self.heads.continuous, seed)

    def with_room(self, state: Replay, needed: int) -> Replay:
        """The state with room for more rows. A buffer at its cap drops its oldest quarter."""
        rows, cap = int(state.counters[0]["rows"]), self._settings["buffer_size"]
        if rows + needed <= len(state.buffer.kinds):
            return state
        dropped = max(rows // 4, rows + needed - cap) if rows + needed > cap else 0
        size, counters = min(2 * (rows + needed), cap), state.counters.copy()
        counters["rows"] -= dropped
        counters["fresh"] = min(counters[0]["fresh"], counters[0]["rows"])
        buffer = resized(state.buffer, slice(dropped, rows), size)
        return state._replace(counters=counters, buffer=buffer)

    def metrics(self, engine: "Engine") -> dict[str, float]:
        state = engine.learner.state
        return {
            "train/learning_rate": current(state, "alpha"),
            "rollout/exploration_rate": current(state, "epsilon"),
            "train/tiles_visited": float(visited(state).mean()),
            "train/buffer_rows": float(state.counters[0]["rows"]),
        }


def current(state: Replay, name: str) -> float:
    """The present value of `alpha`, `epsilon` or `noise`."""
    line, counters = state.options[0][name], state.counters[0]
    decay = np.sqrt(PATIENCE / max(counters["seen"], PATIENCE))
    if name == "noise":
        return float(line * np.sqrt(decay))
    if line["start"] != line["end"]:
        return float(np.interp(counters["steps"], [0, line["steps"]], [line["start"], line["end"]]))
    return float(line["end"] * decay)


def visited(state: Replay) -> Any:
    """Whether training has met each tile."""
    return state.average.reshape(-1, len(state.sums)).any(axis=1)
