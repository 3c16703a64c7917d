"""Watching a run: TensorBoard curves, and a progress bar."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilecode_rl.td.engine import Engine
from tilecode_rl.td.training import NEVER

if TYPE_CHECKING:
    from tilecode_rl.logs import EventLog

RECENT = 100  # Episodes in a rolling mean, as in Stable-Baselines3.


class Board:
    """Where an agent's TensorBoard events go."""

    def __init__(self) -> None:
        self.parent: Path | None = None  # The user's `tensorboard_log`.
        self.folder: Path | None = None  # The run's own, which a saved file remembers.
        self.log: EventLog | None = None

    def folder_to_open(self, name: str) -> Path | None:
        """The folder for a log that is wanted, but not yet open."""
        if self.log is None and self.parent:
            return new_run_folder(self.parent, name)
        # A file's word is trusted only for a folder that holds a run already.
        if self.log is None and self.folder and any(self.folder.glob("*tfevents*")):
            return self.folder
        return None

    def open(self, folder: Path, steps: int, settings: Mapping[str, Any]) -> "EventLog":
        from tilecode_rl.logs import EventLog

        first = steps and steps + 1  # The entry at the present step was written before the save.
        self.log, self.folder = EventLog(folder, step=first), folder.resolve()
        self.log.hyperparameters(settings, step=first)
        return self.log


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
        engine, tally = self._engine, self._engine.tally
        if engine.steps == self._step:
            return
        values = {
            "time/fps": (engine.steps - self._first_step) / (time.perf_counter() - self._began),
            "train/td_error": (tally["error_sum"] - self._error_sum) / (engine.steps - self._step),
            "train/tiles_visited": engine.visited_share,
            "train/learning_rate": engine.current("alpha"),
        }
        if "epsilon" in engine.settings:
            values["rollout/exploration_rate"] = engine.current("epsilon")
        if "beta" in engine.settings:
            values["train/average_reward"] = tally["average_reward"]
        if len(recent := engine.episodes[-RECENT:]):
            values["rollout/ep_rew_mean"] = recent["total_reward"].mean()
            values["rollout/ep_len_mean"] = recent["length"].mean()
        self._log.scalars(engine.steps, values)
        self._mark()

    def _mark(self) -> None:
        self._step, self._time = self._engine.steps, time.perf_counter()
        self._error_sum = float(self._engine.tally["error_sum"])


class ProgressBar:
    """Shows the share done, the speed and the recent return on standard error."""

    def __init__(self, engine: Engine, progress: Any, steps: int, episodes: int) -> None:
        self._engine, self._progress = engine, progress
        self._start, self._end = (engine.steps, engine.n_episodes), (steps, episodes)
        self._task = progress.add_task("Starting", total=1.0)

    def due(self) -> tuple[float, float]:
        return math.inf, math.inf

    def __call__(self) -> None:
        engine = self._engine
        counts = zip((engine.steps, engine.n_episodes), self._start, self._end, strict=True)
        done = max((now - start) / (end - start) for now, start, end in counts if end < NEVER)
        recent = engine.episodes["total_reward"][-RECENT:]
        text = f"{engine.steps:,} steps" + (f", return {recent.mean():.1f}" if len(recent) else "")
        self._progress.update(self._task, completed=done, description=text)


@contextlib.contextmanager
def progress_bar(engine: Engine, steps: int, episodes: int) -> Iterator[ProgressBar]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, refresh_per_second=5) as bar:
        yield ProgressBar(engine, bar, steps, episodes)


def new_run_folder(parent: Path, name: str) -> Path:
    """Make `<name>_<n>`, numbered as Stable-Baselines3 numbers its runs."""
    parent.mkdir(parents=True, exist_ok=True)
    suffixes = (folder.name.removeprefix(f"{name}_") for folder in parent.glob(f"{name}_*"))
    number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    while True:
        number += 1
        with contextlib.suppress(FileExistsError):  # Another run has just taken it.
            (folder := parent / f"{name}_{number}").mkdir()
            return folder
