"""The axes along which a clone cuts its tiles, and the resolutions at which it may cut them."""

from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.data.episodes import Array
from tilecode_rl.estimators.tilings import KATA_FINENESS, choose_coder
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fit import principal_axes, value_range

KINDS = ("scaled", "decorrelated")
N_DEPTHS = 28
_WIDEST = 8.0  # standard deviations
_FARTHEST = 100.0
_TAIL = 0.005
_LEAST_VARIANCE = 1e-6


def tile_width(depth: int) -> float:
    """Tiles are √2 times as fine at each greater depth."""
    return _WIDEST * 2 ** (-depth / 2)


class Inputs(NamedTuple):
    """z = (observation − centre) @ matrix has unit variance on every axis."""

    kind: str
    centre: Floats
    matrix: Floats

    def apply(self, points: Array) -> Floats:
        return (points - self.centre) @ self.matrix

    def corners(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The least boxes, in the observation's units, that hold these tiles."""
        inverse = np.linalg.pinv(self.matrix)
        middle = (lower + upper) / 2 @ inverse + self.centre
        reach = (upper - lower) / 2 @ np.abs(inverse)
        return middle - reach, middle + reach


def fit_inputs(points: Array) -> list[Inputs]:
    """Scaled axes, and the principal components where they differ from those."""
    points = np.asarray(points, np.float64)
    # One wild value must not set the size of every tile. A rare flag is not wild, though.
    centre, spread, varies, variances, axes = principal_axes(
        points.clip(*value_range(points, _TAIL))
    )
    scaled = Inputs("scaled", centre, np.diag(1 / np.where(varies, spread, 1.0)))
    if varies.sum() < 2:
        return [scaled]
    kept = np.flatnonzero(variances > _LEAST_VARIANCE)[::-1]
    matrix = scaled.matrix[:, varies] @ axes[:, kept] / np.sqrt(variances[kept])
    return [scaled, Inputs("decorrelated", centre, matrix)]


class Resolutions:
    """Tilings of one set of inputs, from a single tile or so down to very fine ones."""

    def __init__(self, inputs: Inputs, points: Array) -> None:
        self.inputs = inputs
        z = inputs.apply(points).clip(-_FARTHEST, _FARTHEST)
        self._span = value_range(z)
        usual = choose_coder(self._span, len(z), KATA_FINENESS).to_dict()
        self._options: dict[str, Any] = {name: usual[name] for name in ("groups", "n_tilings")}

    def coder(self, depth: int) -> TileCoder:
        width = tile_width(depth)
        # A margin of empty tiles keeps a far state from being clipped in among the demonstrated.
        margin = width if depth else 0.0
        low = self._span[0] - margin
        n_tiles = np.floor((self._span[1] + margin - low) / width).astype(int) + 1
        tiles = {"bounds": (low, low + n_tiles * width), "n_tiles": n_tiles.tolist()}
        return choose_coder(self._span, 1, KATA_FINENESS, **tiles, **self._options)
