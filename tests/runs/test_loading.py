import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import tilecode_rl
from tilecode_rl import load
from tilecode_rl.storage import Saved, read_model, write_model

AGENTS = ["Sarsa", "QLearning", "ExpectedSarsa", "DifferentialSarsa"]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "agent.npz"
    tilecode_rl.Sarsa("MountainCar-v0", preset=None, lam=0.5, seed=0).learn(300).save(path)
    return path


@pytest.mark.parametrize("kind", [*AGENTS, "TDPrediction", "MonteCarloPrediction"])
def test_each_agent_comes_back_as_itself(kind, tmp_path):
    agent = getattr(tilecode_rl, kind)("MountainCar-v0", n_tilings=4, seed=0).learn(450)
    agent.save(tmp_path / "agent.npz")
    loaded = load(tmp_path)
    assert type(loaded) is type(agent)
    assert agent.weights.any()
    assert np.array_equal(loaded.weights, agent.weights)


@pytest.mark.parametrize("kind", ["CMACRegressor", "AlbusClassifier", "KATAClassifier"])
def test_each_estimator_comes_back_as_itself_and_takes_no_environment(kind, tmp_path):
    X = np.random.default_rng(0).random((60, 2))
    model = getattr(tilecode_rl, kind)().fit(X, (X[:, 0] > 0.5).astype(int))
    model.save(tmp_path / "model.npz")
    assert np.array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="no environment"):
        load(tmp_path / "model.npz", "CartPole-v1")


def test_a_given_environment_is_used(file):
    env = gym.make("MountainCar-v0", max_episode_steps=7)
    assert load(file, env).env is env


def test_a_file_cannot_name_what_is_imported(file):
    write_model(file, Saved("this.s", {}, {}))
    with pytest.raises(ValueError, match=r"kind 'this\.s'"):
        load(file)
    assert "this" not in sys.modules


def test_loading_an_agent_imports_no_other_kind(file):
    code = f"import sys, tilecode_rl; tilecode_rl.load({str(file)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "matplotlib", "tensorboard"} & set(loaded)


def test_any_field_that_is_missing_or_of_another_type_loads_or_is_refused_clearly(file):
    saved, refused = read_model(file), 0
    places = [(name,) for name in saved.header]
    places += [(k, name) for k, part in saved.header.items() if type(part) is dict for name in part]
    for *parents, name in places:
        for value in (KeyError, "text", [[-1e300]]):
            header = part = copy.deepcopy(saved.header)
            for parent in parents:
                part = part[parent]
            part[name] = value
            if value is KeyError:
                del part[name]
            write_model(file, Saved(saved.kind, header, saved.arrays))
            try:
                load(file)
            except ValueError as error:
                assert "is not a valid Sarsa" in str(error)
                refused += 1
    assert refused > 2 * len(places)
