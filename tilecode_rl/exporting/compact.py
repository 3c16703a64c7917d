"""A small hashed CMAC in integer arithmetic, into which a model is distilled.

Each input becomes a 15-bit place in its range. Weighted sums of places give a few more axes. Each
tiling cuts a few axes at widths of its own, and hashes its tile into one shared table of bytes.
Python, C and ONNX therefore find the same rows, and a processor with no FPU needs no library.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.model.part import Part
from tilecode_rl.model.stages.stage import Signals, Stage
from tilecode_rl.model.table import ANSWERED

TOP = 2**15 - 1  # The last place on an axis.
FARTHEST = 2**29  # No range reaches this far from 0, in places.
MULTIPLIER = 0x9E3779B1  # 2³² over the golden ratio, made odd.
MAX_ROWS = 2**16 - 1


@inline
def _find_places(stage: Any, signals: Signals, starting: bool) -> None:
    wrap_low, periods, exponent, low, top, mix, bias, shift = stage
    point, _, places = signals
    for j in range(len(low)):
        x, start, period = np.float64(np.float32(point[j])), wrap_low[j], periods[j]
        if period and not start <= x < start + period:
            x = start + (x - start) % period
        x *= 2.0 ** exponent[j]
        fixed = int(min(x, FARTHEST)) if x > -FARTHEST else -FARTHEST
        places[j] = min(max(fixed - low[j], 0), top[j])
    for m in range(len(mix)):
        total = bias[m]
        for j in range(len(low)):
            total += mix[m, j] * int(places[j])
        places[len(low) + m] = min(max(total, 0) >> shift[m], TOP)


@dataclass(frozen=True, eq=False)
class FixedPoint(Stage):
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

    apply = staticmethod(_find_places)

    def output_names(self, inputs: Sequence[str], actions: Sequence[str]) -> list[str]:
        return [f"place {k}" for k in range(len(self.low) + len(self.mix))]

    def of(self, points: Floats) -> Floats:
        """Map accepted points (n, input) to their places (n, axis)."""
        places = np.empty((len(points), len(self.low) + len(self.mix)))
        _fill_places(self.fields(), np.ascontiguousarray(points, np.float64), places)
        return places


class Tilings(NamedTuple):
    """Term k of tiling t puts a point in cell `(place[axis] · scale + 256 · offset) >> 16`."""

    axis: Ints  # (tiling, term)
    scale: Ints
    offset: Ints
    n_rows: int

    def rows(self, places: Floats) -> NDArray[np.uint16]:
        """Map places (n, axis) to rows (n, tiling)."""
        rows = np.empty((len(places), len(self.axis)), np.uint16)
        _fill_rows(self, places, rows)
        return rows


@inline
def _read(table: Any, places: Floats, sums: Floats) -> int:
    tilings, weights, scale, baseline = table
    for k in range(len(sums)):
        sums[k] = 0.0
    for t in range(len(tilings.axis)):
        row = _find_row(tilings, t, places)
        for k in range(len(sums)):
            sums[k] += weights[row, k]
    for k in range(len(sums)):
        sums[k] = baseline[k] + scale[k] * sums[k]
    return ANSWERED


@dataclass(frozen=True, eq=False)
class CompactTable(Part):
    """sums = baseline + scale · Σ weights[row]. A choice's have no baseline, and a scale of 1."""

    tilings: Tilings
    weights: NDArray[np.int8]  # (row, column)
    scale: Floats
    baseline: Floats

    reader = staticmethod(_read)

    @property
    def sources(self) -> Ints:
        return self.tilings.axis

    @property
    def n_active(self) -> int:
        return len(self.tilings.axis)


@inline
def _find_row(tilings: Tilings, t: int, places: Floats) -> int:
    bits = t << 16
    for k in range(tilings.axis.shape[1]):
        cell = (
            int(places[tilings.axis[t, k]]) * tilings.scale[t, k] + 256 * tilings.offset[t, k]
        ) >> 16
        bits = (bits + cell) * MULTIPLIER & 0xFFFFFFFF
    return (bits >> 16) * tilings.n_rows >> 16


@kernel
def _fill_places(stage: Any, points: Floats, places: Floats) -> None:
    for p in range(len(points)):
        _find_places(stage, Signals(points[p], points[p], places[p]), False)


@kernel
def _fill_rows(tilings: Tilings, places: Floats, rows: NDArray[np.uint16]) -> None:
    for p in range(len(places)):
        for t in range(len(tilings.axis)):
            rows[p, t] = _find_row(tilings, t, places[p])
