"""The kernel against a slow reference, in exact arithmetic, that reads only `to_dict`."""

import bisect
import math
from fractions import Fraction

import numpy as np
import pytest

from tilecode_rl import TileCoder

WORD = 2**64


def scramble(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
    return bits ^ bits >> 31


def constant(number):
    return scramble(number * 0x9E3779B97F4A7C15 % WORD) | 1


def coordinate(settings, point, j, offset):
    """A tile's number along dimension j, and how many tiles that dimension has."""
    sines = dict(settings["angles"])
    x, low, high = (Fraction(values[j]) for values in (point, settings["low"], settings["high"]))
    if j in sines:
        x, high = Fraction(math.atan2(point[sines[j]], point[j])), Fraction(math.pi)
        low = -high
    periodic, n = j in sines or j in settings["wrap"], settings["n_tiles"][j]
    if periodic:
        x = low + (x - low) % (high - low)
    elif settings["out_of_range"] != "extend":
        x = min(max(x, low), high)
    if j in settings["discrete"]:
        return int(x - low), n
    even = [low + (high - low) * i / n for i in range(n + 1)]
    edges = [Fraction(edge) for edge in settings["edges"].get(str(j), even)]
    i = min(max(bisect.bisect_right(edges, x) - 1, 0), n - 1)
    position = i + (x - edges[i]) / (edges[i + 1] - edges[i])
    if x == high:
        position -= Fraction(1, 10**12)
    tile = math.floor(position + Fraction(offset))
    return (tile % n, n) if periodic else (tile, n + (offset > 0))


def reference(settings, point):
    """The point's indices, and the table's size."""
    sines = dict(settings["angles"]).values()
    axes = [j for j in range(len(point)) if j not in sines]
    counted = zip(settings["groups"], settings["n_tilings"], strict=True)
    groups = [[j for j in group if j in axes] for group, n in counted for _ in range(n)]
    room = settings["hash_size"] // len(groups) if settings["hash_size"] else math.inf
    indices, start = [], 0
    for t, (group, offsets) in enumerate(zip(groups, settings["offsets"], strict=True)):
        address, size, mixed = 0, 1, constant(-1 - t)
        for j in group:
            tile, n = coordinate(settings, point, j, offsets[j])
            address, size = address * n + tile, size * n
            mixed += tile * constant(axes.index(j) + 1)
        if size > room or settings["out_of_range"] == "extend":
            size = room
            modular = settings["hashing"] == "modular"
            address = address % size if modular else (scramble(mixed % WORD) >> 32) * size >> 32
        indices.append(start + address)
        start += size
    return indices, start


def test_indices_and_size_match_the_reference(coder, points):
    settings = coder.to_dict()
    expected, sizes = zip(*(reference(settings, point) for point in points), strict=True)
    assert coder.indices(points).tolist() == list(expected)
    assert coder.n_features == sizes[0]


@pytest.mark.parametrize("seed", range(40))
def test_random_coders_match_the_reference(seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 6)
    roles = rng.choice(["plain", "plain", "wrap", "discrete", "edges"], width)
    low = rng.integers(-9, 9, width)
    high = low + rng.integers(1, 9, width)
    cut = np.flatnonzero(roles == "edges")
    groups = [rng.permutation(width)[: rng.integers(1, width + 1)] for _ in range(2)]
    coder = TileCoder(
        low,
        high,
        n_tilings=rng.integers(1, 12, 2),
        n_tiles=rng.integers(1, 7, width),
        offsets=str(rng.choice(["asymmetric", "uniform", "spread"])),
        wrap=np.flatnonzero(roles == "wrap"),
        discrete=np.flatnonzero(roles == "discrete"),
        edges={j: np.sort(rng.uniform(low[j], high[j], 3)) for j in cut},
        groups=groups,
        hash_size=rng.choice([None, 100, 1000]),
        hashing=str(rng.choice(["mix", "modular"])),
    )
    x = rng.uniform(low - 2, high + 2, (15, width))
    x = np.where(roles == "discrete", np.round(x), x)
    settings = coder.to_dict()
    assert coder.indices(x).tolist() == [reference(settings, point)[0] for point in x]
    assert np.array_equal(TileCoder.from_dict(settings).indices(x), coder.indices(x))


@pytest.mark.parametrize("hash_size", [None, 37 * 20])
@pytest.mark.parametrize("seed", range(3))
def test_many_small_groups_of_a_wide_point_match_the_reference(seed, hash_size):
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(40)[: rng.integers(1, 4)] for _ in range(37)]
    options = {"offsets": rng.random((37, 40)), "wrap": [0, 1], "hash_size": hash_size}
    coder = TileCoder([0] * 40, 1, n_tilings=1, n_tiles=5, groups=groups, **options)
    assert len(coder.grid.sparse)  # So the kernel skips most vectors.
    x = rng.uniform(-0.2, 1.2, (6, 40))
    assert coder.indices(x).tolist() == [reference(coder.to_dict(), point)[0] for point in x]


@pytest.mark.parametrize("hashing", ["mix", "modular"])
def test_thirty_hashed_dimensions_give_right_and_well_spread_indices(hashing):
    coder = TileCoder([0] * 30, 1, n_tilings=4, n_tiles=10, hash_size=4 * 101, hashing=hashing)
    x = np.random.default_rng(0).random((20_200, 30))
    indices = coder.indices(x)
    assert indices[:5].tolist() == [reference(coder.to_dict(), point)[0] for point in x[:5]]
    counts = np.bincount(indices.ravel(), minlength=coder.n_features)  # 200 expected, ± 14
    assert 130 < counts.min() <= counts.max() < 270


@pytest.mark.parametrize("n_tiles", [(1020, 1020, 1020), (1, 100, 200, 200, 125)])
def test_the_largest_unhashed_tables_match_the_reference(n_tiles):
    coder = TileCoder([0] * len(n_tiles), 1, n_tilings=2, n_tiles=n_tiles)
    x = np.random.default_rng(0).uniform(0.9, 1, (5, len(n_tiles)))
    indices = coder.indices(x)
    assert indices.tolist() == [reference(coder.to_dict(), point)[0] for point in x]
    assert indices.max() > 2**30


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_point_gets_the_indices_of_its_row_in_a_batch(coder, points, dtype):
    points = points.astype(dtype)
    expected = coder.indices(points.astype(np.float64))
    assert np.array_equal([coder.indices(point) for point in points], expected)
    assert np.array_equal(coder.indices(points), expected)


def test_a_float32_angle_is_measured_in_float64():
    coder = TileCoder([-1, -1], [1, 1], angles=[(0, 1)], n_tiles=2**24, n_tilings=4)
    points = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    assert np.array_equal([coder.indices(point) for point in points], coder.indices(points))


def tiles3_coordinates(n_tilings, point, widths):
    """Sutton's rule: quantise, displace by 1, 3, 5, ... quanta a tiling, and divide."""
    quanta = np.floor(point * n_tilings).astype(int)
    shifts = np.outer(np.arange(n_tilings), 1 + 2 * np.arange(len(point)))
    tiles = (quanta + shifts) // n_tilings
    return np.where(widths, tiles % np.maximum(widths, 1), tiles)


@pytest.mark.parametrize(
    ("width", "n_tilings", "wrap"), [(1, 4, []), (2, 8, []), (4, 16, []), (2, 8, [1]), (3, 4, [0])]
)
def test_asymmetric_offsets_split_space_as_tiles3_does(width, n_tilings, wrap):
    coder = TileCoder([0] * width, 4, n_tilings=n_tilings, n_tiles=4, wrap=wrap)
    rng = np.random.default_rng(0)
    on_edges = rng.integers(0, 4 * n_tilings, (200, width)) / n_tilings
    x = np.vstack([rng.uniform(0, 4, (200, width)), on_edges])
    widths = [4 * (j in wrap) for j in range(width)]
    theirs = np.array([tiles3_coordinates(n_tilings, point, widths) for point in x])
    ours = coder.indices(x)
    assert np.array_equal(ours[:, None] == ours, (theirs[:, None] == theirs).all(axis=-1))


def test_the_active_tiles_corners_hold_the_point(coder, points):
    settings = coder.to_dict()
    inside = points[np.all((points >= coder.low) & (points < coder.high), axis=1)]
    lower, upper = coder.tile_bounds(inside)
    assert lower.shape == upper.shape == (len(inside), coder.n_active, 3)
    for cosine, sine in settings["angles"]:
        inside[:, cosine] = inside[:, sine] = np.arctan2(inside[:, sine], inside[:, cosine])
    assert np.all((lower <= inside[:, None] + 1e-12) & (inside[:, None] <= upper + 1e-12))


@pytest.mark.parametrize("options", [{}, {"wrap": [0]}, {"edges": {0: [1.0, 2.0, 7.0]}}])
def test_the_corners_are_where_the_index_changes(options):
    coder = TileCoder([0], [10], n_tilings=3, n_tiles=4, **options)
    own = coder.indices([4.2])
    for corners, inward in zip(coder.tile_bounds([4.2]), (1e-9, -1e-9), strict=True):
        assert np.all(coder.indices(corners + inward).diagonal() == own)
        assert np.all(coder.indices(corners - inward).diagonal() != own)


def test_a_dimension_outside_the_group_spans_its_range():
    lower, upper = TileCoder([0, -3], [8, 3], groups=[(0,)], n_tilings=2).tile_bounds([2.2, 1])
    assert lower.tolist() == [[2, -3], [1.5, -3]]
    assert upper.tolist() == [[3, 3], [2.5, 3]]
