from pathlib import Path

import numpy as np
import pytest

from tilecode_rl import QLearning, Sarsa, evaluate

TANK, BOUNDS = "two_tank:TwoTank-v0", {"low": [0, 0, 0.05], "high": [0.3, 0.3, 0.2]}


@pytest.fixture(autouse=True)
def example_envs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "envs")


def test_every_action_takes_the_shared_step():
    agent = QLearning("MountainCar-v0", preset=None, alpha=0.1, state_alpha=0.3)
    agent.update([-0.5, 0], 1, -2.0, None, True, False)
    np.testing.assert_allclose(agent.q_values([-0.5, 0]), [-0.6, -0.8, -0.6])


def test_it_is_a_default_only_on_your_own_task_with_no_rule_given():
    assert Sarsa(TANK, **BOUNDS).settings["state_alpha"] > 0
    others = Sarsa(TANK, alpha=0.5, **BOUNDS), Sarsa(TANK, preset=None, **BOUNDS)
    assert not any(agent.settings["state_alpha"] for agent in (*others, Sarsa("FrozenLake-v1")))


def test_the_greedy_policy_scores_about_as_training_did():
    agents = [Sarsa(TANK, seed=s, backend="gymnasium", **BOUNDS).learn(100_000) for s in range(3)]
    shares = [
        evaluate(x, TANK, n_episodes=20).mean() / x.episode_returns[-50:].mean() for x in agents
    ]
    assert np.median(shares) < 3
