"""What data say about where to put tiles: ranges, principal axes, and whole fitted tilings."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.axes import MAX_DIMENSIONS, UNBOUNDED, read_numbers
from tilecode_rl.tiling.defaults import FITTED, MIXED, UNMIXED, Mix
from tilecode_rl.tiling.layout import MAX_ACTIVE
from tilecode_rl.tiling.spaces import FlatSpace

_MOST_POINTS = 20_000  # More would hardly move a quantile.
_KNOTS = 16
OUTLIERS = 0.001  # The share of the points at either end that sets no bound.
_MARGIN = 0.15
_EVENNESS = 0.5  # The share of an axis's tiles that are spread evenly, not by the data's density.


def value_range(points: Floats, outliers: float = 0.0, margin: float = 0.0) -> Floats:
    """Each column's low and high, (2, ...).

    Args:
        points: Finite values (n, ...).
        outliers: The share to leave out at either end, unless only one value would be left.
        margin: Room to add at either end, as a share of the range.
    """
    ends = np.array([points.min(axis=0), points.max(axis=0)])
    if outliers:
        inner = np.quantile(points, [outliers, 1 - outliers], axis=0)
        ends = np.where(inner[0] < inner[1], inner, ends)
    room = margin * (ends[1] - ends[0]) if margin else 0.0
    return np.array([ends[0] - room, ends[1] + room])


def widened(low: Floats, high: Floats, constant: Any, share: float = 0.5) -> tuple[Floats, Floats]:
    """A constant still needs a range to lie in: this share of its size, or of 1, either way."""
    room = np.where(constant, share * np.maximum(np.abs(low), 1.0), 0.0)
    return low - room, high + room


def rounded_outward(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Bounds that are short to print, and at most 2% wider."""
    unit = 10.0 ** np.floor(np.log10(np.maximum(high - low, 1e-300) / 100))
    ends = np.floor(low / unit) * unit, np.ceil(high / unit) * unit
    low, high = (np.array([float(f"{x:.14g}") for x in end]) for end in ends)
    return low, high


class PrincipalAxes(NamedTuple):
    """Those of the dimensions that vary, once each is scaled to unit variance."""

    centre: Floats
    spread: Floats
    varies: Any  # (d,) flags
    variances: Floats  # ascending
    axes: Floats  # (varying dimension, axis)

    def whitening(self, ridge: float) -> Floats:
        """(d, axis): it gives centred points a variance near 1 along each axis above `ridge`."""
        matrix = np.zeros((len(self.varies), len(self.variances)))
        sizes = np.sqrt(np.abs(self.variances) + ridge)
        matrix[self.varies] = self.axes / sizes / self.spread[self.varies, None]
        return matrix


def principal_axes(points: Floats, left_out: Sequence[int] = ()) -> PrincipalAxes:
    """Measure points (n, d), whose outliers have been clipped."""
    centre, spread = points.mean(axis=0), points.std(axis=0)
    varies = spread > 1e-9 * np.abs(centre)
    varies[list(left_out)] = False
    scaled = (points - centre)[:, varies] / spread[varies]
    return PrincipalAxes(centre, spread, varies, *np.linalg.eigh(scaled.T @ scaled / len(scaled)))


def fitted_options(
    points: Any, flat: FlatSpace | None, n_tilings: int, seed: Any, n_apart: int = 0
) -> dict[str, Any]:
    """A `TileCoder`'s arguments for many small, varied tilings of these flat points, in any units.

    The last `n_apart` dimensions share no tiling with the others, and get half of the tilings.
    """
    n_tilings = whole_number("n_tilings", n_tilings, 1, MAX_ACTIVE)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    points = sample(read_numbers("points", points))
    width = points.shape[1]
    low, high = flat.declared_bounds() if flat else np.repeat([[-np.inf], [np.inf]], width, axis=1)
    discrete, angles = flat.discrete if flat else [], find_angles(points[:, : width - n_apart])
    angles = [pair for pair in angles if not set(pair) & set(discrete)]
    edges, constant = {}, []
    for j in range(width):
        if any(j in pair for pair in angles):
            low[j], high[j] = -1.0, 1.0
        elif j not in discrete:
            edges[j] = _edges(points[:, j], low[j], high[j])
            low[j], high[j] = edges[j][[0, -1]]
            constant += [j] * bool(np.ptp(points[:, j]) == 0 and flat is None)
    left_out = {sine for _, sine in angles}.union(constant)
    tiled = [j for j in range(width - n_apart) if j not in left_out] or [0]
    n_second, mix = (n_tilings // 2, UNMIXED) if n_apart else (0, FITTED)
    groups, counts = _draw_tilings(tiled, discrete, n_tilings - n_second, mix, rng)
    if n_apart:
        second = _draw_tilings(list(range(width - n_apart, width)), [], n_second, MIXED, rng)
        groups, counts = groups + second[0], counts + second[1]
    return {
        "low": low,
        "high": high,
        "n_tilings": 1,
        "n_tiles": np.repeat(counts, width).reshape(-1, width),
        "offsets": rng.random((len(groups), width)),
        "angles": angles,
        "discrete": discrete,
        "edges": edges,
        "groups": groups,
    }


def find_angles(points: Floats) -> list[tuple[int, int]]:
    """The pairs of dimensions that lie on the unit circle, and go far enough round it to wrap."""
    wide = (np.abs(points).max(axis=0) <= 1 + 1e-6) & (np.ptp(points, axis=0) > 1.5)
    squares = {j: points[:, j] ** 2 for j in np.flatnonzero(wide).tolist()}
    pairs: list[tuple[int, int]] = []
    for a, b in itertools.combinations(squares, 2):
        near = abs(squares[a][0] + squares[b][0] - 1) < 1e-4
        if near and np.allclose(squares[a] + squares[b], 1, atol=1e-4):
            pairs += [(a, b)] * all({a, b}.isdisjoint(pair) for pair in pairs)
    return pairs


def sample(points: Floats) -> Floats:
    """Enough of the finite rows."""
    if points.ndim != 2 or not 1 <= points.shape[1] <= MAX_DIMENSIONS:
        raise ValueError(
            f"points has shape {points.shape}. Pass observations (n, d), with d from 1 to "
            f"{MAX_DIMENSIONS:,}."
        )
    points = points[np.all(np.abs(points) < UNBOUNDED / 2, axis=1)]
    if not len(points):
        raise ValueError("points has no row of finite numbers. Pass observations (n, d).")
    if len(points) > _MOST_POINTS:  # At random, since a stride might fall in step with episodes.
        return points[np.random.default_rng(0).choice(len(points), _MOST_POINTS, replace=False)]
    return points


def _edges(values: Floats, lowest: float, highest: float) -> Floats:
    """Edges that are closer where the values are denser, with room beyond the values seen."""
    low, high = value_range(values, OUTLIERS)
    room = _MARGIN * (high - low) if low < high else 0.5 * max(abs(low), 1.0)
    if low == high and np.isfinite(highest - lowest) and lowest <= low <= highest:
        return np.array([lowest, highest])  # What has not moved yet may: a leg touches the ground.
    room = max(room, 1e-9 * abs(low))
    low, high = max(low - room, min(lowest, low)), min(high + room, max(highest, high))
    inside = np.sort(values[(low < values) & (values < high)])
    places = np.concatenate([[low], inside, [high]])
    # Equal values share a rank, so that a value that recurs takes no more tiles than one.
    places = np.unique(places)
    share = (1 - _EVENNESS) * np.linspace(0, 1, len(places))
    share += _EVENNESS * (places - low) / (high - low)
    return np.unique(np.interp(np.linspace(0, 1, _KNOTS + 1), share, places))


def _draw_tilings(
    tiled: list[int], discrete: list[int], n_tilings: int, mix: Mix, rng: np.random.Generator
) -> tuple[list[list[int]], list[int]]:
    """Each tiling's dimensions, and its tiles along each. More dimensions get wider tiles."""
    fewest, most = (min(count, len(tiled)) for count in mix.dimensions)
    sizes = rng.integers(fewest, most, n_tilings, endpoint=True)
    groups, uses = [], np.zeros(len(tiled))
    for size in sizes:  # The least used are favoured, so that none is left out by chance.
        chosen = np.sort(np.argsort(uses + 3 * rng.random(len(tiled)))[:size])
        uses[chosen] += 1
        groups.append([tiled[k] for k in chosen])
    if set(tiled) <= set(discrete):  # Tilings that cannot be shifted would only repeat each other.
        groups = list(map(list, dict.fromkeys(map(tuple, [tiled, *groups[1:]]))))
    wanted = rng.uniform(np.log(mix.tiles[0]), np.log(mix.tiles[1]), len(groups))
    wanted += 0.5 * np.log([4 / len(group) for group in groups])
    nearest = np.abs(wanted[:, None] - np.log(mix.counts)).argmin(axis=1)
    return groups, [mix.counts[k] for k in nearest]
