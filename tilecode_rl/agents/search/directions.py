"""The coordinates of a search, in which a unit step changes the actions by a like amount.

A controller keeps its plant in a thin, slanted region. In the weights' own coordinates, the useful
steps, such as more gain on a set point less a reading, would be nearly impossible to draw.
"""

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.law import reaches, tile_strengths
from tilecode_rl.model.model import Model
from tilecode_rl.tiling.fit import principal_axes

_RIDGE = 1e-3  # No direction of the inputs is stretched by more than its inverse square root.
_TILE_RIDGE, _LEAST_TILE_VARIANCE = 1e-2, 3e-3


class Directions:
    """Whitens a law's inputs and tiles on the states that it met. There are `size` coordinates."""

    def __init__(self, law: Model, inputs: Floats) -> None:
        n_inputs, tiles = inputs.shape[1], tile_strengths(law, inputs)
        mixtures = range(law.width + law.state_size, n_inputs)  # They only feed the tiles.
        principal = principal_axes(inputs, mixtures)
        centre, whitening = principal.centre, principal.whitening(_RIDGE)
        white = (inputs - centre) @ whitening

        # A step in the tiles leaves out whatever the linear term could do as well.
        overlap = white.T @ tiles / len(inputs)
        rest = tiles - tiles.mean(axis=0) - white @ overlap
        variances, axes = np.linalg.eigh(rest.T @ rest / len(rest))
        is_met = variances > _LEAST_TILE_VARIANCE
        on_tiles = axes[:, is_met] / np.sqrt(variances[is_met] + _TILE_RIDGE)
        on_tiles[~tiles.any(axis=0)] = 0.0

        on_inputs = np.hstack([whitening, -whitening @ overlap @ on_tiles])
        on_tiles = np.pad(on_tiles, ((0, 0), (whitening.shape[1], 0)))
        on_bias = -centre @ on_inputs - tiles.mean(axis=0) @ on_tiles
        steps = np.vstack([on_inputs, on_bias, on_tiles])  # Rows in the order of the parameters.
        self._steps = np.column_stack([steps, np.arange(len(steps)) == n_inputs])
        self._origin, self._reaches = law.parameters, reaches(law)
        for head in law.heads:
            if not np.isfinite(head.limits).all():  # Only the law itself shows the action's size.
                assert law.linear
                sums = inputs @ law.linear.weights[:, head.column] + law.linear.bias[head.column]
                self._reaches[head.column] = max(np.median(np.abs(sums)), 1.0)
        self.size = self._steps.shape[1] * law.n_columns

    def parameters(self, points: Floats) -> Floats:
        """The law's parameters (n, ...) at these coordinates (n, size)."""
        change = self._steps @ points.reshape(len(points), -1, len(self._reaches)) * self._reaches
        return self._origin + change.reshape(len(points), -1)
