import copy
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import tilecode_rl
from tilecode_rl import MonteCarloPrediction, QLearning, Sarsa, Schedule, TDPrediction, load
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.options import Option, share
from tilecode_rl.storage import Saved, read_model, write_model

DATA = Path(__file__).parent.parent / "data" / "format_1"


@pytest.mark.parametrize("env", ["MountainCar-v0", "CartPole-v1"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Sarsa, {"lam": 0.9, "epsilon": Schedule(0.3, 0.05, 30_000), "keep_best_steps": 5000}),
        (Sarsa, {"lam": 0.9, "epsilon": 0.1, "trace": "dutch"}),
        (Sarsa, {"n_steps": 7, "epsilon": 0.1}),
        (QLearning, {"lam": 0.9, "epsilon": 0.3}),
        (MonteCarloPrediction, {}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, env, kind, options):
    whole = kind(env, seed=7, **options).learn(50_000)
    kind(env, seed=7, **options).learn(12_345).save(tmp_path / "a.npz")
    load(tmp_path / "a.npz").save(tmp_path / "b.npz")
    resumed = load(tmp_path / "b.npz").learn(37_655)
    assert type(resumed) is kind
    assert (resumed.settings, resumed.visited_share) == (whole.settings, whole.visited_share)
    np.testing.assert_array_equal(resumed.weights, whole.weights)
    np.testing.assert_array_equal(resumed.episode_returns, whole.episode_returns)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_learns_on_its_own(duplicate):
    agent = Sarsa("CartPole-v1", seed=0).learn(777)
    twin, before = duplicate(agent), agent.weights.copy()
    twin.learn(1000)
    np.testing.assert_array_equal(agent.weights, before)
    np.testing.assert_array_equal(agent.learn(1000).weights, twin.weights)


def test_logged_transitions_continue_after_loading(tmp_path, drift, episodes):
    steps, agent = episodes()[0], Sarsa(drift(), seed=0)
    agent.update(*steps[0])
    agent.save(tmp_path / "a.npz")
    loaded = load(tmp_path / "a.npz")
    assert loaded.update(*steps[1]) == agent.update(*steps[1])
    np.testing.assert_array_equal(loaded.weights, agent.weights)


def test_a_users_environment_must_be_passed_to_learn_but_not_to_predict(tmp_path, drift):
    agent = Sarsa(drift(), seed=0).learn(500)
    agent.save(path := tmp_path / "a.npz")
    assert load(path).predict([0.4, 0.6]) == agent.predict([0.4, 0.6])
    with pytest.raises(ValueError, match="env="):
        load(path).learn(1)
    with pytest.raises(ValueError, match="made for"):
        load(path, env="CartPole-v1")
    assert load(path, env=drift()).learn(100).num_timesteps == 600


def test_a_stock_environment_is_rebuilt_with_its_time_limit(tmp_path):
    Sarsa(gym.make("MountainCar-v0", max_episode_steps=17)).save(tmp_path / "a.npz")
    assert load(tmp_path / "a.npz").learn(34).episode_lengths.tolist() == [17, 17]


def test_a_predictor_asks_for_its_policy_again(tmp_path):
    TDPrediction("MountainCar-v0", lambda _: 2).learn(10).save(tmp_path / "a.npz")
    predictor = load(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="set_policy"):
        predictor.learn(10)
    predictor.set_policy(lambda _: 2)
    assert (predictor.learn(10).num_timesteps, predictor.backend) == (20, "gymnasium")


@pytest.mark.parametrize("options", [{"lam": 0.9}, {"n_steps": 5}])
def test_a_file_with_a_wild_index_or_count_is_refused(tmp_path, options):
    Sarsa("MountainCar-v0", preset=None, seed=0, **options).learn(250).save(tmp_path / "a.npz")
    saved = read_model(tmp_path / "a.npz")
    damaged = [
        Saved(saved.kind, saved.header, {**saved.arrays, name: np.full_like(array, value)})
        for name, array in saved.arrays.items()
        if array.dtype == np.int64 and array.size and name != "episode_lengths"
        for value in (-1, 10**9)
    ]
    own = "n_live" if "lam" in options else "n_pending"
    counts = [("episode", name) for name in ("action", "output", own)]
    for part, name in [*counts, ("counters", "episodes")]:
        for value in (-1, 10**9):
            header = saved.header | {part: saved.header[part] | {name: value}}
            damaged.append(Saved(saved.kind, header, saved.arrays))
    for model in damaged:
        write_model(tmp_path / "b.npz", model)
        with pytest.raises(ValueError, match=r"b\.npz"):
            load(tmp_path / "b.npz")


@pytest.mark.parametrize("kind", json.loads((DATA / "agents.json").read_text()).items())
def test_files_of_format_1_open_whole_and_resume(kind):
    name, pinned = kind
    agent = load(DATA / f"{name}.npz")
    assert type(agent) is getattr(tilecode_rl, name)
    answer = agent.value if "Prediction" in name else agent.q_values
    np.testing.assert_allclose(answer([-0.5, 0.01]), pinned["saved"], rtol=1e-12)
    assert (agent.num_timesteps, len(agent.episode_returns)) == (450, 2)
    agent.learn(200)
    np.testing.assert_allclose(answer([-0.5, 0.01]), pinned["resumed"], rtol=1e-9)


def test_older_files_open_after_a_rule_gains_an_option_and_an_array(monkeypatch):
    kind, added = Sarsa.kind, Option(0.5, share, "X", "A new option.", old=0.0)
    monkeypatch.setattr(Sarsa, "kind", kind._replace(options={**kind.options, "kappa": added}))
    monkeypatch.setattr(Rule, "arrays", ("momentum",))
    agent, pinned = load(DATA / "Sarsa.npz"), json.loads((DATA / "agents.json").read_text())
    assert [each.settings["kappa"] for each in (agent, Sarsa("MountainCar-v0"))] == [0.0, 0.5]
    np.testing.assert_allclose(agent.learn(200).q_values([-0.5, 0.01]), pinned["Sarsa"]["resumed"])
    assert "table_momentum" in copy.deepcopy(agent)._capture().arrays


def test_a_file_of_format_2_opens_whole_and_resumes():
    agent = load(DATA.with_name("format_2") / "Sarsa.npz")
    np.testing.assert_allclose(
        agent.q_values([-0.5, 0.01]), [-17.470071211, -17.2167528, -17.118376458]
    )
    agent.learn(200)
    np.testing.assert_allclose(
        agent.q_values([-0.5, 0.01]), [-20.973419219, -20.868253446, -20.344795317]
    )
    assert agent.episode_lengths.tolist() == [150] * 4
