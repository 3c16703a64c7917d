"""Any model as tables to look up: what both writers take, and how Python computes it.

A tile's address is `origin + Σ stride · coordinate`, modulo 2⁶⁴, which a hashed tiling then maps
into its slice. A dense table has a row for every address. A sparse one lists its rows' addresses.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.exporting.interface import Array, Head, Interface, outputs_of
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import Grid, fill_positions, scramble

UNHASHED, MIX, MODULAR = range(3)

TERM = np.dtype(
    [
        ("axis", "i8"),
        ("threshold", "f8"),  # From this fraction of a cell on, the coordinate is the next cell.
        ("stride", "i8"),
        ("reach", "f8"),  # Makes the squared distance from a tile's centre to its corner 1.
    ]
)
TILING = np.dtype(
    [
        ("stop", "i8"),  # Its terms follow those of the tiling before, up to here.
        ("origin", "i8"),
        ("hashing", "i8"),
        ("start", "i8"),  # The slice of a hashed tiling.
        ("size", "i8"),
    ]
)
_BLOCK = 1024  # points
_FLOAT_TILES = 2**10  # Past this many tiles from 0, a float no longer places a point well.


class Table(NamedTuple):
    """sums = baseline + scale · Σ strength · weights[row], over the active tiles that have one."""

    coder: TileCoder
    tilings: Array  # TILING records
    terms: Array  # TERM records
    addresses: Ints | None  # Sorted. `None` if the table is dense.
    weights: Array  # (row, column): floats, or integers once quantised
    scale: Floats
    baseline: Floats
    linear: bool = False  # Whether strengths fall from a tile's centre. If not, they are 1.
    averaged: bool = False  # Whether strengths are scaled to sum to 1.
    least_found: int = 0  # With fewer rows found, the next table answers.

    def read(self, points: Floats) -> tuple[Floats, Ints]:
        """Map accepted points (n, d) to their sums, and how many rows with weights each found."""
        grid = self.coder.grid
        sums, found = np.zeros((len(points), len(self.scale))), np.zeros(len(points), np.int64)
        rows, strengths = np.empty(len(self.tilings), np.int64), np.empty(len(self.tilings))
        addresses = rows[:0] if self.addresses is None else self.addresses
        flags = self.addresses is None, self.linear, self.averaged, self.least_found > 0
        view = _View(grid, self.tilings, self.terms, addresses, *flags, rows, strengths)
        for first in range(0, len(points), _BLOCK):
            part = slice(first, first + _BLOCK)
            block = np.ascontiguousarray(points[part], np.float64)
            shape = len(block), len(grid.axes)
            cells, fractions = np.empty(shape, np.int64), np.empty(shape)
            if fill_positions(grid, block, cells, fractions) < 0:
                self.coder.indices(block)  # It raises the error that says why.
            _add_rows(view, self.weights, cells, fractions, sums[part], found[part])
        return self.baseline + self.scale * sums, found


class Lookup(NamedTuple):
    """The first table that finds enough rows answers for `(point − centre) @ matrix`."""

    interface: Interface
    tables: Sequence[Table]
    heads: Sequence[Head]
    fallback: Floats | None = None  # The sums if no table answers. `None` keeps the last one's.
    centre: Floats | None = None
    matrix: Floats | None = None
    single: bool = False  # Whether C computes in float, which is enough for quantised weights.

    @property
    def float_suffices(self) -> bool:
        """Whether 32-bit arithmetic finds nearly the same tiles, and can hold the sums."""
        for table in self.tables:
            axes = table.coder.grid.axes[np.unique(table.terms["axis"])]
            reach = np.maximum(np.abs(axes["low"]), np.abs(axes["high"]))
            if self.centre is not None and self.matrix is not None:
                reach = reach + (np.abs(self.centre) @ np.abs(self.matrix))[axes["source"]]
            finest = np.where(axes["discrete"], 2.0**13, axes["span"] / axes["tiles"])
            largest = (np.abs(table.weights).max(axis=0) * table.scale).max()
            if not ((reach < _FLOAT_TILES * finest).all() and largest < 1e30):
                return False
        return True

    def inputs(self, points: Floats) -> Floats:
        """Map points to what the tables tile."""
        if self.centre is None or self.matrix is None:
            return points
        return (points - self.centre) @ self.matrix

    def sums(self, points: Floats) -> Floats:
        inputs, unanswered = self.inputs(points), np.arange(len(points))
        sums = np.empty((len(points), len(self.tables[0].scale)))
        for table in self.tables:
            sums[unanswered], found = table.read(inputs[unanswered])
            unanswered = unanswered[found < table.least_found]
            if not len(unanswered):
                break
        if self.fallback is not None:
            sums[unanswered] = self.fallback
        return sums

    def outputs(self, points: Floats) -> Floats:
        """Map accepted points (n, d) to flat outputs."""
        return outputs_of(self.heads, self.sums(points))


class _View(NamedTuple):
    grid: Grid
    tilings: Array
    terms: Array
    addresses: Ints
    dense: bool
    linear: bool
    averaged: bool
    zeros_count: bool  # Whether a row of zeros counts as found.
    rows: Ints  # Room for one point's.
    strengths: Floats


@kernel
def _add_rows(
    view: _View, weights: Array, cells: Ints, fractions: Floats, sums: Floats, found: Ints
) -> None:
    for p in range(len(cells)):
        total = _find_rows(view, cells[p], fractions[p])
        step = total < 1e-12  # As in the estimators, for a point on every tile's corner.
        divisor = (len(view.rows) if step else total) if view.averaged else 1.0
        for t in range(len(view.rows)):
            if view.rows[t] >= 0:
                strength, known = (1.0 if step else view.strengths[t]) / divisor, view.zeros_count
                for k in range(sums.shape[1]):
                    sums[p, k] += strength * weights[view.rows[t], k]
                    known |= weights[view.rows[t], k] != 0
                found[p] += known


@inline
def _find_rows(view: _View, cells: Ints, fractions: Floats) -> float:
    """Write each tiling's row, or -1, and its strength. Return the strengths' sum."""
    first, total = 0, 0.0
    for t in range(len(view.tilings)):
        tiling = view.tilings[t]
        address, distance = tiling.origin, 0.0
        for i in range(first, tiling.stop):
            term = view.terms[i]
            gap = fractions[term.axis] - term.threshold
            cell = cells[term.axis] + (gap >= 0.0)
            address += (0 if cell == view.grid.axes[term.axis].period else cell) * term.stride
            distance += term.reach * (abs(gap) - 0.5) * (abs(gap) - 0.5)
        if tiling.hashing == MIX:
            top = scramble(np.uint64(address)) >> np.uint64(32)
            address = tiling.start + np.int64(top * np.uint64(tiling.size) >> np.uint64(32))
        elif tiling.hashing == MODULAR:
            address = tiling.start + address % tiling.size
        view.rows[t] = address if view.dense else _search(view.addresses, address)
        view.strengths[t] = max(1.0 - math.sqrt(distance), 0.0) if view.linear else 1.0
        first, total = tiling.stop, total + view.strengths[t]
    return total


@inline
def _search(addresses: Ints, address: int) -> int:
    row, count = 0, len(addresses)
    while count > 1:
        half = count // 2
        row, count = row + half * (addresses[row + half] <= address), count - half
    return row if addresses[row] == address else -1
