import gymnasium as gym
import numpy as np
import pytest


class Drift(gym.Env):
    """A point that actions nudge, with varied rewards, terminations and truncations."""

    def __init__(self, n_actions=3, start=0):
        self.observation_space = gym.spaces.Box(0.0, 1.0, (2,), np.float64)
        self.action_space = gym.spaces.Discrete(n_actions, start=start)
        self.log = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(0.3, 0.7, 2), 0
        return self.state, {}

    def step(self, action):
        assert action in self.action_space
        before, self.steps = self.state, self.steps + 1
        self.state = np.clip(before + self.np_random.normal(0.02 * action, 0.1, 2), 0, 1)
        reward = float(self.state[0] - 0.3 * action)
        ending = bool(self.state[0] > 0.95), self.steps == 12
        self.log.append((before, action, reward, self.state, *ending))
        return self.state, reward, *ending, {}


@pytest.fixture
def drift():
    return Drift


@pytest.fixture
def episodes():
    """Episodes of random play, each a list of `update`'s arguments."""

    def play(count=12, n_actions=3):
        env, rng, found = Drift(n_actions), np.random.default_rng(0), []
        env.reset(seed=0)
        for _ in range(count):
            env.reset()
            env.log, action, following = [], int(rng.integers(n_actions)), []
            while not (env.log and any(env.log[-1][-2:])):
                env.step(action)
                following.append(action := int(rng.integers(n_actions)))
            found.append([(*step, a) for step, a in zip(env.log, following, strict=True)])
        assert {episode[-1][4] for episode in found} == {True, False}
        return found

    return play
