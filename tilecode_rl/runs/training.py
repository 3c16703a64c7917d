"""A training run: an agent that learns into a folder, with checkpoints, logs and pictures."""

import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilecode_rl._checks import one_of, significant
from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.agents.reports import RECENT
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.registry import make_env
from tilecode_rl.run_folders import new_run_folder
from tilecode_rl.runs.loading import MODEL_FILE
from tilecode_rl.runs.ranges import with_ranges
from tilecode_rl.runs.resuming import apply_options, latest_run, reopen
from tilecode_rl.runs.run_folder import CURVE_FILE, RunFolder, RunPlan
from tilecode_rl.runs.scoring import Score
from tilecode_rl.runs.sweeps.agents import CONTROL, make_agent

RUNS = Path("runs")
_TICK_SECONDS = 0.2
_FIRST_CHECKPOINT_SECONDS = 1.0
_FIRST_MAPS_SECONDS = 4.0  # A shorter run gets them at its end only: they need matplotlib.
_SAVING_SHARE = 0.05  # The most of a run's time that checkpoints of a large table may take.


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

    def train(self, report: Callable[[float, str], bool | None], checkpoint_seconds: float) -> None:
        """Train to the plan's end. Whatever stops it, all but diverged weights are saved.

        `report` takes the share done and a note, and stops the run by returning False.
        """
        began = time.monotonic()
        due = began + min(_FIRST_CHECKPOINT_SECONDS, checkpoint_seconds)

        def tick(agent: Any) -> bool | None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                self._checkpoint()
                due = now + max(checkpoint_seconds, (time.monotonic() - now) / _SAVING_SHARE)
            if now - began >= _FIRST_MAPS_SECONDS:
                self._map_logger()(agent)
            return report(*self._progress())

        try:
            self.agent.learn(
                self.steps_left,
                episodes=self.episodes_left,
                callback=tick,
                callback_seconds=min(_TICK_SECONDS, checkpoint_seconds),
            )
            self._checkpoint()
        except DivergenceError:
            raise
        except BaseException:
            self._checkpoint()
            raise
        report(*self._progress())

    def finish(self, score: Score | None) -> None:
        """Log the score and the last maps, and draw the learning curve."""
        log = self._log if self.agent.num_timesteps > self.first_step else None
        log_ending(self.agent, log, score, self.folder.path, self._map_logger())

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
        recent = episodes[-RECENT:]
        return share, f"{steps:,} steps" + (
            f", return {significant(recent.mean(), 1)}" if len(recent) else ""
        )


def log_ending(agent: Any, log: Any, score: Score | None, folder: Path, maps: Any = None) -> None:
    """Draw a run's learning curve and, given its log, add the score and the last maps."""
    from tilecode_rl.plots.board import TensorBoardMaps
    from tilecode_rl.plots.curves import learning_curves
    from tilecode_rl.plots.style import save_figure

    if log:
        if score:
            means = {"eval/mean_reward": score.returns, "eval/mean_ep_length": score.lengths}
            log.scalars(agent.num_timesteps, {tag: each.mean() for tag, each in means.items()})
        (maps or TensorBoardMaps()).write(agent)
    title = f"{type(agent).__name__} on {agent.env_id or 'its environment'}"
    save_figure(learning_curves(agent, title=title), folder / CURVE_FILE)


@contextlib.contextmanager
def new_run(request: Request, out: Path | None, *, overwrite: bool = False) -> Iterator[Run]:
    """Begin a run. Nothing on disk changes unless the request is sound."""
    name = one_of("--agent", request.agent or "sarsa", CONTROL)
    env = make_env(request.env, **_env_options(request.max_episode_steps))
    with contextlib.closing(env):
        if request.max_episode_steps not in (None, limit := time_limit(env)):
            raise ValueError(
                f"{request.env} has a TimeLimit of its own, at {limit:,} steps, which "
                "--max-episode-steps cannot lengthen. Change it there."
            )
        build, options = (
            functools.partial(make_agent, name, env),
            {"seed": request.seed, **request.options},
        )
        agent, measured = with_ranges(build, env, options, request.steps)
        folder = RunFolder(out or new_run_folder(RUNS, run_name(request.env, name)))
        with folder.held():
            folder.clear(overwrite=overwrite)
            yield Run(
                agent,
                folder,
                _plan(agent, request, None, request.max_episode_steps, measured),
                request.env,
            )


@contextlib.contextmanager
def resumed_run(request: Request, out: Path | None) -> Iterator[Run]:
    """Continue the run in `out`, or else the latest one of this environment and agent."""
    name = one_of("--agent", request.agent, CONTROL) if request.agent else "*"
    folder = RunFolder(out or latest_run(RUNS, run_name(request.env, f"{name}_*")))
    if not (folder.path / MODEL_FILE).exists():
        raise ValueError(
            f"{folder.path} has no {MODEL_FILE} to resume from. "
            "Give a run's folder as --out, or leave out --resume."
        )
    with folder.held():
        earlier = folder.read_plan()
        limit = earlier.max_episode_steps if earlier else request.max_episode_steps
        agent = reopen(folder.path, request.env, _env_options(limit))
        with contextlib.closing(agent.env):
            fixed = {key: getattr(request, key) for key in ("agent", "seed", "max_episode_steps")}
            apply_options(agent, fixed | dict(request.options))
            yield Run(agent, folder, _plan(agent, request, earlier, limit), request.env)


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


def _env_options(max_episode_steps: int | None) -> dict[str, Any]:
    return {"max_episode_steps": max_episode_steps} if max_episode_steps else {}


def run_name(env_id: str, kind: str) -> str:
    """The start of the name of a run's folder."""
    return re.sub(r"[^A-Za-z0-9-]", "-", env_id.strip().rpartition(":")[2])[:80] + f"_{kind}"
