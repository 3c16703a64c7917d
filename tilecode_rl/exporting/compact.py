"""A small hashed CMAC in integer arithmetic, into which a model is distilled.

Each input becomes a 15-bit place in its range. Weighted sums of places give a few more axes. Each
tiling cuts a few axes at widths of its own, and hashes its tile into one shared table of bytes.
Python, C and ONNX therefore find the same rows, and a processor with no FPU needs no library.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.exporting.interface import Head, Interface, outputs_of

TOP = 2**15 - 1  # The last place on an axis.
FARTHEST = 2**29  # No range reaches this far from 0, in places.
MULTIPLIER = 0x9E3779B1  # 2³² over the golden ratio, made odd.
MAX_ROWS = 2**16 - 1


class Axes(NamedTuple):
    """An input's place is `trunc(x · 2^exponent) − low`, clipped between 0 and `top`.

    A mixed axis's place is `(mix · places + bias) >> shift`, clipped between 0 and TOP.
    """

    wrap_low: Floats  # (input,)
    period: Floats  # 0 for an input that does not wrap
    exponent: Ints
    low: Ints
    top: Ints
    mix: Ints  # (mixed axis, input)
    bias: Ints
    shift: Ints

    def places(self, points: Floats) -> Ints:
        """Map accepted points (n, input) to their places (n, axis)."""
        places = np.empty((len(points), len(self.low) + len(self.mix)), np.int64)
        _fill_places(self, np.ascontiguousarray(points, np.float64), places)
        return places


class Tilings(NamedTuple):
    """Term k of tiling t puts a point in cell `(place[axis] · scale + 256 · offset) >> 16`."""

    axis: Ints  # (tiling, term)
    scale: Ints
    offset: Ints
    n_rows: int

    def rows(self, places: Ints) -> NDArray[np.uint16]:
        """Map places (n, axis) to rows (n, tiling)."""
        rows = np.empty((len(places), len(self.axis)), np.uint16)
        _fill_rows(self, places, rows)
        return rows


class Compact(NamedTuple):
    """sums = baseline + scale · Σ weights[row] + the inputs' places @ slopes.

    A choice has no baseline, no slopes and a scale of 1, so its sums stay integers.
    """

    interface: Interface
    axes: Axes
    tilings: Tilings
    weights: NDArray[np.int8]  # (row, column)
    scale: Floats
    baseline: Floats
    slopes: Floats  # (input, column)
    heads: Sequence[Head]

    def sums(self, points: Floats) -> Floats:
        places = self.axes.places(points)
        totals = self.weights[self.tilings.rows(places)].sum(axis=1)
        return self.baseline + self.scale * totals + places[:, : len(self.slopes)] @ self.slopes

    def outputs(self, points: Floats) -> Floats:
        """Map accepted points (n, d) to flat outputs."""
        return outputs_of(self.heads, self.sums(points))


@inline
def find_places(axes: Axes, point: Floats, places: Ints) -> None:
    width = len(axes.low)
    for j in range(width):
        x, start, period = np.float64(np.float32(point[j])), axes.wrap_low[j], axes.period[j]
        if period and not start <= x < start + period:
            x = start + (x - start) % period
        x *= 2.0 ** axes.exponent[j]
        fixed = int(min(x, FARTHEST)) if x > -FARTHEST else -FARTHEST
        places[j] = min(max(fixed - axes.low[j], 0), axes.top[j])
    for m in range(len(axes.mix)):
        total = axes.bias[m]
        for j in range(width):
            total += axes.mix[m, j] * places[j]
        places[width + m] = min(max(total, 0) >> axes.shift[m], TOP)


@inline
def find_row(tilings: Tilings, t: int, places: Ints) -> int:
    bits = t << 16
    for k in range(tilings.axis.shape[1]):
        cell = (places[tilings.axis[t, k]] * tilings.scale[t, k] + 256 * tilings.offset[t, k]) >> 16
        bits = (bits + cell) * MULTIPLIER & 0xFFFFFFFF
    return (bits >> 16) * tilings.n_rows >> 16


@kernel
def _fill_places(axes: Axes, points: Floats, places: Ints) -> None:
    for p in range(len(points)):
        find_places(axes, points[p], places[p])


@kernel
def _fill_rows(tilings: Tilings, places: Ints, rows: NDArray[np.uint16]) -> None:
    for p in range(len(places)):
        for t in range(len(tilings.axis)):
            rows[p, t] = find_row(tilings, t, places[p])
