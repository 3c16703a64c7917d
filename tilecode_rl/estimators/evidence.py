"""The Kernel Addition Training Algorithm (Cornforth and Newth), without scikit-learn."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._jit import Floats, Ints, kernel
from tilecode_rl.estimators.geometry import Active, Geometry, activate
from tilecode_rl.estimators.store import Store, add_rows, find_rows, has_room
from tilecode_rl.estimators.table import TileTable, frozen


@kernel
def _add_kernels(
    geometry: Geometry,
    store: Store,
    active: Active,
    start: int,
    stop: int,
    points: Floats,
    labels: Ints,
    weights: Floats,
    counts: Floats,
) -> int:
    """w[tile, class] += k, for each sample's class and active tiles."""
    for row in range(start, stop):
        if not has_room(store, active):
            return row
        label, weight = np.uint64(labels[row]), weights[row] if len(weights) else 1.0
        if weight > 0.0:
            activate(geometry, points[row], active)
            find_rows(store, active, np.bool_(True))
            for t in range(len(active.rows)):
                store.weights[np.uint64(active.rows[t]), label] += weight * active.strengths[t]
            counts[label] += weight
    return stop


class EvidenceTable(TileTable):
    """Each visited tile's evidence for each class. `read` gives z_c = Σ k·w."""

    _AVERAGED = False
    _PER_OUTPUT = "counts"
    counts: Floats  # Each class's total sample weight.

    def add(self, x: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Learn points (n, d), whose labels are class numbers."""
        labels = frozen(labels, np.int64)
        shares = frozen([] if weights is None else weights)
        points = self._training_points(x, labels, labels if weights is None else shares)
        if labels.ndim != 1 or np.any((labels < 0) | (labels >= self.n_outputs)):
            raise ValueError(f"Labels must be class numbers, from 0 to {self.n_outputs - 1}.")
        if shares.ndim != 1 or not np.all((shares >= 0) & (shares < 1e150)):
            raise ValueError("Sample weights must be at least 0, and below 1e150.")
        self._learn(_add_kernels, len(points), points, labels, shares, self.counts)

    def posterior(self, evidence: Floats, priors: Floats | None = None) -> Floats:
        """Class probabilities by Bayes' law. With no evidence, they are the priors."""
        scores = evidence * self.factors(priors)
        totals = scores.sum(axis=-1, keepdims=True)
        fallback = self.counts / self.counts.sum() if priors is None else priors
        return np.divide(scores, totals, out=np.zeros_like(scores) + fallback, where=totals > 0)

    def factors(self, priors: Floats | None) -> Floats:
        """What multiplies each class's evidence, which already carries the class's frequency."""
        if priors is None:
            return np.ones(self.n_outputs)
        return np.divide(priors, self.counts, out=np.zeros(self.n_outputs), where=self.counts > 0)

    @classmethod
    def total(cls, tables: list[Self], columns: list[Ints], n_classes: int) -> Self:
        """Add up tables with equal tilings. `columns` gives each one's classes their numbers."""
        result = cls(tables[0].coder, n_classes, kernel=tables[0].kernel)
        for table, places in zip(tables, columns, strict=True):
            if result.n_visited + table.n_visited > len(result._store.keys):
                result._hold(*result._filled(), table.n_visited)
            add_rows(result._store, *table._filled(), places)
            result.counts[places] += table.counts
        return result

    def _check_loaded(self) -> None:
        if np.any(self._filled()[1] < 0) or np.any(self.counts < 0):
            raise ValueError("its evidence is negative")
        if self.n_visited and not self.counts.any():
            raise ValueError("it has evidence, but no samples")
