"""Files work in the plant's units, or name the wrappers that they leave out."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from tilecode_rl import Sarsa, evaluate, export, load
from tilecode_rl.envs.conversions import Conversions, normalisers

BOX = gym.spaces.Box(-1.5, 1.5, (3,))


def wrapped():
    env = wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(0), np.float32(1))
    env = wrappers.RescaleObservation(wrappers.ClipAction(env), np.float32(5), np.float32(9))
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
    return wrappers.TransformObservation(env, lambda obs: np.clip(obs, -1.5, 1.5), BOX)


def trained(env, **options):
    options |= {"preset": None, "n_tilings": 4, "n_tiles": 3, "backend": "gymnasium", "seed": 0}
    return Sarsa(env, **options).learn(600)


@pytest.fixture(scope="module")
def agent():
    return trained(wrapped(), actions=[-0.5, 0.25, 0.6, 7.0])


def test_a_saved_agents_files_take_and_give_the_plants_numbers(agent, compiled, run_onnx, tmp_path):
    agent.save(tmp_path / "agent.npz")
    normalisers(agent.env)[0].update_running_mean = False
    plant, (obs, _) = agent.env.unwrapped, agent.env.reset(seed=1)
    readings, torques = [], []
    for _ in range(150):
        readings.append(plant._get_obs())
        obs = agent.env.step(agent.predict(obs)[0])[0]
        torques.append(plant.last_u)
    assert len(set(torques)) > 2
    report = export(load(tmp_path / "agent.npz"), tmp_path / "plant.h")
    assert "NormalizeObservation, RescaleObservation, ClipAction, RescaleAction" in str(report)
    actions, statuses = compiled([report.path]).run(report.path, [*readings, [0, np.nan, 0]])
    assert actions[:-1, 0] == pytest.approx(torques)
    assert statuses[-1] == 1
    graph = run_onnx(export(agent, tmp_path / "plant.onnx").path)
    assert graph(readings)[:, 0] == pytest.approx(torques)


@pytest.mark.parametrize(
    "function", [np.tanh, lambda x: x[::-1], lambda x: x + 0.01 * x[0], np.round, np.abs]
)
def test_other_functions_are_left_out_with_what_lies_inside_them(function):
    env = wrappers.NormalizeObservation(wrappers.ClipAction(gym.make("Pendulum-v1")))
    found = Conversions.of(wrappers.TransformObservation(env, function, BOX))
    assert (found.observation, found.included) == (None, ("ClipAction",))
    assert found.left_out == ("TransformObservation", "NormalizeObservation")


def test_a_wrapper_that_is_left_out_is_named(tmp_path):
    agent = trained(wrappers.TimeAwareObservation(gym.make("MountainCar-v0")))
    with pytest.warns(UserWarning, match="leaves out these wrappers.*TimeAwareObservation"):
        report = export(agent, tmp_path / "car.h")
    assert "TimeAwareObservation" in report.path.read_text().split("*/")[0]


def test_loading_restores_statistics_or_notices_others(agent, tmp_path):
    agent.save(tmp_path / "agent.npz")
    fresh, used = wrapped(), wrapped()
    with pytest.warns(UserWarning, match="was given the model's"):
        load(tmp_path / "agent.npz", env=fresh)
    own, restored = (env.get_wrapper_attr("obs_rms") for env in (agent.env, fresh))
    assert (restored.var.tolist(), restored.count) == (own.var.tolist(), own.count)
    used.reset(seed=0)
    with pytest.warns(UserWarning, match="scale the observation otherwise"):
        load(tmp_path / "agent.npz", env=used)
    load(tmp_path / "agent.npz", env=agent.env)


def test_scoring_in_a_new_environment_uses_the_statistics_that_were_learned(agent):
    own, fresh = copy.deepcopy(agent.env), wrapped()
    normalisers(own)[0].update_running_mean = True
    with pytest.warns(UserWarning, match="was given the model's"):
        evaluate(agent, fresh, n_episodes=1)
    evaluate(agent, own, n_episodes=1)
    assert fresh.unwrapped.state.tolist() == own.unwrapped.state.tolist()
