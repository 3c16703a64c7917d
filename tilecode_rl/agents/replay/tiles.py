"""Where replay lays its tiles: along the observation's axes, and where value and action change."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.linalg
from gymnasium import spaces
from threadpoolctl import ThreadpoolController

from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.axes import MAX_DIMENSIONS
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fit import OUTLIERS, fitted_options, principal_axes, sample, value_range
from tilecode_rl.tiling.spaces import FlatSpace

_ROWS_A_TILING = 2048
_BASIS = 16  # The most directions in each of two random bases.
_RIDGE = 0.003  # No whitened direction is stretched by more than its inverse square root.
_KERNEL_POINTS, _KERNEL_NOISE = 800, 0.03
_TABLE_ROWS = 2**18
_MOST_TILES = 200  # Across the values seen, and again on either side of them.
_blas = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For linear algebra, since more threads would round otherwise."""
    with _blas().limit(limits=1):
        yield


def fitted_tiles(
    flat: FlatSpace, points: Floats, outputs: Floats | None, count: int, seed: int, rounds: int
) -> tuple[TileCoder, Floats]:
    """`count` tilings, and their mixing. Given `outputs`, half lie on directions that matter."""
    width, mixing = flat.width, np.zeros((flat.width, 0))
    if outputs is not None and count > 1:
        mixing = _directions(points, outputs, flat.discrete, np.random.default_rng(seed), rounds)
        mixing = np.ascontiguousarray(mixing[:, : MAX_DIMENSIONS - width])
    points = sample(points)
    if n_mixed := mixing.shape[1]:
        flat = FlatSpace(spaces.Tuple([flat.space, spaces.Box(-np.inf, np.inf, (n_mixed,))]))
    options = fitted_options(np.hstack([points, points @ mixing]), flat, count, seed, n_mixed)
    return TileCoder(**options, hash_size=_ROWS_A_TILING * count), mixing


def table_tiles(flat: FlatSpace, points: Floats) -> tuple[TileCoder, Floats]:
    """A tile for each observation, with room for those yet to be seen."""
    low, high = flat.declared_bounds()
    counts = np.ones(flat.width, int)
    counts[flat.discrete] += (high - low)[flat.discrete].astype(int)
    for j in np.setdiff1d(range(flat.width), flat.discrete):
        values = np.unique(points[:, j])
        span = np.ptp(values) or 0.01 * max(abs(values[0]), 1.0)
        size = max(np.diff(values).min(initial=span), span / _MOST_TILES)
        room = np.minimum([values[0] - low[j], high[j] - values[-1]], _MOST_TILES * size)
        below, above = np.ceil(room.clip(0) / size)
        counts[j] = below + round(np.ptp(values) / size) + above + 1
        low[j], high[j] = values[0] + size * (np.array([0, counts[j]]) - below - 0.5)
    # Where the tiles must be hashed, further tilings tell apart those that collide.
    offsets = np.zeros((1 if np.log2(counts).sum() <= np.log2(_TABLE_ROWS) else 4, flat.width))
    options: Any = {
        "groups": [range(flat.width)],
        "discrete": flat.discrete,
        "hash_size": _TABLE_ROWS,
    }
    coder = TileCoder(low, high, n_tiles=counts.tolist(), offsets=offsets, **options)
    return coder, np.zeros((flat.width, 0))


@one_thread()
def _directions(
    points: Floats, outputs: Floats, discrete: Sequence[int], rng: Any, rounds: int
) -> Floats:
    """A matrix (d, k) of random directions, which favour those along which the outputs change.

    A controller keeps its plant in a thin, slanted region, where the observation's own axes cannot
    tell good states from bad. So the points are whitened first, which makes that region round.
    """
    some = sample(points)
    ends = value_range(some, OUTLIERS)
    principal = principal_axes(some.clip(*ends), discrete)
    if (count := len(principal.variances)) < 2:
        return np.zeros((points.shape[1], 0))
    whitening = principal.whitening(_RIDGE) @ principal.axes.T
    rows = rng.permutation(len(points))[: min(_KERNEL_POINTS, max(len(points) // 20, 100))]
    inputs = (points[rows].clip(*ends) - principal.centre) @ whitening
    size = count, min(count, _BASIS)
    bases = np.hstack([np.linalg.qr(rng.normal(size=size))[0] for _ in range(2)])
    return whitening @ _metric(inputs, outputs[rows], rounds) @ bases


def _metric(inputs: Floats, outputs: Floats, rounds: int) -> Floats:
    """A matrix that stretches each direction by how much the outputs change along it.

    A Gaussian kernel is fitted, its gradients' outer products are averaged, and both are done again
    in that metric (Radhakrishnan and others, 2024).
    """
    count, width = inputs.shape
    outputs = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 1e-30)
    outputs[:, 1:] /= np.sqrt(outputs.shape[1] - 1)
    metric = np.eye(width)
    for _ in range(rounds if outputs.any() and inputs.any() else 0):
        x = inputs @ metric
        x /= np.sqrt(np.mean(np.sum(x * x, axis=1)))
        halves = np.sum(x * x, axis=1) / 2
        kernel = np.exp(x @ x.T - halves[:, None] - halves)
        weights = scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(kernel + _KERNEL_NOISE * np.eye(count)), outputs
        )
        pulls = kernel @ (weights[:, :, None] * x[:, None]).reshape(count, -1)
        gradients = pulls.reshape(count, -1, width) - (kernel @ weights)[:, :, None] * x[:, None]
        gradients = gradients.reshape(-1, width) @ metric
        sizes, axes = np.linalg.eigh(gradients.T @ gradients)
        metric = (axes * (sizes.clip(0) / (sizes.max() or 1.0) + 1e-4) ** 0.5) @ axes.T
    return metric
