"""Where an agent's TensorBoard events go."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilecode_rl.run_folders import new_run_folder

if TYPE_CHECKING:
    from tilecode_rl.event_log import EventLog


class TensorBoardLog:
    """A new agent logs in a new folder. A loaded one goes on with its curve, if nobody else has."""

    def __init__(self, parent: Path | None = None) -> None:
        self._parent = parent  # The user's `tensorboard_log`.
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
