"""Points to try a model on, found from its tables alone."""

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.interface import Domain
from tilecode_rl.model.coverage import VisitedShare
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.mixing import Mixing

_WALKERS = 1000
_WARM_UP = 24  # steps
_SHARPNESS = (
    40.0  # A point all of whose tiles were visited is e^40 times as likely as one with none.
)


class Prober:
    """Draws points that a model accepts, from a box that holds its tiles."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._domain, self._rng = model, Domain.of(model), rng
        self._visited_share = VisitedShare(model)
        self._centre, self._matrix = np.zeros(model.width), np.eye(model.width)
        low, high = model.tiled_range()
        low = np.where(np.isfinite(low), low, np.minimum(high - 2, -1))
        self._low, self._high = low, np.where(np.isfinite(high), high, low + 2)
        stage = model.stages[0] if len(model.stages) == 1 and model.tables else None
        if isinstance(stage, Mixing) and not stage.appended:  # The tiles lie along its axes.
            table = model.tables[0]
            self._centre, self._matrix = stage.centre, stage.matrix[:, table.sources]
            self._low, self._high = table.coder.low, table.coder.high

    def scattered(self, n_points: int) -> Floats:
        """Points from all over the tiled range, and a little beyond it."""
        return self._at(self._rng.uniform(-0.1, 1.1, (n_points, len(self._low))))

    def familiar(self, n_points: int) -> Floats:
        """Points like those that the model learned from: a Metropolis walk among visited tiles.

        Each walker's points are consecutive, as an episode's are.
        """
        rng = self._rng
        spread = rng.uniform(0, 1, (_WALKERS, 1)) * rng.normal(size=(_WALKERS, len(self._low)))
        central = rng.random((_WALKERS, 1)) < 0.5
        points = np.where(central, self._at(0.5 + spread / 4), self.scattered(_WALKERS))
        coverage, trail = self._coverage(points), []
        for step in range(_WARM_UP + -(-n_points // _WALKERS)):
            if step < _WARM_UP and step % 6 == 5:  # Walkers that found nothing join those that did.
                odds = np.exp(_SHARPNESS / 8 * (coverage - coverage.max()))
                kept = rng.choice(_WALKERS, _WALKERS, p=odds / odds.sum())
                points, coverage = points[kept], coverage[kept]
            # The difference of two walkers has the data's own scales and correlations.
            moves = rng.permutation(points) - rng.permutation(points)
            tried = self._domain.nearest(points + moves * 10 ** rng.uniform(-1.5, 0, (_WALKERS, 1)))
            found = self._coverage(tried)
            moved = _SHARPNESS * (coverage - found) < rng.exponential(size=_WALKERS)
            points = np.where(moved[:, None], tried, points)
            coverage = np.where(moved, found, coverage)
            trail.append(points)
        return np.stack(trail[_WARM_UP:], axis=1).reshape(-1, points.shape[1])

    def unrounded(self, points: Floats) -> Floats:
        """Observations that floats would round to these points, if its space has such."""
        if all(leaf.dtype != np.float64 for _, leaf in self._model.flat.leaves):
            return points
        lost = np.spacing(points.astype(np.float32)) * self._rng.uniform(-0.5, 0.5, points.shape)
        return (points + lost * ~self._domain.whole).clip(*self._domain[:2])

    def _at(self, shares: Floats) -> Floats:
        inputs = self._low + shares * (self._high - self._low)
        return self._domain.nearest(inputs @ np.linalg.pinv(self._matrix) + self._centre)

    def _coverage(self, points: Floats) -> Floats:
        """The share of a point's tiles that were visited, less how far it lies out of range."""
        inputs, low, high = (points - self._centre) @ self._matrix, self._low, self._high
        beyond = np.abs(inputs - inputs.clip(low, high)) / np.where(high > low, high - low, 1.0)
        return self._visited_share(points) - beyond.sum(axis=1)
