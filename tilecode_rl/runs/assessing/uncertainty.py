"""What episodes of an identified plant can prove: far less than as many real ones would."""

import math
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from scipy import special

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.episodes import episode_seed
from tilecode_rl.identifying.plant import HELD_OUT, Plant
from tilecode_rl.runs.assessing.performance import Performance

_MOST_STRAYS = 0.1


class ModelUncertainty(NamedTuple):
    """The episodes share a few models and a few stretches of one log.

    Attributes:
        models: The one that each episode drew.
        stretches: How many episodes the log has room for, end to end.
        doubts: Why no gain in the model may be believed.
    """

    models: Ints
    stretches: float
    is_held_out: bool
    doubts: list[str]

    @classmethod
    def of(cls, env: gym.Env[Any, Any], record: Performance, seed: int) -> Self | None:
        """None for any other environment."""
        if not isinstance(plant := env.unwrapped, Plant):
            return None
        count, doubts = len(record.returns), plant.fit.warnings
        models = [plant.reset(seed=episode_seed(seed, n))[1]["model"] for n in range(count)]
        stretches = min(np.ptp(plant.own_pieces, axis=1).sum() / record.lengths.mean(), count)
        if (strays := 1 - plant.is_familiar(record.least, record.greatest).mean()) > _MOST_STRAYS:
            doubts.append(
                f"{strays:.0%} of the episodes go far outside the logged ranges, where the model "
                "is only a guess. Log a test that goes there."
            )
        return cls(np.array(models), float(stretches), plant.part == HELD_OUT, doubts)

    def interval(self, gains: Floats) -> tuple[float, float]:
        """Bounds on the true plant's mean gain, each with 95% confidence.

        That plant is like one more model, on other stretches.
        """
        _, which, counts = np.unique(self.models, return_inverse=True, return_counts=True)
        if min(self.stretches, len(counts)) < 2 or len(gains) == len(counts):
            return -math.inf, math.inf
        means = np.bincount(which, gains) / counts
        within = np.sum((gains - means[which]) ** 2) / (len(gains) - len(counts))
        between = max(means.var(ddof=1) - within * np.mean(1 / counts), 0.0)
        half = math.hypot(
            special.stdtrit(self.stretches - 1, 0.95) * (within / (self.stretches - 1)) ** 0.5,
            special.stdtrit(len(counts) - 1, 0.95) * between**0.5,
        )
        return float(gains.mean() - half), float(gains.mean() + half)

    def is_better(self, gains: Floats) -> bool | None:
        low, high = self.interval(gains)
        return True if low > 0 and not self.doubts else False if high < 0 else None

    def caveat(self, gains: Floats | None) -> str:
        unseen = " that no search met" * self.is_held_out
        text = (
            f"This score is a model's, not the real plant's. It comes from {len(set(self.models))} "
            f"plausible models and {self.stretches:.0f} episodes' worth of the log{unseen}."
        )
        if gains is not None and math.isfinite((ends := self.interval(gains))[0]):
            span = " to ".join(map(significant, ends))
            text += f" Allowing for both, its lead over the baseline is {span}."
        return text + " Try the controller under supervision first."
