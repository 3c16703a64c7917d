import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, MountainCarEnv, acrobot, pendulum

from tilecode_rl.envs.recognition import find_simulator, why_not_compiled


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env_id", "options", "limit"),
    [
        ("MountainCar-v0", {}, 200),
        ("MountainCar-v0", {"max_episode_steps": 5000}, 5000),
        ("MountainCar-v0", {"max_episode_steps": -1}, None),
        ("MountainCar-v0", {"render_mode": "rgb_array", "disable_env_checker": True}, 200),
        ("CartPole-v0", {}, 200),
        ("Pendulum-v1", {"g": 10}, 200),
    ],
)
def test_a_stock_environment_compiles_with_its_own_time_limit(env_id, options, limit):
    assert find_simulator(gym.make(env_id, **options)).time_limit == limit


def test_the_tightest_of_nested_limits_holds():
    assert find_simulator(MountainCarEnv()).time_limit is None
    assert find_simulator(gym.wrappers.TimeLimit(gym.make("MountainCar-v0"), 900)).time_limit == 200


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
def test_use_copying_and_vectorising_change_nothing(env_id):
    gym.make_vec(env_id, 2, vectorization_mode="sync")
    env = gym.make(env_id)
    env.reset(seed=0)
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
    assert why_not_compiled(env) is None
    assert why_not_compiled(pickle.loads(pickle.dumps(env))) is None


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        ("MountainCar-v0", "gravity", 0.003),
        ("MountainCar-v0", "force", np.float32(0.001)),
        ("MountainCar-v0", "step", print),
        ("MountainCar-v0", "action_space", gym.spaces.Discrete(3, start=-1)),
        ("MountainCar-v0", "observation_space", gym.spaces.Box(-2, 2, (2,))),
        ("CartPole-v1", "kinematics_integrator", "semi-implicit"),
        ("Acrobot-v1", "LINK_MASS_2", 2.0),
        ("Pendulum-v1", "_get_obs", print),
    ],
)
def test_a_changed_attribute_is_named(env_id, name, value):
    env = gym.make(env_id)
    setattr(env.unwrapped, name, value)
    assert find_simulator(env) is None
    assert name in why_not_compiled(env)


@pytest.mark.parametrize(
    ("env_id", "owner", "name", "value"),
    [
        ("Acrobot-v1", AcrobotEnv, "dt", 0.1),
        ("Acrobot-v1", AcrobotEnv, "AVAIL_TORQUE", [-2.0, 0.0, 2.0]),
        ("Acrobot-v1", AcrobotEnv, "step", functools.wraps(AcrobotEnv.step)(lambda self, a: 0)),
        ("Acrobot-v1", acrobot, "rk4", print),
        ("Pendulum-v1", pendulum, "DEFAULT_X", 0.1),
        ("Pendulum-v1", gym.wrappers.TimeLimit, "step", lambda self, action: 0),
    ],
)
def test_a_patched_class_or_module_is_noticed(monkeypatch, env_id, owner, name, value):
    assert why_not_compiled(gym.make(env_id)) is None
    monkeypatch.setattr(owner, name, value)
    assert find_simulator(gym.make(env_id)) is None


def test_wrappers_subclasses_options_and_windows_are_really_stepped():
    class Steeper(MountainCarEnv):
        pass

    tampered = gym.make("MountainCar-v0")
    tampered.step = print
    reasons = {
        "wrapped in ClipReward": gym.wrappers.ClipReward(gym.make("MountainCar-v0"), 0, 1),
        "wrapped in TimeLimit": tampered,
        "Steeper has no compiled replica": Steeper(),
        "FrozenLakeEnv has no": gym.make("FrozenLake-v1"),
        "sutton_barto_reward": gym.make("CartPole-v1", sutton_barto_reward=True),
        "goal_velocity": gym.make("MountainCarContinuous-v0", goal_velocity=0.01),
        "human": gym.make("MountainCar-v0", render_mode="human"),
    }
    for reason, env in reasons.items():
        assert find_simulator(env) is None
        assert reason in why_not_compiled(env)
