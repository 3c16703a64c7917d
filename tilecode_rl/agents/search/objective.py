"""What a search asks to have played, what comes back, and how it ranks laws by that."""

import math
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.signals import Limits
from tilecode_rl.model.model import Model

WORST = -1e100  # The return of an episode that is lost. Its square is still finite.
FEWEST_STEPS = 8  # A shorter episode cannot show that a plant runs away.
# Seeding takes as long as a short episode, so seeds are used again. Judging draws fresh ones.
_TRAINING_SEEDS = 2**31 - 4096, 2**31
_LIMIT_WEIGHT = 3  # A place in the ranking by the limits, in places by the return.


class Batch(NamedTuple):
    """Play `law.with_parameters(row)` for each row, from each seed, for up to `horizon` steps."""

    law: Model
    parameters: Floats
    seeds: Ints
    keeps_inputs: bool = False
    keeps_ranges: bool = False
    horizon: int | None = None


class Outcome(NamedTuple):
    """A batch's results.

    An episode is lost if its numbers overflowed, or if the inputs that were asked for ran away.
    """

    returns: Floats  # (law, seed)
    excess: Floats  # (law, seed, limit): how far each was passed; below 0 if it was kept
    lengths: Floats  # (law, seed)
    inputs: Floats  # (step, input): a sample of the steps, if they were asked for
    ranges: Floats  # (law, 2, observation), if they were asked for

    def scores(self, scales: Floats) -> list["Score"]:
        return list(map(Score, self.returns, self.lengths, peaks_of(self.excess, scales)))

    def fits(self, batch: Batch, limits: Limits) -> bool:
        """Whether this could have come from that batch."""
        shape, law = (len(batch.parameters), len(batch.seeds)), batch.law
        width = len(law.signal_names[-1])
        has_inputs = self.inputs.shape[1:] == (width,) and len(self.inputs) > 0
        return (
            self.returns.shape == self.lengths.shape == shape
            and self.excess.shape == (*shape, len(limits.positions))
            and self.ranges.shape == (shape[0], 2, law.width * batch.keeps_ranges)
            and has_inputs == batch.keeps_inputs
            and all(np.isfinite(array).all() for array in self)
        )


class Score(NamedTuple):
    """One law's episodes. A peak is the largest of an episode's excesses, in a common unit."""

    returns: Floats
    lengths: Floats
    peaks: Floats

    def with_bonus(self, bonus: float) -> "Score":
        return self._replace(returns=self.returns + bonus * self.lengths)

    def shortfall(self, risk: float) -> float:
        """How far the limits would have to move for all but this share of episodes to keep them."""
        return max(float(np.quantile(self.peaks, 1 - risk, method="higher")), 0.0)

    def gain(self, other: "Score") -> tuple[float, float]:
        """The mean gain over another law on the same seeds, and its standard error."""
        gains = self.returns - other.returns
        return float(gains.mean()), float(gains.std() / math.sqrt(max(len(gains) - 1, 1)))

    def beats(
        self, other: "Score", risks: tuple[float, float], by: float | None = None, span: float = 0.0
    ) -> bool:
        """By the limits first, each at its own risk, and then by the return.

        With `by`, the gain must be clear of chance, and more than that share of the return. An
        offset would make such a share meaningless, so that share of the returns' span will do: five
        standard deviations, or `span` if that is more, as it is on a plant with no noise.
        """
        own, theirs = self.shortfall(risks[0]), other.shortfall(risks[1])
        gain, error = self.gain(other)
        size = min(abs(other.returns.mean()), max(5 * other.returns.std(), span))
        needed = 0.0 if by is None else max(2 * error, by * size)
        return own < theirs if own != theirs else bool(gain > needed)


def peaks_of(excess: Floats, scales: Floats) -> Floats:
    """With no limits, every episode has the same peak, below 0."""
    return (excess / scales).max(axis=-1) if len(scales) else np.full(excess.shape[:-1], -1.0)


class Objective(NamedTuple):
    """Ranks a generation. Rare violations are found in `hard` seeds, where a law came nearest one.

    A flat penalty would give the search no slope, so the size of each excess counts. It counts from
    `margin` inside the limit, since a law does better on the seeds that it was fitted to.
    """

    episodes: int
    scales: Floats
    risk: float
    margin: float
    hard: Ints
    bonus: float  # For each step. See `Lineage`.
    horizon: int | None

    def batch(self, law: Model, parameters: Floats, rng: np.random.Generator) -> Batch:
        """A generation, with other seeds, which all its laws share."""
        hard = rng.permutation(self.hard)[: (self.episodes + 1) // 2]
        seeds = np.concatenate([rng.integers(*_TRAINING_SEEDS, size=self.episodes), hard])
        return Batch(law, parameters, seeds, horizon=self.horizon)

    def ranks(self, outcome: Outcome) -> Floats:
        """Higher is better."""
        usual = self.episodes
        ranks = _ranks((outcome.returns + self.bonus * outcome.lengths)[:, :usual].mean(axis=1))
        if len(self.scales):
            past = np.maximum(peaks_of(outcome.excess, self.scales) + self.margin, 0.0)
            penalty = np.sort(past[:, :usual])[:, math.ceil((1 - self.risk / 2) * (usual - 1))]
            ranks -= _LIMIT_WEIGHT * _ranks(penalty + past[:, usual:].sum(axis=1))
        return ranks


def _ranks(values: Floats) -> Floats:
    return (values[:, None] > values).sum(axis=1, dtype=np.float64)
