"""The corners of tiles, in the user's units."""

from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.tiling.axes import Axis
from tilecode_rl.tiling.layout import Layout


def tile_corners(layout: Layout, width: int, cells: Ints, fractions: Floats) -> Floats:
    """From positions (point, axis) to corners (lower or upper, point, tiling, dimension)."""
    corners = np.empty((2, len(cells), len(layout.offsets), width))
    members = layout.members
    for axis in layout.axes:
        corners[..., list(axis.positions)] = np.reshape([axis.low, axis.high], (2, 1, 1, 1))
    for j, axis in enumerate(layout.axes):
        tiled = np.flatnonzero([j in group for group in members])
        offsets = layout.offsets[tiled, j]
        start = cells[:, j, None] + (fractions[:, j, None] >= 1.0 - offsets) - offsets
        ends = _in_units(axis, np.stack([start, start if axis.discrete else start + 1]))
        corners[:, :, tiled[:, None], axis.positions] = ends[..., None]
    return corners


def visited_range(coder: Any, visited: Any) -> Floats:
    """The least box, (2, width), that a coder's visited tiles allow its points to have lain in."""
    layout, box = coder.layout, np.array([coder.low, coder.high])
    for t, (group, shape) in enumerate(zip(layout.members, layout.shapes(), strict=True)):
        if t in coder.grid.hashed["tiling"]:
            continue
        found = np.flatnonzero(visited[coder.grid.origins[t] :][: np.prod(shape)])
        for j, size in zip(group if len(found) else (), shape, strict=False):
            cells, axis = found // max(coder.grid.strides[j, t], 1) % size, layout.axes[j]
            if not axis.periodic:
                ends = np.array([cells.min(), cells.max() + (not axis.discrete)])
                box[:, axis.source] = box[:, axis.source].clip(
                    *_in_units(axis, ends - layout.offsets[t, j])
                )
    return box


def _in_units(axis: Axis, positions: Floats) -> Floats:
    if axis.discrete:
        return axis.low + positions
    if axis.edges is None:
        return axis.low + positions / axis.n_tiles * (axis.high - axis.low)
    turns = positions // axis.n_tiles if axis.periodic else np.zeros_like(positions)
    positions = positions - turns * axis.n_tiles
    edges = np.array(axis.cuts)
    tile = np.clip(positions, 0, axis.n_tiles - 1).astype(np.int64)
    inside = edges[tile] + (positions - tile) * np.diff(edges)[tile]
    return inside + turns * (axis.high - axis.low)
