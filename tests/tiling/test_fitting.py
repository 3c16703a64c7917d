import json
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from tilecode_rl import TileCoder


def normal(n=2000, d=3):
    return np.random.default_rng(0).normal(size=(n, d))


def shared(coder, a, b):
    return np.mean(coder.indices(a) == coder.indices(b))


@pytest.mark.parametrize("seed", range(10))
def test_a_row_of_counts_tiles_each_group_as_a_coder_of_its_own_would(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.choice(4, rng.integers(1, 5), replace=False) for _ in range(4)]
    counts, offsets = rng.integers(1, 7, (4, 4)), rng.random((8, 4))
    options = {"low": [0] * 4, "high": [1, 2, 3, 4], "wrap": [1], "discrete": [3], "n_tilings": 2}
    coder = TileCoder(**options, groups=groups, n_tiles=counts, offsets=offsets)
    points = np.column_stack([rng.uniform(-1, 4, (50, 3)), rng.integers(0, 5, 50)])
    start = 0
    for g, group in enumerate(groups):
        own = slice(2 * g, 2 * g + 2)
        alone = TileCoder(**options, groups=[group], n_tiles=counts[g], offsets=offsets[own])
        assert np.array_equal(coder.indices(points)[:, own], start + alone.indices(points))
        corners = np.array(coder.tile_bounds(points))[:, :, own]
        assert np.array_equal(corners, alone.tile_bounds(points))
        start += alone.n_features
    assert np.array_equal(TileCoder(**coder.to_dict()).indices(points), coder.indices(points))


def test_a_row_of_counts_divides_uneven_edges_anew():
    coder = TileCoder([0], [1], edges={0: [0.2]}, n_tiles=[[4]], n_tilings=1)
    assert np.ravel(coder.tile_bounds([0.15])).tolist() == [0.1, 0.2]
    assert TileCoder.from_dict(coder.to_dict()).n_features == 4


def test_a_fitted_coder_survives_json_and_pickle_and_its_tiles_hold_their_points():
    points = normal(d=12)
    coder = TileCoder.from_data(points)
    from_json = TileCoder.from_dict(json.loads(json.dumps(coder.to_dict())))
    for copy in from_json, pickle.loads(pickle.dumps(coder)):
        assert copy == coder
        assert np.array_equal(copy.indices(points), coder.indices(points))
    lower, upper = coder.tile_bounds(inner := points[:20] / 2)
    assert np.all((lower <= inner[:, None]) & (inner[:, None] <= upper))


def test_units_change_no_index():
    points = normal()
    other = points * [1e-6, 1, 3e7] + [0, -5e3, 1e9]
    indices = (TileCoder.from_data(each).indices(each) for each in (points, other))
    assert np.mean(np.equal(*indices)) > 0.9999


def test_a_heavy_tail_leaves_fine_tiles_in_the_middle():
    coder = TileCoder.from_data(np.random.default_rng(0).standard_cauchy((5000, 1)) ** 3)
    assert shared(coder, [-1.0], [1.0]) < 0.3 < shared(coder, [0.1], [0.11])


def test_constants_and_rows_that_are_not_finite_do_no_harm():
    points = normal() * [1, 0, 0] + [0, 7, 0]
    coder = TileCoder.from_data([*points, [np.nan, 7, 0], [np.inf, 7, 0]])
    assert coder == TileCoder.from_data(points)
    assert shared(coder, [-2, 7, 0], [2, 7, 0]) < 0.1
    assert TileCoder.from_data([[3.0]]).clipped_share([3.0]) == 0


def test_a_cosine_and_sine_are_tiled_as_an_angle():
    angle = np.random.default_rng(0).uniform(-np.pi, np.pi, 500)
    points = np.column_stack([np.cos(angle), angle % 1, np.sin(angle)])
    assert TileCoder.from_data(points).to_dict()["angles"] == [[0, 2]]


def test_discrete_parts_keep_the_values_that_were_never_seen_apart():
    space = Dict({"gear": Discrete(5, start=1), "speed": Box(-np.inf, np.inf, (1,))})
    coder = TileCoder.from_data({"gear": np.ones(99), "speed": normal(99, 1)}, space=space)
    assert shared(coder, [4, 0], [5, 0]) < 0.7
    table = TileCoder.from_data([[0, 0]], space=MultiDiscrete([9, 9]))
    assert len(np.unique(table.indices(np.argwhere(np.ones((9, 9))))[:, 0])) == 81


def test_a_wide_observation_has_every_dimension_tiled():
    groups = TileCoder.from_data(normal(200, 100)).to_dict()["groups"]
    assert set().union(*groups) == set(range(100))


@pytest.mark.parametrize("points", [[], [1, 2], [[np.nan]], [["a"]], np.zeros((2, 2000))])
def test_what_holds_no_points_is_refused(points):
    with pytest.raises(ValueError, match="points"):
        TileCoder.from_data(points)
