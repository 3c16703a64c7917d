from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import ExpectedSarsa, QLearning, Sarsa

TANK, BOUNDS = "two_tank:TwoTank-v0", {"low": [0, 0, 0.05], "high": [0.3, 0.3, 0.2]}


@pytest.fixture(autouse=True)
def example_envs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "envs")


def test_every_action_takes_the_shared_step():
    agent = QLearning("MountainCar-v0", preset=None, alpha=0.1, state_alpha=0.3)
    agent.update([-0.5, 0], 1, -2.0, None, True, False)
    np.testing.assert_allclose(agent.q_values([-0.5, 0]), [-0.6, -0.8, -0.6])


def test_the_shared_step_follows_the_traces():
    agent = Sarsa("FrozenLake-v1", preset=None, alpha=0.1, state_alpha=0.3, lam=0.5)
    agent.update(0, 2, 0.0, 1, False, False, next_action=1)
    agent.update(1, 1, -2.0, None, True, False)
    expected = [[-0.3, -0.3, -0.4, -0.3], [-0.6, -0.8, -0.6, -0.6]]
    np.testing.assert_allclose(agent.q_values([0, 1]), expected)


def test_it_is_a_default_only_on_your_own_task_with_no_rule_given():
    assert Sarsa(TANK, **BOUNDS).settings["state_alpha"] > 0
    others = Sarsa(TANK, alpha=0.5, **BOUNDS), Sarsa(TANK, preset=None, **BOUNDS)
    assert not any(agent.settings["state_alpha"] for agent in (*others, Sarsa("FrozenLake-v1")))
    assert Sarsa(TANK, state_alpha=0, **BOUNDS).alpha == 0.1


class Tolls(gym.Env):
    """A ring of 40 gates. Each has one lane of eight that costs 1, where the rest cost 3."""

    observation_space, action_space = gym.spaces.Discrete(40), gym.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gate = int(self.np_random.integers(40))
        return self.gate, {}

    def step(self, lane):
        cost = 1.0 if lane == self.gate % 8 else 3.0
        self.gate = (self.gate + 1) % 40
        return self.gate, -cost, False, False, {}


@pytest.mark.parametrize("kind", [Sarsa, QLearning, ExpectedSarsa])
def test_the_greedy_action_is_the_cheapest_and_not_the_least_tried(kind):
    agent, gates = kind(gym.wrappers.TimeLimit(Tolls(), 100), seed=0), np.arange(40)
    early, late = (np.mean(agent.learn(n).predict(gates)[0] == gates % 8) for n in (10**4, 200_000))
    assert early > 0.5 and late == 1.0  # With no shared step they are about 0.13 and 0.8.
