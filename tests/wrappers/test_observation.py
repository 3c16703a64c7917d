import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete, Tuple
from gymnasium.utils.env_checker import check_env

from tilecode_rl import Sarsa, TileCodeObservation, TileCoder
from tilecode_rl.tiling.spaces import FlatSpace

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


def test_observations_are_the_coders_tiles_and_lie_in_the_space(sampler, space, output):
    env, raw = TileCodeObservation(sampler(space), output=output), sampler(space)
    pairs = [(env.reset(seed=1)[0], raw.reset(seed=1)[0])]
    pairs += [(env.step(0)[0], raw.step(0)[0]) for _ in range(5)]
    tile = env.coder.encode if output == "dense" else env.coder.indices
    for tiled, observation in pairs:
        assert tiled in env.observation_space
        assert np.array_equal(tiled, tile(FlatSpace(space).flatten(observation)))
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("env_id", "n_active", "n_features"),
    [
        ("MountainCar-v0", 8, 631),
        ("MountainCarContinuous-v0", 8, 631),
        ("CartPole-v1", 16, 3921),
        ("Pendulum-v1", 16, 8023),
        ("Acrobot-v1", 32, 8192),
        ("FrozenLake-v1", 1, 16),
        ("Blackjack-v1", 1, 704),
    ],
)
def test_stock_environments_need_no_options(env_id, n_active, n_features, output):
    env = TileCodeObservation(gym.make(env_id), output=output)
    dense = Box(0, 1, (n_features,), np.float32)
    indices = Box(0, n_features - 1, (n_active,), np.int64)
    assert env.observation_space == (dense if output == "dense" else indices)
    check_env(env, skip_render_check=True)


def test_the_default_size_holds_until_an_option_sets_one(sampler):
    env = sampler(Box(-np.inf, np.inf, (30,)))
    assert TileCodeObservation(env, low=-1, high=1, n_tiles=None).coder.n_features == 8192
    chosen = TileCodeObservation(gym.make("CartPole-v1"), n_tiles=8).coder
    assert chosen == TileCoder.from_space(gym.make("CartPole-v1").observation_space)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_tilings": np.int64(3), "low": np.float32([-1, -0.05]), "edges": {0: np.zeros(1)}},
        {"coder": TileCoder([-2, -1], [1, 1], groups=[(0,), (0, 1)], hash_size=100)},
    ],
)
def test_every_kind_of_copy_gives_the_same_features(options, output):
    env = TileCodeObservation(gym.make("MountainCar-v0"), output=output, **options)
    expected = env.reset(seed=3)[0]
    specs = env.spec, EnvSpec.from_json(env.spec.to_json())
    for twin in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env), *map(gym.make, specs)):
        assert twin.coder == env.coder
        assert np.array_equal(twin.reset(seed=3)[0], expected)


def test_a_spec_that_the_release_saved_gives_the_same_features():
    saved = gym.make(EnvSpec.from_json((Path(__file__).parent / "released_spec.json").read_text()))
    fresh = TileCodeObservation(gym.make("MountainCar-v0"), n_tilings=2, n_tiles=2)
    assert np.array_equal(saved.reset(seed=3)[0], fresh.reset(seed=3)[0])


@pytest.mark.parametrize(("width", "n"), [(1, 3), (4, 6), (2, 100)])
def test_a_discrete_part_is_never_blurred(sampler, width, n):
    env = TileCodeObservation(sampler(Tuple([Box(0, 1, (width,)), Discrete(n)])))
    features = np.array([env.observation(([0.5] * width, side)) for side in range(n)])
    assert np.array_equal(features @ features.T, env.coder.n_active * np.eye(n))


def test_no_array_is_changed_once_it_is_handed_out(output):
    env = TileCodeObservation(gym.make("MountainCarContinuous-v0"), output=output, low=[0, 0])
    raw = gym.make("MountainCarContinuous-v0")
    first, push = env.reset(seed=0)[0], np.float32([1])
    kept = first.copy()
    raw.reset(seed=0)
    for _ in range(20):
        latest, state = env.step(push)[0], raw.step(push)[0]
    assert np.array_equal(first, kept)
    assert not np.array_equal(first, latest)
    assert np.array_equal(env.unwrapped.state, state)


def test_clipped_share_counts_the_observations_out_of_range(sampler):
    env = TileCodeObservation(sampler(Box(-9, 9, (2,))), low=0, high=1)
    assert env.clipped_share == 0
    for point in ([0, 1], [0.5, 0.5], [2, 2], [0.1, 0.1]):
        env.observation(point)
    assert env.clipped_share == 0.25


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (Box(0, 255, (96, 96, 3), np.uint8), {}, "too wide"),
        (Box(-np.inf, np.inf, (3,)), {}, "estimate_bounds"),
        (Box(0, 1, (6,)), {"n_tiles": 12}, "(?s)too big for memory.*output='indices'"),
        (Box(0, 1, (2,)), {"coder": TileCoder([0], [1])}, "from_space"),
        (Box(0, 1, (1,)), {"coder": TileCoder([0], [1]), "n_tiles": 4}, "not both"),
        (Box(0, 1, (2,)), {"output": "sparse"}, "'dense', 'indices'"),
        (Box(0, 1, (2,)), {"ouput": "dense"}, "Did you mean 'output'"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(sampler, space, options, message):
    with pytest.raises(ValueError, match=message):
        TileCodeObservation(sampler(space), **options)


def test_index_output_takes_a_table_too_big_for_dense_output(sampler):
    env = TileCodeObservation(sampler(Box(0, 1, (6,))), output="indices", n_tiles=12)
    assert env.reset(seed=0)[0].max() > 10**8


@pytest.mark.parametrize("env", ["CartPole-v1", gym.make_vec("CartPole-v1", 2)])
def test_anything_but_a_single_environment_is_refused(env):
    with pytest.raises(ValueError, match="VectorTileCodeObservation"):
        TileCodeObservation(env)


def test_an_agent_does_not_tile_the_tiles(output):
    env = TileCodeObservation(gym.make("MountainCar-v0"), output=output)
    with pytest.raises(ValueError, match="already tiled"):
        Sarsa(env)
    assert Sarsa(env.env, coder=env.coder).coder.n_features == env.coder.n_features
