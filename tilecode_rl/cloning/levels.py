"""Tables of ever coarser tiles. The finest that has seen a state's neighbourhood answers for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.fitting import Table
from tilecode_rl.cloning.inputs import Inputs
from tilecode_rl.estimators.evidence import EvidenceTable

_DEPTHS_A_LEVEL = 3


def level_depths(depth: int) -> list[int]:
    """A depth, and those that it falls back to, down to the coarsest."""
    return [*range(depth, 0, -_DEPTHS_A_LEVEL), 0]


class Levels(NamedTuple):
    inputs: Inputs
    tables: Sequence[Table]  # from the finest
    widths: Sequence[float]

    def read(self, points: Floats) -> Floats:
        """Map observations (..., d) to each choice's evidence, or to continuous actions."""
        if not np.isfinite(points).all():
            raise ValueError("The observation holds NaN or infinity. Pass finite numbers.")
        z = self.inputs.apply(points)
        if z.ndim == 1:
            return self.answer(z)[1]
        rows = z.reshape(-1, z.shape[-1])
        outputs = np.empty((len(rows), self.tables[0].n_outputs))
        unanswered = np.arange(len(rows))
        for table in self.tables:
            outputs[unanswered], visited = table.read(rows[unanswered])
            unanswered = unanswered[~knows(table, visited)]
        outputs[unanswered] = _last_resort(table, outputs[unanswered])
        return outputs.reshape(*z.shape[:-1], table.n_outputs)

    def answer(self, z: Floats) -> tuple[int, Floats]:
        """The level that answers for one point of the inputs, and its outputs."""
        for level, table in enumerate(self.tables):
            outputs, visited = table.read(z)
            if knows(table, visited):
                return level, outputs
        return level, _last_resort(table, outputs)


def knows(table: Table, visited: Floats) -> np.ndarray:
    """Whether a table has seen enough of a state's tiles to answer for it."""
    # Any evidence is a vote, but each unvisited tile pulls a regression towards the mean action.
    return visited >= (1 if isinstance(table, EvidenceTable) else 0.9 * table.coder.n_active)


def _last_resort(table: Table, outputs: Floats) -> Floats:
    return table.counts if isinstance(table, EvidenceTable) else outputs
