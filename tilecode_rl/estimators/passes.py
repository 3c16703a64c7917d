"""What the two estimators that learn by Albus's rule share: the gain, and passes over the data."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.estimators.base import TileEstimator
from tilecode_rl.estimators.delta import DeltaTable, LearningRate


class DeltaEstimator(TileEstimator):
    """Trains a `DeltaTable`, and keeps each pass's mean squared error in `loss_curve_`."""

    _TABLE = DeltaTable
    _table: DeltaTable
    loss_curve_: list[float]
    learning_rate: float
    decay: float
    max_iter: int
    tol: float | None
    shuffle: bool
    random_state: Any

    @property
    def n_iter_(self) -> int:
        """How many passes were made. A call of `partial_fit` is one."""
        check_is_fitted(self)
        return len(self.loss_curve_)

    def _learning_rate(self) -> LearningRate:
        start = real_number("learning_rate", self.learning_rate, 0.0, 1.0)
        if not start:
            raise ValueError("learning_rate is 0, so nothing would be learned. Try 0.5.")
        return LearningRate(start, real_number("decay", self.decay, 0.0), normalised=True)

    def _limits(self) -> tuple[int, float]:
        """The most passes, and the least progress that earns another."""
        tol = -np.inf if self.tol is None else real_number("tol", self.tol, 0.0)
        return whole_number("max_iter", self.max_iter), tol

    def _generator(self) -> np.random.Generator:
        seed = check_random_state(self.random_state).randint(2**31)
        return np.random.default_rng([seed, len(self.loss_curve_)])

    def _pass(self, X: Floats, targets: Floats, rows: Ints | None = None) -> None:
        order = np.arange(len(X)) if rows is None else rows
        if self.shuffle:
            order = self._generator().permutation(order)
        self.loss_curve_.append(self._table.train(X, targets, order, self._learning_rate()))

    def _pass_until_settled(self, X: Floats, targets: Floats, goal: float = 0.0) -> None:
        """Stop at an error of `goal`, or once two passes lower it by less than `tol` of itself."""
        max_iter, tol = self._limits()
        curve = self.loss_curve_
        for _ in range(max_iter):
            self._pass(X, targets)
            # One pass's error is noisy, since it is measured while the weights move.
            if curve[-1] <= goal or (len(curve) > 2 and 1 - curve[-1] / curve[-3] < tol):
                break
