from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import Demonstrations, ReplayQLearning, clone_behaviour, evaluate, load
from tilecode_rl.data.hidden_state import has_hidden_state
from tilecode_rl.envs.registry import make_env

TANK = "two_tank:TwoTank-v0"


@pytest.fixture
def pid(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "envs")
    from two_tank import tank_pid

    return tank_pid


def logged(task, behaviour, steps):
    env, rng, rows = make_env(task), np.random.default_rng(0), []
    obs, _ = env.reset(seed=1)
    for _ in range(steps):
        following, reward, *ending, _ = env.step(action := behaviour(obs, rng))
        rows.append((obs, action, reward, following, *ending))
        obs = env.reset()[0] if any(ending) else following
    seen, done, *outcomes = map(np.array, zip(*rows, strict=True))
    names = "rewards", "next_observations", "terminated", "truncated"
    return Demonstrations(seen, done, **dict(zip(names, outcomes, strict=True)))


def balance(obs, _=None):
    return int(obs[2] + 0.3 * obs[3] + 0.03 * obs[1] > 0)


def cost(policy, pid):
    return evaluate(policy, TANK, n_episodes=10).mean() / evaluate(pid, TANK, n_episodes=10).mean()


def test_random_play_teaches_a_far_better_policy_with_no_environment(tmp_path):
    demos = logged("CartPole-v1", lambda _, rng: rng.integers(2), 10_000)
    ReplayQLearning(None, seed=0).learn_from(demos).save(tmp_path / "a.npz")
    agent = load(tmp_path / "a.npz", env="CartPole-v1")
    assert agent.num_timesteps == 0
    assert evaluate(agent, "CartPole-v1", n_episodes=5).mean() > 200
    usual, strange = agent.explain([0, 0, 0, 0]), agent.explain([2, -3, 0.2, 3])
    assert np.median(usual.visits) > np.median(usual.support) > 10 * np.median(strange.visits)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_narrow_log_is_stayed_with_and_then_explored_gently(pid, noise):
    demos = logged(TANK, lambda obs, rng: np.clip(pid(obs) + noise * rng.normal(), 0, 12), 10_000)
    agent = ReplayQLearning(TANK, seed=0).learn_from(demos)
    assert cost(agent, pid) < 1.3
    assert np.median(agent.learn(2000).episode_returns) > -0.03
    assert cost(agent, pid) < 1.3


def test_after_a_narrow_log_the_limits_are_valued_as_they_are_learned(pid):
    demos = logged(TANK, lambda obs, rng: np.clip(pid(obs) + rng.normal(), 0, 12), 10_000)
    agent = ReplayQLearning(TANK, seed=0).learn_from(demos)
    states = demos.observations[::100]
    states = states[np.abs(agent.predict(states)[0][:, 0] - 6) < 5]  # The pump takes 0 to 12 V.
    at_limits = agent.q_values(states)[:, [0, -1]]
    assert not np.any(at_limits == agent.value(states)[:, None])
    assert agent.explain(states[0]).q_values[[0, -1]] == pytest.approx(at_limits[0])
    error = agent.update(states[0], [12.0], 0.0, None, True, False)
    assert error == pytest.approx(-at_limits[0, 1])


def test_a_log_with_no_rewards_is_imitated_and_not_forgotten():
    demos = replace(logged("CartPole-v1", balance, 3000), rewards=None)
    with pytest.warns(UserWarning, match="only imitated"):
        agent = ReplayQLearning("CartPole-v1", seed=0).learn_from(demos)
    assert np.mean(agent.predict(demos.observations)[0] == demos.actions) > 0.97
    agent.learn(300)  # Past the first fit of its own, which measures the rewards.
    assert np.mean(agent.predict(demos.observations)[0] == demos.actions) > 0.9
    assert evaluate(agent.learn(3000), "CartPole-v1", n_episodes=5).mean() > 300


def test_a_controller_function_is_imitated(pid):
    agent = ReplayQLearning(TANK, seed=0).learn_from(pid)
    assert cost(agent, pid) < 1.3
    assert np.median(agent.learn(2000).episode_returns) > -0.03
    assert cost(agent, pid) < 1.3


def test_shuffled_and_incomplete_transitions_keep_their_own_outcomes():
    # State 0 leads to state 1, which pays 4 and ends. The last pair's outcome is unknown.
    demos = Demonstrations(
        np.array([[1.0], [0.0], [0.0], [1.0], [0.0]]),
        np.zeros(5, int),
        rewards=np.array([4.0, 0, 0, 4, 99]),
        next_observations=np.array([[np.nan], [1], [1], [np.nan], [np.nan]]),
        terminated=np.array([True, False, False, True, False]),
    )
    agent = ReplayQLearning(gamma=0.5, seed=0).learn_from(demos)
    np.testing.assert_allclose(agent.value([0, 1]), [2, 4], rtol=0.01)


@pytest.mark.parametrize("rewards", [None, np.ones(1500)])
@pytest.mark.filterwarnings("ignore:The log has no rewards")
def test_neither_a_second_log_nor_a_full_buffer_displaces_the_first(rewards):
    points = np.random.default_rng(0).uniform(-0.2, 0.2, (2, 1500, 4))
    points[0, :, 0] += 2
    logs = [Demonstrations(x, (x[:, 1] * x[:, 0].mean() > 0) * 1, rewards=rewards) for x in points]
    agent = ReplayQLearning("CartPole-v1", buffer_size=1024, n_tilings=32, seed=0)
    agent.learn_from(logs[0]).learn(100).learn_from(logs[1]).learn(3000)
    assert np.mean(agent.predict(points[0])[0] == logs[0].actions) > 0.9
    assert np.sum(agent._engine.learner.state.filled.kinds == 0) <= 1024


def test_exploration_starts_at_the_size_of_the_logs_own(pid):
    demos = logged(TANK, lambda obs, rng: np.clip(pid(obs) + 0.3 * rng.normal(), 0, 12), 5000)
    agent = ReplayQLearning(TANK, seed=0).learn_from(demos).learn(1000)
    own = agent._engine.learner.state.filled
    points, volts = own.points[own.kinds == 0], 6 + 6 * own.actions[own.kinds == 0]
    strays = volts - agent.predict(points)[0]
    assert 0.1 < strays.std() < 0.6 and np.abs(strays).max() < 2.5


def test_an_agent_with_no_spaces_says_what_to_do():
    with pytest.raises(ValueError, match="learn_from"):
        ReplayQLearning(None).predict([0.0])
    with pytest.raises(ValueError, match="load_demonstrations"):
        ReplayQLearning(None).learn_from(balance)


def test_an_agent_opens_again_wherever_its_space_lies(tmp_path):
    space = gym.spaces.Box(np.float32([90, -110]), np.float32([110, -90]))
    offset = np.float32([100, -100])
    env = gym.wrappers.TransformObservation(make_env("MountainCar-v0"), offset.__add__, space)
    agent = ReplayQLearning(env, seed=0).learn(300)
    agent.save(tmp_path / "a.npz")
    assert np.array_equal(load(tmp_path / "a.npz").q_values(offset), agent.q_values(offset))


@pytest.mark.parametrize(
    "fit", [clone_behaviour, lambda demos: ReplayQLearning(None, seed=0).learn_from(demos)]
)
@pytest.mark.parametrize(
    ("task", "behaviour"),
    [
        ("Pendulum-v1", lambda _, rng: rng.uniform(-1, 0.5, 1)),
        ("MountainCar-v0", lambda _, rng: rng.integers(1, 3)),
    ],
)
def test_what_learned_with_no_environment_is_scored_on_its_own_alone(
    fit, task, behaviour, tmp_path
):
    demos = logged(task, behaviour, 300)
    policy = fit(demos)
    policy.save(tmp_path / "a.npz")
    attached = load(tmp_path / "a.npz", env=task)
    attached.save(tmp_path / "b.npz")
    again = load(tmp_path / "b.npz")
    assert evaluate(policy, task, n_episodes=1) == evaluate(again, again.env, n_episodes=1)
    if hasattr(attached, "learn"):
        attached.learn(300)
    far = replace(demos, observations=demos.observations + 50)
    far = replace(far, next_observations=demos.next_observations + 50)
    strong = replace(demos, actions=demos.actions + 3)
    for stranger, env in ((policy, "CartPole-v1"), (fit(far), task), (fit(strong), task)):
        with pytest.raises(ValueError, match="demonstrations map"):
            evaluate(stranger, env, n_episodes=1)
        with pytest.raises(ValueError, match="demonstrations map"):
            stranger.set_env(env)


def test_a_step_with_no_reward_is_imitated():
    demos = Demonstrations(
        np.arange(4.0)[:, None], np.array([0, 1, 0, 1]), rewards=np.array([1, np.nan, 1, 1])
    )
    agent = ReplayQLearning(seed=0).learn_from(demos)
    assert agent.predict([1.0])[0] == 1 and np.isfinite(agent.weights).all()


@pytest.mark.usefixtures("pid")
def test_a_log_whose_controller_had_a_memory_is_learned_with_a_warning():
    from heater import sluggish_pi

    sluggish_pi.reset()
    log = logged("Heater-v0", lambda obs, _: sluggish_pi(obs), 3000)
    with pytest.warns(UserWarning, match="memory=True"):
        ReplayQLearning("Heater-v0", n_tilings=8, seed=0).learn_from(log)


@pytest.mark.usefixtures("pid")
@pytest.mark.parametrize(("gain", "noise"), [(3, 0), (3, 10), (1e6, 0), (0, 0)])
def test_a_steep_noisy_or_constant_law_is_not_taken_for_a_memory(gain, noise):
    def law(obs, rng):
        return np.clip([40 + gain * (obs[0] - obs[1]) + noise * rng.normal()], 0, 100)

    assert not has_hidden_state(logged("heater:Heater-v0", law, 3000))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("size", "kind"), [(1e-170, np.float64), (3e38, np.float32)])
def test_numbers_of_any_size_can_be_checked_for_a_memory(size, kind):
    seen = np.random.default_rng(0).random((500, 2))
    log = Demonstrations((seen * [1, size]).astype(kind), seen[:, 0], truncated=np.zeros(500))
    assert not has_hidden_state(log)
