import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from tilecode_rl import (
    KATAClassifier,
    clone_behaviour,
    evaluate,
    load,
    load_demonstrations,
    record,
)
from tilecode_rl.cloning import search
from tilecode_rl.storage import Saved, read_model, write_model

QUICK = {"trial_episodes": 0, "n_eval_episodes": 0}
FORMAT_1 = Path(__file__).parents[1] / "data" / "format_1"


class Quiz(gym.Env):
    """One question an episode: a random state, and a reward for `mark(state, action)`."""

    def __init__(self, action_space, mark=lambda state, action: 0.0, observation_space=None):
        self.observation_space = observation_space or spaces.Box(-1, 1, (2,), np.float64)
        self.action_space, self.mark, self.seeds = action_space, mark, []

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seeds.append(seed)
            self.observation_space.seed(seed)
        self.state = self.observation_space.sample()
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.state, self.mark(self.state, action), True, False, {}


def states(n, seed=0, width=2):
    return np.random.default_rng(seed).uniform(-1, 1, (n, width))


def pump(state):
    return 2 * int(state[1] >= 0)


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    path = tmp_path_factory.mktemp("car") / "demos.csv"
    record(pump, "MountainCar-v0", path, n_episodes=15, seed=1)
    return clone_behaviour(path, "MountainCar-v0", trial_episodes=2, n_eval_episodes=20)


@pytest.fixture(scope="module")
def dial():
    x = states(1500)
    demos = x, np.c_[np.sin(2 * x[:, 0]), x[:, 0] * x[:, 1]]
    return clone_behaviour(demos, Quiz(spaces.Box(-1, 1, (2,))), **QUICK)


def test_a_clone_scores_like_its_expert_on_the_episodes_that_it_reports(car):
    returns = evaluate(car, "MountainCar-v0", n_episodes=20)
    np.testing.assert_array_equal(returns, car.report.returns)
    assert returns.mean() > evaluate(pump, "MountainCar-v0", n_episodes=20).mean() - 3
    assert car.report.chosen.agreement > 0.95


def test_continuous_actions_are_regressed_and_stay_in_their_space(dial):
    x = states(200, seed=1)
    actions = dial.predict(x)[0]
    assert actions.dtype == np.float32
    assert np.abs(actions - np.c_[np.sin(2 * x[:, 0]), x[:, 0] * x[:, 1]]).mean() < 0.02
    assert np.abs(dial.predict(states(500) * 3)[0]).max() <= 1


def test_a_clone_counts_evidence_as_the_kata_classifier_does():
    x = states(400)
    y = (np.abs(x).sum(axis=1) > 1).astype(int)
    policy = clone_behaviour((x, y), Quiz(spaces.Discrete(2)), **QUICK)
    inputs, coder = policy.levels.inputs, policy.levels.tables[0].coder.to_dict()
    tiling = {name: coder[name] for name in ("n_tiles", "n_tilings")}
    kata = KATAClassifier(bounds=(coder["low"], coder["high"]), **tiling).fit(inputs.apply(x), y)
    ours = [policy.explain(point).probabilities for point in x[:20]]
    np.testing.assert_allclose(ours, kata.predict_proba(inputs.apply(x[:20])))


@pytest.mark.filterwarnings("ignore:Most of these observations")
def test_rollouts_overrule_agreement_and_the_report_uses_other_episodes():
    # The expert errs in a narrow band. Only coarse tiles, which agree less, smooth that away.
    x = states(3000)
    actions = (x[:, 0] > 0) & (np.abs(x[:, 0] - 0.5) > 0.012)
    env = Quiz(spaces.Discrete(2), lambda state, action: float(action == (state[0] > 0)))
    env.observation_space = spaces.Box(np.array([0.495, -1]), np.array([0.505, 1]), dtype=float)
    chosen, candidates, returns = clone_behaviour((x, actions), env, trial_episodes=40).report
    assert chosen.trial_episodes == 9 * 40
    assert returns.mean() > 0.95
    assert min(each.trial_return for each in candidates if each.trial_episodes) < 0.7
    assert env.seeds[-1] == 0
    assert 0 not in env.seeds[:-1]


def test_decorrelated_inputs_win_on_strongly_correlated_states():
    along, across = states(1000).T
    x = np.c_[along + across / 500, along - across / 500]
    policy = clone_behaviour((x, across > 0), Quiz(spaces.Discrete(2)), **QUICK)
    assert policy.report.chosen.inputs == "decorrelated"
    assert policy.report.chosen.agreement > 0.97
    why = policy.explain(x[0])
    assert np.all((why.lower <= x[0]) & (x[0] <= why.upper))


def test_a_state_far_from_the_demonstrations_falls_back_to_coarser_tiles():
    x = states(3000)
    actions = np.where(np.abs(x[:, 1]) < 0.5, np.floor(x[:, 0] * 8) % 2, 1 + (x[:, 1] > 0))
    policy = clone_behaviour((x, actions), Quiz(spaces.Discrete(3)), **QUICK)
    near, far = policy.explain(x[x[:, 1].argmax()]), policy.explain([0.0, 1.6])
    assert (near.level, near.action, far.action) == (0, 2, 2)
    assert far.level > 0
    assert far.tile_width > near.tile_width
    assert policy.predict([1e9, -1e9])[0] in (0, 1, 2)


def test_one_wild_value_and_a_constant_column_do_no_harm():
    x = np.c_[states(1000), np.full(1000, 0.3)]
    actions = x[:, 0] * x[:, 1] > 0
    x[7, 0] = 1e12
    env = Quiz(spaces.Discrete(2), observation_space=spaces.Box(-1, 1, (3,)))
    assert clone_behaviour((x, actions), env, **QUICK).report.chosen.agreement > 0.93


def test_wide_observations_are_tiled_in_groups():
    x = states(600, width=20)
    env = Quiz(spaces.Discrete(2), observation_space=spaces.Box(-1, 1, (20,)))
    assert clone_behaviour((x, x[:, 3] > 0), env, **QUICK).report.chosen.agreement > 0.8


def test_tabular_states_are_told_apart():
    rng = np.random.default_rng(0)
    table, seen = rng.integers(6, size=500), rng.integers(500, size=8000)
    env = Quiz(spaces.Discrete(6), observation_space=spaces.Discrete(500))
    policy = clone_behaviour((seen, table[seen]), env, **QUICK)
    np.testing.assert_array_equal(policy.predict(np.arange(500))[0], table)


@pytest.mark.parametrize(
    ("space", "left", "right", "recorded"),
    [
        (spaces.Discrete(3, start=-1), -1, 1, None),
        (spaces.Discrete(3, start=-1), -1, 1, ([1, 0, 0], [0, 0, 1])),
        (spaces.MultiDiscrete([2, 5]), [0, 4], [1, 2], None),
        (spaces.MultiBinary(2), [0, 1], [1, 1], None),
        (spaces.Box(0, 9, (1,), np.int64), [2], [7], None),
    ],
)
def test_actions_come_out_in_the_environments_terms(space, left, right, recorded):
    x = states(300)
    actions = np.array(recorded or (left, right))[(x[:, 0] > 0).astype(int)]
    policy = clone_behaviour((x, actions), Quiz(space), trial_episodes=1, n_eval_episodes=1)
    assert policy.predict([[-0.6, 0], [0.6, 0]])[0].tolist() == [left, right]


def test_tuple_observations_are_cloned_from_their_recording(tmp_path):
    record(lambda hand: int(hand[0] < 17), "Blackjack-v1", tmp_path / "demos.npz", n_episodes=500)
    policy = clone_behaviour(tmp_path / "demos.npz", "Blackjack-v1", **QUICK)
    assert policy.predict([(13, 5, 0), (20, 5, 0)])[0].tolist() == [1, 0]


def test_one_hot_states_are_cloned():
    seen = np.arange(64) % 16
    policy = clone_behaviour((np.eye(16)[seen], seen % 3), "FrozenLake-v1", **QUICK)
    np.testing.assert_array_equal(policy.predict(np.arange(16))[0], np.arange(16) % 3)


def test_with_no_environment_the_spaces_come_from_the_data_and_nothing_is_scored(tmp_path):
    x = states(1000)
    policy = clone_behaviour((x, np.where(x[:, 0] > 0, 1, -1)))
    policy.save(tmp_path / "policy.npz")
    for each in (policy, load(tmp_path / "policy.npz")):
        assert each.action_space == spaces.Discrete(3, start=-1)
        assert each.predict([[-0.5, 0], [3.0, 0]])[0].tolist() == [-1, 1]
        assert (each.report.scored, each.report.chosen.trial_episodes) == (False, 0)
        assert "not scored" in repr(each)
    with pytest.raises(ValueError, match="need an environment"):
        clone_behaviour((x, x[:, 0]), trial_episodes=3)


@pytest.mark.parametrize("shape", [np.sign, np.sin])
def test_a_clone_made_with_no_environment_takes_on_the_spaces_of_one(tmp_path, shape):
    x = states(1000)
    columns = {"goal": x[:, 0], "place": x[:, 1], "action": shape(x[:, 0])}
    clone_behaviour(pd.DataFrame(columns)).save(tmp_path / "policy.npz")
    one = spaces.Box(-1, 1, (1,))
    env = Quiz(
        spaces.Box(-2, 2, (1,)),
        lambda state, action: -abs(action[0] - shape(state["goal"][0])),
        spaces.Dict([("place", one), ("goal", one)]),
    )
    load(tmp_path / "policy.npz", env=env).save(tmp_path / "bound.npz")
    assert np.median(evaluate(load(tmp_path / "bound.npz"), env, n_episodes=20)) > -0.02
    for other in ("CartPole-v1", "MountainCar-v0"):
        with pytest.raises(ValueError, match="The demonstrations map"):
            load(tmp_path / "policy.npz", env=other)


def test_trials_hand_out_seeds_that_numpys_global_generator_takes():
    env, x = Quiz(spaces.Discrete(2)), states(100)
    clone_behaviour((x, x[:, 0] > 0), env, seed=2**40, trial_episodes=1, n_eval_episodes=0)
    assert 0 < max(env.seeds) < 2**32


def test_threads_may_share_a_clone(car, tmp_path):
    x = states(2000) ** 3

    def use(number):
        car.save(tmp_path / "car.npz")
        return (car if number % 2 else load(tmp_path / "car.npz")).predict(x)[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(8))) == [car.predict(x)[0].tolist()] * 8


def test_trials_end_in_an_environment_with_no_time_limit():
    demos = [36, 24, 25], [3, 3, 3]
    policy = clone_behaviour(demos, "CliffWalking-v1", trial_episodes=0, n_eval_episodes=1)
    assert policy.report.returns.tolist() == [-1000]


def test_the_winner_learns_the_pairs_that_the_sample_left_out(monkeypatch):
    monkeypatch.setattr(search, "SAMPLE", 200)
    x = states(1000)
    policy = clone_behaviour((x, x[:, 0] > 0), Quiz(spaces.Discrete(2)), **QUICK)
    assert {table.counts.sum() for table in policy.levels.tables} == {1000}


def test_whole_episodes_are_held_out():
    episodes = np.repeat(np.arange(10), np.arange(1, 11))
    demos = load_demonstrations({"obs": states(55), "a": np.zeros(55), "episode": episodes})
    train, held = search.hold_out(demos, np.random.default_rng(0))
    assert sorted([*train, *held]) == list(range(55))
    assert len(set(episodes[held])) == 2
    assert not set(episodes[held]) & set(episodes[train])


def test_a_seed_fixes_the_clone():
    x = states(200)
    env = Quiz(spaces.Box(-1, 1, (1,)), lambda state, action: -abs(action[0]))
    one, two = (clone_behaviour((x, x[:, 0]), env, seed=3, trial_episodes=1) for _ in range(2))
    assert one.report.candidates == two.report.candidates
    np.testing.assert_array_equal(one.predict(x)[0], two.predict(x)[0])


@pytest.mark.parametrize(
    ("observations", "actions", "env", "message"),
    [
        (states(3), [0, 3, 1], "MountainCar-v0", "action 3 in pair 1 .* outside .*Discrete"),
        (states(3), [0, 0.5, 1], "MountainCar-v0", "action 0.5 in pair 1"),
        (states(3), [0, -1, 1], "MountainCar-v0", "action -1 in pair 1"),
        (states(3, width=3), [0, 2.5, 1], "Pendulum-v1", "action 2.5 in pair 1"),
        (states(3), [0, 1, 1], "CartPole-v1", "observation's width .* have 2 .* has 4"),
        (states(3), states(3), "MountainCar-v0", "action's width .* have 2 .* has 1"),
        (states(3) * 1e300, [0, 1, 1], "MountainCar-v0", "must lie within"),
        (states(1), [0], "MountainCar-v0", "at least two pairs"),
    ],
)
def test_demonstrations_that_do_not_fit_the_environment_are_refused(
    observations, actions, env, message
):
    with pytest.raises(ValueError, match=message):
        clone_behaviour((observations, actions), env)


@pytest.mark.parametrize("name", ["car", "dial"])
def test_a_batch_gets_the_answers_of_its_points(request, name):
    policy, x = request.getfixturevalue(name), states(60) ** 5 * 4
    singly = [policy.predict(point)[0] for point in x]
    assert len({policy.explain(point).level for point in x}) > 1
    np.testing.assert_allclose(policy.predict(x)[0], singly, atol=1e-6)


def test_the_tiles_account_for_the_choice(car, dial):
    why = car.explain([-0.5, 0.001])
    assert why.choices.tolist() == [0, 2]
    assert why.action == why.choices[why.probabilities.argmax()]
    np.testing.assert_allclose(why.contributions.sum(axis=0), why.probabilities)
    assert np.all((why.lower <= [-0.5, 0.001]) & (why.upper >= [-0.5, 0.001]))
    why = dial.explain([0.2, 0.3])
    np.testing.assert_allclose(why.baseline + why.contributions.sum(axis=0), why.action, rtol=1e-6)


def test_sampled_actions_follow_the_evidence():
    demos = np.zeros((100, 2)), np.arange(100) % 4 == 0
    policy = clone_behaviour(demos, Quiz(spaces.Discrete(2)), **QUICK)
    drawn = policy.predict(np.zeros((4000, 2)), deterministic=False)[0]
    assert drawn.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [([np.nan, 0], "dimension 0 .* NaN"), ([0, np.inf], "dimension 1"), ([0, 0, 0], "has shape")],
)
def test_a_bad_observation_is_refused(car, bad, cause):
    with pytest.raises(ValueError, match=cause):
        car.predict(bad)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sb3_scores_a_clone(car):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    mean, _ = evaluation.evaluate_policy(car, gym.make("MountainCar-v0"), n_eval_episodes=3)
    assert -135 < mean < -100


def test_results_go_to_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    x, env = states(100), Quiz(spaces.Discrete(2), lambda state, action: 7.0)
    policy = clone_behaviour((x, x[:, 0] > 0), env, trial_episodes=1, tensorboard_log=tmp_path)
    events = EventAccumulator(str(tmp_path / "Clone_1")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("eval/mean_reward")] == [(100, 7.0)]
    curve = [each.agreement for each in policy.report.candidates if each.inputs == "scaled"]
    assert [e.value for e in events.Scalars("scaled/agreement")] == pytest.approx(curve)


@pytest.mark.parametrize("name", ["car", "dial"])
def test_a_saved_or_copied_clone_acts_the_same(request, tmp_path, name):
    policy, x = request.getfixturevalue(name), states(200) ** 3
    policy.save(tmp_path / "policy.npz")
    for twin in (
        load(tmp_path / "policy.npz"),
        copy.copy(policy),
        pickle.loads(pickle.dumps(policy)),
    ):
        np.testing.assert_array_equal(twin.predict(x)[0], policy.predict(x)[0], strict=True)
        assert twin.report[:2] == policy.report[:2]


def test_only_a_stock_environment_is_rebuilt(car, dial, tmp_path):
    car.save(tmp_path / "car.npz")
    assert load(tmp_path / "car.npz").env.spec.id == "MountainCar-v0"
    with pytest.raises(ValueError, match="made for"):
        load(tmp_path / "car.npz", env="CartPole-v1")
    dial.save(tmp_path / "dial.npz")
    with pytest.raises(ValueError, match="env="):
        _ = load(tmp_path / "dial.npz").env
    assert load(tmp_path / "dial.npz", env=dial.env).env is dial.env


@pytest.mark.parametrize(
    "change",
    [
        {"choices": np.array([[0.0], [3.0]])},
        {"choices": np.array([[0.0]])},
        {"matrix": np.ones((2, 3))},
        {"centre": np.array([np.nan, 0.0])},
        {"tile_widths": []},
        {"tile_widths": [1.0] * 20},
        {"inputs": "other"},
    ],
)
def test_an_altered_file_is_refused(car, tmp_path, change):
    car.save(tmp_path / "car.npz")
    saved = read_model(tmp_path / "car.npz")
    is_array = change.keys() <= saved.arrays.keys()
    parts = (
        (saved.header, saved.arrays | change) if is_array else (saved.header | change, saved.arrays)
    )
    write_model(tmp_path / "car.npz", Saved(saved.kind, *parts))
    with pytest.raises(ValueError, match="not a valid ClonedPolicy"):
        load(tmp_path / "car.npz")


@pytest.mark.parametrize("name", ["clone_discrete", "clone_continuous"])
def test_files_of_format_1_still_open_and_act_the_same(name):
    pinned = json.loads((FORMAT_1 / "clones.json").read_text())[name]
    actions = load(FORMAT_1 / f"{name}.npz").predict(pinned["observations"])[0]
    np.testing.assert_allclose(actions, pinned["actions"], atol=1e-6)
