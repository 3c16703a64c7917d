"""Albus's classifier: the baseline of Cornforth and Newth's paper."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from tilecode_rl._checks import one_of, real_number
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.estimators.delta import DeltaTable, LearningRate
from tilecode_rl.estimators.labels import (
    Labels,
    class_outputs,
    classes_from_saved,
    classes_to_saved,
    number_labels,
)
from tilecode_rl.estimators.locks import lock_of
from tilecode_rl.estimators.passes import DeltaEstimator
from tilecode_rl.estimators.table import Parts
from tilecode_rl.estimators.tilings import ALBUS_FINENESS
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.storage import Saved

_MAPPINGS = ("vector", "scalar")
_FEWEST_HELD_OUT = 1000  # Fewer rows cannot show a gain of 0.1%.


class AlbusClassifier(ClassifierMixin, DeltaEstimator):
    """A CMAC that learns classes by correcting its errors, epoch after epoch.

    A point that meets no visited tile gets the most frequent class; see `visited`.

    >>> model = AlbusClassifier().fit([[0.0], [0.1], [0.9], [1.0]], ["low", "low", "high", "high"])
    >>> model.predict([[0.2], [0.8]]).tolist()
    ['low', 'high']

    Args:
        n_tilings, n_tiles: As for `TileCoder`. Unset, they follow the data's width and size.
        bounds: (low, high), each one number or one per feature. By default, the data's range.
        kernel: "linear" falls from 1 at a tile's centre to 0 at its corner; "step" is 1.
        mapping: "vector" has a CMAC for each class, and the largest output wins. "scalar" has
            one, which learns the class's number and is rounded.
        offsets, edges, groups, wrap: As for `TileCoder`.
        learning_rate: The gain β in fresh tiles.
        decay: Tiles that were trained v times learn at `learning_rate / sqrt(1 + decay * v)`.
        update: "normalised" removes β of a sample's error. "paper" is Cornforth and Newth's
            step, which removes about β / n_tilings.
        max_iter: The most epochs.
        tol: Stop once an epoch raises held-out accuracy by less than this. `None` goes on.
        validation_fraction: The share of rows held out, and learned after the last epoch. If
            they are under 1,000, none is held out, and the rule is `CMACRegressor`'s.
        shuffle, random_state: Whether each epoch takes the rows in a new order, and its seed.
    """

    _FINENESS = ALBUS_FINENESS
    classes_: Labels
    class_count_: Floats
    validation_scores_: list[float]

    def __init__(
        self,
        *,
        n_tilings: Any = None,
        n_tiles: Any = None,
        bounds: Any = None,
        kernel: str = "linear",
        mapping: str = "vector",
        offsets: Any = "asymmetric",
        edges: Any = None,
        groups: Any = None,
        wrap: Any = (),
        learning_rate: float = 1.0,
        decay: float = 1.0,
        update: str = "normalised",
        max_iter: int = 20,
        tol: float | None = 0.001,
        validation_fraction: float = 0.1,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_tilings, self.n_tiles, self.bounds, self.kernel = n_tilings, n_tiles, bounds, kernel
        self.offsets, self.edges, self.groups, self.wrap = offsets, edges, groups, wrap
        self.mapping, self.update, self.validation_fraction = mapping, update, validation_fraction
        self.learning_rate, self.decay, self.random_state = learning_rate, decay, random_state
        self.max_iter, self.tol, self.shuffle = max_iter, tol, shuffle

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and train until an epoch no longer helps."""
        with self._all_or_nothing(afresh=True):
            fraction = real_number("validation_fraction", self.validation_fraction, 0.0, 0.5)
            points, labels = self._prepare(X, y, None)
            n_held_out = int(fraction * len(points))
            if n_held_out >= _FEWEST_HELD_OUT:
                self._pass_while_improving(points, labels, n_held_out)
            else:
                self._pass_until_settled(points, self._targets(labels))
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Make one pass over these rows. The first call fixes the tilings and the classes."""
        with self._all_or_nothing():
            points, labels = self._prepare(X, y, classes)
            self._pass(points, self._targets(labels))
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Each row's class."""
        with lock_of(self).reading():
            numbers = self._decide(*self._read(X))
            return self.classes_[numbers]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Each row's score for each class. With two classes, the second's lead over the first."""
        with lock_of(self).reading():
            scores, visited = self._read(X)
            if self._scalar:
                scores = -((scores - np.arange(len(self.classes_))) ** 2)
            scores[~visited] = self.class_count_ / self.class_count_.sum()
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _decide(self, outputs: Floats, visited: Any) -> Ints:
        if self._scalar:
            numbers = np.rint(outputs[:, 0]).clip(0, len(self.classes_) - 1).astype(np.int64)
        else:
            numbers = outputs.argmax(axis=1)
        return np.where(visited, numbers, self.class_count_.argmax())

    def _targets(self, labels: Ints) -> Floats:
        column = labels[:, None]
        return (column if self._scalar else column == np.arange(len(self.classes_))).astype(float)

    def _learning_rate(self) -> LearningRate:
        normalised = one_of("update", self.update, ("normalised", "paper")) == "normalised"
        return super()._learning_rate()._replace(normalised=normalised)

    def _pass_while_improving(self, X: Floats, labels: Ints, n_held_out: int) -> None:
        max_iter, tol = self._limits()
        held_out, rest = np.split(self._generator().permutation(len(X)), [n_held_out])
        rest.sort()
        targets, scores = self._targets(labels), self.validation_scores_
        for _ in range(max_iter):
            self._pass(X, targets, rest)
            scores.append(
                float(np.mean(self._decide(*self._table.read(X[held_out])) == labels[held_out]))
            )
            if len(scores) > 1 and scores[-1] - scores[-2] < tol:
                break
        self._table.train(X, targets, held_out, self._learning_rate())

    def _prepare(self, X: Any, y: Any, classes: Any) -> tuple[Floats, Ints]:
        """Check a batch, and set the model up if it is the first. Return it with class numbers."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._samples(X, y, reset=first)
        self.classes_, labels = number_labels(y, None if first else self.classes_, classes)
        n_classes = len(self.classes_)
        if first:
            self._scalar = one_of("mapping", self.mapping, _MAPPINGS) == "scalar"
            coder, n_outputs = self._new_coder(X, len(X)), 1 if self._scalar else n_classes
            self._table = DeltaTable(coder, n_outputs, kernel=self.kernel)
            if self._scalar:  # From 0, thinly visited tiles would all vote for the first class.
                self._table.baseline[:] = (n_classes - 1) / 2
            self.loss_curve_, self.validation_scores_ = [], []
            self.class_count_ = np.zeros(n_classes)
        self.class_count_ = self.class_count_ + np.bincount(labels, minlength=n_classes)
        self._warn_if_clipped(X)
        return X, labels

    def _model_parts(self) -> dict[str, Any]:
        return class_outputs(Nearest if self._scalar else Largest, self.classes_) | {
            "tables": [self._table.as_table(least_found=1)],
            "fallback": self._targets(np.array([self.class_count_.argmax()]))[0],
        }

    def _own_parts(self, params: dict[str, Any]) -> Parts:
        header, arrays = classes_to_saved(self.classes_)
        return header | {"scalar": self._scalar}, arrays | {
            "class_count": self.class_count_,
            "loss_curve": np.array(self.loss_curve_),
            "validation_scores": np.array(self.validation_scores_),
        }

    def _restore_own(self, saved: Saved) -> None:
        self.classes_, self._scalar = classes_from_saved(saved), bool(saved.header["scalar"])
        self.class_count_ = saved.array("class_count", np.float64, self.classes_.shape)
        self.loss_curve_ = saved.array("loss_curve", np.float64, (None,)).tolist()
        self.validation_scores_ = saved.array("validation_scores", np.float64, (None,)).tolist()
        if self._table.n_outputs != (1 if self._scalar else len(self.classes_)):
            raise ValueError("its classes do not fit its weights")
