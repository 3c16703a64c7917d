"""Weights on the tiles that data have visited. Nothing here needs scikit-learn."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecode_rl._checks import one_of, whole_number
from tilecode_rl._numba.jit import Floats, Ints, bind, inline, unrolled_kernel
from tilecode_rl.estimators.geometry import (
    KERNELS,
    Active,
    Geometry,
    activate,
    count_clipped,
    in_word,
    new_active,
    terms_of_groups,
)
from tilecode_rl.estimators.store import Store, find_rows, new_store, prefetch_slots
from tilecode_rl.model.table import Table
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.coder import TileCoder

Parts = tuple[dict[str, Any], dict[str, NDArray[Any]]]

MAX_COLUMNS = 2**16
_NO_SUMS = np.empty((0, 0))
_TILES_A_BLOCK = 2**14  # A block's addresses, kernel values and rows stay in the processor's cache.


@inline
def weighted_sum(weights: Floats, active: Active, p: int, column: int) -> float:
    """Σ φ·w over the active tiles of point `p`. An unvisited tile's weight is 0."""
    total = 0.0
    for t in range(active.rows.shape[1]):
        row = active.rows[p, t]
        strength = active.strengths[p, t] if row >= 0 else 0.0
        total += strength * weights[np.uint64(max(row, 0)), np.uint64(column)]
    return total


@unrolled_kernel
def _visit(
    geometry: Geometry, store: Store, active: Active, points: Floats, grow: bool, sums: Floats
) -> int:
    """Find a block's rows, and fill `sums`, whose last column counts the visited tiles.

    Return how many points were done, or `-1 - row` for a refused one.
    """
    result = count_clipped(geometry.grid, points)
    if result < 0:
        return result
    for p in range(len(points)):
        activate(geometry, points[p], active, p)
        prefetch_slots(store, active, p)
    done = find_rows(store, active, len(points), grow)
    for p in range(len(sums)):
        for column in range(sums.shape[1] - 1):
            sums[p, column] = weighted_sum(store.weights, active, p, column)
        visited = 0
        for t in range(active.rows.shape[1]):
            visited += active.rows[p, t] >= 0
        sums[p, -1] = visited
    return done


class SparseTable:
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
        if coder.memory["out_of_range"] == "extend" and not hashed:
            raise ValueError("Extended tilings have no exact addresses. Pass out_of_range='clip'.")
        terms, n_addresses = terms_of_groups(coder)
        self.geometry = Geometry(coder.grid, terms, kernel == "linear", self._AVERAGED, hashed)
        self._n_addresses = coder.n_features if hashed else n_addresses
        self._hold(np.empty(0, np.int64), np.empty((0, self.n_outputs + self._SPARE_COLUMNS)))

    @property
    def n_visited(self) -> int:
        return int(self._store.used[0])

    @property
    def nbytes(self) -> int:
        """The table's memory, with its room to grow."""
        return self._store.slots.nbytes + self._store.addresses.nbytes + self._store.weights.nbytes

    def visited_rows(self) -> tuple[Ints, Floats]:
        """Each visited tile's address and weights, whose first `n_outputs` are summed."""
        return self._store.addresses[: self.n_visited], self._store.weights[: self.n_visited]

    def read(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """Map points (..., d) to sums (..., n_outputs), and counts of visited tiles (...)."""
        points = self.coder.read_points(x)
        rows = points.reshape(-1, points.shape[-1])
        sums = np.empty((len(rows), self.n_outputs + 1))
        active = self._block(len(rows))
        for start in range(0, len(rows), len(active.rows)):
            block = slice(start, start + len(active.rows))
            if (result := self._visit(active, rows[block], False, sums[block])) < 0:
                raise self.coder.refusal(points, result - start)
        sums = sums.reshape(*points.shape[:-1], self.n_outputs + 1)
        return sums[..., :-1], sums[..., -1]

    def read_tiles(self, x: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
        """Each active tile's part of the sums (..., n_active, n_outputs), and if it was visited."""
        points = self.coder.read_points(x)
        rows = points.reshape(-1, points.shape[-1])
        active = new_active(len(rows), self.coder.n_active)
        if (result := self._visit(active, rows, False, _NO_SUMS)) < 0:
            raise self.coder.refusal(points, result)
        places = active.rows.reshape(*points.shape[:-1], self.coder.n_active)
        strengths = np.where(places >= 0, active.strengths.reshape(places.shape), 0.0)
        return strengths[..., None] * self._store.weights[places, : self.n_outputs], places >= 0

    def count_clipped(self, x: ArrayLike) -> int:
        """How many of these points (n, d) lie outside the bounds. One with no tile is refused."""
        points = self.coder.read_points(x)
        clipped = bind(count_clipped, self.coder.grid, rest=(_NO_SUMS,))(np.atleast_2d(points))
        if clipped < 0:
            raise self.coder.refusal(points, clipped)
        return clipped

    def as_table(self, **options: Any) -> Table:
        """A copy for a `Model`, with these options of `Table`'s."""
        strides = np.zeros((len(self.coder.grid.axes), self.coder.n_active), np.int64)
        for axis, first, stop, stride, _ in self.geometry.terms.tolist():
            strides[axis, first:stop] = stride
        addresses, weights = self.visited_rows()
        options |= {"addresses": addresses.copy(), "strides": None if self.hashed else strides}
        weights = weights[:, : self.n_outputs].copy()
        return Table(self.coder, weights, kernel=self.kernel, averaged=self._AVERAGED, **options)

    def to_saved(self, name: str) -> Parts:
        """Entries for a `Saved` header and for its arrays, all under `name`."""
        header = {
            "coder": self.coder.to_dict(),
            "n_outputs": self.n_outputs,
            "kernel": self.kernel,
            "hashed": self.hashed,
        }
        addresses, weights = self.visited_rows()
        arrays = {"keys": addresses[:, None], "weights": weights}
        arrays[self._PER_OUTPUT] = getattr(self, self._PER_OUTPUT)
        return {name: header}, {f"{name}.{part}": array for part, array in arrays.items()}

    @classmethod
    def from_saved(cls, saved: Saved, name: str) -> Self:
        """Check and rebuild the table that `to_saved(name)` described."""
        header = saved.header[name]
        coder, hashed = TileCoder.from_dict(header["coder"]), bool(header["hashed"])
        table = cls(coder, header["n_outputs"], kernel=header["kernel"], hashed=hashed)
        words = saved.array(f"{name}.keys", np.int64, (None, None))  # Formats 1 and 2 had several.
        addresses = words @ np.array([in_word(1, k) for k in range(words.shape[1])], np.int64)
        if np.any(addresses.view(np.uint64) > table._n_addresses - 1):
            raise ValueError("a tile lies outside the tilings")
        shape = len(addresses), table._store.weights.shape[1]
        table._hold(addresses, saved.array(f"{name}.weights", np.float64, shape))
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
    def _visit(self) -> Callable[[Active, Floats, bool, Floats], int]:
        rest = self._block(1), _NO_SUMS, False, _NO_SUMS
        return bind(_visit, self.geometry, self._store, rest=rest)

    def _block(self, n_points: int) -> Active:
        n_active = self.coder.n_active
        return new_active(max(min(n_points, _TILES_A_BLOCK // n_active), 1), n_active)

    def _hold(self, addresses: Ints, weights: Floats, spare: int = 0) -> None:
        """Replace the store by one with these rows, and room for `spare` more and one point."""
        capacity = len(addresses) + spare + self.coder.n_active
        store = new_store(self._n_addresses, addresses, weights, capacity)
        vars(self).pop("_visit", None)
        self._store = store

    def _training_points(self, x: ArrayLike, *columns: NDArray[Any]) -> Floats:
        """Check the points before anything is written, and that each column has one entry each."""
        points = self.coder.read_points(x)
        if points.ndim != 2 or not len(points) or set(map(len, columns)) != {len(points)}:
            raise ValueError("Pass a batch of points (n, d), with one target for each.")
        self.count_clipped(points)
        return points

    def _blocks(self, points: Floats, order: Ints | None = None) -> Iterator[tuple[Any, Active]]:
        """Give the points' tiles rows, a block at a time. Yield which points, and their tiles."""
        active, start = self._block(len(points)), 0
        while start < len(points if order is None else order):
            stop = start + len(active.rows)
            block = points[start:stop] if order is None else points.take(order[start:stop], axis=0)
            done = self._visit(active, block, True, _NO_SUMS)
            if done < 0:
                raise ValueError("X changed while it was being learned. Pass a copy of it.")
            yield slice(start, start + done) if order is None else order[start:][:done], active
            start += done
            if done < len(block):
                possible = self._n_addresses - self.n_visited
                self._hold(*self.visited_rows(), min(max(self.n_visited, 1024), possible))
