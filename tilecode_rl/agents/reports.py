"""Watching a run: TensorBoard curves, and a progress bar."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from tilecode_rl._checks import significant
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import UNLIMITED

if TYPE_CHECKING:
    from tilecode_rl.event_log import EventLog

RECENT = 100  # Episodes in a rolling mean, as in Stable-Baselines3.


class Curves:
    """Logs a run, thinned: each time its steps grow by an eighth, and now and then by the clock."""

    def __init__(self, engine: Engine, log: "EventLog") -> None:
        self._engine, self._log = engine, log
        self._first_step, self._began = engine.steps, time.perf_counter()
        self._mark()

    def due(self) -> tuple[float, float]:
        return self._step + max(1000, self._step // 8), math.inf

    def __call__(self) -> None:
        pause = max(0.05, (self._time - self._began) / 200)
        if self._engine.steps >= self.due()[0] or time.perf_counter() - self._time >= pause:
            self.write()

    def write(self) -> None:
        """Log the steps since the last entry, if there are any."""
        engine, counters = self._engine, self._engine.counters
        if engine.steps == self._step:
            return
        values = {
            "time/fps": (engine.steps - self._first_step) / (time.perf_counter() - self._began),
            "train/td_error": (counters["error_sum"] - self._error_sum)
            / (engine.steps - self._step),
            "train/tiles_visited": engine.visited_share,
            "train/learning_rate": engine.current("alpha"),
        }
        if "epsilon" in engine.settings:
            values["rollout/exploration_rate"] = engine.current("epsilon")
        values |= engine.rule.metrics(engine)
        if engine.n_episodes:
            values["rollout/ep_rew_mean"] = engine.returns[-RECENT:].mean()
            values["rollout/ep_len_mean"] = engine.lengths[-RECENT:].mean()
        self._log.scalars(engine.steps, values)
        self._mark()

    def _mark(self) -> None:
        self._step, self._time = self._engine.steps, time.perf_counter()
        self._error_sum = float(self._engine.counters["error_sum"])


class ProgressBar:
    """Shows the share done, the steps and the recent return."""

    def __init__(
        self, engine: Engine, update: Callable[[float, str], None], steps: int, episodes: int
    ) -> None:
        self._engine, self._update = engine, update
        self._start, self._end = (engine.steps, engine.n_episodes), (steps, episodes)

    def due(self) -> tuple[float, float]:
        return math.inf, math.inf

    def __call__(self) -> None:
        engine = self._engine
        counts = zip((engine.steps, engine.n_episodes), self._start, self._end, strict=True)
        done = max((now - start) / (end - start) for now, start, end in counts if end < UNLIMITED)
        recent = engine.returns[-RECENT:]
        text = f"{engine.steps:,} steps" + (
            f", return {significant(recent.mean(), 1)}" if len(recent) else ""
        )
        self._update(done, text)
