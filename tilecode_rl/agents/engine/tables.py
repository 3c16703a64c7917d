"""The model that a rule trains, the rule's other per-weight arrays, and refitting them.

In kernels a table is flat, and a tile is known by where its row of weights starts.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba import rows
from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl._numba.lanes import LANES, load, padded, rolled, store, vector_view
from tilecode_rl._numba.packed import Packed
from tilecode_rl.cmac import new_table, values_of
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.stages.stage import Signals
from tilecode_rl.model.table import Table
from tilecode_rl.tiling.axes import UNBOUNDED
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.kernel import REFUSED, Grid, find_tiles, spaced
from tilecode_rl.tiling.spaces import FlatSpace

Tiles = NDArray[np.uint32]  # (point, tiling)
FARTHEST = UNBOUNDED / 4  # Observations are clipped here to be mixed, so that none is infinite.
_WORK = 2**25  # Weights read in one call of a kernel: about 0.05 s, so that Ctrl-C is heard.
_mix = Mixing.apply


class TableFormat(NamedTuple):
    """What stays the same when tables are refitted."""

    n_outputs: int
    dtype: Any  # float64, or float32 with a whole number of vectors in a row
    names: tuple[str, ...]  # The arrays besides "weights", which are the model's.
    trained: str  # The array that the rule updates.
    as_model: Callable[..., Model]  # `Model`, with all but its tables and stages given.


class Tiler(NamedTuple):
    """The part of a learner that `find_next_tiles` needs."""

    grid: Grid
    mixer: Any
    next_tiles: Ints


class Tables:
    """Arrays with a row for each tile. Given a `mixing`, the coder tiles x and then x @ mixing."""

    def __init__(self, form: TableFormat, coder: TileCoder, mixing: Floats | None = None) -> None:
        self.form, self.coder, self.mixing = form, coder, mixing
        self.n_outputs, self.size = form.n_outputs, coder.n_features * form.n_outputs
        names = "weights", *form.names
        self.arrays = {name: new_table(coder, form.n_outputs, form.dtype) for name in names}
        self._marks = np.zeros(self.size, np.bool_)  # A tile that is met marks its first weight.
        self.visited = self._marks[:: self.n_outputs]
        self.sum_rows, self._add_to_rows = _ROW_KERNELS[form.dtype]

    @functools.cached_property
    def model(self) -> Model:
        """It reads the live weights."""
        mixing = self.mixing
        stages = [Mixing(mixing, appended=True)] if mixing is not None and mixing.size else []
        return self.form.as_model(tables=[Table(self.coder, self.matrix())], stages=stages)

    def matrix(self, name: str = "weights") -> NDArray[Any]:
        """One array, as (n_features, n_outputs). Writing to it changes the table."""
        return self.arrays[name][: self.size].reshape(-1, self.n_outputs)

    def holds(self, array: NDArray[Any]) -> bool:
        return any(np.may_share_memory(array, table) for table in self.arrays.values())

    def copy_model(self) -> "Tables":
        """All that is needed to act."""
        twin = Tables(self.form._replace(names=()), self.coder, self.mixing)
        twin.matrix()[:] = self.matrix()
        return twin

    def learner_fields(self) -> dict[str, Any]:
        """Those of a `Learner` that depend on the tables."""
        return self._new_tiler()._asdict() | {
            "weights": self.arrays[self.form.trained],
            "visited": self._marks,
            "tiles": vector_view(self.coder.n_active, np.int64),
        }

    def visit(self, points: Floats, spare_rows: int = 0) -> Tiles:
        """Find these points' tiles, and count them as met."""
        tiles = np.zeros((len(points) + spare_rows, self.coder.n_active), np.uint32)
        for part in self.chunks(len(points)):
            done = part.start + _visit(self._tiler, points[part], tiles[part], self._marks)
            if done < part.stop:
                raise self.refusal(points[done])
        return tiles

    def sums(self, tiles: Tiles) -> NDArray[Any]:
        """The sums of the model's rows, in its own precision."""
        sums = np.empty((len(tiles), padded(self.n_outputs)), self.form.dtype)
        for part in self.chunks(len(tiles)):
            _sums_for(self.sum_rows)(self.arrays["weights"], tiles[part], sums[part])
        return np.ascontiguousarray(sums[:, : self.n_outputs])

    def refit(
        self,
        coder: TileCoder,
        mixing: Floats | None,
        points: Floats,
        targets: NDArray[Any],
        passes: Iterable[tuple[Ints, float]],
        spare_rows: int = 0,
    ) -> tuple["Tables", Tiles]:
        """New tables whose sums at the points approach the targets, and the points' tiles.

        Each pass is an order of the points, and a step size for Albus's rule.
        """
        new = Tables(self.form, coder, mixing)
        tiles, trained = new.visit(points, spare_rows), new.arrays[self.form.trained]
        regress = _regress_for(self.sum_rows, self._add_to_rows)
        sums = vector_view(self.n_outputs, self.form.dtype)
        for order, alpha in passes:
            for part in new.chunks(len(order)):
                regress(trained, tiles, targets, order[part], alpha, sums)
        new.arrays["weights"][:] = trained
        return new, tiles

    def chunks(self, count: int) -> Iterator[slice]:
        """Split this many points into runs that are short enough for one call of a kernel."""
        size = max(_WORK // (self.coder.n_active * self.n_outputs), 1)
        return (slice(first, min(first + size, count)) for first in range(0, count, size))

    def refusal(self, point: Floats) -> ValueError:
        """Why this observation has no tile."""
        if self.mixing is not None:
            point = np.append(point, point.clip(-FARTHEST, FARTHEST) @ self.mixing)
        return refusal(self.coder.grid, point, "the observation")

    @functools.cached_property
    def _tiler(self) -> Any:
        return Packed(self._new_tiler())

    def _new_tiler(self) -> Tiler:
        grid, mixer = spaced(self.coder.grid, self.n_outputs), None
        if self.mixing is not None:
            width = len(self.mixing)
            stage = np.ascontiguousarray(self.mixing), np.zeros(width), True
            mixer = stage, Signals(np.zeros(width), np.zeros(0), np.zeros(grid.width))
        return Tiler(grid, mixer, vector_view(grid.n_active, np.int64))


def single_tile(flat: FlatSpace) -> TileCoder:
    """The coder before a first fit. It refuses NaN, and fractions in a discrete part."""
    is_discrete, (low, high) = np.isin(range(flat.width), flat.discrete), flat.declared_bounds()
    low, high = np.where(is_discrete, low, -FARTHEST), np.where(is_discrete, high, FARTHEST)
    return TileCoder(
        low, high, n_tilings=1, n_tiles=1, discrete=flat.discrete, groups=[[0]], hash_size=1
    )


@inline
def find_next_tiles(learner: Any, point: Floats) -> int:
    """Write the point's tiles to `learner.next_tiles`, and return `find_tiles`'s status."""
    return _find_next_tiles(learner, learner.mixer, point)


@inline
def _find_next_tiles(learner: Any, mixer: Any, point: Floats) -> int:
    if mixer is None:  # numba drops a branch only on an argument's type.
        return find_tiles(learner.grid, point, learner.next_tiles)
    stage, signals = mixer
    for j in range(len(point)):
        signals.inputs[j] = (
            math.copysign(FARTHEST, point[j]) if abs(point[j]) > FARTHEST else point[j]
        )
    _mix(stage, signals, False)
    return find_tiles(learner.grid, signals.outputs, learner.next_tiles)


@inline
def add_to_rows(table: Floats, tiles: Ints, change: Floats) -> None:
    """Add `change`, a `vector_view`, to each tile's row."""
    width, first = len(change), 0
    for j in range(width, width + -width % LANES):  # It must add nothing to the next row.
        change[j] = 0.0
    while first < width:
        vector = load(change, first)
        for t in range(len(tiles)):
            store(table, tiles[t] + first, load(table, tiles[t] + first) + vector)
        first = rolled(first + LANES)


_ROW_KERNELS = {np.float64: (values_of, add_to_rows), np.float32: (rows.sum_rows, rows.add_to_rows)}


@kernel
def _visit(tiler: Tiler, points: Floats, tiles: Tiles, marks: NDArray[np.bool_]) -> int:
    """Return how many of the points had tiles before one did not."""
    for row in range(len(points)):
        if find_next_tiles(tiler, points[row]) == REFUSED:
            return row
        for t in range(tiles.shape[1]):
            tiles[row, t] = tiler.next_tiles[t]
            marks[tiles[row, t]] = True
    return len(points)


@functools.cache
def _sums_for(sum_rows: Any) -> Any:
    @kernel
    def fill_sums(table: Any, tiles: Tiles, sums: Any) -> None:
        for row in range(len(tiles)):
            sum_rows(table, tiles[row], sums[row])

    return fill_sums


@functools.cache
def _regress_for(sum_rows: Any, add: Any) -> Any:
    @kernel
    def regress(
        table: Any, tiles: Tiles, targets: Any, order: Ints, alpha: float, sums: Any
    ) -> None:
        for row in order:
            sum_rows(table, tiles[row], sums)
            for column in range(len(sums)):
                sums[column] = (targets[row, column] - sums[column]) * (alpha / tiles.shape[1])
            add(table, tiles[row], sums)

    return regress
