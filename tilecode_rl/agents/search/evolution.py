"""One run of an evolution strategy around a law."""

import math
from collections.abc import Callable, Generator

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.directions import Directions
from tilecode_rl.agents.search.objective import Batch, Objective, Outcome
from tilecode_rl.model.model import Model

SMALLEST_STEP, _LARGEST_STEP = 1e-7, 1e30
_PROBES = 5  # Each is tried forwards and backwards.
_MOST_CORRELATED = 60  # With more coordinates, only their variances are adapted.


def find_step_size(
    law: Model, directions: Directions, objective: Objective, size: float, rng: np.random.Generator
) -> Generator[Batch, Outcome, float]:
    """Halve a step size until some random steps do as well as none. Larger ones wreck the law."""
    while size > SMALLEST_STEP:
        steps = size / 2 * rng.normal(size=(_PROBES, directions.size))
        points = np.vstack([0 * steps[:1], steps, -steps])
        outcome = yield objective.batch(law, directions.parameters(points), rng)
        own, *others = objective.ranks(outcome)
        if sum(other >= own for other in others) >= 2:
            break
        size /= 2
    return size


def evolve(
    law: Model,
    directions: Directions,
    objective: Objective,
    size: float,
    generations: int,
    rng: np.random.Generator,
    watch: Callable[[Floats], None],
) -> Generator[Batch, Outcome, Floats]:
    """Return the parameters of the last mean, and of the mean over the last third."""
    strategy, means = Strategy(directions.size, size), []
    for _ in range(generations):
        outcome = yield objective.batch(law, directions.parameters(strategy.ask(rng)), rng)
        strategy.tell(objective.ranks(outcome))
        means.append(strategy.mean)
        watch(strategy.mean)
    return directions.parameters(np.array([means[-1], np.mean(means[-generations // 3 :], axis=0)]))


class Strategy:
    """MA-ES (Beyer and Sendhoff, 2017), with active CMA-ES's weights, and twice its population.

    It adapts a root of the covariance, and so needs no decomposition. That is quick, as it must
    be: between generations, all cores but one wait.

        point = mean + size · M z,    M ← M (I + c₁/2 (s sᵀ − I) + c_μ/2 Σ w (z zᵀ − I))
    """

    def __init__(self, n: int, size: float) -> None:
        self.mean, self._size, self._path = np.zeros(n), size, np.zeros(n)
        self._is_full = n <= _MOST_CORRELATED
        self._root = np.eye(n) if self._is_full else np.ones(n)
        parents = 4 + int(3 * math.log(max(n, 2)))
        merits = np.log((parents + 0.5) / np.arange(1, 2 * parents + 1))
        self._better, worse = (half / half.sum() for half in np.split(merits, 2))
        mass = 1 / np.sum(self._better**2)
        haste = 1.0 if self._is_full else (n + 2) / 3
        self._c_one = haste * 2 / ((n + 1.3) ** 2 + mass)
        c_mu = haste * 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass)
        self._c_mu, self._c_path = min(c_mu, 1 - self._c_one), (mass + 2) / (n + mass + 5)
        most = (1 - self._c_one - self._c_mu) / (n * self._c_mu)  # M must not turn over.
        self._worse = -min(1 + self._c_one / self._c_mu, most) * worse
        self._pull = math.sqrt(mass * self._c_path * (2 - self._c_path))
        self._damping = 1 + self._c_path + 2 * max(math.sqrt((mass - 1) / (n + 1)) - 1, 0.0)
        self._usual_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))

    def ask(self, rng: np.random.Generator) -> Floats:
        """A generation's points."""
        self._draws = rng.normal(size=(2 * len(self._better), len(self.mean)))
        self._steps = self._draws @ self._root.T if self._is_full else self._draws * self._root
        return self.mean + self._size * self._steps

    def tell(self, ranks: Floats) -> None:
        """Move toward the better half of those, and narrow the directions of the worse half."""
        order, better = np.argsort(-ranks, kind="stable"), self._better
        draws, steps, half = self._draws[order], self._steps[order], len(better)
        self.mean = self.mean + self._size * (better @ steps[:half])
        path = self._path = (1 - self._c_path) * self._path + self._pull * (better @ draws[:half])
        weights = np.append(better, self._worse * len(path) / (draws[half:] ** 2).sum(axis=1))
        if self._is_full:
            along, spread = np.outer(self._root @ path, path), (steps.T * weights) @ draws
        else:
            along, spread = self._root * path**2, weights @ (steps * draws)
        decay = self._c_one + self._c_mu * (1 + self._worse.sum())
        self._root += (self._c_one * along + self._c_mu * spread - decay * self._root) / 2
        excess = math.sqrt(path @ path) / self._usual_length - 1
        growth = math.exp(self._c_path / self._damping * excess)
        self._size = min(self._size * growth, _LARGEST_STEP)
