"""The compiled loop, the Gymnasium loop and a user's own learn alike."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import (
    DifferentialSarsa,
    DivergenceError,
    ExpectedSarsa,
    MonteCarloPrediction,
    QLearning,
    Sarsa,
    Schedule,
    TDPrediction,
    evaluate,
)

RULES = [
    (Sarsa, {}),
    (Sarsa, {"lam": 0.9, "epsilon": Schedule(0.5, 0.0, 1000), "alpha": Schedule(0.5, 0.1, 900)}),
    (Sarsa, {"lam": 0.9, "trace": "dutch"}),
    (Sarsa, {"n_steps": 100}),
    (QLearning, {"lam": 0.8, "trace": "accumulating"}),
    (ExpectedSarsa, {"keep_best_steps": 400, "keep_best_episodes": 3}),
    (DifferentialSarsa, {}),
    (TDPrediction, {"lam": 0.5}),
    (MonteCarloPrediction, {}),
]


def assert_same(one, other):
    assert one.weights.any()
    np.testing.assert_array_equal(one.weights, other.weights)
    np.testing.assert_array_equal(one.episode_returns, other.episode_returns)
    np.testing.assert_array_equal(one.episode_lengths, other.episode_lengths)


@pytest.mark.parametrize("env", ["MountainCar-v0", "CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(("kind", "options"), RULES)
def test_both_loops_learn_the_same_weights_however_learn_is_split(env, kind, options):
    compiled, stepped = (
        kind(env, preset=None, seed=3, n_tiles=4, backend=backend, **options)
        for backend in ("auto", "gymnasium")
    )
    assert (compiled.backend, stepped.backend) == ("compiled", "gymnasium")
    assert_same(compiled.learn(1).learn(776).learn(723), stepped.learn(333).learn(0).learn(1167))


@pytest.mark.parametrize("env", ["Acrobot-v1", "MountainCarContinuous-v0"])
def test_both_loops_agree_under_a_preset(env):
    assert_same(*(Sarsa(env, seed=1, backend=b).learn(1500) for b in ("compiled", "gymnasium")))


@pytest.mark.parametrize(("kind", "options"), RULES[:5])
def test_start_and_step_learn_exactly_as_learn_does(drift, kind, options):
    env = drift()
    trained = kind(env, preset=None, seed=5, **options).learn(episodes=30)
    agent, action = kind(drift(), preset=None, seed=5, **options), None
    for obs, taken, reward, next_obs, terminated, truncated in env.log:
        assert (agent.start(obs) if action is None else action) == taken
        action = agent.step(next_obs, reward, terminated, truncated)
        assert (action is None) == (terminated or truncated)
    assert_same(agent, trained)


def test_planning_between_real_steps_leaves_the_episode_alone(drift):
    agents = [Sarsa(drift(), preset=None, lam=0.9, epsilon=0, seed=0) for _ in range(2)]
    for plans, agent in enumerate(agents):
        agent.start([0.1, 0.1])
        agent.step([0.3, 0.1], 0.0, False, False)
        if plans:
            agent.update([0.9, 0.9], 0, 1.0, [0.9, 0.7], True, False)
        agent.step([0.5, 0.1], 1.0, True, False)
    assert agents[0].q_values([0.1, 0.1]).any()
    assert agents[0].q_values([0.1, 0.1]).tolist() == agents[1].q_values([0.1, 0.1]).tolist()
    assert agents[1].num_timesteps == 2


def test_step_needs_a_running_episode():
    agent = Sarsa("MountainCar-v0", seed=0).learn(10)
    with pytest.raises(ValueError, match="start"):
        agent.step([0, 0], -1, False, False)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_learn_ends_at_whichever_count_comes_first(backend):
    agent = Sarsa(gym.make("MountainCar-v0", max_episode_steps=2), backend=backend, seed=0)
    assert agent.learn(10_000, episodes=2500) is agent
    assert (agent.num_timesteps, agent.episode_returns.tolist()) == (5000, [-2.0] * 2500)
    agent.learn(7, episodes=100)
    assert (agent.num_timesteps, len(agent.episode_lengths)) == (5007, 2503)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_callbacks_fire_on_their_interval_and_can_stop_training(backend):
    agent, seen = Sarsa("MountainCar-v0", backend=backend, seed=0), []
    agent.learn(1000, callback=lambda a: seen.append(a.num_timesteps), callback_steps=300)
    agent.learn(300, callback=lambda a: seen.append(a.num_timesteps), callback_steps=300)
    assert seen == [300, 600, 900, 1200]
    agent.learn(10**6, callback=lambda a: len(a.episode_returns) < 9, callback_episodes=5)
    assert len(agent.episode_returns) == 10
    assert agent.learn(10**6, callback=lambda _: np.False_).num_timesteps % 1000 == 0
    assert agent.num_timesteps <= 3000


def test_a_wrapped_or_changed_environment_is_really_stepped():
    doubled = gym.wrappers.TransformReward(gym.make("MountainCar-v0"), lambda reward: 2 * reward)
    agent = Sarsa(doubled, seed=0).learn(200)
    assert (agent.backend, agent.episode_returns.tolist()) == ("gymnasium", [-400.0])
    assert "TransformReward" in agent.backend_reason
    translated = Sarsa(doubled, seed=0, backend="compiled").learn(200)
    assert (translated.backend, translated.episode_returns.tolist()) == ("compiled", [-400.0])

    agent = Sarsa(env := gym.make("MountainCar-v0"), seed=0).learn(100)
    env.unwrapped.goal_position = -2.0
    assert (agent.learn(50).backend, len(agent.episode_returns)) == ("gymnasium", 50)


def test_scoring_on_the_training_environment_does_not_corrupt_the_next_step(drift):
    agent = Sarsa(env := drift(), seed=0).learn(3)
    evaluate(agent, env, n_episodes=1)
    agent.learn(1)
    assert env.steps == 1


def test_actions_need_not_start_at_zero(drift):
    agent = Sarsa(env := drift(start=-1), seed=0).learn(300)
    assert {step[1] for step in env.log} == {-1, 0, 1}
    agent.weights[:] = [1, 0, 0]
    assert agent.predict([0.5, 0.5])[0] == -1


def test_ties_are_broken_at_random_and_epsilon_explores(drift):
    agent = Sarsa(drift(), preset=None, epsilon=0, seed=0)
    assert np.bincount([agent.start([0.5, 0.5]) for _ in range(900)]).min() > 250
    agent = Sarsa(drift(), preset=None, epsilon=0.3, seed=0)
    agent.weights[:, 2] = 1
    shares = np.bincount([agent.start([0.5, 0.5]) for _ in range(3000)]) / 3000
    np.testing.assert_allclose(shares, [0.1, 0.1, 0.8], atol=0.025)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_divergence_stops_training_and_spares_the_checkpoint(tmp_path, backend):
    options = {"alpha": 1.0, "lam": 0.99, "trace": "accumulating", "epsilon": 0}
    agent = QLearning("MountainCar-v0", preset=None, seed=0, backend=backend, **options)
    agent.save(path := tmp_path / "agent.npz")
    good = path.read_bytes()
    with pytest.raises(DivergenceError, match=r"Lower alpha \(now 1\), or lam"):
        agent.learn(100_000)
    with pytest.raises(DivergenceError):
        agent.save(path)
    assert path.read_bytes() == good


def test_ctrl_c_leaves_a_run_that_continues_exactly():
    agent = Sarsa("MountainCar-v0", seed=0).learn(200_000)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**8)
    agent.learn(1000)
    assert_same(agent, Sarsa("MountainCar-v0", seed=0).learn(agent.num_timesteps))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.step([np.nan, 0.5], 0.0, False, False), "dimension 0 .* NaN"),
        (lambda a: a.step([0.5, 0.5], np.inf, False, False), "reward"),
        (lambda a: a.step([0.5, 0.5], "high", False, False), "reward"),
        (lambda a: a.step([0.5], 0.0, False, False), "shape"),
        (lambda a: a.start([[0.5, 0.5]] * 2), "batch"),
        (lambda a: a.start([0.5, np.nan]), "NaN"),
        (lambda a: a.update([0.5, 0.5], 3, 0.0, [0.5, 0.5], False, False), "action 3"),
        (lambda a: a.update([0.5, 0.5], 0, 0.0, [0.5, 0.5], False, False, -1), "action -1"),
        (lambda a: a.update([0.5, np.nan], 0, 0.0, [0.5, 0.5], False, False), "NaN"),
        (lambda a: a.update([0.5, 0.5], 0, 0.0, [np.nan, 0.5], False, False), "NaN"),
        (lambda a: a.update([0.5, 0.5], 0, np.nan, [0.5, 0.5], False, False), "reward"),
        (lambda a: a.learn(-1), "total_timesteps"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(drift, call, message):
    agents = [Sarsa(drift(), seed=0, epsilon=0.5) for _ in range(2)]
    for agent in agents:
        agent.start([0.2, 0.2])
    with pytest.raises(ValueError, match=message):
        call(agents[0])
    for agent in agents:
        for step in range(9):
            agent.step([0.1 * step, 0.3], 1.0, step == 8, False)
    assert_same(*agents)


@pytest.mark.parametrize("observation", [np.array([np.nan, 0.5]), np.array([0.5]), 0.5])
def test_an_environments_bad_observation_is_refused(drift, observation):
    env = drift()
    env.step = lambda _: (observation, 0.0, False, False, {})
    with pytest.raises(ValueError, match=r"NaN|shape"):
        Sarsa(env).learn(5)


def test_a_time_limit_changed_between_calls_is_honoured():
    agent = Sarsa(env := gym.make("MountainCar-v0"), seed=0).learn(episodes=1)
    env._max_episode_steps = 50
    assert agent.learn(episodes=2).episode_lengths.tolist() == [200, 50, 50]


@pytest.mark.parametrize("answer", [0, 0.0, "", np.zeros(2)])
def test_only_false_stops_training(answer):
    assert Sarsa("MountainCar-v0").learn(3000, callback=lambda _: answer).num_timesteps == 3000


def test_scoring_on_the_training_environment_does_not_repeat_its_episodes(drift):
    agent, starts = Sarsa(env := drift(), seed=0), set()
    for _ in range(4):
        evaluate(lambda _: 0, env, n_episodes=1)
        agent.learn(1)
        starts.add(tuple(env.log[-1][0]))
    assert len(starts) == 4


def test_a_terminal_transition_needs_no_next_observation(drift):
    assert Sarsa(drift()).update([0.5, 0.5], 0, 2.0, None, True, False) == 2.0
