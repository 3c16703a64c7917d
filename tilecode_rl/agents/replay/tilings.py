"""Tilings of the observation, and of its whitened directions.

A controller keeps its plant in a thin, slanted region, where the observation's own axes cannot
tell good states from bad. Whitening makes that region round.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats, Ints, kernel, noinline
from tilecode_rl._numba.lanes import vector_view
from tilecode_rl.agents.replay.rows import Starts
from tilecode_rl.agents.replay.state import Tiler
from tilecode_rl.tiling.axes import MAX_DIMENSIONS, UNBOUNDED
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fitting import fitted_options, sample
from tilecode_rl.tiling.kernel import REFUSED, find_tiles, spaced
from tilecode_rl.tiling.spaces import FlatSpace

FARTHEST = UNBOUNDED / 4  # Observations are clipped here, so that none is infinite.
_ROWS_A_TILING = 2048
_MOST_DIRECTIONS = 32
_RIDGE = 1e-3  # No direction is stretched by more than its inverse square root.


class Tilings:
    """A coder of `inputs(points)`: each point, and after it `point @ mixing`."""

    def __init__(self, coder: TileCoder, mixing: Floats) -> None:
        self.coder, self.mixing = coder, np.ascontiguousarray(mixing)

    @classmethod
    def of(cls, coder: TileCoder) -> Self:
        """Those of a coder of the observation alone."""
        return cls(coder, np.zeros((coder.grid.width, 0)))

    @classmethod
    def fitted(cls, points: Floats, flat: FlatSpace, count: int, whiten: bool, seed: int) -> Self:
        """`count` tilings, of which half are whitened if that is asked for."""
        points, rng = sample(points), np.random.default_rng(seed)
        mixing = _whitening(points, flat.discrete, rng) if whiten else np.zeros((flat.width, 0))
        n_mixed = min(mixing.shape[1], MAX_DIMENSIONS - flat.width) if count > 1 else 0
        mixing, space = mixing[:, :n_mixed], flat.space
        if n_mixed:
            space = spaces.Tuple([space, spaces.Box(-np.inf, np.inf, (n_mixed,))])
        inputs = np.hstack([points, points @ mixing])
        options = fitted_options(inputs, FlatSpace(space), count, seed, n_mixed)
        return cls(TileCoder(**options, hash_size=_ROWS_A_TILING * count), mixing)

    @cached_property
    def of_observation(self) -> TileCoder:
        """The tilings that lie along the observation's own axes."""
        width, options = len(self.mixing), self.coder.to_dict()
        if not self.mixing.size:
            return self.coder
        own = [g for g, group in enumerate(options["groups"]) if max(group) < width]
        options |= {name: options[name][:width] for name in ("low", "high")}
        options |= {name: [options[name][g] for g in own] for name in ("groups", "n_tilings")}
        options |= {name: np.array(options[name])[own, :width] for name in ("n_tiles", "offsets")}
        options["edges"] = {j: cuts for j, cuts in options["edges"].items() if int(j) < width}
        return TileCoder(**options)

    def inputs(self, points: Floats) -> Floats:
        if not self.mixing.size:
            return points
        if not np.isfinite(points).all():
            raise ValueError("The observation holds NaN or infinity. Fix what produced it.")
        return np.concatenate([points, points @ self.mixing], axis=-1)

    def indices(self, points: Floats) -> Ints:
        return self.coder.indices(self.inputs(points))

    def tiler(self, row_width: int) -> Tiler:
        grid = spaced(self.coder.grid, row_width)
        room = np.zeros(grid.width), vector_view(grid.n_active, np.int64)
        return Tiler(grid, self.mixing, *room)


def checking_coder(flat: FlatSpace) -> TileCoder:
    """One tile, which refuses what fitted tiles would: NaN, and fractions in a discrete part."""
    low, high = (
        np.where(np.isin(range(flat.width), flat.discrete), side, default)
        for side, default in zip(flat.declared_bounds(), (0, 1), strict=True)
    )
    return TileCoder(
        low, high, n_tilings=1, n_tiles=1, discrete=flat.discrete, groups=[[0]], hash_size=1
    )


def _whitening(points: Floats, discrete: list[int], rng: Any) -> Floats:
    """Directions along which the points have unit variance: two random bases."""
    points = points.clip(*np.quantile(points, [0.001, 0.999], axis=0))
    centre, spread = points.mean(axis=0), points.std(axis=0)
    varies = spread > 1e-9 * np.abs(centre)
    varies[discrete] = False
    if (count := int(varies.sum())) < 2:
        return np.zeros((len(centre), 0))
    scaled = (points - centre)[:, varies] / spread[varies]
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    whitening = (axes / np.sqrt(np.abs(variances) + _RIDGE)) @ axes.T / spread[varies, None]
    size = count, min(count, _MOST_DIRECTIONS // 2)
    bases = np.hstack([np.linalg.qr(rng.normal(size=size))[0] for _ in range(2)])
    mixing = np.zeros((len(centre), bases.shape[1]))
    mixing[varies] = whitening @ bases
    return mixing


@noinline
def find_starts(tiler: Tiler, point: Floats, starts: Starts) -> bool:
    """Write where the point's rows start, unless it has none."""
    inputs, width = tiler.inputs, len(point)
    for j in range(width):
        inputs[j] = point[j]
    for k in range(tiler.mixing.shape[1]):
        total = 0.0
        for j in range(width):
            total += min(max(point[j], -FARTHEST), FARTHEST) * tiler.mixing[j, k]
        inputs[width + k] = total
    if find_tiles(tiler.grid, inputs, tiler.tiles) == REFUSED:
        return False
    for t in range(len(starts)):
        starts[t] = tiler.tiles[t]
    return True


@kernel
def fill_starts(tiler: Tiler, points: Floats, starts: Starts) -> int:
    """Tile a batch. Return how many of its points had tiles before one did not."""
    for row in range(len(points)):
        if not find_starts(tiler, points[row], starts[row]):
            return row
    return len(points)
