"""A law that improves stage by stage, and grows memory and tiles when it stalls."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.search.directions import Directions
from tilecode_rl.agents.search.evolution import evolve, find_step_size
from tilecode_rl.agents.search.law import (
    memory_depth,
    price,
    reaches,
    softened,
    with_memory,
    with_tiles,
)
from tilecode_rl.agents.search.objective import (
    FEWEST_STEPS,
    WORST,
    Batch,
    Objective,
    Outcome,
    Score,
    peaks_of,
)
from tilecode_rl.envs.signals import Limits
from tilecode_rl.model.model import Model
from tilecode_rl.tiling.fit import value_range

TILES = 0
ADDITIONS = 1, 2, TILES, 3  # In the order of trying. The others are depths of memory.
MOST_EPISODES = 128
MOST_PARAMETERS = 20_000
LARGE_STEP = 0.5
_SATURATION = 1.0, 3.0
_VISITS = 16
_STEPS = 500, 5000  # The most for each candidate, without noise and with it.
_FIRST_GENERATIONS, _GENERATIONS, _MOST_GENERATIONS = 10, 40, 200
_JUDGING = 16  # Episodes, for each one of a generation's.
_VIOLATIONS = 10  # With limits, judging plays enough episodes to expect this many at the risk.
_SMALL_GAIN = 0.1  # Of the returns' standard deviation.
_LARGEST_SHIFT = 0.1  # Of the margin, in one stage.


class Rules(NamedTuple):
    """What holds for all of a search's lineages."""

    has_memory: bool
    limits: Limits
    risk: float
    has_tiles: bool = True

    def scales(self, law: Model) -> Floats:
        """The unit of each limit's excess: about its signal's standard deviation under a law."""
        if law.familiar is None:
            return np.ones(len(self.limits.positions))
        spread = np.ptp(law.familiar, axis=0)[self.limits.positions] / 4
        return np.where(spread > 0, spread, 1.0)


class Result(NamedTuple):
    """A stage's outcome: the lineage from now on, and how its law did on some fresh seeds."""

    lineage: "Lineage"
    seeds: Ints
    score: Score
    before: Score  # That of the law that the stage began with.
    horizon: int | None  # Where the stage cut its episodes.


@dataclass(frozen=True)
class Lineage:
    """A law, and how to go on with it.

    Attributes:
        jitter: In the first stage, constant offsets of this size show how the plant can move.
        episodes: How many each candidate plays. They double at each stall, to see smaller gains.
        stalls: The stages in a row that have gained little.
        margin: See `Objective`.
        bonus: Added for each step. Where every step costs, the first thing that a search learns
            is to fail sooner. A restart with a bonus learns to last, and is judged without it.
    """

    law: Model
    step_size: float = LARGE_STEP
    jitter: float = 0.0
    episodes: int = 2
    stages: int = 0
    stalls: int = 0
    margin: float = 0.0
    bonus: float = 0.0

    def additions(self, rules: Rules) -> list[int]:
        """Those that the law lacks, and has room for."""
        law, depth = self.law, memory_depth(self.law)
        has_room = 10 * (law.width + 2 * law.n_outputs) * law.n_columns <= MOST_PARAMETERS
        lacks_tiles = rules.has_tiles and not law.tables
        lacks = [lacks_tiles if x == TILES else rules.has_memory and x > depth for x in ADDITIONS]
        return [x for x, is_new in zip(ADDITIONS, lacks, strict=True) if is_new and has_room]

    def improve(
        self,
        rules: Rules,
        most_episodes: int,
        rng: np.random.Generator,
        watch: Callable[[Model], None] | None = None,
    ) -> Generator[Batch, Outcome, Result]:
        """One stage: see which states the law meets, whiten on them, evolve, and judge."""
        turns = [None, *self.additions(rules)]
        start, inputs, horizon = yield from self._visit(turns[self.stalls % len(turns)], rng)
        if (law := softened(start, inputs, _SATURATION[self.stages % 2])) is not start:
            _, inputs, horizon = yield from replace(self, law=law)._visit(None, rng)
        directions, scales = Directions(law, inputs), rules.scales(self.law)
        hard = yield from self._hard_seeds(rules, rng)
        objective = Objective(
            self.episodes, scales, rules.risk, self.margin, hard, self.bonus, horizon
        )
        largest = min(4 * self.step_size, LARGE_STEP)
        size = yield from find_step_size(law, directions, objective, largest, rng)
        generations = min(_FIRST_GENERATIONS * (self.stages + 1), _GENERATIONS)
        generations = min(generations + directions.size // 4, _MOST_GENERATIONS)

        def show(point: Floats) -> None:
            if watch:
                watch(law.with_parameters(directions.parameters(point[None])[0]))

        evolved = yield from evolve(law, directions, objective, size, generations, rng, show)
        parameters, seeds = np.vstack([start.parameters, evolved]), self._judging_seeds(rules, rng)
        outcome = yield Batch(law, parameters, seeds, keeps_ranges=True, horizon=horizon)
        judged = outcome.scores(scales)
        before, *scores = (score.with_bonus(self.bonus) for score in judged)
        risks = rules.risk, rules.risk
        chosen = int(scores[1].beats(scores[0], risks))
        after, has_grown = scores[chosen], len(law.parameters) > len(self.law.parameters)
        is_taken = after.beats(before, risks, price(law, self.law))
        kept = law.with_parameters(evolved[chosen]) if is_taken else self.law
        familiar = value_range(outcome.ranges[(1 + chosen) * is_taken], margin=0.05)

        gain, error = after.gain(before)
        spread = float(after.returns.std())
        is_clear = gain > max(2 * error, _SMALL_GAIN * (spread or abs(after.returns[0]) / 10))
        goes_on = is_taken and (is_clear or has_grown or before.shortfall(rules.risk) > 0)
        is_noisy = bool(spread or before.returns.std())  # If not, more episodes only fill a batch.
        most_episodes = min(most_episodes, math.ceil(_STEPS[is_noisy] / after.lengths.mean()))
        episodes = min(self.episodes * (1 if goes_on and is_clear else 2), most_episodes)
        shift = np.quantile(after.peaks, 1 - rules.risk / 3).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        lineage = Lineage(
            replace(kept, familiar=familiar),
            step_size=size,
            episodes=episodes,
            stages=self.stages + 1,
            stalls=0 if goes_on else self.stalls + 1,
            margin=0.0 if after.shortfall(0.5) else max(self.margin + float(shift), 0.0),
            bonus=self.bonus,
        )
        return Result(lineage, seeds, judged[(1 + chosen) * is_taken], judged[0], horizon)

    def _visit(
        self, addition: int | None, rng: np.random.Generator
    ) -> Generator[Batch, Outcome, tuple[Model, Floats, int | None]]:
        """The law with this addition, its inputs in some episodes, and where those were cut.

        Where an unstable plant runs away, the last steps drown all that a law could change. So
        episodes are halved until it does not, as Perdomo et al. (2021) lower the discount.
        """
        law, horizon = self.law, None
        if addition and law.familiar is not None:
            typical = law.familiar.mean(axis=0)
            law = with_memory(law, addition, typical, law.outputs(typical))
        parts = []
        for seeds in np.split(rng.integers(2**31, size=_VISITS), _VISITS if self.jitter else 1):
            parameters = law.parameters
            if self.jitter:  # Such a law has no tiles, so its bias comes last.
                offsets = self.jitter * reaches(law) * rng.normal(size=law.n_columns)
                parameters[-law.n_columns :] += offsets
            while True:
                outcome = yield Batch(law, parameters[None], seeds, True, horizon=horizon)
                lost = outcome.lengths[outcome.returns == WORST]
                if not len(lost) or lost.min() < FEWEST_STEPS:
                    break
                horizon = int(lost.min()) // 2
            parts.append(outcome.inputs)
        inputs = np.vstack(parts)
        law, inputs = with_tiles(law, inputs) if addition == TILES else (law, inputs)
        return law, inputs, horizon

    def _hard_seeds(
        self, rules: Rules, rng: np.random.Generator
    ) -> Generator[Batch, Outcome, Ints]:
        """Those on which the law comes nearest its limits, but for the few that may pass them."""
        if not (rules.limits and self.stages):
            return np.zeros(0, np.int64)
        seeds = self._judging_seeds(rules, rng)
        outcome = yield Batch(self.law, self.law.parameters[None], seeds)
        peaks = peaks_of(outcome.excess[0], rules.scales(self.law))
        worst_first = seeds[np.argsort(-peaks, kind="stable")]
        allowed = int(rules.risk / 3 * len(seeds))
        return worst_first[allowed : allowed + max(4 * allowed, 4)]

    def _judging_seeds(self, rules: Rules, rng: np.random.Generator) -> Ints:
        count = _JUDGING * self.episodes
        if rules.limits:
            count = max(count, min(math.ceil(_VIOLATIONS / max(rules.risk, 1e-4)), 8 * count))
        return rng.integers(2**31, size=count)
