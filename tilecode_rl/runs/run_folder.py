"""A training run's folder.

run.json                 the environment's name, and what the command was asked to reach
agent.npz                the latest checkpoint, replaced atomically
episodes.csv             a row per training episode, up to that checkpoint
curve.png
events.out.tfevents.*
"""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tilecode_rl._checks import whole_number
from tilecode_rl.runs.loading import MODEL_FILE, PLAN_FILE
from tilecode_rl.storage import atomic_write, naming

EPISODES_FILE, CURVE_FILE = "episodes.csv", "curve.png"
_FILES = (MODEL_FILE, EPISODES_FILE, CURVE_FILE, PLAN_FILE)
_ROWS_AT_ONCE = 50_000


class RunPlan(NamedTuple):
    """Where a run ends, counted from its very start, and the time limit that it was given."""

    steps: int | None
    episodes: int | None
    max_episode_steps: int | None
    measuring_steps: int = 0  # Those that measured the ranges, before the agent's first.


class RunFolder:
    """Writes a run's files. Only the process that holds the folder may."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written = 0, 0  # The rows and bytes of episodes.csv that are known to be whole.

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. The system lets go when the process ends, however it ends."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file. Give --out a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        with _locked(self.path):
            for name in _FILES:
                for draft in self.path.glob(f".{name}.*.tmp"):  # Left by a kill during a save.
                    draft.unlink()
            yield

    def clear(self, *, overwrite: bool) -> None:
        """Make way for a new run. One that never reached a checkpoint has nothing to lose."""
        files = [self.path / name for name in _FILES if (self.path / name).exists()]
        files += self.path.glob("events.out.tfevents.*")
        saved = (self.path / MODEL_FILE).exists()
        if files and not overwrite and (saved or self.read_plan() is None):
            cure = "Pass --resume to continue it, --overwrite" if saved else "Pass --overwrite"
            raise ValueError(
                f"{self.path} already holds a run ({files[0].name}). "
                f"{cure} to replace it, or another --out."
            )
        for file in files:
            file.unlink()

    def read_plan(self) -> RunPlan | None:
        """The plan, unless something other than the command made this folder."""
        file = self.path / PLAN_FILE
        if not file.exists():
            return None
        try:
            data = RunPlan._field_defaults | json.loads(file.read_bytes())
            fields = ((name, data[name]) for name in RunPlan._fields)
            return RunPlan._make(None if n is None else whole_number(k, n, 0) for k, n in fields)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError(
                f"{file} is damaged, or another program's. Delete it, or pass another --out."
            ) from None

    def write_plan(self, plan: RunPlan, **notes: Any) -> None:
        with atomic_write(self.path / PLAN_FILE) as file:
            file.write(json.dumps(plan._asdict() | notes).encode() + b"\n")

    def checkpoint(self, agent: Any) -> None:
        """Save the agent, then bring the table of episodes level with it."""
        agent.save(self.path / MODEL_FILE)
        self.write_episodes(agent)

    def begin_episodes(self) -> None:
        """Have the table of episodes written afresh, for another agent."""
        self._written = 0, 0

    def write_episodes(self, agent: Any) -> None:
        """Add the episodes since the last call. The first call writes the table afresh."""
        returns, lengths = agent.episode_returns, agent.episode_lengths
        ends, (rows, size), path = lengths.cumsum(), self._written, self.path / EPISODES_FILE
        with naming(path), path.open("ab") as file:
            file.truncate(size)
            size += file.write(b"" if size else b"episode,timesteps,return,length\n")
            for first in range(rows, len(returns), _ROWS_AT_ONCE):
                part = slice(first, first + _ROWS_AT_ONCE)
                columns = (column[part].tolist() for column in (ends, returns, lengths))
                lines = map("{},{},{},{}\n".format, range(first + 1, part.stop + 1), *columns)
                size += file.write("".join(lines).encode())
        self._written = len(returns), size


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":  # It has no flock.
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(
                f"Another run is writing to {folder}. Wait for it, or pass another --out."
            ) from None
        except OSError:  # Some network file systems have no locks, and runs must work there too.
            pass
        yield
    finally:
        os.close(descriptor)
