"""A run's folder, and what every job does with a folder: hold it, find it again, and check it.

run.json                 the environment's name, and what the command was asked to reach
agent.npz                the latest checkpoint, replaced atomically
episodes.csv             a row per training episode, up to that checkpoint
curve.png
report.html              from solve: the verdict, and its evidence
events.out.tfevents.*
"""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from tilecode_rl._checks import whole_number
from tilecode_rl.runs.loading import MODEL_FILE, PLAN_FILE
from tilecode_rl.storage import atomic_write, naming, new_run_folder

RUNS = Path("runs")
EPISODES_FILE, CURVE_FILE, _LOCK_FILE = "episodes.csv", "curve.png", ".tilecode-rl.lock"
_FILES = (MODEL_FILE, EPISODES_FILE, CURVE_FILE, PLAN_FILE)
REPORT_FILE = "report.html"
REPORT_MARK = '<meta name="generator" content="tilecode-rl">'  # Near the top of each of our pages.
_EVENT_FILES = "events.out.tfevents.*"
_ROWS_AT_ONCE = 50_000
_FIRST_CHECKPOINT_SECONDS = 1.0
_SAVING_SHARE = 0.05  # The most of a run's time that checkpoints of a large table may take.


class RunPlan(NamedTuple):
    """Where a run ends, counted from its very start, and the time limit that it was given."""

    steps: int | None
    episodes: int | None
    max_episode_steps: int | None
    measuring_steps: int = 0  # Those that measured the ranges, before the agent's first.


class RunFolder:
    """Writes a run's files. Only the process that holds the folder may."""

    def __init__(self, path: Path, checkpoint_seconds: float = 10.0) -> None:
        self.path, self.checkpoint_seconds = path, checkpoint_seconds
        self._due = time.monotonic() + min(_FIRST_CHECKPOINT_SECONDS, checkpoint_seconds)
        self._written: tuple[Any, int, int] = None, 0, 0  # Whose episodes, their rows and bytes.

    @property
    def has_agent(self) -> bool:
        return (self.path / MODEL_FILE).exists()

    @property
    def has_report(self) -> bool:
        """A file of that name may be the user's own, and then it is no part of the run."""
        with contextlib.suppress(OSError), (self.path / REPORT_FILE).open("rb") as file:
            return REPORT_MARK.encode() in file.read(500)
        return False

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() >= self._due

    def check_free(self) -> None:
        """Refuse to replace a run. One that never reached a checkpoint has nothing to lose."""
        if (files := self._files()) and (self.has_agent or self.read_plan() is None):
            resume = "--resume to continue it, " * self.has_agent
            raise ValueError(
                f"{self.path} already holds a run ({files[0].name}). "
                f"Pass {resume}--overwrite to replace it, or another --out."
            )

    def clear(self) -> None:
        """Make way for a new run. Do it last, when nothing more can be refused."""
        for file in self._files():
            file.unlink()

    def clear_events(self) -> None:
        for file in self.path.glob(_EVENT_FILES):
            file.unlink()

    def clear_report(self) -> None:
        if self.has_report:
            (self.path / REPORT_FILE).unlink()

    def read_plan(self) -> RunPlan | None:
        """The plan, unless something other than a command made this folder."""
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
        began = time.monotonic()
        agent.save(self.path / MODEL_FILE)
        self.write_episodes(agent)
        self._due = began + max(self.checkpoint_seconds, (time.monotonic() - began) / _SAVING_SHARE)

    def write_episodes(self, agent: Any) -> None:
        """Add the episodes since the last call. For another agent, write the table afresh."""
        returns, lengths = agent.episode_returns, agent.episode_lengths
        rows, size = self._written[1:] if self._written[0] is agent else (0, 0)
        ends, path = lengths.cumsum(), self.path / EPISODES_FILE
        with naming(path), path.open("ab") as file:
            file.truncate(size)
            size += file.write(b"" if size else b"episode,timesteps,return,length\n")
            for first in range(rows, len(returns), _ROWS_AT_ONCE):
                part = slice(first, first + _ROWS_AT_ONCE)
                columns = (column[part].tolist() for column in (ends, returns, lengths))
                lines = map("{},{},{},{}\n".format, range(first + 1, part.stop + 1), *columns)
                size += file.write("".join(lines).encode())
        self._written = agent, len(returns), size

    def finish(self, agent: Any, log: Any, score: Any, maps: Any = None) -> None:
        """Draw the learning curve and, given the agent's log, add the score and the last maps."""
        from tilecode_rl.plots.board import TensorBoardMaps
        from tilecode_rl.plots.curves import learning_curves
        from tilecode_rl.plots.style import save_figure

        if log:
            if score:
                means = {"eval/mean_reward": score.returns, "eval/mean_ep_length": score.lengths}
                log.scalars(agent.num_timesteps, {tag: each.mean() for tag, each in means.items()})
            (maps or TensorBoardMaps()).write(agent)
        title = f"{type(agent).__name__} on {agent.env_id or 'its environment'}"
        save_figure(learning_curves(agent, title=title), self.path / CURVE_FILE)

    def _files(self) -> list[Path]:
        files = [self.path / name for name in _FILES if (self.path / name).exists()]
        files += [self.path / REPORT_FILE] * self.has_report
        return [*files, *self.path.glob(_EVENT_FILES)]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder, and keep other jobs out. The system lets go however the process ends."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Give --out a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK_FILE, blocking=False).acquire()
    except Timeout:
        raise ValueError(
            f"Another run is writing to {folder}. Wait for it, or pass another --out."
        ) from None
    with lock:
        try:
            for name in (*_FILES, REPORT_FILE):
                for draft in folder.glob(f".{name}.*.tmp"):  # Left by a kill during a save.
                    draft.unlink()
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes it only as the lock is let go.
                (folder / _LOCK_FILE).unlink()


def new_folder(env_id: str, kind: str) -> Path:
    """A new folder under runs/, named after the environment, and the agent or the command."""
    return new_run_folder(RUNS, _name(env_id, kind))


def latest_folder(env_id: str, kind: str, file_name: str) -> Path:
    """Of the folders that `new_folder` made, that in which this file was written last."""
    pattern = _name(env_id, f"{kind}_*")
    if not (files := list(RUNS.glob(f"{pattern}/{file_name}"))):
        raise ValueError(
            f"There is no run to resume in {RUNS / pattern}. "
            "Give its folder as --out, or leave out --resume."
        )
    return max(files, key=lambda file: file.stat().st_mtime_ns).parent


def require_same(folder: Path, job: str, name: str, saved: Any, given: Any) -> None:
    """Refuse to resume a job with another value than it began with."""
    if saved != given:
        there, here = _first_difference(saved, given)
        raise ValueError(
            f"{folder} holds a different {job}, which {name} contradicts: {there!s:.200} there, "
            f"and {here!s:.200} here. Repeat that {job} to resume it, or choose a new folder."
        )


def _first_difference(there: Any, here: Any) -> tuple[Any, Any]:
    """Narrow two long values down to a part in which they differ."""
    if isinstance(there, list) and isinstance(here, list):
        if len(there) != len(here):
            return f"a list of {len(there)}", f"a list of {len(here)}"
        return next(_first_difference(a, b) for a, b in zip(there, here, strict=True) if a != b)
    if isinstance(there, dict) and isinstance(here, dict):
        names = [name for name in there | here if there.get(name, ...) != here.get(name, ...)]
        return {n: there[n] for n in names if n in there}, {n: here[n] for n in names if n in here}
    return there, here


def _name(env_id: str, kind: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]", "-", env_id.strip().rpartition(":")[2])[:80] + f"_{kind}"
