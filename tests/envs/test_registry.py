import json
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from gymnasium.envs.registration import EnvSpec

from tilecode_rl.envs.registry import describe_stock, make_env, rebuild_stock


def test_an_environment_passes_through_and_an_id_is_made():
    env = make_env("MountainCar-v0", max_episode_steps=7)
    assert env.spec.max_episode_steps == 7
    assert make_env(env) is env
    assert make_env("CartPole").spec.id == "CartPole-v1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("mountaincar-v0", "Did you mean 'MountainCar-v0'"),
        ("MountainCar-v7", "Did you mean 'MountainCar-v0'"),
        ("LunarLander-v2", "Did you mean 'LunarLander-v3'"),
        ("cart pole", "Did you mean 'CartPole-v"),
        ("", "module:EnvId"),
        ("no_such_module:Maze-v0", "no module 'no_such_module'"),
        ("envs/maze.py:Maze-v0", "without .py"),
        (CartPoleEnv, "must be a gymnasium.Env"),
        (gym.make_vec("CartPole-v1", 2), "vector environment"),
    ],
)
def test_anything_else_is_refused_with_a_cure(given, message):
    with pytest.raises(ValueError, match=message):
        make_env(given)


def test_an_unknown_option_is_named():
    with pytest.raises(ValueError, match="no option 'wind'"):
        make_env("CartPole-v1", wind=3)


def test_a_module_is_found_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "my_poles.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('MyPole-v0', 'gymnasium.envs.classic_control:CartPoleEnv')\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    assert type(make_env("my_poles:MyPole-v0").unwrapped) is CartPoleEnv
    del gym.registry["MyPole-v0"]


def test_missing_box2d_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(ImportError, match=r"tilecode-rl\[box2d\]"):
        make_env("LunarLander-v3")


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("MountainCar-v0", {"max_episode_steps": -1}),
        ("Pendulum-v1", {"g": 3.0, "max_episode_steps": 9, "render_mode": "rgb_array"}),
        ("FrozenLake-v1", {"desc": ["SF", "HG"], "is_slippery": False}),
        ("FrozenLake8x8-v1", {}),
        ("Blackjack-v1", {}),
        ("CliffWalking-v1", {}),
        ("LunarLander-v3", {"enable_wind": True}),
    ],
)
def test_a_used_stock_environment_is_rebuilt_from_json(env_id, options):
    def episode(env):
        env.action_space.seed(0)
        steps = [env.reset(seed=0)]
        while len(steps) < 30 and not any(steps[-1][2:4]):
            steps.append(env.step(env.action_space.sample()))
        return repr(steps)

    env = gym.make(env_id, **options)
    expected = episode(env)
    twin = rebuild_stock(json.loads(json.dumps(describe_stock(env))))
    assert episode(twin) == expected
    assert twin.spec.max_episode_steps == env.spec.max_episode_steps


def test_wrapped_changed_and_users_environments_have_no_description(monkeypatch):
    class Mine(CartPoleEnv):
        pass

    lake, lander = gym.make("FrozenLake-v1"), gym.make("LunarLander-v3")
    lake.unwrapped.P[0][0] = [(1.0, 15, 1.0, True)]
    lander.unwrapped.gravity = -3.0
    monkeypatch.setattr(AcrobotEnv, "dt", 0.1)
    others = [
        gym.make("Acrobot-v1"),
        gym.make("FrozenLake-v1", desc=np.array([["S", "G"]], dtype="c")),
        gym.make(EnvSpec("CartPole-v1", Mine)),
        gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 1),
    ]
    assert [describe_stock(env) for env in [lake, lander, *others]] == [None] * 6


@pytest.mark.parametrize(
    "data",
    [
        {"id": "this:CartPole-v1", "kwargs": {}},
        {"id": "Foreign-v0", "kwargs": {}},
        {"id": ["CartPole-v1"], "kwargs": {}},
        {"id": "CartPole-v1", "kwargs": {"wind": 1}},
        {"id": "CartPole-v1", "kwargs": {}, "time_limit": "long"},
        {"id": "FrozenLake-v1", "kwargs": {"map_name": "9x9"}},
        "CartPole-v1",
    ],
)
def test_foreign_or_damaged_data_is_refused_and_imports_nothing(monkeypatch, data):
    monkeypatch.setitem(gym.registry, "Foreign-v0", EnvSpec("Foreign-v0", "this:Env"))
    with pytest.raises(ValueError, match=r"Pass env=|time limit"):
        rebuild_stock(data)
    assert "this" not in sys.modules


def test_a_file_cannot_open_a_window():
    data = {"id": "CartPole-v1", "kwargs": {"render_mode": "human"}, "time_limit": 5}
    assert rebuild_stock(data).render_mode is None


def test_a_module_that_does_not_register_the_id_is_named_by_its_file():
    with pytest.raises(ValueError, match=r"register in .*json.__init__\.py, or rename"):
        make_env("json:Mine-v0")
