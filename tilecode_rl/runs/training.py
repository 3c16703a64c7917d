"""A training run: an agent that learns into a folder, with checkpoints, logs and pictures."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from tilecode_rl._checks import one_of
from tilecode_rl._numba.pipeline import COMPILING
from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.agents.reports import progress_note
from tilecode_rl.envs.episodes import Episodes
from tilecode_rl.envs.registry import make_limited
from tilecode_rl.runs.folder import RunFolder, RunPlan, latest_folder, locked, new_folder
from tilecode_rl.runs.loading import MODEL_FILE
from tilecode_rl.runs.ranges import with_ranges
from tilecode_rl.runs.resuming import apply_options, reopen
from tilecode_rl.runs.trial import CONTROL, Trial

_TICK_SECONDS = 0.2
_FIRST_MAPS_SECONDS = 4.0  # A shorter run gets them at its end only: they need matplotlib.


@dataclass(frozen=True)
class Request:
    """What a user asked of `train`. `None` is what they left open."""

    env: str
    agent: str | None = None
    seed: int | None = None
    steps: int | None = None
    episodes: int | None = None
    max_episode_steps: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    checkpoint_seconds: float = 10.0


class Run:
    """An agent, and the folder that it holds."""

    def __init__(self, agent: Any, folder: RunFolder, plan: RunPlan, env: str | None) -> None:
        self.agent, self.folder, self.plan = agent, folder, plan
        self.first_step = self.saved_step = agent.num_timesteps
        self._first_episode = len(agent.episode_returns)
        self._maps: Any = None
        # These writes also find out, before any training, whether the folder takes them.
        folder.write_plan(plan, env=env)
        folder.write_episodes(agent)
        self._log = agent.log_to(folder.path)

    @property
    def steps_left(self) -> int | None:
        return None if self.plan.steps is None else max(self.plan.steps - self.first_step, 0)

    @property
    def episodes_left(self) -> int | None:
        end = self.plan.episodes
        return None if end is None else max(end - self._first_episode, 0)

    def train(self, report: Callable[[float, str], bool | None]) -> None:
        """Train to the plan's end. Whatever stops it, all but diverged weights are saved.

        `report` takes the share done and a note, and stops the run by returning False.
        """
        began = time.monotonic()

        def tick(agent: Any) -> bool | None:
            if agent.backend == "compiled":
                _load_matplotlib_meanwhile()
            if self.folder.checkpoint_is_due:
                self._checkpoint()
            if time.monotonic() - began >= _FIRST_MAPS_SECONDS:
                self._map_logger()(agent)
            return report(*self._progress())

        try:
            self.agent.learn(
                self.steps_left,
                episodes=self.episodes_left,
                callback=tick,
                callback_seconds=min(_TICK_SECONDS, self.folder.checkpoint_seconds),
            )
            self._checkpoint()
        except DivergenceError:
            raise
        except BaseException:
            self._checkpoint()
            raise
        report(*self._progress())

    def finish(self, score: Episodes | None) -> None:
        """Log the score and the last maps, and draw the learning curve."""
        log = self._log if self.agent.num_timesteps > self.first_step else None
        self.folder.finish(self.agent, log, score, self._map_logger())

    def _checkpoint(self) -> None:
        if self.agent.num_timesteps > self.saved_step:
            self.folder.checkpoint(self.agent)
            self.saved_step = self.agent.num_timesteps

    def _map_logger(self) -> Any:
        from tilecode_rl.plots.board import TensorBoardMaps

        self._maps = self._maps or TensorBoardMaps()
        return self._maps

    def _progress(self) -> tuple[float, str]:
        steps, episodes = self.agent.num_timesteps, self.agent.episode_returns
        counts = (
            (steps - self.first_step, self.steps_left),
            (len(episodes) - self._first_episode, self.episodes_left),
        )
        share = max(done / left if left else 1.0 for done, left in counts if left is not None)
        return share, progress_note(steps, episodes)


@contextlib.contextmanager
def new_run(request: Request, out: Path | None, *, overwrite: bool = False) -> Iterator[Run]:
    """Begin a run. Nothing on disk changes unless the request is sound."""
    name, limit = one_of("--agent", request.agent or "sarsa", CONTROL), request.max_episode_steps
    with contextlib.closing(make_limited(request.env, limit)) as env:
        trial = Trial(name, dict(request.options), request.seed)
        agent, measured = with_ranges(trial, env, request.steps)
        folder = RunFolder(out or new_folder(request.env, name), request.checkpoint_seconds)
        with locked(folder.path):
            if not overwrite:
                folder.check_free()
            folder.clear()
            yield Run(agent, folder, _plan(agent, request, None, limit, measured), request.env)


@contextlib.contextmanager
def resumed_run(request: Request, out: Path | None) -> Iterator[Run]:
    """Continue the run in `out`, or else the latest one of this environment and agent."""
    name = one_of("--agent", request.agent, CONTROL) if request.agent else "*"
    path = out or latest_folder(request.env, name, MODEL_FILE)
    folder = RunFolder(path, request.checkpoint_seconds)
    if not folder.has_agent:
        raise ValueError(
            f"{path} has no {MODEL_FILE} to resume from. "
            "Give a run's folder as --out, or leave out --resume."
        )
    with locked(path):
        earlier = folder.read_plan()
        limit = earlier.max_episode_steps if earlier else request.max_episode_steps
        agent = reopen(path, request.env, limit)
        with contextlib.closing(agent.env):
            fixed = {key: getattr(request, key) for key in ("agent", "seed", "max_episode_steps")}
            apply_options(path, agent, fixed | dict(request.options))
            yield Run(agent, folder, _plan(agent, request, earlier, limit), request.env)


@functools.cache
def _load_matplotlib_meanwhile() -> None:
    """A compiled loop holds no GIL."""

    def load() -> None:
        with COMPILING:
            import_module("matplotlib.figure")
            import_module("matplotlib.backends.backend_agg")

    threading.Thread(target=load).start()


def _plan(
    agent: Any, request: Request, earlier: RunPlan | None, limit: int | None, measured: int = 0
) -> RunPlan:
    """`measured` steps were just taken, and come out of those asked for."""
    plan = earlier or RunPlan(None, None, limit, measured)
    if request.steps is None and request.episodes is None:
        if plan.steps or plan.episodes:
            return plan
        return plan._replace(steps=agent.settings["total_timesteps"] - measured)
    return plan._replace(
        steps=request.steps and agent.num_timesteps + request.steps - measured,
        episodes=request.episodes and len(agent.episode_returns) + request.episodes,
    )
