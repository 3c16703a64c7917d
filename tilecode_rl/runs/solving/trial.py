"""One agent of a search, and how it was made."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.candidates import Candidate

_TICK_SECONDS = 0.1
_ENDLESS = 2**60


@dataclass(eq=False)
class Trial:
    """`flags` make the same agent in `train`. One that began from demonstrations has none."""

    candidate: Candidate
    agent: Any
    flags: list[str] | None
    score: float = -math.inf
    diverged: bool = False

    def train(self, budget: Budget, watch: Callable[["Trial"], None] | None = None) -> None:
        """Learn while the budget lasts, and charge it for every step."""
        counted = self.agent.num_timesteps

        def charge() -> None:
            nonlocal counted
            budget.spend(self.agent.num_timesteps - counted)
            counted = self.agent.num_timesteps

        def tick(_: Any) -> bool:
            charge()
            if watch:
                watch(self)
            return budget.lasts()

        try:
            if budget.lasts():
                steps = int(min(budget.steps_left, _ENDLESS))
                self.agent.learn(steps, callback=tick, callback_seconds=_TICK_SECONDS)
        except DivergenceError:
            self.diverged, self.score = True, -math.inf
        finally:
            charge()
