"""Keeping the best policy seen during training."""

import math
import sys

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.backend import Backend
from tilecode_rl.agents.callbacks import Callback
from tilecode_rl.agents.engine.engine import Engine
from tilecode_rl.agents.engine.saving import read_tiles, restore_tables, store_tables
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.envs.episodes import ENDLESS_STEPS
from tilecode_rl.storage import Saved

LOWEST = -sys.float_info.max  # Finite, so that JSON can hold it.


class BestCheckpoint(Callback):
    """Scores the weights at fixed counts of steps, and copies them when they are the best yet."""

    def __init__(self, engine: Engine, backend: Backend, seed: int) -> None:
        self._engine, self._backend, self._seed = engine, backend, seed
        self._history = engine.history
        self.best: Tables | None = None
        self.score = LOWEST
        self.checked_at = 0
        self.first_episode = 0  # Earlier ones were of another task.
        self._is_stale = False  # Whether the copy is known to be for another task.
        self.latest_wins: bool | None = False  # None: they have not been compared yet.

    def acting_tables(self) -> Tables:
        """The copy, or the latest weights if they do better. Scoring changes no training."""
        if self.best and self.latest_wins is None:
            score = self._score_latest()
            self.latest_wins = self._is_stale if score is None else score > self.score
        return self.best if self.best and not self.latest_wins else self._engine.tables

    def after_training(self) -> None:
        """Have `acting_tables` consider the steps since the last scoring."""
        is_new = self._history.steps > self.checked_at or self.score == LOWEST
        self.latest_wins = None if is_new and not self._engine.diverged else False

    def due(self) -> tuple[float, float]:
        """A check stays due until it is made, so that an interrupted one is made again."""
        interval = self._engine.settings["keep_best_steps"]
        return -(-max(self._history.steps, self.checked_at + 1) // interval) * interval, math.inf

    def after_chunk(self) -> None:
        self.latest_wins = bool(self.latest_wins)  # Nobody compares them during training.
        if self._history.steps < self.due()[0]:
            return
        # The later of two equal policies has had more training, so it wins.
        if (score := self._score_latest()) is not None and score >= self.score:
            self.best, self.score = self._engine.tables.copy_model(), score
            self._is_stale = False
        self.checked_at, self.latest_wins = self._history.steps, False

    def rescore(self, *, is_resumed: bool = False) -> None:
        """The task may be another one now. Without a simulator, the copy loses its score.

        A resumed run is probably on the same task, so there it acts until the latest has a score.
        """
        self._is_stale = not is_resumed
        if self.best:
            returns = self._play(self.best)
            self.score = LOWEST if returns is None else float(returns.mean())
        self.first_episode = self._history.episodes

    def discard(self) -> None:
        self.best, self.score = None, LOWEST

    def store(self, saved: Saved) -> None:
        self.acting_tables()
        saved.header["checked_at"] = self.checked_at
        if self.best:
            saved.header.update(best_score=self.score, latest_wins=bool(self.latest_wins))
            store_tables(saved, self.best, "best_")

    def restore(self, saved: Saved) -> None:
        header, engine = saved.header, self._engine
        self.checked_at = whole_number("checked_at", header["checked_at"], 0, self._history.steps)
        if "best_score" in header:
            form = engine.tables.form._replace(names=())
            self.best = Tables(form, *read_tiles(saved, engine.width, "best_"))
            restore_tables(saved, self.best, "best_")
            self.score = real_number("best_score", header["best_score"])
            self.latest_wins = bool(header.get("latest_wins"))

    def _play(self, tables: Tables) -> Floats | None:
        steps, count = (self._engine.settings[f"keep_best_{x}"] for x in ("steps", "episodes"))
        if (simulator := self._backend.for_scoring()) is None:
            return None
        limit = min(simulator.time_limit or ENDLESS_STEPS, self._engine.step_limit)
        if limit > ENDLESS_STEPS:  # However distant, scoring takes a bounded share of training.
            limit = min(limit, max(1000, 2 * steps // count))
        return self._backend.play(tables.model, count, self._seed, limit)

    def _score_latest(self) -> float | None:
        """Greedy episodes, or without a simulator the latest training episodes."""
        engine, count = self._engine, self._engine.settings["keep_best_episodes"]
        if (returns := self._play(engine.tables)) is None:
            returns = self._history.returns[self.first_episode :][-count:]
        return float(returns.mean()) if len(returns) == count else None
