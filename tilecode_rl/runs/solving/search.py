"""What the ways of searching share: the task, the best agent so far, and the reporting."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._checks import significant
from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.agents.search.objective import Score
from tilecode_rl.envs.budget import Budget
from tilecode_rl.progress import ADVICE
from tilecode_rl.runs.solving.candidates import REPLAY
from tilecode_rl.runs.solving.folder import SearchFolder, State
from tilecode_rl.runs.solving.task import Task
from tilecode_rl.runs.trial import Trial

_TICK_SECONDS = 0.1
_SCORING_SHARE = 0.015
_ENDLESS = 2**60


def kind_of(agent: Any) -> str:
    return type(agent).__name__ + " with memory" * bool(agent.model.state_size)


@dataclass(eq=False)
class ScoredAgent:
    """One agent of a search. It has a `trial` for as long as training that would repeat it."""

    agent: Any
    trial: Trial | None
    score: float = -math.inf
    diverged: bool = False
    judged: Score | None = None  # The episodes behind `score`.
    shortfall: float = math.inf  # How far it is from keeping the limits.

    def judge(self, judged: Score, risk: float) -> None:
        self.judged, self.shortfall = judged, judged.shortfall(risk)
        self.score = float(judged.returns.mean())

    def train(
        self, budget: Budget, watch: Callable[[], None] | None = None, episodes: int | None = None
    ) -> None:
        """Learn while the budget lasts, and charge it for every step."""
        if not budget.lasts():
            return
        agent, counted = self.agent, self.agent.num_timesteps
        if counted and agent.backend != "compiled":  # It may have lost its place in an episode.
            self.trial = None

        def charge() -> None:
            nonlocal counted
            budget.spend(agent.num_timesteps - counted)
            counted = agent.num_timesteps

        def tick(_: Any) -> bool:
            charge()
            if watch:
                watch()
            return budget.lasts()

        steps, advice = int(min(budget.steps_left, _ENDLESS)), ADVICE.set(False)
        try:
            agent.learn(steps, episodes=episodes, callback=tick, callback_seconds=_TICK_SECONDS)
        except DivergenceError:
            self.diverged, self.score = True, -math.inf
        finally:
            ADVICE.reset(advice)
            charge()


class Search:
    """Holds the best agent so far, and keeps it in the folder if there is one.

    Args:
        say: Takes a sentence for the user.
        update: Takes the share done and a short note.
    """

    def __init__(
        self,
        task: Task,
        budget: Budget,
        state: State,
        n_jobs: int,
        folder: SearchFolder | None,
        say: Callable[[str], None],
        update: Callable[[float, str], None],
    ) -> None:
        self.task, self.budget, self.state, self.n_jobs = task, budget, state, n_jobs
        self.folder, self.say, self.update = folder, say, update
        self.best: ScoredAgent | None = None
        self.replay: ScoredAgent | None = None  # It goes on from round to round.
        self.learner: ScoredAgent | None = None  # The best TD learner of a race.
        self.laws: dict[bool, ScoredAgent] = {}  # Policy searches, by whether they have memory.
        self.imitation: ScoredAgent | None = None  # Of the given controller, with no step.
        self.selections = 0
        self.speed = math.inf  # Simulated steps in a second of one core.
        state.has_baseline |= task.baseline is not None
        self.goal, self._lock = state.goal, threading.Lock()
        self.names, self.limits = task.read_signals(self.goal.names, self.goal.limits)

    @property
    def is_guided(self) -> bool:
        """If so, no random or constant action is tried on a real environment."""
        return self.state.from_demonstrations or self.state.has_baseline

    @property
    def scoring_steps(self) -> float:
        """The simulated steps that there is time for, to score one agent once."""
        return _SCORING_SHARE * self.budget.seconds * self.speed

    def seed(self, *purpose: int) -> int:
        """A seed for each use, so that no episode both trains and judges."""
        sequence = np.random.SeedSequence(self.state.seed, spawn_key=purpose)
        return int(sequence.generate_state(1)[0] >> 1)

    def new_agent(self, trial: Trial) -> ScoredAgent:
        trial = trial.with_options(**self.task.options)
        agent = trial.with_options(names=self.names).build(self.task.training_env())
        return ScoredAgent(agent, trial)

    def replay_agent(self) -> ScoredAgent:
        """The replay learner with its defaults."""
        self.replay = self.replay or self.new_agent(Trial(REPLAY, {}, self.state.seed))
        self.best = self.best or self.replay
        return self.replay

    def train(
        self, scored: ScoredAgent, budget: Budget, leads: Callable[[ScoredAgent], bool]
    ) -> None:
        """Train, and now and then save the agent if `leads` says that it is the best."""

        def watch() -> None:
            if self.folder and self.folder.run.checkpoint_is_due and leads(scored):
                self.checkpoint(scored)
            recent = scored.agent.episode_returns[-20:] if scored is self.best else ()
            score = np.mean(recent) if len(recent) else getattr(self.best, "score", np.nan)
            note = f", return {significant(float(score), 1)}" if np.isfinite(score) else ""
            with self._lock:
                self.update(self.budget.share_spent, f"{self.budget.steps_spent:,} steps{note}")

        scored.train(budget, watch)

    def checkpoint(self, scored: ScoredAgent | None) -> None:
        """Save this agent, or with None the state alone."""
        if self.folder and not (scored and scored.diverged):
            with self._lock:
                if scored:
                    self.state.trial = scored.trial
                    steps = self.state.steps + self.budget.steps_spent
                    self.folder.save_agent(scored.agent, scored.score, steps)
                self.folder.save_state(self.state, self.budget)
