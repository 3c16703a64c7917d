"""Points to try a model on, found from its tables alone."""

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.exporting.packing import relative

_WALKERS = 1000
_WARM_UP = 24  # steps
_PULL = 40.0  # A point all of whose tiles were visited is e^40 times as likely as one with none.


def scattered(model: Lookup, n_points: int, rng: np.random.Generator) -> Floats:
    """Accepted points from all over the tiled range, and a little beyond it."""
    coder = model.tables[0].coder
    shares = rng.uniform(-0.1, 1.1, (n_points, len(coder.low)))
    return _accepted(model, coder.low + shares * (coder.high - coder.low))


def familiar(model: Lookup, n_points: int, rng: np.random.Generator) -> Floats:
    """Points like those that the model learned from: a Metropolis walk among its visited tiles.

    Each walker's points are consecutive, as an episode's are.
    """
    model = relative(model)  # An agent's unvisited rows are then zeros.
    coder = model.tables[0].coder
    spread = rng.uniform(0, 1, (_WALKERS, 1)) * rng.normal(size=(_WALKERS, len(coder.low)))
    middle = _accepted(model, (coder.low + coder.high + spread * (coder.high - coder.low) / 2) / 2)
    points = np.where(rng.random((_WALKERS, 1)) < 0.5, middle, scattered(model, _WALKERS, rng))
    heights, trail = _visited_share(model, points), []
    for step in range(_WARM_UP + -(-n_points // _WALKERS)):
        if step < _WARM_UP and step % 6 == 5:  # Walkers that found nothing join those that did.
            odds = np.exp(_PULL / 8 * (heights - heights.max()))
            kept = rng.choice(_WALKERS, _WALKERS, p=odds / odds.sum())
            points, heights = points[kept], heights[kept]
        # The difference of two walkers has the data's own scales and correlations.
        moves = rng.permutation(points) - rng.permutation(points)
        tried = points + moves * 10 ** rng.uniform(-1.5, 0, (_WALKERS, 1))
        tried = model.interface.domain.nearest(tried)
        found = _visited_share(model, tried)
        moved = _PULL * (heights - found) < rng.exponential(size=_WALKERS)
        points, heights = np.where(moved[:, None], tried, points), np.where(moved, found, heights)
        trail.append(points)
    return np.stack(trail[_WARM_UP:], axis=1).reshape(-1, points.shape[1])


def _visited_share(model: Lookup, points: Floats) -> Floats:
    """From 0 to 1, less the distance by which a point lies out of range."""
    inputs, coder = model.inputs(points), model.tables[0].coder
    beyond = np.abs(inputs - inputs.clip(coder.low, coder.high))
    beyond /= np.where(coder.high > coder.low, coder.high - coder.low, 1.0)
    shares = [table.read(inputs)[1] / len(table.tilings) for table in model.tables]
    return np.mean(shares, axis=0) - beyond.sum(axis=1)


def _accepted(model: Lookup, inputs: Floats) -> Floats:
    if model.matrix is not None:
        inputs = inputs @ np.linalg.pinv(model.matrix) + model.centre
    return model.interface.domain.nearest(inputs)
