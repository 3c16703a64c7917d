import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array

from tilecode_rl import TileCoder
from tilecode_rl.tiling.coder import coder_for
from tilecode_rl.tiling.spaces import FlatSpace, space_from_dict, space_to_dict

MIXED = Tuple([Box(-4, 4, (2,)), Discrete(5, start=-2)])
SPACES = [
    Box(0, 1, ()),
    Box(0, 1, (2, 2)),
    Box(0, 9, (2,), np.int32),
    Discrete(3, start=-1),
    MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 0]]),
    MultiBinary(3),
    MIXED,
    Dict({"b": MIXED, "a": Dict({"on": MultiBinary(1)})}),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_batch_flattens_to_its_observations_rows_within_the_bounds(space):
    space.seed(0)
    flat, samples = FlatSpace(space), [space.sample() for _ in range(7)]
    rows = np.array([flat.flatten(sample) for sample in samples])
    assert rows.shape == (7, flat.width)
    assert np.array_equal(flat.flatten(samples), rows)
    batch = concatenate(space, samples, create_empty_array(space, 7))
    assert np.array_equal(flat.flatten(batch), rows)
    assert TileCoder.from_space(space).clipped_share(rows) == 0


@pytest.mark.parametrize("space", [*SPACES, Box(-np.inf, np.inf, (2,))], ids=str)
def test_a_space_survives_json(space):
    assert space_from_dict(json.loads(json.dumps(space_to_dict(space)))) == space


def test_a_discrete_space_is_a_table():
    coder = TileCoder.from_space(Discrete(3, start=-1))
    assert coder.indices([[-1], [0], [1]]).tolist() == [[0], [1], [2]]


def test_cart_pole_has_a_working_range():
    coder = TileCoder.from_space(gym.make("CartPole-v1").observation_space)
    assert coder.high.tolist() == (-coder.low).tolist() == [2.5, 3.5, 0.27, 3.5]


def test_a_constant_dimension_is_accepted():
    space = Box(np.float32([0, 2]), np.float32([1, 2]))
    assert TileCoder.from_space(space).clipped_share([0.5, 2]) == 0


def test_none_keeps_a_bound_of_the_space():
    coder = TileCoder.from_space(Box(-np.inf, 3, (2,)), low=-1, high=[None, 2])
    assert (coder.low.tolist(), coder.high.tolist()) == ([-1, -1], [3, 2])


def test_a_lone_bound_leaves_discrete_parts_whole():
    coder = TileCoder.from_space(MIXED, low=-1, high=1)
    assert (coder.low.tolist(), coder.high.tolist()) == ([-1, -1, -2], [1, 1, 2])


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (Box(-np.inf, np.inf, (4,)), {}, "(?s)dimension 0 .* unbounded.*estimate_bounds"),
        (Box(0, np.finfo(np.float32).max, (1,)), {}, "unbounded"),
        (Box(0, np.inf, (1,), np.int64), {}, "unbounded"),
        (Box(0, 255, (210, 160, 3), np.uint8), {}, "100,800 numbers, too wide"),
        (Box(0, 1, (65,)), {}, "64 without groups"),
        (Tuple([Discrete(2), Text(4)]), {}, "Text cannot be tiled"),
        (MIXED, {"low": [0, 0]}, "low has 2 numbers, but the observation has 3"),
        (Dict(), {}, "is empty"),
        (MIXED, {"discrete": None}, "dimension in discrete"),
        (MIXED, {"n_tiling": 4}, "Did you mean 'n_tilings'"),
    ],
)
def test_a_space_that_cannot_be_tiled_is_refused(space, options, message):
    with pytest.raises(ValueError, match=message):
        TileCoder.from_space(space, **options)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (([0, 0],), "parts of its space"),
        (3, "parts of its space"),
        (([0, 0, 0], 1), r"shape \(3,\)"),
        (([[0, 0]], [1, 1]), "unequal length"),
    ],
)
def test_an_observation_of_another_space_is_refused(observation, message):
    with pytest.raises(ValueError, match=message):
        FlatSpace(MIXED).flatten(observation)


@pytest.mark.parametrize(
    ("coder", "options", "message"),
    [
        (TileCoder([0, 0], 1), {}, "takes 2 number.*has 3"),
        (TileCoder([10, 0, 0], 20), {}, r"covers \(10, 20\) in dimension 0"),
        (TileCoder([0, 0, 0], 2, discrete=[2]), {}, r"dimension 2.*\(-2, 2\)"),
        (TileCoder([0, 0, 0], 1), {"n_tiles": 4}, "not both"),
        ("tiles", {}, "must be a TileCoder"),
    ],
)
def test_a_coder_that_does_not_fit_is_refused(coder, options, message):
    with pytest.raises(ValueError, match=message):
        coder_for(MIXED, coder, options)


def test_a_coder_may_cover_part_of_a_range_and_generalise_over_whole_numbers():
    coder = TileCoder([-1, -1, -2], [1, 1, 2])
    assert coder_for(MIXED, coder, {}) is coder


@pytest.mark.parametrize("form", [tuple, list, np.array])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_list_of_tuple_observations_is_never_read_by_columns(form, count):
    flat, rows = FlatSpace(Tuple([Discrete(9)] * 3)), np.arange(9).reshape(3, 3)[:count].tolist()
    assert flat.flatten([form(row) for row in rows]).tolist() == rows


def test_one_observation_may_be_a_list_of_its_parts():
    assert FlatSpace(MIXED).flatten([(1, 2), 0]).tolist() == [1, 2, 0]


def test_options_left_at_none_do_not_conflict_with_a_coder():
    coder = TileCoder.from_space(MIXED)
    assert coder_for(MIXED, coder, {"n_tilings": None, "low": None}) is coder
