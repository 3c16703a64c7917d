"""Weights on tiles, and Albus's update."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl._jit import Floats, Ints, inline, kernel
from tilecode_rl._lanes import LANES, load, padded, store
from tilecode_rl.tiling.axes import read_numbers
from tilecode_rl.tiling.coder import TileCoder

MAX_WEIGHTS = 2**29  # 4 GiB

# Kernels see a flat table. Output `k` of tile `i` is at `i * n_outputs + k`, so that one tile's
# outputs share a cache line, and one vector load reads four of them.


@inline
def value_of(table: Floats, n_outputs: int, active: Ints, output: int) -> float:
    """One output: the sum of the active tiles' weights."""
    total = 0.0
    for t in range(len(active)):
        total += table[np.uint64(active[t] * n_outputs + output)]
    return total


@inline
def values_of(table: Floats, n_outputs: int, active: Ints, values: Floats) -> None:
    """Every output at once. `values` has room for whole vectors."""
    first = 0
    while first < n_outputs:
        total = load(table, active[0] * n_outputs + first)
        for t in range(1, len(active)):
            total = total + load(table, active[np.uint64(t)] * n_outputs + first)
        store(values, first, total)
        first += LANES


@inline
def albus_update(
    table: Floats, n_outputs: int, active: Ints, output: int, error: float, alpha: float
) -> None:
    """Share `alpha * error` equally among the active tiles (Albus, 1975)."""
    step = alpha / len(active) * error
    for t in range(len(active)):
        table[np.uint64(active[t] * n_outputs + output)] += step


@kernel
def _read(table: Floats, n_outputs: int, rows: Ints, values: Floats) -> None:
    for row in range(len(rows)):
        values_of(table, n_outputs, rows[row], values[row])


@kernel
def _write(
    table: Floats, n_outputs: int, rows: Ints, output: int, errors: Floats, alpha: float
) -> bool:
    """Update each row by its own error, or all by a lone one. Write nothing if one is bad."""
    for row in range(len(errors)):
        if not math.isfinite(alpha * errors[row]):
            return False
    for row in range(len(rows)):
        albus_update(table, n_outputs, rows[row], output, errors[row % len(errors)], alpha)
    return True


class CMAC:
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
        size = coder.n_features * self._n_outputs
        if size > MAX_WEIGHTS:
            raise ValueError(
                f"{coder.n_features:,} tiles with {n_outputs:,} weight(s) each need "
                f"{size / 2**27:,.0f} GiB, too big for memory: the limit is "
                f"{MAX_WEIGHTS // 2**27} GiB.\nPass hash_size (such as 2**20), or use fewer tiles."
            )
        self._table = np.zeros(size + LANES)  # The last tile's vector load reads the padding.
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
        indices = self._coder.indices(x)
        rows = indices.reshape(-1, self._coder.n_active)
        values = np.empty((len(rows), padded(self._n_outputs)))
        _read(self._table, self._n_outputs, rows, values)
        return values[:, : self._n_outputs].reshape(*indices.shape[:-1], self._n_outputs)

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
        if not _write(self._table, self._n_outputs, rows, output, errors, alpha):
            raise ValueError(
                "The error is NaN or infinite, so nothing was updated. "
                "If your weights diverged, lower alpha."
            )
