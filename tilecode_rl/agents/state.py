"""A learner's per-weight arrays, by name. Saving and `keep_best` need know no more of a rule."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.cmac import new_table, read_table
from tilecode_rl.tiling.coder import TileCoder


class Tables:
    """Flat arrays with a row of outputs for each of a coder's tiles. The first is "weights"."""

    def __init__(
        self, coder: TileCoder, n_outputs: int, names: Iterable[str] = (), dtype: Any = np.float64
    ) -> None:
        self.coder, self.n_outputs, self.size = coder, n_outputs, coder.n_features * n_outputs
        self.arrays = {name: new_table(coder, n_outputs, dtype) for name in ("weights", *names)}

    def matrix(self, name: str = "weights") -> Floats:
        """One array, as (n_features, n_outputs). Writing to it changes the table."""
        return self.arrays[name][: self.size].reshape(-1, self.n_outputs)

    def values(self, points: Floats) -> Floats:
        """The sums of the active weights, (..., n_outputs)."""
        indices, weights = self.coder.indices(points), self.arrays["weights"]
        if weights.dtype == np.float64:
            return read_table(weights, indices, self.n_outputs)
        return self.matrix()[indices].sum(axis=-2, dtype=np.float64)

    def copy_weights(self) -> "Tables":
        """All that is needed to act."""
        twin = Tables(self.coder, self.n_outputs, dtype=self.arrays["weights"].dtype)
        twin.matrix()[:] = self.matrix()
        return twin
