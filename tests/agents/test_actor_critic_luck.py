"""With no options, an actor-critic seeks the best expected return, however its luck falls."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from tilecode_rl import ActorCritic, load


class Road(gym.Env):
    """Ten cells. Action 1 pays `gain` more than action 0, and one time in 100 `jolt` as well."""

    observation_space, action_space = Discrete(11), Discrete(2)

    def __init__(self, gain, jolt):
        self.gain, self.jolt = gain, jolt

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += 1
        reward = action * (self.gain + self.jolt * (self.np_random.random() < 0.01)) - 1.0
        return self.cell, float(reward), self.cell == 10, False, {}


class Market(gym.Env):
    """Action 0 earns nothing. The others earn N(±0.2, 1), by the sign of the first observation."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.normal(size=2)
        return self.seen, {}

    def step(self, action):
        reward = (action > 0) * self.np_random.normal(0.2 if self.seen[0] > 0 else -0.2)
        self.seen = self.np_random.normal(size=2)
        return self.seen, float(reward), False, False, {}


@pytest.mark.parametrize(("gain", "jolt"), [(1, -10_000), (1, -400), (1, -25), (-1, 25)])
def test_a_rare_reward_counts_by_its_expectation(gain, jolt):
    agent = ActorCritic(Road(gain, jolt), seed=0).learn(250_000)
    assert np.all(agent.predict(np.arange(10))[0] == (gain + jolt / 100 > 0))


@pytest.mark.parametrize("seed", range(2))
def test_noise_does_not_make_a_poor_action_look_good(seed):
    agent = ActorCritic(gym.wrappers.TimeLimit(Market(), 100), seed=seed).learn(150_000)
    points = np.random.default_rng(0).normal(size=(2000, 2))
    assert np.mean((agent.predict(points)[0] > 0) == (points[:, 0] > 0)) > 0.9


def test_a_run_that_is_saved_as_it_meets_its_luck_resumes_exactly(tmp_path):
    env = Road(1, -400)
    agent = ActorCritic(env, seed=0).learn(1500)
    agent.save(tmp_path / "agent.npz")
    twins = [agent, load(tmp_path / "agent.npz", env)]
    for twin in twins:
        rng = np.random.default_rng(0)
        for _ in range(300):
            action = twin.start(0)
            for cell in range(1, 11):
                action = twin.step(cell, action * -400.0 * (rng.random() < 0.01), cell == 10, False)
    np.testing.assert_array_equal(twins[0].weights, twins[1].weights)
