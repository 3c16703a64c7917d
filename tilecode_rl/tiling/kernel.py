"""The one kernel that finds tiles: first a tile's coordinates, then its address.

Along each axis a point lies `cell + fraction` tiles from the lower bound. A tiling shifted by
`offset` sees it in the next cell once `fraction >= 1 - offset`, so that one comparison serves
every offset scheme, with no division.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel, noinline
from tilecode_rl._numba.lanes import LANES, load, narrow_product, rolled, store, where_at_least

# Statuses. `tiling.errors` turns REFUSED into a message.
INSIDE, CLIPPED, REFUSED = 0, 1, -1
# What an axis does with a value beyond its bounds.
CLIP, RAISE, EXTEND, WRAP = range(4)
NO_PERIOD = -(2**63)

_FARTHEST = 2.0**52  # Past this, a float64 no longer tells neighbouring tiles apart.
_BELOW_ONE = 1.0 - 2.0**-53

AXIS = np.dtype(
    [
        ("source", "i8"),  # The position in the point; for an angle, that of its cosine.
        ("sine", "i8"),  # The position of an angle's sine, else -1.
        ("low", "f8"),
        ("high", "f8"),
        ("span", "f8"),
        ("tiles", "f8"),
        ("top", "f8"),  # The last position inside the range, in tiles.
        ("period", "i8"),  # The cell that is cell 0 again, or NO_PERIOD.
        ("beyond", "i8"),
        ("first_edge", "i8"),  # Where its uneven edges start in `Grid.edges`, else -1.
        ("discrete", "?"),
        ("plain", "?"),  # Neither an angle, nor uneven, nor discrete.
    ],
    align=True,
)
HASHED = np.dtype(
    [("tiling", "i8"), ("start", "i8"), ("size", "i8"), ("step", "i8"), ("mix", "i8")]
)


class Grid(NamedTuple):
    """A tile coder as kernels read it. Rows of tilings are padded to whole vectors."""

    width: int
    n_active: int
    axes: NDArray[Any]  # AXIS records
    edges: Floats
    thresholds: Floats  # (axis, tiling): 1 - offset
    strides: Ints  # (axis, tiling): 0 where the tiling's group leaves the axis out
    origins: Ints  # (tiling,): the start of its slice, or the salt of its hash
    hashed: NDArray[Any]  # HASHED records, of the hashed tilings alone
    sparse: Ints  # If few vectors of `strides` are not all 0: where those start, and then its size


def spaced(grid: Grid, step: int) -> Grid:
    """The grid whose indices are `step` times this one's: the rows of a table that wide."""
    hashed, scale = grid.hashed.copy(), np.full(len(grid.origins), step)
    scale[hashed["tiling"]] = 1
    hashed["start"] *= step
    hashed["step"] *= step
    return grid._replace(strides=grid.strides * scale, origins=grid.origins * scale, hashed=hashed)


@inline
def find_tiles(grid: Grid, point: Floats, tiles: Ints) -> int:
    """Write each tiling's active index to `tiles`, which has room for whole vectors."""
    status, stride, partial = INSIDE, len(grid.origins), grid.origins
    hashing, is_sparse, k = len(grid.hashed) > 0, len(grid.sparse) > 0, 0
    for t in range(stride * is_sparse):
        tiles[t] = grid.origins[t]
    for j in range(len(grid.axes)):
        found, cell, following, fraction = locate(grid, j, point)
        status |= found
        if found == REFUSED:
            return REFUSED
        if is_sparse:
            while grid.sparse[k] < (j + 1) * stride:
                t = grid.sparse[k] - j * stride
                terms = _terms(grid, j * stride + t, cell, following, fraction, hashing)
                store(tiles, t, load(tiles, t) + terms)
                k += 1
            continue
        t = 0
        while True:
            terms = _terms(grid, j * stride + t, cell, following, fraction, hashing)
            store(tiles, t, load(partial, t) + terms)
            t = rolled(t + LANES, stride)
            if t >= stride:
                break
        partial = tiles
    if hashing:
        _hash_tiles(grid.hashed, tiles)
    return status


@inline
def _terms(grid: Grid, at: int, cell: int, following: int, fraction: float, hashing: bool) -> Any:
    """One axis's part in the addresses of a vector of tilings."""
    coordinates = where_at_least(fraction, load(grid.thresholds, at), following, cell)
    strides = load(grid.strides, at)
    # Without hashing, both factors are below the table's size.
    return coordinates * strides if hashing else narrow_product(coordinates, strides)


@inline
def locate(grid: Grid, j: int, point: Floats) -> tuple[int, int, int, float]:
    """Place a point on axis `j`: a status, its cell, the following cell, and the fraction.

    Tiling `t` has the following cell as its coordinate if `fraction >= thresholds[j, t]`.
    """
    axis = grid.axes[j]
    x: Any = np.float64(point[np.uint64(axis.source)])  # A float32 point is tiled in float64 too.
    position = (x - axis.low) / axis.span * axis.tiles
    if axis.plain and 0.0 <= position <= axis.top:
        status, cell, fraction = INSIDE, int(position), position - np.floor(position)
    else:
        status, position = _position(axis, grid.edges, x, np.float64(point[axis.sine]))
        cell, fraction = math.floor(position), min(position - np.floor(position), _BELOW_ONE)
    return status, cell, 0 if cell + 1 == axis.period else cell + 1, fraction


@noinline
def _position(axis: Any, edges: Floats, x: float, sine: float) -> tuple[int, float]:
    """A status, and the distance from the lower bound in tiles, for any value on any axis."""
    if axis.sine >= 0:
        x = math.atan2(sine, x)
    if math.isnan(x) or (axis.discrete and x != np.floor(x)):
        return REFUSED, 0.0
    status = INSIDE
    if axis.beyond == WRAP:
        if math.isinf(x):
            return REFUSED, 0.0
        if not axis.low <= x < axis.high:
            x = axis.low + (x - axis.low) % axis.span
    elif not axis.low <= x <= axis.high:
        if axis.beyond == RAISE or (axis.beyond == EXTEND and math.isinf(x)):
            return REFUSED, 0.0
        if axis.beyond == CLIP:
            status, x = CLIPPED, min(max(x, axis.low), axis.high)
    if axis.discrete:
        position = x - axis.low
    elif axis.first_edge >= 0:
        position = _between_edges(edges[axis.first_edge :], int(axis.tiles), x)
    else:
        position = (x - axis.low) / axis.span * axis.tiles
    beyond = axis.beyond == EXTEND and x > axis.high
    return status, min(max(position, -_FARTHEST), _FARTHEST if beyond else axis.top)


@inline
def _between_edges(edges: Floats, n_tiles: int, x: float) -> float:
    first, last = 0, n_tiles - 1
    while first < last:
        middle = (first + last + 1) // 2
        first, last = (middle, last) if edges[middle] <= x else (first, middle - 1)
    return first + (x - edges[first]) / (edges[first + 1] - edges[first])


@inline
def _hash_tiles(hashed: NDArray[Any], tiles: Ints) -> None:
    for i in range(len(hashed)):
        slot = hashed[i]
        t, size = np.uint64(slot.tiling), np.uint64(slot.size)
        if slot.mix:  # The top 32 bits, scaled to the slice: a remainder without the division.
            cell = (scramble(np.uint64(tiles[t])) >> np.uint64(32)) * size >> np.uint64(32)
        else:
            cell = np.uint64(tiles[t]) % size
        tiles[t] = slot.start + np.int64(cell) * slot.step


@inline
def scramble(bits: Any) -> Any:
    """SplitMix64's finaliser, on uint64: each input bit reaches every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def fill_indices(grid: Grid, points: Floats, indices: Ints) -> int:
    """Tile flat points. Return how many were clipped, or `-1 - row` for a refused one.

    Each row's last vector spills into the next row, so `indices` needs padding at its end alone.
    """
    clipped = 0
    for row in range(len(points) // grid.width):
        status = find_tiles(grid, points[row * grid.width :], indices[row * grid.n_active :])
        if status == REFUSED:
            return -1 - row
        clipped += status
    return clipped


@kernel
def fill_positions(grid: Grid, points: Floats, cells: Ints, fractions: Floats) -> int:
    """Write each point's place on each axis. Return 0, or `-1 - row` for a refused point."""
    for row in range(len(points)):
        for j in range(len(grid.axes)):
            status, cells[row, j], _, fractions[row, j] = locate(grid, j, points[row])
            if status == REFUSED:
                return -1 - row
    return 0
