"""A search's folder: an ordinary run's, with what resuming needs in run.json.

While the search lasts, TensorBoard shows its progress under search/. The winner's own curves are
written at the end, since only then is it known.
"""

import contextlib
import dataclasses
import json
import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilecode_rl._checks import one_of, real_number, whole_number
from tilecode_rl.envs.budget import Budget
from tilecode_rl.event_log import EventLog
from tilecode_rl.runs.assessing.assessment import Assessment
from tilecode_rl.runs.assessing.performance import Performance
from tilecode_rl.runs.board import log_curve
from tilecode_rl.runs.folder import CURVE_FILE, REPORT_FILE, RunFolder, RunPlan, require_same
from tilecode_rl.runs.loading import PLAN_FILE
from tilecode_rl.runs.solving.candidates import Candidate, known_candidate
from tilecode_rl.runs.solving.goal import Goal, read_goal
from tilecode_rl.runs.trial import CONTROL, Trial
from tilecode_rl.storage import DAMAGE

_SEARCH_LOG = "search"


@dataclass
class State:
    """What a search has settled. With the best agent, it is all that resuming needs."""

    seed: int
    cut: int | None = None  # The time limit that was added.
    goal: Goal = field(default_factory=Goal)
    steps: int = 0  # Those spent before this process began.
    round: int = 0  # The race's next.
    ranking: list[Candidate] = field(default_factory=list)
    speeds: dict[str, float] = field(default_factory=dict)  # Steps a second, by candidate.
    from_demonstrations: bool = False  # If so, nothing plays at random.
    has_baseline: bool = False  # Likewise, even if it is not given again.
    logs: list[str] = field(default_factory=list)  # A digest of each that has been learned.
    trial: Trial | None = None  # The saved agent's.


class SearchFolder:
    """Keeps the best agent so far, and the state of the search."""

    def __init__(self, run: RunFolder, env: str | None) -> None:
        self.run, self._env = run, env
        self.is_resumed = False
        self._agent_steps: int | None = None
        self._logged: Any = None  # The training of a winner that is already in the event files.
        self._log: EventLog | None = None

    def resume(
        self, seed: int | None, cut: int | None, goal: Goal
    ) -> tuple[State, float | None, int | None]:
        """A stopped search's state, and the seconds and steps that it had left.

        Its flags may be repeated, but not changed.
        """
        try:
            plan = json.loads((self.run.path / PLAN_FILE).read_bytes())
            data, env, self._agent_steps = plan["search"], plan["env"], plan["steps"]
            state, seconds, steps = _read_state(data), data["seconds_left"], data["steps_left"]
            seconds = seconds and real_number("seconds_left", seconds, 0.0)
            steps = steps and whole_number("steps_left", steps)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ValueError(
                f"{self.run.path} holds no search that solve can resume: {PLAN_FILE} is missing, "
                "damaged or another command's. Give the folder of a solve as --out, or leave out "
                "--resume."
            ) from None
        flags: dict[str, Any] = {"--seed": (state.seed, seed)}
        flags |= {"--max-episode-steps": (state.cut, cut)}
        spelt = "--memory", "--limit", "--risk", "--names"
        for name, old, new, default in zip(spelt, state.goal, goal, Goal(), strict=True):
            flags[name] = old, None if new == default else new
        for name, (saved, given) in (flags | {"ENV": (env or self._env, self._env)}).items():
            if given is not None:
                require_same(self.run.path, "search", name, saved, given)
        self._env, self.is_resumed = self._env or env, True
        if seconds == steps == 0 and (self.run.path / CURVE_FILE).exists():
            self._logged = self._agent_steps, len(state.logs)
        return state, seconds, steps

    def save_agent(self, agent: Any, score: float, search_steps: int) -> None:
        if agent.num_timesteps != self._agent_steps:
            self.run.clear_report()  # It is of an earlier agent.
        self.run.checkpoint(agent)
        self._agent_steps = agent.num_timesteps
        self._log = self._log or EventLog(self.run.path / _SEARCH_LOG, step=search_steps)
        numbers = {"solve/best_return": score} if math.isfinite(score) else {}
        if len(recent := agent.episode_returns[-100:]):
            numbers["rollout/ep_rew_mean"] = recent.mean()
        self._log.scalars(search_steps, numbers)

    def save_state(self, state: State, budget: Budget, *, finished: bool = False) -> None:
        left = {"seconds_left": budget.seconds_left, "steps_left": budget.steps_left}
        search = dataclasses.asdict(state) | {"steps": state.steps + budget.steps_spent}
        for name, amount in left.items():
            search[name] = 0 if finished else None if math.isinf(amount) else amount
        plan = RunPlan(self._agent_steps, None, state.cut)
        self.run.write_plan(plan, env=self._env, search=search)

    def log_winner(self, agent: Any, score: Performance | None, state: State) -> None:
        """Log its curves and maps in place of an earlier winner's, and draw its picture."""
        if score is None and self._logged == (agent.num_timesteps, len(state.logs)):
            return
        self.run.clear_events()
        log_curve(EventLog(self.run.path), agent.episode_returns, agent.episode_lengths, 200)
        self.run.finish(agent, agent.log_to(self.run.path), score)

    def write_report(self, result: Assessment) -> None:
        self.run.clear_report()
        if (file := self.run.path / REPORT_FILE).exists():
            warnings.warn(
                f"{file} is another program's, so it is left as it is. For this run's page, use "
                "tilecode-rl assess with --out.",
                stacklevel=2,
            )
        else:
            result.save(file)


def goal_of_run(folder: Path) -> Goal | None:
    """What the search in this folder was asked for, if it holds one."""
    with contextlib.suppress(*DAMAGE):
        return read_goal(*json.loads((folder / PLAN_FILE).read_bytes())["search"]["goal"])
    return None


def _read_state(data: Any) -> State:
    """None of it is trusted. In format 2 it has no `goal`, `logs` or `trial`."""
    trial = data.get("trial") and Trial(*data["trial"])
    return State(
        seed=whole_number("seed", data["seed"], 0),
        cut=data["cut"] and whole_number("cut", data["cut"]),
        goal=read_goal(*data.get("goal", Goal())),
        steps=whole_number("steps", data["steps"], 0),
        round=whole_number("round", data["round"], 0, 3),
        ranking=[known_candidate(agent, choices) for agent, choices in data["ranking"]],
        speeds={key: real_number("speed", x, 1e-3) for key, x in data["speeds"].items()},
        from_demonstrations=data.get("from_demonstrations") is True,
        has_baseline=data.get("has_baseline") is True,
        logs=[str(digest) for digest in data.get("logs", ())],
        trial=trial and Trial(one_of("agent", trial.agent, CONTROL), {**trial.options}, trial.seed),
    )
