"""What both wrappers do to an observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray

from tilecode_rl._checks import known_options, one_of
from tilecode_rl.tiling.coder import CODER_OPTIONS, TileCoder, multi_hot
from tilecode_rl.tiling.features import check_dense_size, feature_coder
from tilecode_rl.tiling.spaces import FlatSpace


class TileFeatures:
    """A mixin that turns a space's observations into tiles, and counts the clipped ones."""

    def _set_up(
        self, space: Space[Any], batch: int, output: str, coder: Any, options: Mapping[str, Any]
    ) -> Box:
        """Choose the coder, and return the space of one tiled observation."""
        known_options(options, (*CODER_OPTIONS, "output", "coder"))
        self._dense = one_of("output", output, ("dense", "indices")) == "dense"
        self._coder = coder = feature_coder(space, coder, options)
        flat = FlatSpace(space)
        self._flatten = None if flat.is_vector else flat.flatten
        self._n_indices = self._n_clipped = 0
        if not self._dense:
            return Box(0, coder.n_features - 1, (coder.n_active,), np.int64)
        check_dense_size(coder, batch, "Pass output='indices', or hash_size (such as 8192).")
        return Box(0.0, 1.0, (coder.n_features,), np.float32)

    @property
    def coder(self) -> TileCoder:
        """The tilings in use."""
        return self._coder

    @property
    def clipped_share(self) -> float:
        """The share of the observations so far that lay outside the range, and were clipped."""
        return self._n_clipped / max(self._n_indices // self._coder.n_active, 1)

    def _tile(self, observation: Any) -> NDArray[Any]:
        """Tile one raw observation, or a batch, into a new array."""
        points = self._flatten(observation) if self._flatten else observation
        indices, clipped = self._coder.find(points)
        self._n_indices += indices.size
        self._n_clipped += clipped
        return multi_hot(indices, self._coder.n_features) if self._dense else indices
