"""Albus's delta rule with kernels, for the regressor and the classifier, without scikit-learn."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._numba.jit import Floats, inline, unrolled_kernel
from tilecode_rl.estimators.geometry import Active
from tilecode_rl.estimators.table import SparseTable, weighted_sum
from tilecode_rl.model.table import Table

_LARGEST_TARGET = 1e100  # Squared errors must stay finite.


class LearningRate(NamedTuple):
    """β = start / √(1 + decay · v), where v is how often the active tiles were trained before."""

    start: float
    decay: float
    normalised: bool  # If not, the step is Cornforth and Newth's: β·e·φ.


@unrolled_kernel
def _train(weights: Floats, active: Active, targets: Floats, rate: LearningRate) -> float:
    """w += β·e·φ / Σ φ², which removes β of the error e. Return the sum of the squared errors."""
    total = 0.0
    for p in range(len(targets)):
        step = _next_step(weights, active, p, rate)
        for k in range(targets.shape[1]):
            error = targets[p, k] - weighted_sum(weights, active, p, k)
            for t in range(active.rows.shape[1]):
                weights[np.uint64(active.rows[p, t]), k] += step * error * active.strengths[p, t]
            total += error * error
    return total


@inline
def _next_step(weights: Floats, active: Active, p: int, rate: LearningRate) -> float:
    """What multiplies e·φ for point `p`. Counts the visit, in each active tile's last column."""
    last = np.uint64(weights.shape[1] - 1)
    visits, squares = 0.0, 0.0
    for t in range(active.rows.shape[1]):
        row, strength = np.uint64(active.rows[p, t]), active.strengths[p, t]
        visits += strength * weights[row, last]
        squares += strength * strength
        weights[row, last] += 1.0
    beta = rate.start / math.sqrt(1.0 + rate.decay * visits)
    return beta / squares if rate.normalised else beta


class DeltaTable(SparseTable):
    """A CMAC for each output: z = baseline + Σ φ·w, where φ = k / Σ k."""

    _AVERAGED = True
    _SPARE_COLUMNS = 1
    _PER_OUTPUT = "baseline"
    baseline: Floats  # The output where no tile was visited.

    def read(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """Map points (..., d) to outputs (..., n_outputs), and counts of visited tiles (...)."""
        sums, visited = super().read(x)
        return sums + self.baseline, visited

    def as_table(self, **options: Any) -> Table:
        return super().as_table(baseline=self.baseline, **options)

    def train(
        self, x: ArrayLike, targets: ArrayLike, order: ArrayLike, rate: LearningRate
    ) -> float:
        """Make one pass over the rows in `order`. Return its mean squared error."""
        targets, order = np.ascontiguousarray(targets, np.float64), np.asarray(order, np.int64)
        points = self._training_points(x, targets)
        if targets.shape[1:] != (self.n_outputs,):
            raise ValueError(
                f"y has shape {targets.shape}, but the model has {self.n_outputs} target(s). "
                "Pass that many, or start again with fit."
            )
        if not -_LARGEST_TARGET < targets.min() <= targets.max() < _LARGEST_TARGET:
            raise ValueError(f"Targets must lie within ±{_LARGEST_TARGET:g}. Scale them down.")
        if order.ndim != 1 or not 0 <= order.min() <= order.max() < len(points):
            raise ValueError(f"order must hold row numbers below {len(points)}.")
        total = 0.0
        for rows, active in self._blocks(points, order):
            wanted = targets.take(rows, axis=0) - self.baseline
            total += _train(self._store.weights, active, wanted, rate)
        return total / (len(order) * self.n_outputs)

    def _check_loaded(self) -> None:
        if np.any(self.visited_rows()[1][:, -1] < 0):
            raise ValueError("a count of visits is negative")
