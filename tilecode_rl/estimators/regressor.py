"""The supervised CMAC."""

from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from tilecode_rl._checks import real_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.estimators.delta import DeltaTable
from tilecode_rl.estimators.locks import lock_of
from tilecode_rl.estimators.passes import DeltaEstimator
from tilecode_rl.estimators.table import Parts
from tilecode_rl.estimators.tilings import REGRESSOR_FINENESS
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.storage import Saved


class CMACRegressor(MultiOutputMixin, RegressorMixin, DeltaEstimator):
    """Albus's Cerebellar Model Articulation Controller, trained by his delta rule.

    A point that meets no visited tile gets the mean target; see `visited`.

    >>> x = np.linspace(0, 3, 500)[:, None]
    >>> model = CMACRegressor().fit(x, np.sin(x[:, 0]))
    >>> model.predict([[np.pi / 6]]).round(1).tolist()
    [0.5]

    Args:
        n_tilings, n_tiles: As for `TileCoder`. Unset, they follow the data's width and size.
        bounds: (low, high), each one number or one per feature. By default, the data's range.
        kernel: "step" weighs the active tiles alike; "linear" favours those centred nearby.
        offsets, edges, groups, wrap: As for `TileCoder`.
        hash_size, hashing: As for `TileCoder`: colliding tiles share a weight. With `None`, each
            visited tile has its own.
        learning_rate: The share of a sample's error that an update in fresh tiles removes.
        decay: Tiles that were trained v times learn at `learning_rate / sqrt(1 + decay * v)`.
        max_iter: The most passes over the data.
        tol: Stop once two passes lower the error by less than this share. `None` goes on.
        target_error: Stop once a pass's mean squared error is no more than this.
        fit_intercept: Whether to start from the mean target. If not, from 0.
        shuffle, random_state: Whether each pass takes the rows in a new order, and its seed.
    """

    _FINENESS = REGRESSOR_FINENESS

    def __init__(
        self,
        *,
        n_tilings: Any = None,
        n_tiles: Any = None,
        bounds: Any = None,
        kernel: str = "step",
        offsets: Any = "asymmetric",
        edges: Any = None,
        groups: Any = None,
        wrap: Any = (),
        hash_size: int | None = None,
        hashing: str = "mix",
        learning_rate: float = 0.5,
        decay: float = 0.3,
        max_iter: int = 50,
        tol: float | None = 0.01,
        target_error: float = 0.0,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_tilings, self.n_tiles, self.bounds, self.kernel = n_tilings, n_tiles, bounds, kernel
        self.offsets, self.edges, self.groups, self.wrap = offsets, edges, groups, wrap
        self.hash_size, self.hashing, self.fit_intercept = hash_size, hashing, fit_intercept
        self.learning_rate, self.decay, self.target_error = learning_rate, decay, target_error
        self.max_iter, self.tol, self.shuffle = max_iter, tol, shuffle
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and pass over the rows until the error settles. `y` is (n,) or (n, k)."""
        with self._all_or_nothing(afresh=True):
            goal = real_number("target_error", self.target_error, 0.0)
            self._pass_until_settled(*self._prepare(X, y), goal)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Make one pass over these rows. The first call fixes the tilings."""
        with self._all_or_nothing():
            self._pass(*self._prepare(X, y))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's targets, shaped like the `y` that was fitted."""
        with lock_of(self).reading():
            outputs, _ = self._read(X)
            return outputs[:, 0] if self._flat else outputs

    def _prepare(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        """Check a batch, and set the model up if it is the first."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._samples(X, y, reset=first, multi_output=True)
        y = check_array(y, dtype=np.float64, order="C", ensure_2d=False, input_name="y")
        targets = y.reshape(len(y), -1)
        if first:
            coder, hashed = self._new_coder(X, len(X)), self.hash_size is not None
            self._table = DeltaTable(coder, targets.shape[1], kernel=self.kernel, hashed=hashed)
            self._flat, self.loss_curve_ = y.ndim == 1, []
            if self.fit_intercept:
                self._table.baseline[:] = targets.mean(axis=0)
        self._warn_if_clipped(X)
        return X, targets

    def _model_parts(self) -> dict[str, Any]:
        count = self._table.n_outputs
        return {
            "output_space": Box(-np.inf, np.inf, () if self._flat else (count,), np.float64),
            "heads": [Clipped(column) for column in range(count)],
            "tables": [self._table.as_table()],
        }

    def _own_parts(self, params: dict[str, Any]) -> Parts:
        return {"flat": self._flat}, {"loss_curve": np.array(self.loss_curve_)}

    def _restore_own(self, saved: Saved) -> None:
        self.loss_curve_ = saved.array("loss_curve", np.float64, (None,)).tolist()
        self._flat = bool(saved.header["flat"])
        if self._flat and self._table.n_outputs != 1:
            raise ValueError("its targets do not fit its weights")
