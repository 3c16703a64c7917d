import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tilecode_rl import TileCoder

NAN, INF = np.nan, np.inf


def test_every_round_trip_keeps_the_indices(coder, points):
    expected = coder.indices(points)
    text = json.dumps(coder.to_dict(), allow_nan=False)
    twins = TileCoder.from_dict(json.loads(text)), pickle.loads(pickle.dumps(coder))
    for twin in (*twins, copy.deepcopy(coder)):
        assert twin == coder
        assert hash(twin) == hash(coder)
        assert np.array_equal(twin.indices(points), expected)


def test_an_angle_needs_no_bounds_and_still_saves_as_json():
    coder = TileCoder([-INF, NAN], [INF, NAN], angles=[(0, 1)])
    assert TileCoder.from_dict(json.loads(json.dumps(coder.to_dict(), allow_nan=False))) == coder


def test_other_offsets_make_another_coder():
    assert TileCoder([0, 0], 1) != TileCoder([0, 0], 1, offsets="uniform")


def test_another_process_and_order_of_visits_give_the_same_indices():
    x = np.random.default_rng(0).random((5, 3)).tolist()
    program = (
        "from tilecode_rl import TileCoder; coder = TileCoder([0] * 3, 1, hash_size=512); "
        f"print([coder.indices(point).tolist() for point in {x}[::-1]][::-1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program])
    assert json.loads(printed) == TileCoder([0] * 3, 1, hash_size=512).indices(x).tolist()


def test_each_tiling_keeps_to_its_own_slice(coder, points):
    indices = coder.indices(points)
    assert 0 <= indices.min() <= indices.max() < coder.n_features
    assert np.all(indices.max(axis=0)[:-1] < indices.min(axis=0)[1:])


def test_a_tiny_hash_table_never_gives_one_index_twice():
    coder = TileCoder([0, 0], [1, 1], n_tilings=16, hash_size=64)
    indices = coder.indices(np.random.default_rng(0).random((500, 2)))
    assert np.all(indices // 4 == np.arange(16))


def test_a_table_that_fits_its_hash_size_is_not_hashed():
    x = np.random.default_rng(0).random((50, 2))
    roomy, plain = TileCoder([0, 0], 1, hash_size=4096), TileCoder([0, 0], 1)
    assert roomy.n_features == plain.n_features == 64 + 7 * 81
    assert np.array_equal(roomy.indices(x), plain.indices(x))


def test_dense_and_sparse_rows_mark_the_indices(coder, points):
    points = points[:6]
    dense, sparse = coder.encode(points), coder.encode(points, sparse=True)
    assert dense.dtype == sparse.dtype == np.float32
    assert dense.sum() == 6 * coder.n_active
    assert np.array_equal(np.nonzero(dense)[1], coder.indices(points).ravel())
    assert np.array_equal(sparse.toarray(), dense)
    assert np.array_equal(coder.encode(points[2]), dense[2])


@pytest.mark.parametrize("batch", [(), (1,), (0,), (2, 3), (2, 0)])
def test_leading_axes_are_kept(batch):
    coder = TileCoder([0, 0], 1, n_tilings=3)
    x = np.zeros((*batch, 2))
    assert coder.indices(x).shape == (*batch, 3)
    assert coder.encode(x).shape == (*batch, coder.n_features)
    assert coder.tile_bounds(x)[0].shape == (*batch, 3, 2)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f4", "f2", "i4", "u1", object])
def test_any_array_layout_and_number_type_gives_the_same_indices(dtype):
    coder = TileCoder([0, 0], [9, 9])
    x = np.asfortranarray([[1, 7], [8, 2], [4, 4]], dtype=dtype)
    x.flags.writeable = False
    expected = coder.indices([[1.0, 7.0], [8.0, 2.0], [4.0, 4.0]])
    assert np.array_equal(coder.indices(x), expected)
    assert np.array_equal(coder.indices(x[1]), expected[1])


def test_a_coder_shares_no_array_with_its_user():
    low = np.zeros(2)
    coder = TileCoder(low, 1)
    first = coder.indices([0.2, 0.2])
    kept = first.copy()
    low[:] = coder.low[:] = -5
    coder.indices([0.9, 0.9])
    assert coder.low.tolist() == [0, 0]
    assert np.array_equal(first, kept)


@pytest.mark.parametrize(
    ("width", "n_active", "n_tiles"), [(1, 4, 8), (2, 8, 8), (3, 16, 8), (4, 16, 8), (6, 32, 5)]
)
def test_defaults_follow_the_width(width, n_active, n_tiles):
    coder = TileCoder([0] * width, 1)
    assert (coder.n_active, coder.to_dict()["n_tiles"]) == (n_active, [n_tiles] * width)


def test_points_out_of_range_get_the_edge_tiles_and_are_counted():
    coder = TileCoder([0], [1])
    assert np.array_equal(coder.indices([[1.5], [1e300], [INF]]), coder.indices([[1.0]] * 3))
    assert np.array_equal(coder.indices([[-0.5], [-INF]]), coder.indices([[0.0]] * 2))
    assert coder.clipped_share([[1.5], [-0.5], [0.0], [1.0], [0.4]]) == 0.4


@pytest.mark.parametrize("rule", ["clip", "raise", "extend"])
def test_the_upper_bound_falls_in_the_last_tile(rule):
    coder = TileCoder([0], [1], out_of_range=rule, hash_size=2**16)
    assert np.array_equal(coder.indices([1.0]), coder.indices([0.999]))


def test_extended_tiles_have_one_width_on_both_sides_of_zero():
    coder = TileCoder([0], [1], n_tilings=1, n_tiles=10, out_of_range="extend", hash_size=2**20)
    tiles = coder.indices([[-0.15], [-0.09], [-0.05], [0.05], [1.05], [1e300]]).ravel().tolist()
    assert tiles[1] == tiles[2]
    assert len(set(tiles)) == 5
    assert coder.clipped_share([[7.0]]) == 0


def test_a_periodic_dimension_repeats_and_joins_its_ends():
    coder = TileCoder([0], [360], wrap=[0], n_tilings=4, n_tiles=6)
    assert coder.n_features == 24
    assert np.array_equal(coder.indices([[370], [-350], [360]]), coder.indices([[10], [10], [0]]))
    assert np.sum(coder.indices([359]) == coder.indices([1])) == 3


def test_discrete_values_share_no_tile():
    coder = TileCoder([0, -1], [1, 1], discrete=[1])
    assert len(np.unique(coder.indices([[0.5, -1], [0.5, 0], [0.5, 1]]))) == 3 * coder.n_active


@pytest.mark.parametrize(
    ("low", "high", "edges", "inner"),
    [
        (0, 1e6, [0.01, 1, 100], [0.01, 1, 100]),
        (1e9, 1e9 + 10, [1e9 + 2, 1e9 + 5], [1e9 + 2, 1e9 + 5]),
        (np.float32(-1.2), np.float32(0.6), [-1.2, 0, 0.6], [0]),
        (np.float32(-0.7), np.float32(0.7), [-0.7, 0, 0.7], [0]),
    ],
)
def test_only_an_edge_that_repeats_a_bound_is_merged_with_it(low, high, edges, inner):
    assert TileCoder([low], [high], edges={0: edges}).to_dict()["edges"]["0"][1:-1] == inner


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, [NAN, 0], "dimension 0 of the point is NaN"),
        ({}, np.float32([0, NAN]), "dimension 1 of the point is NaN"),
        ({}, [[0, 0], [0, NAN]], "dimension 1 of row 1 is NaN"),
        ({}, [0, None], "NaN"),
        ({"angles": [(0, 1)]}, [1, NAN], "dimension 1 of the point is NaN"),
        ({}, [0, 0, 0], r"shape \(3,\).*shape \(2,\)"),
        ({}, [0, 0, 0, 0], r"shape \(4,\).*shape \(2,\)"),
        ({}, [[0], [0]], r"shape \(2, 1\).*shape \(2,\)"),
        ({}, 0.5, r"takes points of shape \(2,\)"),
        ({}, [[0, 0], [0]], "numbers only"),
        ({}, ["left", 0], "numbers only"),
        ({}, {"x": 0}, "numbers only"),
        ({"out_of_range": "raise"}, [0, 1.5], r"dimension 1 .* 1.5, outside the range \(0, 1\)"),
        ({"out_of_range": "raise"}, [-0.5, 0], "dimension 0 .* outside the range"),
        ({"out_of_range": "extend", "hash_size": 64}, [INF, 0], "finite"),
        ({"wrap": [1]}, [0, -INF], "finite"),
        ({"discrete": [1]}, [0, 0.5], "dimension 1 .* discrete"),
    ],
)
def test_a_bad_point_is_refused_with_its_cause(options, x, message):
    coder = TileCoder([0, 0], [1, 1], **options)
    for method in (coder.indices, coder.encode, coder.tile_bounds):
        with pytest.raises(ValueError, match=message):
            method(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"high": [1, INF]}, "(?s)dimension 1 .* unbounded.*estimate_bounds"),
        ({"low": [-np.finfo(np.float32).max, 0]}, "dimension 0 .* unbounded"),
        ({"high": [1, NAN]}, "NaN bound"),
        ({"high": [1, -1]}, "dimension 1 has reversed bounds"),
        ({"high": [0, 1]}, "dimension 0 has equal bounds"),
        ({"high": [1, 1, 1]}, "low has 2 numbers and high has 3"),
        ({"low": [], "high": []}, "1 to 1,024 dimensions"),
        ({"low": "zero"}, "low must hold numbers"),
        ({"n_tilings": 0}, "n_tilings must be a whole number"),
        ({"n_tilings": 2.5}, "n_tilings must be a whole number"),
        ({"n_tilings": 10**9}, "from 1 to 8,192"),
        ({"n_tilings": [4, 4]}, "one per group"),
        ({"n_tilings": 8000, "groups": [(0,), (1,)]}, "16,000 tilings in all"),
        ({"n_tiles": -1}, "n_tiles must be a whole number"),
        ({"n_tiles": [2, 2, 2]}, "3 numbers for 2 dimensions"),
        ({"n_tiles": 10**6}, "hash_size"),
        ({"low": [0] * 30, "high": 1, "n_tiles": 10}, "hash_size"),
        ({"offsets": "random"}, "offsets must be one of"),
        ({"offsets": [0.1, 0.2]}, "offsets has shape"),
        ({"offsets": [[0, 1.0]]}, "fractions of a tile"),
        ({"offsets": [[0, NAN]]}, "fractions of a tile"),
        ({"offsets": "spread", "n_tilings": 8000}, "cannot search"),
        ({"wrap": [2]}, "dimension in wrap"),
        ({"wrap": [True, False]}, "dimension in wrap"),
        ({"wrap": [0], "discrete": [0]}, "named twice"),
        ({"angles": (0, 1)}, "list of tuples"),
        ({"angles": [(0,)]}, "pairs"),
        ({"discrete": [0], "high": [1.5, 1]}, "must be whole numbers"),
        ({"edges": [0.5]}, "edges must map"),
        ({"edges": {0: [0.6, 0.4]}}, "must increase"),
        ({"edges": {0: [0.5, 2]}}, "within its bounds"),
        ({"edges": {0: [NAN]}}, "must increase"),
        ({"edges": {0: [0.5]}, "discrete": [0]}, "takes no edges"),
        ({"groups": [(0,), ()]}, "empty group"),
        ({"groups": [(0, 5)]}, "dimension in groups"),
        ({"hash_size": 4}, "a cell or more for each tiling"),
        ({"hashing": "md5"}, "hashing must be one of"),
        ({"out_of_range": "extend"}, "Pass hash_size"),
        ({"out_of_range": "extend", "hash_size": 64, "hashing": "modular"}, "hashing='mix'"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        TileCoder(**{"low": [0, 0], "high": [1, 1], **options})


def test_dense_rows_too_big_for_memory_are_refused():
    with pytest.raises(ValueError, match="sparse=True"):
        TileCoder([0, 0], 1, n_tiles=10_000).encode(np.zeros((100, 2)))


@pytest.mark.parametrize(
    ("data", "message"),
    [([], "to_dict"), ({"low": [0]}, "to_dict"), ({"low": 0, "high": 1, "tiles": 4}, "n_tiles")],
)
def test_from_dict_refuses_foreign_data(data, message):
    with pytest.raises(ValueError, match=message):
        TileCoder.from_dict(data)


def test_a_point_just_out_of_range_is_shown_with_enough_digits():
    with pytest.raises(ValueError, match=r"is -1\.20000004\d+, outside the range \(-1\.2, "):
        TileCoder([-1.2], [0.6], out_of_range="raise").indices(np.float32([-1.2]))
