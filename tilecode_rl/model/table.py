"""A row of weights for each tile."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl._numba.lanes import LANES, lane, load_few, vector_view, zeros
from tilecode_rl.model.hats import hats_of, strength_of, strengths_at
from tilecode_rl.model.part import Array, Part
from tilecode_rl.model.terms import Finder, find_rows, index_rows, terms_of
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import NO_PERIOD, REFUSED, Grid, find_tiles

KERNELS = "step", "linear", "hat"
PASSED, ANSWERED = 0, 1  # What a table's compiled code returns, unless it is REFUSED.


@dataclass(frozen=True, eq=False)
class Table(Part):
    """sums = baseline + scale · Σ strength · weights[row], over the active tiles that have a row.

    Attributes:
        coder: The tilings.
        weights: (row, column). C-ordered float32 or float64 is not copied, so it may be live.
        sources: The staged input behind each of the coder's dimensions. By default, the first.
        kernel: A tile's strength. "step" is 1. "linear" falls from 1 at its centre to 0 at its
            corners. "hat", for tilings of one axis, falls to 0 at each edge, and also over the
            last half tile of the range: the sums are continuous, and it adds nothing outside.
        averaged: Whether strengths are scaled to sum to 1.
        addresses: For a sparse table, each row's tile. See `terms`.
        strides: (axis, tiling), if a sparse table's addresses are not the coder's indices.
        scale, baseline: One number, or one for each column.
        least_found: With fewer rows found, the model's next table answers.
    """

    coder: TileCoder
    weights: Array
    sources: Any = None
    kernel: str = "step"
    averaged: bool = False
    addresses: Ints | None = None
    strides: Ints | None = None
    scale: Any = 1.0
    baseline: Any = 0.0
    least_found: int = 0

    def __post_init__(self) -> None:
        grid, kind = self.coder.grid, np.asarray(self.weights).dtype
        if self.addresses is not None:
            self._hold_array("addresses", np.int64, (None,))
        if self.strides is not None:
            self._hold_array("strides", np.int64, (len(grid.axes), grid.n_active))
        n_rows = self.coder.n_features if self.addresses is None else len(self.addresses)
        kind = kind if kind in (np.float32, np.int16, np.int8) else np.dtype(np.float64)
        self._hold_array("weights", kind, (n_rows, None), finite=False)
        self._hold("sources", np.arange(grid.width) if self.sources is None else self.sources)
        self._hold_array("sources", np.int64, (grid.width,))
        for name in ("scale", "baseline"):
            self._hold(name, np.full(self.weights.shape[1], getattr(self, name), np.float64))
            self._hold_array(name, np.float64, (None,))
        self._hold("averaged", bool(self.averaged))
        self._hold("least_found", whole_number("least_found", self.least_found, 0, 2**31))
        if one_of("kernel", self.kernel, KERNELS) == "hat":
            if self.averaged or self.coder.memory["out_of_range"] != "clip":
                raise ValueError("Hats fade to nothing, so they are neither averaged nor extended.")
            axes, is_one_axis = grid.axes, len(self.records[1]) == grid.n_active
            is_even = (axes["plain"] & (axes["period"] == NO_PERIOD)).all()
            if not (is_one_axis and is_even) or len(grid.hashed) or self.strides is not None:
                raise ValueError("Each tiling of hats lies along one even axis, and is not hashed.")
        if self.strides is not None and self.addresses is None:
            raise ValueError("Only a sparse table has strides of its own. Give its addresses.")

    @property
    def n_active(self) -> int:
        return self.coder.n_active

    @cached_property
    def grid(self) -> Grid:
        """The coder's, reading its dimensions from the staged inputs."""
        axes = self.coder.grid.axes.copy()
        axes["source"] = self.sources[axes["source"]]
        axes["sine"] = np.where(axes["sine"] < 0, -1, self.sources[axes["sine"]])
        return self.coder.grid._replace(axes=axes)

    @cached_property
    def records(self) -> tuple[Array, Array]:
        """Its TILING and TERM records."""
        return terms_of(self.coder, self.strides)

    @cached_property
    def hats(self) -> Array:
        """A HAT record for each row."""
        hats = hats_of(self.grid, self.records[1], self.coder.n_features)
        return hats if self.addresses is None else hats.take(self.addresses, mode="clip")

    @property
    def reader(self) -> Any:
        """Compiled: `reader(fields(), inputs, sums)` overwrites the sums, and gives a status."""
        if self.kernel == "hat":
            return _read_hats
        return _read_dense if self._is_plain else _read_terms

    def fields(self) -> tuple[Any, ...]:
        """Its weights come first. It has new room for one point's tiles, for one thread."""
        grid, weights = self.grid, self.weights
        if self._is_plain:
            return weights, grid, vector_view(grid.n_active, np.int64)
        weights = weights if weights.dtype.kind == "f" else weights.astype(np.float32)
        if self.kernel == "hat":
            return weights, self.hats, self.scale, self.baseline
        addresses = np.zeros(0, np.int64) if self.addresses is None else self.addresses
        sizes, kinds = (len(grid.axes), grid.n_active), (np.int64, np.float64)
        room: Any = (np.zeros(size, kind) for size in sizes for kind in kinds)
        finder = Finder(grid, *self.records, self.kernel == "linear", addresses, self._slots, *room)
        return weights, finder, self.averaged, self.scale, self.baseline, self.least_found

    def active(self, fields: tuple[Any, ...], inputs: Floats) -> tuple[Ints, Floats]:
        """Each tiling's row and strength, once `reader` has read these inputs with these fields."""
        if self.kernel == "hat":
            is_own = self.hats["tiling"] == np.arange(self.n_active)[:, None]
            strengths = is_own * strengths_at(self.hats, inputs)
            return (is_own + strengths).argmax(axis=1), strengths.max(axis=1)
        if self._is_plain:
            return fields[2].copy(), np.ones(self.n_active)
        rows, strengths = fields[1].rows, fields[1].strengths
        return rows.copy(), (rows >= 0) * strengths / (strengths.sum() if self.averaged else 1.0)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the sums are just those of the coder's indices, which its own kernel finds."""
        unscaled = (self.scale == 1).all() and not self.baseline.any()
        flat = self.kernel == "step" and not self.averaged and self.weights.dtype.kind == "f"
        return bool(flat and unscaled and self.addresses is None and not self.least_found)

    @cached_property
    def _slots(self) -> Ints:
        return np.zeros(0, np.int64) if self.addresses is None else index_rows(self.addresses)


@inline
def _read_dense(table: Any, inputs: Floats, sums: Floats) -> int:
    weights, grid, tiles = table
    if find_tiles(grid, inputs, tiles) == REFUSED:
        return REFUSED
    width = len(sums)
    for first in range(0, width, LANES):
        total = zeros(sums)
        for t in range(len(tiles)):
            total = total + load_few(weights, tiles[t] * width + first, width - first)
        for k in range(LANES):
            if first + k < width:
                sums[np.uint64(first + k)] = lane(total, k)
    return ANSWERED


@inline
def _read_hats(table: Any, inputs: Floats, sums: Floats) -> int:
    weights, hats, scale, baseline = table
    for k in range(len(sums)):
        sums[k] = baseline[k]
    for row in range(len(hats)):
        strength = strength_of(hats[row], inputs)
        for k in range(len(sums)):
            sums[k] += strength * weights[row, k] * scale[k]
    return ANSWERED


@inline
def _read_terms(table: Any, inputs: Floats, sums: Floats) -> int:
    weights, finder, averaged, scale, baseline, least_found = table
    total, found = find_rows(finder, inputs), 0
    if total < 0.0:
        return REFUSED
    for t in range(len(finder.rows)):
        found += finder.rows[t] >= 0
    for k in range(len(sums)):
        part = 0.0
        for t in range(len(finder.rows)):
            if finder.rows[t] >= 0:
                part += finder.strengths[t] * weights[np.uint64(finder.rows[t]), k]
        sums[k] = baseline[k] + scale[k] * (part / total if averaged else part)
    return ANSWERED if found >= least_found else PASSED
