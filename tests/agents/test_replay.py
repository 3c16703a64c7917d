import copy
import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import TransformObservation, TransformReward

from tilecode_rl import ReplayQLearning, Schedule, TileCoder, evaluate, load
from tilecode_rl.storage import Saved, read_model, write_model

DATA = Path(__file__).parent.parent / "data" / "format_2"


class Match(gym.Env):
    """Each step shows two numbers from 0 to 1, and pays for an action that matches them."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, action_space, best):
        self.action_space, self.best = action_space, best

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.random(2)
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space
        error = np.abs(np.ravel(action) - self.best(self.shown)).mean()
        return self.shown, -float(error), True, False, {}


def match_two():
    return Match(Discrete(2), lambda x: x[0] > 0.5)


@pytest.mark.parametrize(
    ("task", "steps", "least"),
    [("CartPole-v1", 30_000, 480), ("MountainCar-v0", 30_000, -115), ("Pendulum-v1", 20_000, -220)],
)
def test_it_learns_with_no_options(task, steps, least):
    assert evaluate(ReplayQLearning(task, seed=0).learn(steps), task, n_episodes=10).mean() > least


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (Discrete(3, start=-1), lambda x: np.floor(3 * x[0]) - 1),
        (MultiDiscrete([2, 3] * 8, start=[5, 0] * 8), lambda x: np.tile([5 + (x[0] > 0.5), 2], 8)),
        (MultiBinary(2), lambda x: x > 0.5),
        (Box(10, 12, (2, 1)), lambda x: 10.5 + x),
        (Box(0, 3, (1,), np.int32), lambda x: np.floor(4 * x[1])),
    ],
)
def test_it_takes_every_kind_of_action(space, best):
    env = Match(space, best)
    agent = ReplayQLearning(env, seed=0, n_tilings=32).learn(4000)
    assert evaluate(agent, env, n_episodes=100).mean() > -0.1
    points = np.random.default_rng(0).random((50, 2))
    assert agent.predict(points)[0].shape == (50, *space.shape)
    assert all(action in space for action in agent.predict(points, deterministic=False)[0])
    why = agent.explain(points[0])
    assert why.q_values.shape == agent.actions.shape[:1]
    np.testing.assert_allclose(why.contributions.sum(axis=0), agent.q_values(points)[0])
    assert np.all((why.lower <= points[0]) & (points[0] <= why.upper))


def test_it_finds_the_goal_among_discrete_states():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = ReplayQLearning(env, seed=0, gamma=0.9).learn(4000)
    assert evaluate(agent, env, n_episodes=1).tolist() == [1]
    assert agent.value(0) == pytest.approx(agent.gamma**5, abs=0.02)


def test_it_takes_a_dict_with_a_constant_and_a_heavy_tail():
    rng, line = np.random.default_rng(0), Box(-np.inf, np.inf, (3,), np.float64)
    env = TransformObservation(
        match_two(),
        lambda x: {"a": np.array([x[0], 7, rng.standard_cauchy() ** 5]), "b": int(x[1] > 0.5)},
        Dict({"a": line, "b": Discrete(2)}),
    )
    assert evaluate(ReplayQLearning(env, seed=0).learn(2000), env).mean() > -0.1


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_the_units_of_observations_and_rewards_change_nothing(task):
    def trained(scale, pay):
        env = gym.make(task)
        space = Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
        env = TransformObservation(env, lambda x: scale * x.astype(float), space)
        return ReplayQLearning(TransformReward(env, lambda r: pay * r), seed=0).learn(1200)

    scale = np.array([2.0**-20, 1, 2.0**30, 4] if task == "CartPole-v1" else [1, 1, 2.0**30])
    plain, scaled = trained(1, 1), trained(scale, 2.0**-40)
    point = np.full(len(scale), 0.1)
    np.testing.assert_allclose(scaled.q_values(scale * point) * 2.0**40, plain.q_values(point))


def test_rewards_that_are_all_zero_leave_values_at_zero():
    env = TransformReward(gym.make("Pendulum-v1"), lambda _: 0.0)
    assert not ReplayQLearning(env, seed=0).learn(1200).q_values([1, 0, 0]).any()


@pytest.mark.parametrize("steps", [0, 1, 70])
def test_a_tiny_budget_gives_an_agent_that_acts_and_saves(steps, tmp_path):
    ReplayQLearning("Pendulum-v1", seed=0).learn(steps).save(tmp_path / "a.npz")
    agent = load(tmp_path / "a.npz")
    assert agent.predict([1, 0, 0])[0] in agent.action_space


@pytest.mark.parametrize("what", ["observation", "reward"])
def test_nan_is_refused_and_loses_nothing(what):
    spoilt = np.zeros(1)
    env = match_two()
    if what == "reward":
        env = TransformReward(env, lambda r: r + spoilt[0])
    else:
        env = TransformObservation(env, lambda x: x + spoilt, env.observation_space)
    agent = ReplayQLearning(env, seed=0, n_tilings=16).learn(1500)
    spoilt[0], before = np.nan, agent.weights.copy()
    with pytest.raises(ValueError, match=f"{what} is NaN"):
        agent.learn(10)
    np.testing.assert_array_equal(agent.weights, before)
    spoilt[0] = 0
    assert evaluate(agent.learn(600), env).mean() > -0.1


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_splitting_saving_and_the_loop_change_nothing(task, tmp_path):
    options = {"seed": 3, "n_tilings": 10, "buffer_size": 1024, "alpha": Schedule(0.5, 0.1, 2000)}
    whole = ReplayQLearning(task, **options).learn(2600)
    ReplayQLearning(task, **options).learn(250).learn(1001).save(tmp_path / "a.npz")
    resumed = copy.deepcopy(load(tmp_path / "a.npz").learn(749)).learn(600)
    stepped = ReplayQLearning(task, backend="gymnasium", **options).learn(2600)
    assert (whole.backend, resumed.settings) == ("compiled", whole.settings)
    np.testing.assert_array_equal(resumed.weights, whole.weights)
    np.testing.assert_array_equal(stepped.weights, whole.weights)
    assert whole.explain(whole.env.reset()[0]).visits.max() <= 1024


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("moment", ["start", "join"])
def test_the_moment_at_which_a_batch_is_replayed_changes_nothing(task, moment, monkeypatch):
    def learned():
        return ReplayQLearning(task, seed=1, n_tilings=16, buffer_size=1024).learn(3000).weights

    def thread(target, name):
        return SimpleNamespace(**{"start": lambda: None, "join": lambda: None, moment: target})

    expected = learned()
    threads = SimpleNamespace(Thread=thread)
    monkeypatch.setattr("tilecode_rl.agents.replay.batches.threading", threads)
    np.testing.assert_array_equal(learned(), expected)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_compiled_scoring_plays_the_policy_of_predict(task):
    agent = ReplayQLearning(task, seed=0, n_tilings=16).learn(1500)
    expected = evaluate(agent, task, n_episodes=2, seed=5)
    np.testing.assert_allclose(agent.simulated_returns(2, 5), expected, rtol=0.01)


def test_ctrl_c_during_a_refit_loses_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    agent = ReplayQLearning("CartPole-v1", seed=0, n_tilings=8).learn(900)
    whole = copy.deepcopy(agent).learn(300)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tilecode_rl.agents.replay.refit.relearn", interrupt)
        agent.learn(300)
    np.testing.assert_array_equal(agent.learn(1200 - agent.num_timesteps).weights, whole.weights)


def test_your_own_loop_learns_with_imagined_transitions_between_its_steps():
    env, agent = match_two(), ReplayQLearning(match_two(), seed=0, n_tilings=8)
    for episode in range(400):
        obs, _ = env.reset(seed=episode)
        action = agent.start(obs)
        agent.update(obs + 10, episode % 2, 3.0 * (episode % 2), None, True, False)
        assert agent.step(*env.step(action)[:4]) is None
    assert agent.num_timesteps == 400
    assert evaluate(agent, env).mean() > -0.2
    assert agent.update([10.5, 10.5], 1, 4.0, None, True, False) == pytest.approx(1, abs=0.3)


def test_masked_actions_are_never_taken_nor_bootstrapped_from():
    class Guarded(gym.Env):
        observation_space, action_space = Discrete(1), MultiDiscrete([3, 2])
        mask = np.array([1, 1, 0, 0, 1])

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": self.mask}

        def step(self, action):
            assert action[0] < 2 and action[1] == 1
            return 0, -1.0 - action[0], False, False, {"action_mask": self.mask}

    agent = ReplayQLearning(Guarded(), action_masks=True, gamma=0.5, max_episode_steps=9, seed=0)
    assert agent.learn(3000).predict(0, action_masks=Guarded.mask)[0].tolist() == [0, 1]
    assert agent.explain(0, action_masks=Guarded.mask).q_values[0] == pytest.approx(-2, abs=0.2)
    agent.env.mask = np.array([1, 1, 1, 0, 0])
    with pytest.raises(ValueError, match="allows none"):
        agent.learn(5)


def test_a_users_coder_is_kept(tmp_path):
    coder = TileCoder([0, 0], [1, 1], n_tilings=3)
    ReplayQLearning(match_two(), coder=coder, seed=0).learn(300).save(tmp_path / "a.npz")
    agent = load(tmp_path / "a.npz", env=match_two()).learn(1000)
    assert agent.coder == coder
    assert evaluate(agent, match_two()).mean() > -0.1


@pytest.mark.parametrize(
    ("space", "message"),
    [(Box(-np.inf, np.inf), "unbounded"), (Discrete(5000), "limit"), (Dict(), "not supported")],
)
def test_an_action_space_that_cannot_be_searched_is_refused(space, message):
    with pytest.raises(ValueError, match=message):
        ReplayQLearning(Match(space, None))


def test_a_saved_file_answers_as_it_did_and_learns_on():
    agent = load(DATA / "ReplayQLearning.npz")
    known = json.loads((DATA / "ReplayQLearning.json").read_text())
    np.testing.assert_allclose(agent.predict(known["points"])[0], known["actions"], atol=1e-5)
    assert agent.learn(100).num_timesteps == 400


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("replay_actions", lambda array: array + 9),
        ("replay_kinds", np.zeros_like),
        ("replay_points", lambda array: array[1:]),
        ("replay_table", lambda array: array[1:]),
        ("replay_mixing", lambda array: array[:, 1:]),
    ],
)
def test_a_damaged_file_is_refused(name, spoil, tmp_path):
    saved = read_model(DATA / "ReplayQLearning.npz")
    arrays = {**saved.arrays, name: spoil(saved.arrays[name])}
    write_model(tmp_path / "a.npz", Saved(saved.kind, saved.header, arrays))
    with pytest.raises(ValueError, match="not a valid ReplayQLearning"):
        load(tmp_path / "a.npz")
