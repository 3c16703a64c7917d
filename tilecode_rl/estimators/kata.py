"""The KATA classifier."""

import contextlib
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from tilecode_rl._numba.jit import Floats
from tilecode_rl.estimators.base import TileEstimator
from tilecode_rl.estimators.evidence import EvidenceTable
from tilecode_rl.estimators.labels import (
    Labels,
    all_classes,
    class_outputs,
    classes_from_saved,
    classes_to_saved,
    number_labels,
)
from tilecode_rl.estimators.locks import lock_of
from tilecode_rl.estimators.table import Parts
from tilecode_rl.estimators.tilings import KATA_FINENESS
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.axes import read_numbers

MAX_EXPLAINED = 2**27  # numbers in each array of an explanation
# Small weights act as repeated rows. Large ones must not choose tiles too fine for the real rows.
_MOST_REPEATS = 10
_TIE_BREAK = 1e-30  # Far below any evidence, so that it decides only where there is none.


class KATAExplanation(NamedTuple):
    """Why a point got its class. For a batch, every field but `classes` has a row per point."""

    prediction: Any
    classes: Labels
    probabilities: Floats  # (n_classes,)
    evidence: Floats  # (n_active, n_classes): k·w, before the priors
    contributions: Floats  # (n_active, n_classes): each tile's part of the probabilities
    lower: Floats  # (n_active, n_features): the tiles' corners, in the user's units
    upper: Floats
    visited: NDArray[np.bool_]  # (n_active,)


class KATAClassifier(ClassifierMixin, TileEstimator):
    """Cornforth and Newth's Kernel Addition Training Algorithm: a classifier fitted in one pass.

    Each sample adds its kernel values to its class's weights in the tiles that it activates. A
    point that meets no visited tile gets the priors as its probabilities; see `visited`.

    >>> model = KATAClassifier().fit([[0.0], [0.1], [0.9], [1.0]], ["low", "low", "high", "high"])
    >>> model.predict([[0.2], [0.8]]).tolist()
    ['low', 'high']

    Args:
        n_tilings, n_tiles: As for `TileCoder`. Unset, they follow the data's width and size.
        bounds: (low, high), each one number or one per feature. By default, the data's range.
        kernel: "linear" falls from 1 at a tile's centre to 0 at its corner; "step" is 1.
        priors: Probabilities in the order of `classes_`, a mapping from class to probability, or
            "uniform". `None` means the class frequencies.
        offsets, edges, groups, wrap: As for `TileCoder`.
    """

    _TABLE = EvidenceTable
    _FINENESS = KATA_FINENESS
    _table: EvidenceTable
    classes_: Labels

    def __init__(
        self,
        *,
        n_tilings: Any = None,
        n_tiles: Any = None,
        bounds: Any = None,
        kernel: str = "linear",
        priors: Any = None,
        offsets: Any = "asymmetric",
        edges: Any = None,
        groups: Any = None,
        wrap: Any = (),
    ) -> None:
        self.n_tilings, self.n_tiles, self.bounds, self.kernel = n_tilings, n_tiles, bounds, kernel
        self.offsets, self.edges, self.groups, self.wrap = offsets, edges, groups, wrap
        self.priors = priors

    @property
    def class_count_(self) -> Floats:
        """Each class's total sample weight."""
        check_is_fitted(self)
        return self._table.counts.copy()

    @property
    def class_prior_(self) -> Floats:
        """The priors in use."""
        counts = self.class_count_
        return counts / counts.sum() if self._priors is None else self._priors.copy()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn these rows. A weight of 2 counts a row twice."""
        with self._all_or_nothing(afresh=True):
            samples = self._prepare(X, y, None, sample_weight)
            self._table.add(*samples)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add these rows. The first call fixes the tilings and the classes."""
        with self._all_or_nothing():
            samples = self._prepare(X, y, classes, sample_weight)
            self._table.add(*samples)
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Each row's most probable class."""
        with lock_of(self).reading():
            evidence, _ = self._read(X)
            return self.classes_[self._table.posterior(evidence, self._priors).argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's class probabilities, in the order of `classes_`."""
        with lock_of(self).reading():
            evidence, _ = self._read(X)
            return self._table.posterior(evidence, self._priors)

    def explain(self, X: Any) -> KATAExplanation:
        """The evidence for each class in each active tile, for one point or for a batch."""
        with lock_of(self).reading():
            return self._explain(X)

    def _explain(self, X: Any) -> KATAExplanation:
        single = np.ndim(X) == 1
        if single:
            X = X.to_frame().T if hasattr(X, "to_frame") else [X]
        rows, table = self._rows(X), self._table
        if len(rows) * table.coder.n_active * max(rows.shape[1], table.n_outputs) > MAX_EXPLAINED:
            raise ValueError(f"{len(rows):,} rows are too many to explain at once. Pass fewer.")
        points = rows[0] if single else rows
        evidence, visited = table.read_tiles(points)
        probabilities = table.posterior(table.read(points)[0], self._priors)
        scores = evidence * table.factors(self._priors)
        totals = scores.sum(axis=(-2, -1), keepdims=True)
        return KATAExplanation(
            self.classes_[probabilities.argmax(axis=-1)],
            self.classes_.copy(),
            probabilities,
            evidence,
            scores / np.where(totals > 0, totals, 1.0),
            *table.coder.tile_bounds(points),
            visited,
        )

    def merge(self, *others: "KATAClassifier") -> Self:
        """Add other models' evidence to this one, as if it had been fitted on all their rows.

        The tilings and kernels must be equal. This model keeps its priors, and gains any class
        that it lacked. The others are unchanged.
        """
        models: list[KATAClassifier] = [self, *others]
        if strangers := [type(m).__name__ for m in others if not isinstance(m, KATAClassifier)]:
            raise ValueError(f"Only a KATAClassifier can be merged, not a {strangers[0]}.")
        with contextlib.ExitStack() as locks:
            # Every thread takes the locks in one order, so none waits for another for ever.
            for model in sorted(models, key=id):
                locks.enter_context(lock_of(model).writing())
            check_is_fitted(self)
            for other in others:
                self._check_like(other)
            classes = all_classes([model.classes_ for model in models])
            priors = _read_priors(self.priors, classes)
            columns: list[Any] = [np.searchsorted(classes, model.classes_) for model in models]
            table = EvidenceTable.total([model._table for model in models], columns, len(classes))
            self._table, self.classes_, self._priors = table, classes, priors
        return self

    def _check_like(self, other: "KATAClassifier") -> None:
        self._table.check_like(other.table_)
        names = [list(getattr(model, "feature_names_in_", ())) for model in (self, other)]
        if all(names) and names[0] != names[1]:
            raise ValueError(
                f"The models have different features, {names[0]} and {names[1]}. "
                "Fit every shard on the same columns, in the same order."
            )

    def _prepare(self, X: Any, y: Any, classes: Any, weights: Any) -> tuple[Floats, Any, Any]:
        """Check a batch, and set the model up if it is the first. Return what the table adds."""
        first = not self.__sklearn_is_fitted__()
        X, y = self._samples(X, y, reset=first)
        self.classes_, labels = number_labels(y, None if first else self.classes_, classes)
        self._priors = _read_priors(self.priors, self.classes_)
        size = float(len(X))
        if weights is not None:
            weights = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
            X, labels, weights = (each[weights > 0] for each in (X, labels, weights))
            size = np.clip(weights.sum(), len(X), _MOST_REPEATS * len(X))
        if first:
            coder = self._new_coder(X, size)
            self._table = EvidenceTable(coder, len(self.classes_), kernel=self.kernel)
        self._warn_if_clipped(X)
        return X, labels, weights

    def _model_parts(self) -> dict[str, Any]:
        factors = self._table.factors(self._priors)
        faint = _TIE_BREAK * min((self._table.visited_rows()[1] * factors).max(), 1.0)
        table = self._table.as_table(scale=factors, baseline=faint * self.class_prior_)
        return class_outputs(Largest, self.classes_) | {"tables": [table]}

    def _own_parts(self, params: dict[str, Any]) -> Parts:
        if hasattr(self.priors, "items"):  # JSON would turn the classes into strings.
            params["priors"] = _read_priors(self.priors, self.classes_)
        header, arrays = classes_to_saved(self.classes_)
        return header | {"priors": self._priors}, arrays

    def _restore_own(self, saved: Saved) -> None:
        self.classes_ = classes_from_saved(saved)
        self._priors = _read_priors(saved.header["priors"], self.classes_)
        if len(self.classes_) != self._table.n_outputs or not self._table.counts.any():
            raise ValueError("its classes do not fit its evidence")


def _read_priors(priors: Any, classes: Labels) -> Floats | None:
    if priors is None:
        return None
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(classes), 1 / len(classes))
    labels = classes.tolist()
    if hasattr(priors, "items"):
        priors = dict(priors.items())
        if priors.keys() != set(labels):
            raise ValueError(f"priors names {list(priors)}, but the classes are {labels}.")
        priors = [priors[label] for label in labels]
    values = read_numbers("priors, unless it is 'uniform',", priors)
    if values.shape != classes.shape:
        raise ValueError(
            f"priors has {values.size} number(s) for the {len(labels)} classes {labels}. "
            "Give a flat list with one for each, in that order."
        )
    if not (np.all(values >= 0) and abs(values.sum() - 1) < 1e-5):
        raise ValueError(f"priors must be at least 0 and sum to 1, unlike {values.tolist()}.")
    return values / values.sum()
