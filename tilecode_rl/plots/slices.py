"""A grid of points on a line or a plane through a wider space."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.axes import read_numbers

MAX_RESOLUTION = 1000
_NAMED_IN_CAPTION = 4


class Region(NamedTuple):
    """The box that is sliced."""

    low: Floats
    high: Floats
    names: Sequence[str]
    angles: Sequence[Sequence[int]] = ()
    discrete: Sequence[int] = ()

    @property
    def sines(self) -> dict[int, int]:
        """Each angle's second position, by its first."""
        return {pair[0]: pair[1] for pair in self.angles}

    @property
    def n_axes(self) -> int:
        return len(self.low) - len(self.angles)


class Slice(NamedTuple):
    """`points` has a row per cell, and fills `shape`: (rows, columns), with one row for a line."""

    dims: list[int]
    points: Floats
    shape: tuple[int, int]
    centres: list[Floats]
    extent: tuple[float, float, float, float]
    labels: list[str]
    caption: str  # Where the other dimensions are held.


def cut(region: Region, dims: Any, at: ArrayLike | None, resolution: int) -> Slice:
    """Vary one or two dimensions, and hold the others at the point `at`, or else mid-range."""
    resolution = whole_number("resolution", resolution, 2, MAX_RESOLUTION)
    dims, base, sines = read_dims(region, dims), read_point(region, at), region.sines
    edges = [_edges(region, dim, dim in sines, resolution) for dim in dims]
    centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    centres = [c.round() if d in region.discrete else c for d, c in zip(dims, centres, strict=True)]
    grids = np.meshgrid(*centres)
    points = np.tile(base, (grids[0].size, 1))
    for dim, grid in zip(dims, grids, strict=True):
        points[:, dim] = np.cos(grid.ravel()) if dim in sines else grid.ravel()
        if dim in sines:
            points[:, sines[dim]] = np.sin(grid.ravel())
    held = [
        f"{region.names[dim]} = {math.atan2(base[sines[dim]], x) if dim in sines else x:.3g}"
        for dim, x in enumerate(base)
        if dim not in (*dims, *sines.values())
    ]
    few = len(held) <= _NAMED_IN_CAPTION
    caption = ", ".join(held) if few else f"{len(held)} other dimensions held fixed"
    across, up = edges[0], edges[1] if len(dims) > 1 else (0, 1)
    shape, extent = (len(up) - 1, len(across) - 1), (across[0], across[-1], up[0], up[-1])
    return Slice(dims, points, shape, centres, extent, [region.names[d] for d in dims], caption)


def read_dims(region: Region, dims: Any) -> list[int]:
    """The dimensions to draw. An angle goes by its cosine's position."""
    width, cosines = len(region.low), {sine: cosine for cosine, sine in region.angles}
    if dims is None:
        return [dim for dim in range(width) if dim not in cosines][:2]
    given = [whole_number("Each of dims", dim, 0, width - 1) for dim in np.ravel(dims).tolist()]
    chosen = [cosines.get(dim, dim) for dim in given]
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise ValueError(
            f"dims must be one position or two, not {given}. They must differ, and an angle's "
            "cosine and sine count as one."
        )
    return chosen


def read_point(region: Region, at: ArrayLike | None) -> Floats:
    """A whole point. `None`, for all of it or for one entry, stands for the middle of the range."""
    middle = (region.low + region.high) / 2
    middle[list(region.discrete)] = np.floor(middle[list(region.discrete)])
    for pair in region.angles:
        middle[list(pair)] = 1, 0
    if at is None:
        return middle
    entries = np.array(at, dtype=object).ravel()
    if len(entries) != len(middle):
        raise ValueError(
            f"The point has {len(entries)} number(s), but the model takes {len(middle)}. "
            "Give one for every dimension."
        )
    return np.where([entry is None for entry in entries], middle, read_numbers("at", entries))


def read_names(names: Sequence[str] | None, known: Sequence[str], width: int) -> list[str]:
    """A name for every position: the user's, else the known ones, else numbers."""
    if names is None:
        return list(known) or [f"dimension {dim}" for dim in range(width)]
    if isinstance(names, str) or len(names) != width:
        raise ValueError(f"names must list a name for each of the {width} dimension(s).")
    return list(names)


def _edges(region: Region, dim: int, is_angle: bool, resolution: int) -> Floats:
    low, high = (-math.pi, math.pi) if is_angle else (region.low[dim], region.high[dim])
    if dim in region.discrete:
        return np.linspace(low - 0.5, high + 0.5, min(int(high - low) + 1, MAX_RESOLUTION) + 1)
    return np.linspace(low, high, resolution + 1)
