"""A search in its course: the stage in hand, and how far the count of steps has reached in it.

Episodes are played whole, and ahead of the count. They take effect once the count passes them, so
neither callbacks, nor the ends of calls, nor saving, change the result.
"""

from bisect import bisect_right
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

import numpy as np

from tilecode_rl.agents.history import History
from tilecode_rl.agents.search.lineage import Rules
from tilecode_rl.agents.search.objective import Batch, Outcome
from tilecode_rl.agents.search.restarts import Progress
from tilecode_rl.agents.search.rollouts import (
    RealRollouts,
    SimulatedRollouts,
    finite,
    joined,
    outcome_of,
)
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.simulated_play import Played
from tilecode_rl.model.model import Model

_BATCH_COST = 3000  # A batch takes about as long to set up as this many steps.


@dataclass
class Course:
    """The stage is a generator of batches, which is sent their outcomes.

    Attributes:
        seed: Gives each stage's, from its number.
        show: Is given each law that should act from now on.
        progress: As it was when the stage began.
        outcomes: Those of the stage so far. Fed to it again, they bring it back to where it was.
        played: The episodes of the batch in hand, in the parts in which they were played.
        ends: The step of that batch at which each of them ends, after a 0.
        counted: The steps of that batch that have been counted.
    """

    rules: Rules
    seed: Callable[[int], int]
    show: Callable[[Model], None]
    progress: Progress
    outcomes: list[Outcome] = field(default_factory=list)
    played: list[Played] = field(default_factory=list)
    ends: list[int] = field(default_factory=lambda: [0])
    counted: int = 0
    _stage: tuple[Generator[Batch, Outcome, tuple[Progress, bool]], Batch] | None = None

    def advance(
        self,
        rollouts: SimulatedRollouts | RealRollouts,
        history: History,
        due: tuple[int, int],
        last_step: int,
    ) -> None:
        """Count up to these steps and episodes. No real step is taken past `last_step`."""
        batch = self._batch(rollouts)
        size, done = len(batch.parameters) * len(batch.seeds), len(self.ends) - 1
        if self.counted >= self.ends[-1] and done < size:
            if isinstance(rollouts, SimulatedRollouts):
                whole = rollouts.play(batch, batch.keeps_ranges or bool(self.rules.limits))
                self.played, self.ends = [], [0]  # A real environment may have begun this batch.
                self.add(whole)
            else:  # An episode that the last call cut short is played again from its seed.
                room, again = last_step - history.steps, self.counted - self.ends[-1]
                episode = rollouts.play(batch, done, Budget(steps=again + room))
                if episode is None:
                    self.counted += room
                    history.counters["steps"] = last_step
                    return
                self.add(episode)
        self._count(history, *due)
        if self.counted >= self.ends[-1] and len(self.ends) > size:
            self._send(outcome_of(joined(self.played), batch, self.rules.limits))

    def add(self, part: Played) -> None:
        """More episodes of the batch in hand. All earlier ones have been counted."""
        ends = (self.ends[-1] + part.lengths.cumsum()).tolist()
        self.played, self.ends = [*self.played, part], self.ends + ends

    def _count(self, history: History, steps: int, episodes: int) -> None:
        ends, start, part = self.ends, history.steps, self.played[-1]
        first, earlier = bisect_right(ends, self.counted), len(ends) - part.lengths.size
        last = min(first + episodes - history.episodes, len(ends))
        reached = max(min(self.counted + steps - start, ends[last - 1]), self.counted)
        ended = slice(first - earlier, bisect_right(ends, reached) - earlier)
        history.add(finite(part.returns.ravel()[ended]), part.lengths.ravel()[ended])
        history.counters["steps"], self.counted = start + reached - self.counted, reached

    def _begin_batch(self, outcomes: list[Outcome]) -> None:
        self.outcomes, self.played, self.ends, self.counted = outcomes, [], [0], 0

    def _batch(self, rollouts: SimulatedRollouts | RealRollouts) -> Batch:
        if self._stage is None:
            progress, is_simulated = self.progress, isinstance(rollouts, SimulatedRollouts)
            rng = np.random.default_rng(self.seed(progress.stages))
            if isinstance(rollouts, SimulatedRollouts) and not (self.outcomes or self.counted):
                rollouts.settle(progress.best, self.seed(progress.stages))
            from_scratch = is_simulated or not progress.imitates
            stage = progress.advanced(self.rules, from_scratch, rng, self.show)
            batch = next(stage)
            for outcome in self.outcomes:
                if not outcome.fits(batch, self.rules.limits):  # Another release began this stage.
                    self._begin_batch([])
                    return self._batch(rollouts)
                batch = stage.send(outcome)
            self._stage = stage, batch
        return self._stage[1]

    def _send(self, outcome: Outcome) -> None:
        assert self._stage
        # Should Ctrl-C arrive in the generator, it is made again from the outcomes.
        (stage, _), self._stage = self._stage, None
        try:
            batch = stage.send(outcome)
        except StopIteration as end:
            steps = sum(int(each.lengths.sum()) + _BATCH_COST for each in (*self.outcomes, outcome))
            after, by_leader = end.value
            after = after.charged(steps, by_leader)
            self._begin_batch([])
            self.progress = after
            self.show(after.best)
        else:
            self._begin_batch([*self.outcomes, outcome])
            self._stage = stage, batch
