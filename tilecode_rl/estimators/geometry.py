"""From a point to its active tiles' exact keys and kernel values.

A key packs the tiling's number and the tile's coordinates into as many 64-bit words as they need,
so two tiles never share one, however many dimensions there are. Saved tables depend on the packing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl._numba.lanes import LANES
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import INSIDE, REFUSED, Grid, find_tiles, locate

KERNELS = ("step", "linear")
_WORD = 2**63

# One axis of one group: its place in the keys of that group's tilings, from `first` up to `stop`.
_TERM = np.dtype(
    [
        ("axis", "u8"),
        ("first", "u8"),
        ("stop", "u8"),
        ("word", "u8"),
        ("stride", "i8"),
        ("scale", "f8"),  # Makes the squared distance from a tile's centre to its corner 1.
    ]
)


class Geometry(NamedTuple):
    """A table's tilings, as kernels read them."""

    grid: Grid
    terms: NDArray[Any]
    linear: bool
    averaged: bool  # Whether a point's kernel values are scaled to sum to 1.
    hashed: bool  # Whether the key is the coder's index, which colliding tiles share.


class Active(NamedTuple):
    """The tiles of a block of points. Each call owns one, so that threads can share a table."""

    keys: Ints  # (word, point * tiling), with a vector's room to spare
    strengths: Floats  # (point, tiling): the kernel values
    rows: Ints  # (point, tiling): where the table holds each tile, or -1


def build_geometry(
    coder: TileCoder, *, linear: bool, averaged: bool, hashed: bool
) -> tuple[Geometry, list[int]]:
    """Return the kernels' view of a coder, and how many values each word of a key can take."""
    if coder.memory["out_of_range"] == "extend" and not hashed:
        raise ValueError("Extended tilings have no exact keys. Pass out_of_range='clip'.")
    layout, terms, spans, first = coder.layout, [], [1], 0
    for group, count in zip(layout.groups, layout.n_tilings, strict=True):
        n_shifted = sum(not layout.axes[j].discrete for j in group)
        word, stride = 0, coder.n_active
        for j in group:
            axis = layout.axes[j]
            cells = axis.n_tiles + (not axis.periodic and not axis.discrete)
            if stride * cells >= _WORD:
                word, stride = word + 1, 1
            scale = 0.0 if axis.discrete else 4 / n_shifted
            terms.append((j, first, first + count, word, stride, scale))
            stride *= cells
            spans += [1] * (word + 1 - len(spans))
            spans[word] = max(spans[word], stride, coder.n_active)
        first += count
    records = np.array(terms, _TERM)
    if hashed:
        records["word"], spans = 0, [coder.n_features]
    return Geometry(coder.grid, records, linear, averaged, hashed), spans


def new_active(n_points: int, n_active: int, n_words: int) -> Active:
    shape = n_points, n_active
    keys = np.empty((n_words, n_points * n_active + LANES), np.int64)
    return Active(keys, np.empty(shape), np.empty(shape, np.int64))


@inline
def activate(geometry: Geometry, point: Floats, active: Active, p: int) -> None:
    """Write a block's `p`th keys and kernel values, for a point that `survey` did not refuse."""
    grid, keys, strengths = geometry.grid, active.keys, active.strengths[p]
    n_active = np.uint64(grid.n_active)
    base = np.uint64(p) * n_active
    for t in range(n_active):
        keys[0, base + t], strengths[t] = t, 0.0
    for later in range(1, len(keys)):
        for t in range(n_active):
            keys[later, base + t] = 0
    for i in range(len(geometry.terms)):
        term = geometry.terms[i]
        j, word, scale = term.axis, term.word, term.scale
        _, cell, following, fraction = locate(grid, j, point)
        here, there = cell * term.stride, following * term.stride
        for t in range(term.first, term.stop):
            gap = fraction - grid.thresholds[j, t]
            keys[word, base + t] += there if gap >= 0.0 else here
            strengths[t] += scale * (abs(gap) - 0.5) * (abs(gap) - 0.5)
    if geometry.hashed:
        find_tiles(grid, point, keys[0, base:])
    _apply_kernel(geometry, strengths)


@inline
def _apply_kernel(geometry: Geometry, strengths: Floats) -> None:
    """Turn squared distances into kernel values. A point on every tile's corner gets the step."""
    total = 0.0
    if geometry.linear:
        for t in range(len(strengths)):
            strengths[t] = max(1.0 - math.sqrt(strengths[t]), 0.0)
        for t in range(len(strengths)):
            total += strengths[t]
    if total < 1e-12:
        total = len(strengths)
        for t in range(len(strengths)):
            strengths[t] = 1.0
    if geometry.averaged:
        for t in range(len(strengths)):
            strengths[t] /= total


@kernel
def survey(grid: Grid, points: Floats) -> int:
    """Return how many points are clipped, or `-1 - row` for a refused one."""
    clipped = 0
    for row in range(len(points)):
        status = INSIDE
        for j in range(len(grid.axes)):
            status |= locate(grid, j, points[row])[0]
        if status == REFUSED:
            return -1 - row
        clipped += status
    return clipped
