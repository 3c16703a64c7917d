"""Choose what the user left unset of an estimator's tilings, from the data's range and size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.axes import MAX_DIMENSIONS, UNBOUNDED, read_numbers
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fit import value_range, widened
from tilecode_rl.tiling.layout import MAX_FEATURES

_GROUP = 8  # Wider data are tiled in overlapping groups of this many features.
_FEWEST_GROUPS = 32
_GROUP_TILINGS = 8
_FEWEST_TILINGS = 32
_MOST_VISITED = 2**24  # A default tiling never holds more tiles than this.


class Fineness(NamedTuple):
    """Tiles an axis = scale · n^(1 / (d + smoothness)), for n samples and d dimensions a tile."""

    scale: float
    smoothness: float

    def tiles(self, size: float, width: int, n_active: int) -> int:
        tiles = self.scale * size ** (1 / (width + self.smoothness))
        if size * n_active > _MOST_VISITED:  # Every sample might bring new tiles.
            tiles = min(tiles, (_MOST_VISITED / n_active) ** (1 / width) - 1 + 1e-9)
        return max(int(tiles), 1)


# KATA averages over a tile, so it needs finer ones than a rule that corrects its own errors.
KATA_FINENESS = Fineness(2.2, 3.0)
ALBUS_FINENESS = Fineness(1.6, 3.0)
REGRESSOR_FINENESS = Fineness(0.8, 1.5)


def choose_coder(
    points: Floats,
    size: float,
    fineness: Fineness,
    *,
    bounds: Any = None,
    n_tilings: Any = None,
    n_tiles: Any = None,
    groups: Any = None,
    hash_size: int | None = None,
    **options: Any,
) -> TileCoder:
    """Tile finite points (n, d) that stand for `size` samples. `options` are `TileCoder`'s."""
    if points.shape[1] > MAX_DIMENSIONS:
        raise ValueError(
            f"X has {points.shape[1]:,} features, and the limit is {MAX_DIMENSIONS:,}. "
            "Reduce them first, with PCA or feature selection."
        )
    if bounds is None and np.size(options.get("wrap", ())):
        raise ValueError("A wrapped feature needs its period. Pass bounds=(low, high) with wrap.")
    if bounds is None:
        low, high = _range_of(points, options.get("edges"))
    else:
        low, high = _read_bounds(bounds, points)
    if not np.all(np.abs([low, high]) < UNBOUNDED):
        raise ValueError(
            f"Each feature's range must be finite, and within ±{UNBOUNDED:g}. "
            "Pass bounds=(low, high) with the range that matters; the rest is clipped."
        )
    constant = low == high
    # A sliver of a range, so that `partial_fit` sees any other value as clipped.
    low, high = widened(low, high, constant, 1e-9)
    if groups is None:
        varying = np.flatnonzero(~constant | constant.all()).tolist()
        unset = n_tiles is None and n_tilings is None
        if unset and len(varying) > _GROUP and isinstance(options.get("offsets", ""), str):
            groups, n_tilings = _overlapping_groups(varying), _GROUP_TILINGS
        else:
            groups = [varying]
    # With the largest hash_size, a coder accepts tilings of any size: it serves as geometry alone.
    options |= {"groups": groups, "hash_size": MAX_FEATURES if hash_size is None else hash_size}
    draft = TileCoder(low, high, n_tilings=n_tilings, n_tiles=1, **options)
    layout = draft.layout
    if n_tilings is None and isinstance(options.get("offsets", ""), str):
        n_tilings = [
            max(count, _FEWEST_TILINGS // len(layout.groups)) for count in layout.n_tilings
        ]
    if n_tiles is None:
        n_active = max(draft.n_active, _FEWEST_TILINGS)
        n_tiles = fineness.tiles(size, max(map(len, layout.groups)), n_active)
    return TileCoder(draft.low, draft.high, n_tilings=n_tilings, n_tiles=n_tiles, **options)


def _overlapping_groups(columns: Sequence[int]) -> list[list[int]]:
    """Deal the shuffled columns into groups, round after round, so that each is used as often."""
    per_round = math.ceil(len(columns) / _GROUP)
    rng = np.random.default_rng(0)
    return [
        sorted(group.tolist())
        for _ in range(math.ceil(_FEWEST_GROUPS / per_round))
        for group in np.resize(rng.permutation(columns), (per_round, _GROUP))
    ]


def _range_of(points: Floats, edges: Any) -> tuple[Floats, Floats]:
    """The data's range, widened to hold any edges. The coder refuses malformed ones."""
    low, high = value_range(points)
    given = {str(j): cuts for j, cuts in edges.items()} if isinstance(edges, Mapping) else {}
    for j in range(len(low)):
        cuts = read_numbers("edges", given.get(str(j), ()))
        low[j], high[j] = cuts.min(initial=low[j]), cuts.max(initial=high[j])
    return low, high


def _read_bounds(bounds: Any, points: Floats) -> tuple[Floats, Floats]:
    width = points.shape[1]
    try:
        low, high = (np.broadcast_to(np.asarray(side, np.float64), width) for side in bounds)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high), each one number or one for each of X's {width} "
            f"feature(s), not {bounds!r}."
        ) from None
    for j in range(width):
        if low[j] > high[j] or (low[j] == high[j] and np.any(points[:, j] != low[j])):
            raise ValueError(
                f"bounds gives feature {j} the range ({low[j]:g}, {high[j]:g}). "
                "Pass (all the lows, all the highs), with each low below its high."
            )
    return low, high
