"""Weights on the tiles that data have visited. Nothing here needs scikit-learn."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._jit import Floats, Ints, bind, inline, kernel
from tilecode_rl.estimators.geometry import (
    KERNELS,
    Active,
    Geometry,
    activate,
    build_geometry,
    new_active,
    status_of,
    survey,
)
from tilecode_rl.estimators.store import Store, find_rows, new_store
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import REFUSED

Parts = tuple[dict[str, Any], dict[str, NDArray[Any]]]

MAX_COLUMNS = 2**16
_TILES_A_CALL = 2**21  # Ctrl-C waits for a kernel to return.


@inline
def weighted_sum(store: Store, active: Active, column: int) -> float:
    """Σ φ·w over the active tiles. An unvisited tile's weight is 0."""
    total = 0.0
    for t in range(len(active.rows)):
        if active.rows[t] >= 0:
            total += active.strengths[t] * store.weights[np.uint64(active.rows[t]), column]
    return total


@kernel
def _read(geometry: Geometry, store: Store, active: Active, points: Floats, sums: Floats) -> int:
    """Write each point's sums, then its count of visited tiles. Return 0, or `-1 - row`."""
    for row in range(len(points)):
        if status_of(geometry.grid, points[row]) == REFUSED:
            return -1 - row
        activate(geometry, points[row], active)
        find_rows(store, active, np.bool_(False))
        for column in range(sums.shape[1] - 1):
            sums[row, column] = weighted_sum(store, active, column)
        visited = 0
        for t in range(len(active.rows)):
            visited += active.rows[t] >= 0
        sums[row, -1] = visited
    return 0


def frozen(values: ArrayLike, dtype: type = np.float64) -> NDArray[Any]:
    """A read-only, C-ordered view, so that every input shares one compiled kernel."""
    view: NDArray[Any] = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


class TileTable:
    """A row of weights for each visited tile.

    Args:
        coder: The tilings. Its `hash_size` is ignored unless `hashed`.
        n_outputs: How many sums a point has.
        kernel: "step" or "linear".
        hashed: Whether tiles that collide in the coder share a row.
    """

    _AVERAGED: ClassVar[bool]
    _SPARE_COLUMNS: ClassVar[int] = 0
    _PER_OUTPUT: ClassVar[str]  # The name of the subclass's own array, (n_outputs,).

    def __init__(
        self, coder: TileCoder, n_outputs: int, *, kernel: str, hashed: bool = False
    ) -> None:
        self.coder, self.kernel, self.hashed = coder, one_of("kernel", kernel, KERNELS), hashed
        self.n_outputs = whole_number("The count of classes or targets", n_outputs, 1, MAX_COLUMNS)
        setattr(self, self._PER_OUTPUT, np.zeros(self.n_outputs))
        self._geometry, self._spans = build_geometry(
            coder, linear=kernel == "linear", averaged=self._AVERAGED, hashed=hashed
        )
        keys = np.empty((0, len(self._spans)), np.int64)
        self._hold(keys, np.empty((0, self.n_outputs + self._SPARE_COLUMNS)))

    @property
    def n_visited(self) -> int:
        return int(self._store.used[0])

    @property
    def nbytes(self) -> int:
        """The table's memory, with its room to grow."""
        return self._store.slots.nbytes + self._store.keys.nbytes + self._store.weights.nbytes

    def read(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """Map points (..., d) to sums (..., n_outputs), and counts of visited tiles (...)."""
        points = self.coder._points(x)
        rows = points.reshape(-1, points.shape[-1])
        sums = np.empty((len(rows), self.n_outputs + 1))
        active, step = self._active(), _TILES_A_CALL // self.coder.n_active
        for start in range(0, len(rows), step):
            result = self._reader(active, rows[start : start + step], sums[start : start + step])
            if result < 0:
                raise self.coder._refusal(points, result - start)
        sums = sums.reshape(*points.shape[:-1], self.n_outputs + 1)
        return sums[..., :-1], sums[..., -1]

    def read_tiles(self, x: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
        """Each active tile's part of the sums (..., n_active, n_outputs), and if it was visited."""
        points = self.coder._points(x)
        self.count_clipped(points)
        shape = *points.shape[:-1], self.coder.n_active
        parts, visited = np.zeros((*shape, self.n_outputs)), np.zeros(shape, bool)
        active, sums = self._active(), np.empty((1, 1))
        for at in np.ndindex(points.shape[:-1]):
            self._reader(active, points[at][None], sums)
            visited[at] = found = active.rows >= 0
            weights = self._store.weights[active.rows[found], : self.n_outputs]
            parts[at][found] = active.strengths[found, None] * weights
        return parts, visited

    def count_clipped(self, x: ArrayLike) -> int:
        """How many of these points lie outside the bounds. One that has no tile is refused."""
        points = self.coder._points(x)
        clipped = survey(self._geometry.grid, frozen(points.reshape(-1, points.shape[-1])))
        if clipped < 0:
            raise self.coder._refusal(points, clipped)
        return clipped

    def to_saved(self, name: str) -> Parts:
        """Entries for a `Saved` header and for its arrays, all under `name`."""
        header = {
            "coder": self.coder.to_dict(),
            "n_outputs": self.n_outputs,
            "kernel": self.kernel,
            "hashed": self.hashed,
        }
        keys, weights = self._filled()
        arrays = {"keys": keys, "weights": weights}
        arrays[self._PER_OUTPUT] = getattr(self, self._PER_OUTPUT)
        return {name: header}, {f"{name}.{part}": array for part, array in arrays.items()}

    @classmethod
    def from_saved(cls, saved: Saved, name: str) -> Self:
        """Check and rebuild the table that `to_saved(name)` described."""
        header = saved.header[name]
        coder, hashed = TileCoder.from_dict(header["coder"]), bool(header["hashed"])
        table = cls(coder, header["n_outputs"], kernel=header["kernel"], hashed=hashed)
        keys = saved.array(f"{name}.keys", np.int64, (None, len(table._spans)))
        if np.any((keys < 0) | (keys >= table._spans)):
            raise ValueError("a tile lies outside the tilings")
        shape = len(keys), table._store.weights.shape[1]
        table._hold(keys, saved.array(f"{name}.weights", np.float64, shape))
        own = saved.array(f"{name}.{cls._PER_OUTPUT}", np.float64, (table.n_outputs,))
        setattr(table, cls._PER_OUTPUT, own.copy())
        table._check_loaded()
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_saved, (Saved("", *self.to_saved("table")), "table")

    def _check_loaded(self) -> None:
        """Refuse values that learning could not have produced."""
        raise NotImplementedError

    @functools.cached_property
    def _reader(self) -> Callable[[Active, Floats, Floats], int]:
        rest = self._active(), np.empty((0, 0)), np.empty((0, 0))
        return bind(_read, self._geometry, self._store, rest=rest)

    def _active(self) -> Active:
        return new_active(self.coder.n_active, len(self._spans))

    def _filled(self) -> tuple[Ints, Floats]:
        return self._store.keys[: self.n_visited], self._store.weights[: self.n_visited]

    def _hold(self, keys: Ints, weights: Floats, spare: int = 0) -> None:
        """Replace the store by one with these rows, and room for `spare` more and one point."""
        capacity = len(keys) + spare + self.coder.n_active
        store = new_store(self._spans, keys, weights, capacity)
        vars(self).pop("_reader", None)
        self._store = store

    def _training_points(self, x: ArrayLike, *columns: NDArray[Any]) -> Floats:
        """Check the points before anything is written, and that each column has one entry each."""
        points = self.coder._points(x)
        if points.ndim != 2 or any(len(column) != len(points) for column in columns):
            raise ValueError("Pass a batch of points (n, d), with one target for each.")
        self.count_clipped(points)
        return frozen(points)

    def _learn(self, learner: Callable[..., int], n_rows: int, *arguments: Any) -> None:
        """Run a kernel over the rows. It returns the row that it reached: early, if it is full."""
        active, row, step = self._active(), 0, _TILES_A_CALL // self.coder.n_active
        while row < n_rows:
            stop = min(row + step, n_rows)
            row = learner(self._geometry, self._store, active, row, stop, *arguments)
            if row < stop:
                possible = self._spans[0] - self.n_visited if len(self._spans) == 1 else np.inf
                self._hold(*self._filled(), int(min(max(self.n_visited, 1024), possible)))
