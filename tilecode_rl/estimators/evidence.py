"""The Kernel Addition Training Algorithm (Cornforth and Newth), without scikit-learn."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._numba.jit import Floats, Ints, unrolled_kernel
from tilecode_rl.estimators.geometry import Active
from tilecode_rl.estimators.store import add_rows
from tilecode_rl.estimators.table import SparseTable


@unrolled_kernel
def _add_kernels(
    evidence: Floats, counts: Floats, active: Active, labels: Ints, weights: Floats
) -> None:
    """w[tile, class] += k, for each sample's class and active tiles."""
    for p in range(len(labels)):
        label, weight = np.uint64(labels[p]), weights[p]
        for t in range(active.rows.shape[1]):
            evidence[np.uint64(active.rows[p, t]), label] += weight * active.strengths[p, t]
        counts[label] += weight


class EvidenceTable(SparseTable):
    """Each visited tile's evidence for each class. `read` gives z_c = Σ k·w."""

    _AVERAGED = False
    _PER_OUTPUT = "counts"
    counts: Floats  # Each class's total sample weight.

    def add(self, x: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Learn points (n, d), whose labels are class numbers."""
        labels = np.ascontiguousarray(labels, np.int64)
        shares = (
            np.ones(labels.shape) if weights is None else np.ascontiguousarray(weights, np.float64)
        )
        points = self._training_points(x, labels, shares)
        if labels.ndim != 1 or not 0 <= labels.min() <= labels.max() < self.n_outputs:
            raise ValueError(f"Labels must be class numbers, from 0 to {self.n_outputs - 1}.")
        if shares.ndim != 1 or not 0 <= shares.min() <= shares.max() < 1e150:
            raise ValueError("Sample weights must be at least 0, and below 1e150.")
        if not shares.all():
            points, labels, shares = (each[shares > 0] for each in (points, labels, shares))
        for block, active in self._blocks(points):
            _add_kernels(self._store.weights, self.counts, active, labels[block], shares[block])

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

    def check_like(self, other: SparseTable) -> None:
        """Refuse a table whose addresses and kernel values mean something else."""
        mine, theirs = (
            table.coder.to_dict() | {"kernel": table.kernel, "hashed": table.hashed}
            for table in (self, other)
        )
        if unlike := [name for name in mine if mine[name] != theirs[name]]:
            raise ValueError(
                f"The models' tilings differ in {', '.join(unlike)}, so they cannot be merged. "
                "Give every shard the same explicit bounds, n_tiles, n_tilings and kernel."
            )

    @classmethod
    def total(cls, tables: list[Self], columns: list[Ints], n_classes: int) -> Self:
        """Add up tables that pass `check_like`. `columns` numbers each one's classes."""
        result = cls(tables[0].coder, n_classes, kernel=tables[0].kernel, hashed=tables[0].hashed)
        for table, places in zip(tables, columns, strict=True):
            if result.n_visited + table.n_visited > len(result._store.addresses):
                result._hold(*result.visited_rows(), table.n_visited)
            add_rows(result._store, *table.visited_rows(), places)
            result.counts[places] += table.counts
        return result

    def _check_loaded(self) -> None:
        if np.any(self.visited_rows()[1] < 0) or np.any(self.counts < 0):
            raise ValueError("its evidence is negative")
        if self.n_visited and not self.counts.any():
            raise ValueError("it has evidence, but no samples")
