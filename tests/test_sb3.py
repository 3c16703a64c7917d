import importlib
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from tilecode_rl import QLearning, Sarsa, TileCodeObservation, TileCoder, evaluate

pytest.importorskip("stable_baselines3")

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.preprocessing import preprocess_obs

from tilecode_rl.sb3 import TileCodingExtractor

SHORT = {
    PPO: {"n_steps": 32, "batch_size": 32, "n_epochs": 2},
    DQN: {"learning_starts": 16, "buffer_size": 200},
}
MIXED = Dict(
    at=Box(0, 1, (2, 1)), keys=MultiBinary(2), pair=MultiDiscrete([2, 3]), room=Discrete(4)
)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def tiles(**options):
    return {"features_extractor_class": TileCodingExtractor, "features_extractor_kwargs": options}


def assert_trains_saves_and_loads(model, path):
    before = model.policy.parameters_to_vector()
    model.learn(64).save(path / "model.zip")
    loaded = type(model).load(path / "model.zip", model.get_env())
    assert not np.array_equal(model.policy.parameters_to_vector(), before)
    assert np.array_equal(model.policy.parameters_to_vector(), loaded.policy.parameters_to_vector())
    for _ in range(10):
        observation = model.observation_space.sample()
        actions = (each.predict(observation, deterministic=True)[0] for each in (model, loaded))
        assert np.array_equal(*actions)
    loaded.learn(32)


def test_ppo_learns_cart_pole_through_the_extractor():
    policy = {**tiles(n_tilings=8, n_tiles=4), "net_arch": []}
    options = {"n_steps": 64, "batch_size": 256, "learning_rate": 0.01, "policy_kwargs": policy}
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8, seed=0), seed=0, **options)
    assert evaluate(model.learn(12_000), "CartPole-v1", n_episodes=5).mean() > 150  # Random: 22.


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1"])
def test_models_train_save_and_load_through_the_extractor(algorithm, env_id, tmp_path):
    envs = make_vec_env(env_id, 2, env_kwargs={"render_mode": None})
    model = algorithm("MlpPolicy", envs, policy_kwargs=tiles(), seed=0, **SHORT[algorithm])
    assert_trains_saves_and_loads(model, tmp_path)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_models_train_save_and_load_through_the_wrapper(algorithm, tmp_path):
    envs = make_vec_env(
        "MountainCar-v0", 2, wrapper_class=TileCodeObservation, wrapper_kwargs={"n_tiles": 4}
    )
    assert envs.observation_space.shape == (16 + 7 * 25,)
    model = algorithm("MlpPolicy", envs, seed=0, **SHORT[algorithm])
    assert_trains_saves_and_loads(model, tmp_path)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_models_train_save_and_load_on_a_dict_with_a_coder_of_the_users(algorithm, tmp_path):
    env = gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda _: MIXED.sample(), MIXED
    )
    policy = tiles(coder=TileCoder.from_space(MIXED, n_tiles=2, n_tilings=2))
    options = {"policy_kwargs": policy, "seed": 0, **SHORT[algorithm]}
    assert_trains_saves_and_loads(
        algorithm("MultiInputPolicy", make_vec_env(lambda: env, 1), **options), tmp_path
    )


@pytest.mark.parametrize(
    "space",
    [
        *(
            gym.make(name).observation_space
            for name in ("MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1")
        ),
        *MIXED.values(),
        MIXED,
    ],
    ids=lambda space: f"{type(space).__name__}{space.shape}",
)
def test_the_extractor_gives_the_wrappers_features(space):
    space.seed(0)
    samples = [space.sample() for _ in range(9)]
    batch = (
        {key: torch.tensor(np.array([each[key] for each in samples])) for key in space}
        if isinstance(space, Dict)
        else torch.tensor(np.array(samples))
    )
    env = gym.Wrapper(gym.make("CartPole-v1"))
    env.observation_space = space
    extractor = TileCodingExtractor(space)
    features = extractor(preprocess_obs(batch, space))
    assert features.dtype == torch.float32
    assert features.shape[1] == extractor.features_dim <= 8192
    assert np.array_equal(features, TileCodeObservation(env).observation(samples))


def test_a_replay_buffer_holds_raw_observations():
    model = DQN("MlpPolicy", "MountainCar-v0", policy_kwargs=tiles(), buffer_size=100)
    assert model.replay_buffer.observations.shape == (100, 1, 2)


def test_the_tiling_travels_with_the_weights():
    space = Box(-1, 1, (2,))
    saved = TileCodingExtractor(space, low=-0.123456, offsets="uniform")
    other = TileCodingExtractor(space)
    other.load_state_dict(saved.state_dict())
    assert other.coder == saved.coder
    assert torch.equal(other.tiling, saved.tiling)
    with pytest.raises(ValueError, match="learned on"):
        TileCodingExtractor(space, n_tiles=3).load_state_dict(saved.state_dict())


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (Box(0, 255, (3, 84, 84), np.uint8), {}, "too wide"),
        (Box(0, 255, (1, 2, 2), np.uint8), {}, "FlattenObservation"),
        (Box(-np.inf, np.inf, (3,)), {}, "estimate_bounds"),
        (Box(0, 1, (6,)), {"n_tiles": 8}, "(?s)too big for memory.*hash_size"),
        (Box(0, 1, (2,)), {"coder": TileCoder([0], [1])}, "from_space"),
        (Discrete(3, start=1), {}, "TileCodeObservation"),
        (Discrete(3), {"n_tile": 1}, "Did you mean 'n_tiles'"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(space, options, message):
    with pytest.raises(ValueError, match=message):
        TileCodingExtractor(space, **options)


@pytest.mark.parametrize("agent", [Sarsa, QLearning])
@pytest.mark.parametrize("env_id", ["MountainCar-v0", "Pendulum-v1", "FrozenLake-v1"])
def test_evaluate_policy_scores_our_agents_as_we_do(agent, env_id):
    agent = agent(env_id, seed=0).learn(3000)
    envs = make_vec_env(env_id, 2, seed=5)
    returns, _ = evaluate_policy(agent, envs, 2, return_episode_rewards=True)
    ours = [evaluate(agent, env_id, n_episodes=1, seed=seed)[0] for seed in (5, 6)]
    assert sorted(returns) == pytest.approx(sorted(ours))


def test_the_wrappers_load_no_torch():
    program = (
        "import sys; from tilecode_rl import TileCodeObservation, VectorTileCodeObservation, "
        "estimate_bounds; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "tilecode_rl.sb3")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"pip install .*\[sb3\]"):
        importlib.import_module("tilecode_rl.sb3")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused_since_it_would_freeze_the_tiles():
    extractor = TileCodingExtractor(gym.spaces.Box(0, 1, (2,)))
    with pytest.raises(ValueError, match="a trace would keep"):
        torch.jit.trace(extractor, torch.zeros(1, 2))
    with pytest.raises(ValueError, match="a trace would keep"):
        torch.export.export(extractor, (torch.zeros(1, 2),))


def test_a_model_that_the_release_saved_loads_with_its_tiling():
    model = DQN.load(Path(__file__).parent / "wrappers" / "released_sb3.zip", buffer_size=10)
    coder = TileCoder.from_space(model.observation_space, n_tilings=2, n_tiles=2)
    assert model.q_net.features_extractor.coder == coder
    assert len(evaluate(model, "MountainCar-v0", n_episodes=1)) == 1
