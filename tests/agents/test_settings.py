import inspect
import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tilecode_rl import (
    DifferentialSarsa,
    ExpectedSarsa,
    QLearning,
    Sarsa,
    Schedule,
    TDPrediction,
    TileCoder,
)
from tilecode_rl.agents.presets import PRESETS


def test_no_preset_is_the_plain_textbook_algorithm():
    settings = Sarsa("MountainCar-v0", preset=None).settings
    plain = {"preset": None, "alpha": 0.1, "gamma": 1, "lam": 0, "epsilon": 0.1, "n_steps": 1}
    plain |= {"initial_value": 0, "keep_best": False, "n_tilings": 8, "n_tiles": 8}
    assert {name: settings[name] for name in plain} == plain


@pytest.mark.parametrize("kind", [Sarsa, QLearning, ExpectedSarsa, DifferentialSarsa])
@pytest.mark.parametrize("env", PRESETS)
def test_every_agent_takes_every_preset_and_its_settings_rebuild_it(kind, env):
    if env.startswith("Lunar"):
        pytest.importorskip("Box2D")
    agent = kind(env, seed=0)
    settings = json.loads(json.dumps(agent.settings))
    assert settings.pop("preset") == env
    del settings["total_timesteps"]
    twin = kind(env, preset=None, **settings)
    np.testing.assert_array_equal(agent.learn(300).weights, twin.learn(300).weights)


def test_an_explicit_option_drops_the_presets_conflicting_values():
    assert Sarsa("MountainCar-v0", n_steps=4).settings["lam"] == 0
    coder = TileCoder([-1.2, -0.07], [0.6, 0.07], n_tilings=3)
    assert Sarsa("MountainCar-v0", coder=coder).coder is coder
    assert Sarsa("MountainCar-v0", offsets=[[0, 0], [0.5, 0.5]]).coder.n_active == 2
    pytest.importorskip("Box2D")
    assert Sarsa("LunarLander-v3", groups=[(0, 1), (2, 3)]).coder.n_active == 16
    assert Sarsa("LunarLander-v3", n_tilings=4, n_tiles=3).settings["n_tilings"][0] == 4


def test_a_wrapper_that_changes_the_observation_loses_the_preset():
    env = gym.wrappers.TimeAwareObservation(gym.make("MountainCar-v0"))
    assert Sarsa(env).settings["preset"] == "general"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Sarsa, {"n_steps": 4, "lam": 0.5}, "n_steps"),
        (QLearning, {"trace": "dutch"}, "dutch"),
        (ExpectedSarsa, {"trace": "dutch"}, "dutch"),
        (QLearning, {"n_steps": 3}, "n_steps"),
        (DifferentialSarsa, {"gamma": 0.9}, "gamma"),
        (Sarsa, {"beta": 0.1}, "beta"),
        (Sarsa, {"alpha": -1}, "alpha"),
        (Sarsa, {"gamma": float("nan")}, "gamma"),
        (Sarsa, {"epsilon": Schedule(2, 0, 10)}, "epsilon"),
        (Sarsa, {"n_tile": 4}, "Did you mean 'n_tiles'"),
        (Sarsa, {"preset": "fast"}, "preset"),
        (Sarsa, {"backend": "gpu"}, "backend"),
        (Sarsa, {"seed": -1}, "seed"),
        (Sarsa, {"actions": 5}, "already"),
        (Sarsa, {"actions": [0, 3]}, "outside"),
        (Sarsa, {"actions": [0.5]}, "outside"),
        (Sarsa, {"n_tiles": 10_000}, "hash_size"),
        (Sarsa, {"coder": TileCoder([0], [1])}, "coder takes 1"),
    ],
)
def test_a_bad_option_is_refused(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind("MountainCar-v0", **options)


def test_an_unsupported_action_space_is_refused(drift):
    env = drift()
    for space, message in [
        (spaces.Tuple([spaces.Discrete(2)]), "Tuple"),
        (spaces.MultiBinary(64), "more than"),
        (spaces.Box(-np.inf, np.inf), "unbounded"),
        (spaces.Box(-1, 1, (30,)), "more than"),
    ]:
        env.action_space = space
        with pytest.raises(ValueError, match=message):
            Sarsa(env)


def test_continuous_actions_are_a_set_of_values():
    assert Sarsa("Pendulum-v1", preset=None).actions.ravel().tolist() == [-2, -1, 0, 1, 2]
    assert Sarsa("Pendulum-v1", actions=2).actions.tolist() == [[-2], [2]]
    agent = Sarsa("Pendulum-v1", actions=[-0.1, 0.3])
    action = agent.start([1, 0, 0])
    assert action in agent.action_space
    agent.update([1, 0, 0], [0.3], 5.0, [1, 0, 0], True, False)
    assert agent.predict([[1, 0, 0]] * 3)[0].tolist() == [[np.float32(0.3)]] * 3


def test_each_class_shows_its_own_options():
    shown = {
        k: set(inspect.signature(k).parameters) for k in (Sarsa, DifferentialSarsa, TDPrediction)
    }
    assert shown[Sarsa] - shown[DifferentialSarsa] == {
        "state_alpha",
        "gamma",
        "lam",
        "trace",
        "trace_cutoff",
        "n_steps",
    }
    assert shown[DifferentialSarsa] - shown[Sarsa] == {"beta"}
    assert "alpha" in shown[TDPrediction] and "epsilon" not in shown[TDPrediction]
    assert all(f"{name}:" in kind.__doc__ for kind, names in shown.items() for name in names)
    assert "beta" not in QLearning("MountainCar-v0", beta=None).settings
