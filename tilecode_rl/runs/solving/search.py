"""What the two ways of searching share: the task, the best agent so far, and the reporting."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilecode_rl._checks import significant
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.candidates import REPLAY, Candidate
from tilecode_rl.runs.solving.task import Task
from tilecode_rl.runs.solving.trial import Trial
from tilecode_rl.runs.spelling import as_flags

_FIRST_SAVE_SECONDS, _SAVE_SECONDS = 1.0, 10.0
_SAVING_SHARE = 0.05


@dataclass
class State:
    """What a search has settled. With the best agent, it is all that resuming needs."""

    seed: int
    cut: int | None = None  # The time limit that was added.
    steps: int = 0  # Those spent before this process began.
    round: int = 0  # The race's next.
    ranking: list[Candidate] = field(default_factory=list)
    speeds: dict[str, float] = field(default_factory=dict)  # Steps a second, by candidate.
    from_demonstrations: bool = False


class Search:
    """Holds the best agent so far.

    Args:
        say: Takes a sentence for the user.
        update: Takes a short note on the progress.
        save: Keeps a trial on disk, if there is a folder.
    """

    def __init__(
        self,
        task: Task,
        state: State,
        n_jobs: int,
        say: Callable[[str], None],
        update: Callable[[str], None],
        save: Callable[[Trial], None] | None,
    ) -> None:
        self.task, self.state, self.n_jobs, self.say = task, state, n_jobs, say
        self._update, self._save = update, save
        self.best: Trial | None = None
        self.pilot: Trial | None = None  # The replay learner, which never starts afresh.
        self.imitates = False  # Whether it began from demonstrations, so nothing plays at random.
        self._lock = threading.Lock()
        self._save_at = time.monotonic() + _FIRST_SAVE_SECONDS

    def seed(self, *purpose: int) -> int:
        """A seed for each use, so that no episode both trains and judges."""
        sequence = np.random.SeedSequence(self.state.seed, spawn_key=purpose)
        return int(sequence.generate_state(1)[0] >> 1)

    def new_trial(self, candidate: Candidate, seed: int, options: dict[str, Any]) -> Trial:
        options = options | self.task.options
        agent = self.task.new_agent(candidate.agent, seed, options)
        return Trial(candidate, agent, as_flags({"agent": candidate.agent, "seed": seed} | options))

    def piloting(self) -> Trial:
        """The replay learner with its defaults."""
        self.pilot = self.pilot or self.new_trial(Candidate(REPLAY, {}), self.state.seed, {})
        self.best = self.best or self.pilot
        return self.pilot

    def crown(self, trial: Trial) -> None:
        """Make a trial the best so far."""
        self.best = trial
        self.checkpoint(trial)

    def train(self, trial: Trial, budget: Budget, leads: Callable[[Trial], bool]) -> None:
        """Train, and now and then save the trial if `leads` says that it is the best."""

        def watch(trial: Trial) -> None:
            if self._save and time.monotonic() >= self._save_at and leads(trial):
                self.checkpoint(trial)
            recent = trial.agent.episode_returns[-20:] if trial is self.best else ()
            score = np.mean(recent) if len(recent) else getattr(self.best, "score", np.nan)
            with self._lock:
                self._update(
                    f", return {significant(float(score), 1)}" if np.isfinite(score) else ""
                )

        trial.train(budget, watch)

    def checkpoint(self, trial: Trial) -> None:
        if self._save and not trial.diverged:
            with self._lock:
                began = time.monotonic()
                self._save(trial)
                self._save_at = began + max(
                    _SAVE_SECONDS, (time.monotonic() - began) / _SAVING_SHARE
                )
