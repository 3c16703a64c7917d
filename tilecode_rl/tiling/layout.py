"""A coder's tilings: how many there are, their shifts, and their slices of the table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl._numba.lanes import LANES, padded
from tilecode_rl.tiling.axes import Axis, read_numbers, with_group_counts, with_tile_counts
from tilecode_rl.tiling.defaults import default_tiles, default_tilings
from tilecode_rl.tiling.kernel import (
    AXIS,
    CLIP,
    EXTEND,
    HASHED,
    NO_PERIOD,
    RAISE,
    WRAP,
    Grid,
    scramble,
)
from tilecode_rl.tiling.offsets import SCHEMES, scheme_offsets

MAX_ACTIVE = 8192
MAX_FEATURES = 2**31 - 1
_SPARSE = 0.5  # With fewer of its vectors in use, a kernel is quicker for skipping the others.

Groups = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Layout:
    """Every tiling of a coder, before any of them has an address."""

    axes: Sequence[Axis]  # A dimension has one for each count of tiles that groups give it.
    groups: Groups
    n_tilings: Sequence[int]  # one per group
    offsets: Floats  # (tiling, axis)

    @property
    def members(self) -> list[tuple[int, ...]]:
        """Each tiling's axes."""
        return [g for g, n in zip(self.groups, self.n_tilings, strict=True) for _ in range(n)]

    def shapes(self) -> list[list[int]]:
        """Each tiling's cells along each of its axes. A shifted, open axis needs one more."""
        open_ended = np.array([not axis.periodic for axis in self.axes])
        cells = [axis.n_tiles for axis in self.axes] + (open_ended & (1.0 - self.offsets < 1.0))
        return [row[list(group)].tolist() for row, group in zip(cells, self.members, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """The options of a `TileCoder` that give this layout."""
        axes, owner = self.axes, dict[int, int]()
        for j, axis in reversed(list(enumerate(axes))):
            owner |= dict.fromkeys(axis.positions, j)
        columns = [owner[position] for position in sorted(owner)]
        first = axes[: max(columns) + 1]
        n_tiles, offsets = np.array([axes[j].n_tiles for j in columns]), self.offsets[:, columns]
        if len(first) < len(axes) or any(axis.cuts != (axis.edges or ()) for axis in axes):
            n_tiles = np.tile(n_tiles, (len(self.groups), 1))
            stops = np.cumsum(self.n_tilings)
            for row, group, n, stop in zip(
                n_tiles, self.groups, self.n_tilings, stops, strict=True
            ):
                for j in group:
                    positions = list(axes[j].positions)
                    row[positions] = axes[j].n_tiles
                    offsets[stop - n : stop, positions] = self.offsets[stop - n : stop, j, None]
        return {
            "n_tilings": list(self.n_tilings),
            "n_tiles": n_tiles.tolist(),
            "offsets": offsets.tolist(),
            "wrap": [axis.source for axis in first if axis.periodic and axis.sine is None],
            "angles": [list(axis.positions) for axis in first if axis.sine is not None],
            "discrete": [axis.source for axis in first if axis.discrete],
            "edges": {str(axis.source): list(axis.edges) for axis in first if axis.edges},
            "groups": [[p for j in group for p in axes[j].positions] for group in self.groups],
        }


def lay_out(
    axes: Sequence[Axis], groups: Groups, width: int, *, n_tilings: Any, n_tiles: Any, offsets: Any
) -> Layout:
    """Resolve the counts and the offsets."""
    shifted = [[j for j in group if not axes[j].discrete] for group in groups]
    if not isinstance(offsets, str):
        offsets = read_numbers("offsets", offsets)
        if n_tilings is None and len(groups) == 1 and offsets.ndim == 2:
            n_tilings = len(offsets)
    counts = _tiling_counts(n_tilings, [len(group) for group in shifted])
    if n_tiles is None:
        n_tiles = default_tiles(axes, groups, counts)
    if not isinstance(offsets, str):
        offsets = _explicit_offsets(offsets, axes, sum(counts), width)
    columns = shifted
    if np.ndim(n_tiles) == 2:
        axes, groups = with_group_counts(axes, groups, n_tiles, width)
        shifted = [[j for j in group if not axes[j].discrete] for group in groups]
    else:
        axes = with_tile_counts(axes, n_tiles, width)
    fractions = np.zeros((sum(counts), len(axes)))
    for group, own, count, stop in zip(shifted, columns, counts, np.cumsum(counts), strict=True):
        fractions[stop - count : stop, group] = (
            scheme_offsets(one_of("offsets", offsets, SCHEMES), count, len(group))
            if isinstance(offsets, str)
            else offsets[stop - count : stop, own]
        )
    return Layout(axes, groups, counts, fractions)


def build_grid(
    layout: Layout, width: int, *, hash_size: int | None, hashing: str, out_of_range: str
) -> tuple[Grid, int]:
    """Give each tiling a slice of the table. Return the kernel's view, and the table's size."""
    n_active, n_axes = layout.offsets.shape
    thresholds = np.ones((n_axes, padded(n_active)))
    thresholds[:, :n_active] = 1.0 - layout.offsets.T
    strides = np.zeros(thresholds.shape, np.int64)
    origins = np.zeros(padded(n_active), np.int64)
    room = hash_size // n_active if hash_size else math.inf
    hashed, start = [], 0
    for t, (group, shape) in enumerate(zip(layout.members, layout.shapes(), strict=True)):
        size = math.prod(shape)
        extended = out_of_range == "extend" and not all(layout.axes[j].periodic for j in group)
        fits = size <= room and not extended
        size = size if fits else int(room)
        if start + size > MAX_FEATURES:
            raise ValueError(
                f"These tilings need about 10^{math.log10(size * n_active):.0f} tiles, too many "
                f"for memory: a table holds at most {MAX_FEATURES:,}.\nPass hash_size (such as "
                "2**20), or use fewer tiles, or groups of a few dimensions."
            )
        if fits or hashing == "modular":
            strides[list(group), t] = _lexicographic_strides(shape, size)
            origins[t] = start if fits else 0
        else:
            strides[list(group), t] = _odd_constants(np.array(group) + 1)
            origins[t] = _odd_constants(np.array([-1 - t]))[0]
        if not fits:
            hashed.append((t, start, size, 1, hashing == "mix"))
        start += size
    axes, edges = _axis_records(layout.axes, out_of_range)
    slots, used = np.array(hashed, HASHED), strides.reshape(-1, LANES).any(axis=1)
    sparse = LANES * np.flatnonzero(np.append(used, True) & (used.mean() < _SPARSE))
    return Grid(width, n_active, axes, edges, thresholds, strides, origins, slots, sparse), start


def _tiling_counts(n_tilings: Any, widths: Sequence[int]) -> list[int]:
    if n_tilings is None:
        n_tilings = [default_tilings(width) for width in widths]
    counts = list(n_tilings) if np.ndim(n_tilings) else [n_tilings] * len(widths)
    if len(counts) != len(widths):
        raise ValueError(
            f"n_tilings has {len(counts)} numbers for {len(widths)} group(s). "
            "Give one number, or one per group."
        )
    counts = [whole_number("n_tilings", count, 1, MAX_ACTIVE) for count in counts]
    if sum(counts) > MAX_ACTIVE:
        raise ValueError(
            f"The groups have {sum(counts):,} tilings in all, and the limit is {MAX_ACTIVE:,}. "
            "Lower n_tilings, or use fewer groups."
        )
    return counts


def _explicit_offsets(offsets: Floats, axes: Sequence[Axis], n_active: int, width: int) -> Floats:
    if offsets.shape == (n_active, width):
        offsets = offsets[:, [axis.source for axis in axes]]
    if offsets.shape != (n_active, len(axes)):
        raise ValueError(
            f"offsets has shape {offsets.shape}. Give a row per tiling and a column per "
            f"dimension, {(n_active, width)}, or one of {', '.join(SCHEMES)}."
        )
    if not np.all((offsets >= 0) & (offsets < 1)):
        raise ValueError("offsets are fractions of a tile: give each from 0 up to, but below, 1.")
    return offsets


def _lexicographic_strides(shape: Sequence[int], size: int) -> list[int]:
    """Reduced modulo the slice's size, so that a modular address cannot overflow."""
    strides = [1]
    for cells in reversed(shape[1:]):
        strides.append(strides[-1] * cells % size)
    return strides[::-1]


def _odd_constants(numbers: Any) -> Any:
    """Well-mixed 64-bit constants. Saved weights depend on them: they must never change."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (scramble.py_func(bits) | np.uint64(1)).astype(np.int64)  # type: ignore[attr-defined]


def _axis_records(axes: Sequence[Axis], out_of_range: str) -> tuple[Any, Floats]:
    beyond = {"clip": CLIP, "raise": RAISE, "extend": EXTEND}[out_of_range]
    records = np.zeros(len(axes), AXIS)
    edges: list[float] = []
    for record, axis in zip(records, axes, strict=True):
        record["source"], record["sine"] = axis.source, -1 if axis.sine is None else axis.sine
        record["low"], record["high"], record["span"] = axis.low, axis.high, axis.high - axis.low
        record["tiles"], record["top"] = axis.n_tiles, math.nextafter(axis.n_tiles, 0)
        record["period"] = axis.n_tiles if axis.periodic else NO_PERIOD
        record["beyond"] = WRAP if axis.periodic else beyond
        record["first_edge"] = len(edges) if axis.edges else -1
        record["discrete"] = axis.discrete
        record["plain"] = axis.sine is None and not axis.edges and not axis.discrete
        edges.extend(axis.cuts)
    return records, np.array(edges)
