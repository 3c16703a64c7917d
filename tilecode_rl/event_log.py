"""TensorBoard event files, written without torch or TensorFlow."""

import json
import os
import struct
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from tilecode_rl.storage import PathLike, naming


class EventLog:
    """One event file in a run's folder. Each call is on disk when it returns.

    It holds no thread and no open file, so there is nothing to close, and a full disk raises in
    the caller.

    Args:
        folder: The run's folder.
        step: The first step to be logged. Earlier files' events from this step on are discarded,
            so a run that resumes from a checkpoint continues its curve.
    """

    def __init__(self, folder: PathLike, *, step: int = 0) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        stamp = f"{time.time():017.6f}.{os.getpid()}.{uuid.uuid4().hex[:6]}"
        self._path = self.folder / f"events.out.tfevents.{stamp}"
        self._write(file_version="brain.Event:2")
        # A fresh run writes START too: TensorBoard ignores the first one that it meets.
        self._write(step=step, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Log numbers, by tag."""
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))

    def image(self, step: int, tag: str, png: bytes) -> None:
        """Log a PNG picture."""
        width, height = struct.unpack(">II", png[16:24])
        image = Summary.Image(width=width, height=height, encoded_image_string=png)
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def hyperparameters(self, settings: Mapping[str, Any], *, step: int = 0) -> None:
        """Log a run's settings for the hyperparameter view, which takes no lists and no `None`.

        One text makes its whole column text, so a schedule becomes numbers: `alpha`, `alpha_end`
        and `alpha_steps`.
        """
        plain: dict[str, Any] = {}
        for name, value in settings.items():
            if isinstance(value, Mapping) and "start" in value:
                plain |= {f"{name}_{k}".removesuffix("_start"): v for k, v in value.items()}
            else:
                is_plain = isinstance(value, int | float | str)
                plain[name] = value if is_plain else json.dumps(value, default=str)
        self._write(step=step, summary=hparams_pb(plain))

    def _write(self, **fields: Any) -> None:
        with naming(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
