"""Which weights act, under `keep_best`."""

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import DivergenceError, Sarsa, evaluate, load

CAR = "MountainCar-v0"


def score(agent, env=CAR):
    return evaluate(agent, env, n_episodes=5).mean()


def test_a_good_policy_outlasts_training_that_ruins_it():
    kept, plain = (Sarsa(CAR, seed=0, keep_best=keep).learn(300_000) for keep in (True, False))
    good = kept.weights.copy()
    for agent in kept, plain:
        agent.set_options(alpha=0.5, epsilon=1.0)
        agent.learn(150_000)
    np.testing.assert_array_equal(kept.weights, good)
    np.testing.assert_array_equal(kept.episode_returns, plain.episode_returns)
    assert score(kept) > -120 > score(plain)
    with pytest.raises(ValueError, match="read-only"):
        kept.weights[:] = 0


def test_the_last_stretch_counts_and_splitting_changes_nothing(tmp_path):
    agent = Sarsa(CAR, alpha=0.1, seed=1).learn(199_999)
    agent.save(tmp_path / "a.npz")
    assert score(agent) == score(load(tmp_path / "a.npz")) > -150
    whole = Sarsa(CAR, alpha=0.1, seed=1).learn(250_000)
    np.testing.assert_array_equal(agent.learn(50_001).weights, whole.weights)


def test_without_a_simulator_it_takes_no_extra_steps(drift):
    agent = Sarsa(env := drift(), keep_best_steps=100, keep_best_episodes=5, seed=0).learn(1050)
    assert (agent.weights.any(), len(env.log)) == (True, 1050)


@pytest.mark.parametrize("in_callback", [False, True])
def test_a_score_from_before_the_task_changed_stops_counting(in_callback):
    class Lever(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def __init__(self):
            self.pay = [10.0, 0.0]

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, self.pay[action], True, False, {}

    def change(_=None):
        env.pay[:] = 0.0, 1.0

    agent = Sarsa(env := Lever(), keep_best_steps=200, keep_best_episodes=50, seed=0).learn(1000)
    assert agent.predict(0)[0] == 0
    agent.learn(4000, callback=change) if in_callback else agent.learn(change() or 3000)
    assert agent.predict(0)[0] == 1


def test_a_distant_time_limit_does_not_stall_scoring():
    agent = Sarsa(gym.make(CAR, max_episode_steps=10**12), alpha=0, keep_best_steps=1000, seed=0)
    assert agent.learn(2000).num_timesteps == 2000  # A greedy episode here never ends.


def test_the_kept_policy_outlives_a_resume_and_a_divergence(drift, tmp_path):
    agent = Sarsa(drift(), keep_best_steps=100, keep_best_episodes=5, seed=0).learn(1000)
    agent.save(tmp_path / "a.npz")
    np.testing.assert_array_equal(load(tmp_path / "a.npz", drift()).learn(1).weights, agent.weights)
    agent = Sarsa(CAR, seed=0).learn(200_000)
    kept, agent.alpha = agent.weights.copy(), 40
    with pytest.raises(DivergenceError):
        agent.learn(10_000)
    np.testing.assert_array_equal(agent.weights, kept)
