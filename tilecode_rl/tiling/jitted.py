"""`coder.indices(point)`, inside a user's own numba function."""

from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Ints, jit
from tilecode_rl._numba.packed import method_of
from tilecode_rl.tiling.kernel import REFUSED, Grid, find_tiles


class JittedCoder(NamedTuple):
    """A `TileCoder`, as compiled code sees it."""

    grid: Grid
    n_active: int
    n_features: int


@jit
def checked_tiles(grid: Grid, point: Any) -> Ints:
    """One point's tiles. It may be an array or a tuple."""
    flat = np.asarray(point, np.float64).ravel()
    if len(flat) != grid.width:
        raise ValueError("In compiled code, pass one point, with as many numbers as the coder's.")
    tiles = np.empty(len(grid.origins), np.int64)
    if find_tiles(grid, flat, tiles) == REFUSED:
        raise ValueError("The point has no tile: it holds NaN, or is out of the coder's range.")
    return tiles[: grid.n_active]


@method_of(JittedCoder)
def indices(coder, x):  # type: ignore[no-untyped-def]  # numba compares annotations.
    return checked_tiles(coder.grid, x)
