"""The whole search: a leading lineage, and restarts that challenge it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace

import numpy as np

from tilecode_rl.agents.search.law import can_be_unordered, constant_law, price
from tilecode_rl.agents.search.lineage import MOST_EPISODES, Lineage, Rules
from tilecode_rl.agents.search.objective import Batch, Outcome
from tilecode_rl.model.model import Model

_JITTERS = 0.03, 0.3
_BONUS = 10  # Times the cost of a step.
_RESTARTS_SHARE = 0.35  # Of the leader's steps. It grows once the leader has nothing left to try.
_RESTART_EPISODES = 8  # Enough to find a better kind of law. Only the leader polishes.


@dataclass(frozen=True)
class Progress:
    """A search between two stages.

    Attributes:
        best: The law that acts.
        waiting: Starts that go before any from scratch, such as a baseline's imitation.
        efforts: The steps of the leaders' stages, and of the challengers'.
    """

    best: Model
    leader: Lineage
    challenger: Lineage | None = None
    waiting: list[Lineage] = field(default_factory=list)
    efforts: tuple[int, int] = (0, 0)
    stages: int = 0
    restarts: int = 1
    step_cost: float = 0.0  # Of the best law, if its returns are below 0.
    imitates: bool = False  # Whether it began from a controller that was given.
    is_unstable: bool = False  # Whether the plant has run away under any law.

    def advanced(
        self,
        rules: Rules,
        from_scratch: bool,
        rng: np.random.Generator,
        watch: Callable[[Model], None],
    ) -> Generator[Batch, Outcome, tuple["Progress", bool]]:
        """Improve one lineage for a stage, and let its law contest the best.

        Also returns whether that lineage was the leader.
        """
        now = self._with_challenger(from_scratch)
        challenger = now.challenger if now._is_challengers_turn(rules) else None
        lineage, best = challenger or now.leader, now.best
        most = _RESTART_EPISODES if challenger else MOST_EPISODES
        is_blank = lineage.jitter and not now.stages  # Anything is better, so it is shown at once.
        result = yield from lineage.improve(rules, most, rng, watch if is_blank else None)
        law, own, theirs = result.lineage.law, result.score, result.before
        scales = rules.scales(lineage.law)
        if result.horizon:  # Only whole episodes decide which law acts.
            (own,) = (yield Batch(law, law.parameters[None], result.seeds)).scores(scales)
        if result.horizon or not np.array_equal(best.parameters, lineage.law.parameters):
            (theirs,) = (yield Batch(best, best.parameters[None], result.seeds)).scores(scales)

        # A newcomer must keep the limits with room to spare, and pay clearly for being larger.
        risks = rules.risk / 2, rules.risk
        if own is theirs or own.beats(theirs, risks, price(law, best)):
            best = law
        leader, other = result.lineage, now.challenger
        if challenger and own.beats(theirs, risks, price(law, best) or 0.0):
            leader, other = replace(leader, bonus=0.0), now.leader
        elif challenger:
            has_hope = leader.stalls <= len(leader.additions(rules))
            leader, other = now.leader, leader if has_hope else None
        after = replace(
            now,
            best=best,
            leader=leader,
            challenger=other,
            stages=now.stages + 1,
            step_cost=max(-float(np.median(theirs.returns / theirs.lengths)), 0.0),
            is_unstable=now.is_unstable or bool(result.horizon),
        )
        return after, not challenger

    def for_memory(self, has_memory: bool, is_gentle: bool) -> "Progress | None":
        """A search that goes on from the best law with memory, or without, if that law allows."""
        if self.best.state_size and not has_memory:
            return None
        leader = Lineage(self.best, episodes=4, stages=self.leader.stages, stalls=int(has_memory))
        if is_gentle:
            leader = replace(leader, step_size=self.leader.step_size)
        return replace(self, leader=leader, challenger=None, waiting=[], efforts=(0, 0))

    def charged(self, steps: int, by_leader: bool) -> "Progress":
        """With the steps of the stage that led here."""
        led, challenged = self.efforts
        efforts = (led + steps, challenged) if by_leader else (led, challenged + steps)
        return replace(self, efforts=efforts)

    def _with_challenger(self, from_scratch: bool) -> "Progress":
        if self.challenger or not self.stages:
            return self
        if self.waiting:
            return replace(self, challenger=self.waiting[0], waiting=self.waiting[1:])
        is_other_kind = can_be_unordered(self.best.output_space) and self.restarts < 2
        if from_scratch and (is_other_kind or self.leader.stalls):
            start = from_nothing(self.best, self.restarts, self.step_cost)
            return replace(self, challenger=start, restarts=self.restarts + 1)
        return self

    def _is_challengers_turn(self, rules: Rules) -> bool:
        in_vain = self.leader.stalls // (1 + len(self.leader.additions(rules)))
        return self.efforts[1] < _RESTARTS_SHARE * (1 + in_vain) * self.efforts[0]


def from_nothing(like: Model, number: int, step_cost: float = 0.0) -> Lineage:
    """The start with this number: each kind of head in turn, each jitter, and a bonus or none."""
    variant, kind = divmod(number, 1 + can_be_unordered(like.output_space))
    law = constant_law(like.observation_space, like.output_space, like.uses_action_masks, not kind)
    return Lineage(law, jitter=_JITTERS[variant // 2 % 2], bonus=variant % 2 * _BONUS * step_cost)
