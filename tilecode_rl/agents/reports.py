"""Watching a run: TensorBoard curves, and a progress bar."""

import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.callbacks import Callback
from tilecode_rl.agents.history import History
from tilecode_rl.storage import PathLike, new_run_folder

if TYPE_CHECKING:  # Importing it loads TensorBoard.
    from tilecode_rl.event_log import EventLog

RECENT = 100  # Episodes in a rolling mean, as in Stable-Baselines3.


class TensorBoardLog:
    """A new agent logs in a new folder. A loaded one goes on with its curve, if nobody else has."""

    def __init__(self, parent: PathLike | None = None) -> None:
        self._parent = None if parent is None else Path(parent)  # The user's `tensorboard_log`.
        self._folder: Path | None = None  # The run's own.
        self._files: list[str] = []  # The event files that hold its curve so far.
        self.log: EventLog | None = None

    def folder_to_open(self, name: str, steps: int) -> Path | None:
        """The folder for a log that is wanted, but not yet open."""
        if self.log is None and self._parent:
            return new_run_folder(self._parent, name)
        if self.log is not None or self._folder is None:
            return None
        # A file's word is trusted only for a folder that holds its run already.
        files = sorted(self._folder.glob("*tfevents*"))
        if not files or not {file.name for file in files} >= set(self._files):
            return None
        is_latest = _last_step(files[-1]) <= steps + 1
        return self._folder if is_latest else new_run_folder(self._folder.parent, name)

    def open(self, folder: Path, steps: int, settings: Mapping[str, Any]) -> "EventLog":
        from tilecode_rl.event_log import EventLog

        first = steps and steps + 1  # The entry at the present step was written before the save.
        self.log, self._folder = EventLog(folder, step=first), folder.resolve()
        self.log.hyperparameters(settings, step=first)
        self._files = [max(file.name for file in folder.glob("*tfevents*"))]
        return self.log

    def to_header(self, model: Path | None) -> dict[str, Any]:
        """The folder, relative to the model's file, so that a copy of both is a run of its own."""
        if self._folder is None or model is None or model.resolve().drive != self._folder.drive:
            return {"log_folder": None}
        relative = Path(os.path.relpath(self._folder, model.resolve().parent))
        return {"log_folder": relative.as_posix(), "log_files": self._files}

    def restore(self, header: Mapping[str, Any], model: Path | None) -> None:
        if header["log_folder"] and model:
            beside, named = model.resolve().parent, Path(header["log_folder"])
            # Format 1 named the original's folder even in a copy of a run.
            is_run_folder = named.is_absolute() and any(beside.glob("*tfevents*"))
            self._folder = beside if is_run_folder else (beside / named).resolve()
            self._files = [str(name) for name in header.get("log_files", ())]


class Curves(Callback):
    """Logs a run, thinned: each time its steps grow by an eighth, and now and then by the clock."""

    def __init__(
        self, history: History, board: TensorBoardLog, metrics: Callable[[], dict[str, float]]
    ) -> None:
        self._history, self._board, self._metrics = history, board, metrics
        self._first_step = self._step = history.steps
        self._began = self._time = time.perf_counter()

    def due(self) -> tuple[float, float]:
        return self._step + max(1000, self._step // 8) if self._board.log else math.inf, math.inf

    def after_chunk(self) -> None:
        pause = max(0.05, (self._time - self._began) / 200)
        if self._history.steps >= self.due()[0] or time.perf_counter() - self._time >= pause:
            self._write()

    def after_training(self) -> None:
        self._write()

    def _write(self) -> None:
        history, now = self._history, time.perf_counter()
        if history.steps == self._step or self._board.log is None:
            return
        values = self._metrics()
        values["time/fps"] = (history.steps - self._first_step) / (now - self._began)
        if history.episodes:
            values["rollout/ep_rew_mean"] = history.returns[-RECENT:].mean()
            values["rollout/ep_len_mean"] = history.lengths[-RECENT:].mean()
        self._board.log.scalars(history.steps, values)
        self._step, self._time = history.steps, time.perf_counter()


class ProgressBar(Callback):
    """Shows the share done, the steps and the recent return."""

    def __init__(
        self, history: History, update: Callable[[float, str], None], end: tuple[int, int]
    ) -> None:
        self._history, self._update = history, update
        self._start, self._end = (history.steps, history.episodes), end

    def after_chunk(self) -> None:
        history = self._history
        counts = zip((history.steps, history.episodes), self._start, self._end, strict=True)
        done = max((now - start) / (end - start) for now, start, end in counts)
        self._update(done, progress_note(history.steps, history.returns))


def progress_note(steps: int, returns: Floats) -> str:
    earned = f", return {significant(returns[-RECENT:].mean(), 1)}" if len(returns) else ""
    return f"{steps:,} steps{earned}"


def _last_step(file: Path) -> int:
    """TensorBoard's own reader would checksum every picture, in Python."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    data, at, last = file.read_bytes(), 0, b""
    while (end := at + 12 + int.from_bytes(data[at : at + 8], "little")) + 4 <= len(data):
        last, at = data[at + 12 : end], end + 4
    try:
        return Event.FromString(last).step
    except DecodeError:
        return 0
