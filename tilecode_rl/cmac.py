"""Weights on tiles, and Albus's update."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl._numba.lanes import LANES, load, padded, rolled, store
from tilecode_rl._numba.packed import PassesToNumba, method_of
from tilecode_rl.tiling.axes import read_numbers
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.jitted import checked_tiles
from tilecode_rl.tiling.kernel import Grid, spaced

MAX_WEIGHTS = 2**29  # 4 GiB
_CACHE_LINE = 64

# Kernels see a flat table, with a row of outputs for each tile, so that one vector load reads
# four of them. `active` holds where the active tiles' rows start: an index times `n_outputs`.


@inline
def value_of(table: Floats, active: Ints, output: int) -> float:
    """One output: the sum of the active tiles' weights."""
    total = table[np.uint64(active[0] + output)]
    for t in range(1, len(active)):
        total += table[np.uint64(active[t] + output)]
    return total


@inline
def values_of(table: Floats, active: Ints, values: Floats) -> None:
    """Every output at once. `values` has room behind it for the rest of its last vector."""
    first = 0
    while True:
        total = load(table, active[0] + first)  # A step waits for each addition in turn.
        for t in range(1, len(active)):
            total = total + load(table, active[t] + first)
        store(values, first, total)
        first = rolled(first + LANES, len(values))
        if first >= len(values):
            return


@inline
def albus_update(table: Floats, active: Ints, output: int, error: float, alpha: float) -> None:
    """Share `alpha * error` equally among the active tiles (Albus, 1975)."""
    step = alpha / len(active) * error
    for t in range(len(active)):
        table[np.uint64(active[t] + output)] += step


@kernel
def _read(table: Floats, points: Ints, values: Floats) -> None:
    for point in range(len(points)):
        values_of(table, points[point], values[point])


@kernel
def _write(table: Floats, points: Ints, output: int, errors: Floats, alpha: float) -> bool:
    """Update each row by its own error, or all by a lone one. Write nothing if one is bad."""
    for row in range(len(errors)):
        if not math.isfinite(alpha * errors[row]):
            return False
    for row in range(len(points)):
        albus_update(table, points[row], output, errors[row % len(errors)], alpha)
    return True


def new_table(coder: TileCoder, n_outputs: int, dtype: Any = np.float64) -> Floats:
    """Zeros that start on a cache line. The last tile's vector load reads the padding behind."""
    size = coder.n_features * n_outputs
    if size > MAX_WEIGHTS:
        raise ValueError(
            f"{coder.n_features:,} tiles with {n_outputs:,} weight(s) each need "
            f"{size / 2**27:,.0f} GiB, too big for memory: the limit is "
            f"{MAX_WEIGHTS // 2**27} GiB.\nPass hash_size (such as 2**20), or use fewer tiles."
        )
    room = np.zeros(size + LANES + _CACHE_LINE, dtype)
    first = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[first : first + size + LANES]


def read_table(table: Floats, indices: Ints, n_outputs: int) -> Floats:
    """Sum the rows of a coder's indices (..., n_active) into outputs (..., n_outputs)."""
    rows = indices.reshape(-1, indices.shape[-1])
    values = np.empty((len(rows), padded(n_outputs)))
    _read(table, rows * n_outputs, values)
    return values[:, :n_outputs].reshape(*indices.shape[:-1], n_outputs)


class _JittedCMAC(NamedTuple):
    """A `CMAC`, as a user's compiled code sees it."""

    rows: Grid  # spaced
    table: Floats
    n_outputs: int
    weights: Floats


@method_of(_JittedCMAC)
def value(cmac, x):  # type: ignore[no-untyped-def]  # numba compares annotations.
    values = np.empty(cmac.n_outputs + LANES)[: cmac.n_outputs]
    values_of(cmac.table, checked_tiles(cmac.rows, x), values)
    return values


@method_of(_JittedCMAC)
def update(cmac, x, error, alpha, output=0):  # type: ignore[no-untyped-def]
    if not (0 <= output < cmac.n_outputs and math.isfinite(alpha * error)):
        raise ValueError("Nothing was updated: output is out of range, or the error is not finite.")
    albus_update(cmac.table, checked_tiles(cmac.rows, x), output, error, alpha)


class CMAC(PassesToNumba):
    """A linear function of a coder's tiles, for people who write their own learner.

    >>> values = CMAC(TileCoder([0], [1]))
    >>> values.update([0.3], 10.0, alpha=0.5)
    >>> values.value([0.3]).tolist()
    [5.0]

    Args:
        coder: The tilings.
        n_outputs: How many functions share them, such as one per action.
        initial_value: Every output's first value. It is shared among the active tiles.
    """

    def __init__(self, coder: TileCoder, *, n_outputs: int = 1, initial_value: float = 0.0) -> None:
        if not isinstance(coder, TileCoder):
            raise ValueError(f"coder must be a TileCoder, not {type(coder).__name__}.")
        self._coder = coder
        self._n_outputs = whole_number("n_outputs", n_outputs)
        self._table = new_table(coder, self._n_outputs)
        if real_number("initial_value", initial_value):
            self.weights[:] = initial_value / coder.n_active

    @property
    def coder(self) -> TileCoder:
        return self._coder

    @property
    def weights(self) -> Floats:
        """The live weights, (n_features, n_outputs). Writing to them changes the function."""
        return self._table[:-LANES].reshape(-1, self._n_outputs)

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        values = read_numbers("weights", values)
        if values.shape != self.weights.shape:
            raise ValueError(
                f"The weights have shape {self.weights.shape}, not {values.shape}. Match it."
            )
        self.weights[:] = values

    def value(self, x: ArrayLike) -> Floats:
        """Map points (..., d) to their outputs (..., n_outputs)."""
        return read_table(self._table, self._coder.indices(x), self._n_outputs)

    def update(self, x: ArrayLike, error: ArrayLike, *, alpha: float, output: int = 0) -> None:
        """Move one output at `x` by `alpha * error`. A batch of points takes an error each."""
        output = whole_number("output", output, 0, self._n_outputs - 1)
        alpha = real_number("alpha", alpha, 0.0)
        rows = self._coder.indices(x).reshape(-1, self._coder.n_active)
        errors = read_numbers("error", error).ravel()
        if errors.size not in (1, len(rows)):
            raise ValueError(
                f"There are {errors.size} errors for {len(rows)} point(s). Match them."
            )
        if not _write(self._table, rows * self._n_outputs, output, errors, alpha):
            raise ValueError(
                "The error is NaN or infinite, so nothing was updated. "
                "If your weights diverged, lower alpha."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "_packed_fields"}

    def _numba_fields(self) -> _JittedCMAC:
        rows = spaced(self._coder.grid, self._n_outputs)
        return _JittedCMAC(rows, self._table, self._n_outputs, self.weights)
