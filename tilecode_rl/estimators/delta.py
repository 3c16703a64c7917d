"""Albus's delta rule with kernels, for the regressor and the classifier, without scikit-learn."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._jit import Floats, Ints, inline, kernel
from tilecode_rl.estimators.geometry import Active, Geometry, activate
from tilecode_rl.estimators.store import Store, find_rows, has_room
from tilecode_rl.estimators.table import TileTable, frozen, weighted_sum

_LARGEST_TARGET = 1e100  # Squared errors must stay finite.


class Gain(NamedTuple):
    """β = start / √(1 + decay · v), where v is how often the active tiles were trained before."""

    start: float
    decay: float
    normalised: bool  # If not, the step is Cornforth and Newth's: β·e·φ.


class _Lesson(NamedTuple):
    points: Floats
    targets: Floats
    order: Ints
    baseline: Floats
    squared_error: Floats  # (1,): a running total


@inline
def _delta_rule(store: Store, active: Active, column: int, error: float, gain: float) -> None:
    """w += gain · error · φ. With gain = β / Σ φ², that removes β of the error."""
    for t in range(len(active.rows)):
        store.weights[np.uint64(active.rows[t]), column] += gain * error * active.strengths[t]


@inline
def _next_gain(store: Store, active: Active, gain: Gain) -> float:
    """This update's gain. Counts the visit, in each active tile's last column."""
    last = np.uint64(store.weights.shape[1] - 1)
    visits, squares = 0.0, 0.0
    for t in range(len(active.rows)):
        row, strength = np.uint64(active.rows[t]), active.strengths[t]
        visits += strength * store.weights[row, last]
        squares += strength * strength
        store.weights[row, last] += 1.0
    beta = gain.start / math.sqrt(1.0 + gain.decay * visits)
    return beta / squares if gain.normalised else beta


@kernel
def _train(
    geometry: Geometry,
    store: Store,
    active: Active,
    start: int,
    stop: int,
    lesson: _Lesson,
    gain: Gain,
) -> int:
    for i in range(start, stop):
        if not has_room(store, active):
            return i
        row = lesson.order[i]
        activate(geometry, lesson.points[row], active)
        find_rows(store, active, np.bool_(True))
        step = _next_gain(store, active, gain)
        for k in range(len(lesson.baseline)):
            error = lesson.targets[row, k] - lesson.baseline[k] - weighted_sum(store, active, k)
            _delta_rule(store, active, k, error, step)
            lesson.squared_error[0] += error * error
    return stop


class DeltaTable(TileTable):
    """A CMAC for each output: z = baseline + Σ φ·w, where φ = k / Σ k."""

    _AVERAGED = True
    _SPARE_COLUMNS = 1
    _PER_OUTPUT = "baseline"
    baseline: Floats  # The output where no tile was visited.

    def read(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """Map points (..., d) to outputs (..., n_outputs), and counts of visited tiles (...)."""
        sums, visited = super().read(x)
        return sums + self.baseline, visited

    def train(self, x: ArrayLike, targets: ArrayLike, order: ArrayLike, gain: Gain) -> float:
        """Make one pass over the rows in `order`. Return its mean squared error."""
        targets, order = frozen(targets), frozen(order, np.int64)
        points = self._training_points(x, targets)
        if targets.shape[1:] != self.baseline.shape:
            raise ValueError(
                f"y has shape {targets.shape}, but the model has {self.n_outputs} target(s). "
                "Pass that many, or start again with fit."
            )
        if not -_LARGEST_TARGET < targets.min() <= targets.max() < _LARGEST_TARGET:
            raise ValueError(f"Targets must lie within ±{_LARGEST_TARGET:g}. Scale them down.")
        if order.ndim != 1 or not 0 <= order.min() <= order.max() < len(points):
            raise ValueError(f"order must hold row numbers below {len(points)}.")
        lesson = _Lesson(points, targets, order, self.baseline, np.zeros(1))
        self._learn(_train, len(order), lesson, gain)
        return float(lesson.squared_error[0]) / (len(order) * self.n_outputs)

    def _check_loaded(self) -> None:
        if np.any(self._filled()[1][:, -1] < 0):
            raise ValueError("a count of visits is negative")
