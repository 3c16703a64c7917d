"""A search's folder: an ordinary run's, with what resuming needs in run.json.

While the search lasts, TensorBoard shows its progress under search/. The winner's own curves are
written at the end, since only then is it known.
"""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.envs.budget import Budget
from tilecode_rl.event_log import EventLog
from tilecode_rl.run_folders import new_run_folder
from tilecode_rl.runs.loading import MODEL_FILE, PLAN_FILE, load
from tilecode_rl.runs.resuming import latest_run
from tilecode_rl.runs.run_folder import RunFolder, RunPlan
from tilecode_rl.runs.scoring import Score
from tilecode_rl.runs.solving.candidates import Candidate, known_candidate
from tilecode_rl.runs.solving.search import State
from tilecode_rl.runs.solving.trial import Trial
from tilecode_rl.runs.sweeps.agents import named
from tilecode_rl.runs.sweeps.logs import log_curve
from tilecode_rl.runs.training import RUNS, log_ending, run_name

_SEARCH_LOG = "search"


class Earlier(NamedTuple):
    """What a stopped search left."""

    state: State
    seconds: float | None  # What it had left to spend.
    steps: int | None
    flags: list[str] | None  # Those of the saved agent.
    env: str | None
    awaits_demonstrations: bool  # It began from some, and saved no agent.


def new_search(out: Path | None, env: str | None) -> RunFolder:
    """The folder for a search that begins."""
    return RunFolder(out or new_run_folder(RUNS, run_name(env or "log", "solve")))


def stopped_search(
    out: Path | None, env: str | None, seed: int | None, cut: int | None
) -> tuple[RunFolder, Earlier]:
    """The search in `out`, or else the latest. Its flags may be repeated, but not changed."""
    path = out or latest_run(RUNS, run_name(env or "log", "solve_*"), PLAN_FILE)
    earlier = _read_search(path)
    fixed = {"--seed": (seed, earlier.state.seed), "--max-episode-steps": (cut, earlier.state.cut)}
    for name, (given, saved) in (fixed | {"ENV": (env, earlier.env or env)}).items():
        if given not in (None, saved):
            raise ValueError(
                f"{name} contradicts the saved search, which has {saved!r:.100}. "
                "Repeat that, or start a new run."
            )
    return RunFolder(path), earlier


def _read_search(folder: Path) -> Earlier:
    """Read run.json. None of it is trusted."""
    try:
        plan = json.loads((folder / PLAN_FILE).read_bytes())
        data = plan["search"]
        state = State(
            seed=whole_number("seed", data["seed"], 0),
            cut=data["cut"] and whole_number("cut", data["cut"]),
            steps=whole_number("steps", data["steps"], 0),
            round=whole_number("round", data["round"], 0, 3),
            ranking=[known_candidate(agent, choices) for agent, choices in data["ranking"]],
            speeds={key: real_number("speed", x, 1e-3) for key, x in data["speeds"].items()},
            from_demonstrations=data.get("from_demonstrations") is True,
        )
        seconds, steps, flags = data["seconds_left"], data["steps_left"], data["flags"]
        return Earlier(
            state,
            seconds and real_number("seconds_left", seconds, 0.0),
            steps and whole_number("steps_left", steps),
            flags and [str(flag) for flag in flags],
            plan["env"],
            state.from_demonstrations and not (folder / MODEL_FILE).exists(),
        )
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            f"{folder} holds no search that solve can resume: {PLAN_FILE} is missing, damaged or "
            "another command's. Give the folder of a solve as --out, or leave out --resume."
        ) from None


class SearchFolder:
    """Keeps the best agent so far, and the state of the search."""

    def __init__(self, run: RunFolder, env: str | None, state: State, budget: Budget) -> None:
        self._run, self._env, self._state, self._budget = run, env, state, budget
        self._saved: Trial | None = None
        self._log: EventLog | None = None
        self.path = run.path

    def earlier_best(self, earlier: Earlier, env: Any) -> Trial | None:
        """The agent that a stopped search saved."""
        if (self.path / MODEL_FILE).exists():
            agent = load(self.path, env)
            self._saved = Trial(Candidate(named(type(agent)), {}), agent, earlier.flags)
        return self._saved

    def save(self, trial: Trial | None, *, finished: bool = False) -> None:
        """Write the state, after the agent if there is one."""
        budget = self._budget
        if trial:
            if trial is not self._saved:
                self._run.begin_episodes()
            self._run.checkpoint(trial.agent)
            self._saved = trial
            self._log_progress(trial)
        left = {"seconds_left": budget.seconds_left, "steps_left": budget.steps_left}
        left = dict.fromkeys(left, 0) if finished else left
        search = dataclasses.asdict(self._state) | {
            "steps": self._state.steps + budget.steps_spent,
            "flags": self._saved and self._saved.flags,
            **{name: None if math.isinf(amount) else amount for name, amount in left.items()},
        }
        plan = RunPlan(
            self._saved.agent.num_timesteps if self._saved else None, None, self._state.cut
        )
        self._run.write_plan(plan, env=self._env, search=search)

    def finish(self, winner: Trial, score: Score | None) -> None:
        """Log the winner's curves and maps, and draw its pictures."""
        self.save(winner, finished=True)
        agent = winner.agent
        for file in self.path.glob("events.out.tfevents.*"):  # An earlier winner's.
            file.unlink()
        log_curve(EventLog(self.path), agent.episode_returns, agent.episode_lengths, 200)
        log_ending(agent, agent.log_to(self.path), score, self.path)

    def _log_progress(self, trial: Trial) -> None:
        if self._log is None:
            self._log = EventLog(self.path / _SEARCH_LOG, step=self._state.steps)
        numbers = {"solve/best_return": trial.score} if math.isfinite(trial.score) else {}
        if len(recent := trial.agent.episode_returns[-100:]):
            numbers["rollout/ep_rew_mean"] = recent.mean()
        self._log.scalars(self._state.steps + self._budget.steps_spent, numbers)
