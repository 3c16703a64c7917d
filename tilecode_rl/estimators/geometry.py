"""From a point to its tiles' addresses and strengths, as `model.terms` finds them one by one.

Here a group's tilings are found side by side, which learning needs for its speed.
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
_WORD, _WORD_FACTOR = 2**63, 0x9E3779B97F4A7C15

# One axis of one group: its part in the addresses of the tilings from `first` up to `stop`.
_TERM = np.dtype(
    [
        ("axis", "u8"),
        ("first", "u8"),
        ("stop", "u8"),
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
    hashed: bool  # Whether the address is the coder's index, which colliding tiles share.


class Active(NamedTuple):
    """The tiles of a block of points. Each call owns one, so that threads can share a table."""

    addresses: Ints  # (point * tiling,), with a vector's room to spare
    strengths: Floats  # (point, tiling): the kernel values
    rows: Ints  # (point, tiling): where the table holds each tile, or -1


def terms_of_groups(coder: TileCoder) -> tuple[NDArray[Any], int]:
    """Terms that give each tile an address of its own, and how many addresses there are.

    Where a product would reach 2⁶³, the later axes count in a new word. Saved tables rely on it.
    """
    layout, terms, first, n_addresses = coder.layout, [], 0, coder.n_active
    for group, count in zip(layout.groups, layout.n_tilings, strict=True):
        n_shifted = sum(not layout.axes[j].discrete for j in group)
        word, stride = 0, coder.n_active
        for j in group:
            axis = layout.axes[j]
            cells = axis.n_tiles + (not axis.periodic and not axis.discrete)
            if stride * cells >= _WORD:
                word, stride = word + 1, 1
            scale = 0.0 if axis.discrete else 4 / n_shifted
            terms.append((j, first, first + count, in_word(stride, word), scale))
            stride *= cells
        first, n_addresses = first + count, max(n_addresses, 2**64 if word else stride)
    return np.array(terms, _TERM), n_addresses


def in_word(number: int, word: int) -> int:
    """Its part of an int64 address. Tiles that differ in a later word share one once in 2⁶⁴."""
    return (number * _WORD_FACTOR**word + _WORD) % 2**64 - _WORD


def new_active(n_points: int, n_active: int) -> Active:
    shape, addresses = (n_points, n_active), np.empty(n_points * n_active + LANES, np.int64)
    return Active(addresses, np.empty(shape), np.empty(shape, np.int64))


@inline
def activate(geometry: Geometry, point: Floats, active: Active, p: int) -> None:
    """Write a block's `p`th addresses and kernel values. `count_clipped` has accepted the point."""
    grid, strengths = geometry.grid, active.strengths[p]
    addresses = active.addresses[p * grid.n_active :]
    for t in range(grid.n_active):
        addresses[t], strengths[t] = t, 0.0
    for i in range(len(geometry.terms)):
        term = geometry.terms[i]
        j, scale = term.axis, term.scale
        _, cell, following, fraction = locate(grid, j, point)
        here, there = cell * term.stride, following * term.stride
        for t in range(term.first, term.stop):
            gap = fraction - grid.thresholds[j, t]
            addresses[t] += there if gap >= 0.0 else here
            strengths[t] += scale * (abs(gap) - 0.5) * (abs(gap) - 0.5)
    if geometry.hashed:
        find_tiles(grid, point, addresses)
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
def count_clipped(grid: Grid, points: Floats) -> int:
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
