"""One run of CMA-ES (Hansen and Ostermeier, 2001) around a law."""

import math
from collections.abc import Callable, Generator

import numpy as np
from cmaes import CMA, SepCMA

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.directions import Directions
from tilecode_rl.agents.search.objective import Batch, Objective, Outcome
from tilecode_rl.model.model import Model

SMALLEST_STEP = 1e-7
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
    count = max(directions.size, 2)
    strategy = (CMA if count <= _MOST_CORRELATED else SepCMA)(
        np.zeros(count),
        size,
        seed=int(rng.integers(2**31)),
        population_size=2 * (4 + int(3 * math.log(count))),
    )
    means = []
    for _ in range(generations):
        points = np.array([strategy.ask() for _ in range(strategy.population_size)])
        parameters = directions.parameters(points[:, : directions.size])
        outcome = yield objective.batch(law, parameters, rng)
        strategy.tell(list(zip(points, -objective.ranks(outcome), strict=True)))
        means.append(strategy.mean[: directions.size].copy())
        watch(means[-1])
    return directions.parameters(np.array([means[-1], np.mean(means[-generations // 3 :], axis=0)]))
