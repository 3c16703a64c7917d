"""Action masks, and actions of several dimensions."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tilecode_rl import ExpectedSarsa, QLearning, Sarsa, evaluate


class Strict(gym.Wrapper):
    """Fails on a masked action."""

    def reset(self, **options):
        observation, self.info = self.env.reset(**options)
        return observation, self.info

    def step(self, action):
        assert self.info["action_mask"][action]
        *result, self.info = self.env.step(action)
        return *result, self.info


class Switches(gym.Env):
    """One step, which pays the sum of the action's numbers."""

    observation_space = spaces.Discrete(1)

    def __init__(self, action_space, mask=None):
        self.action_space, self.mask = action_space, mask

    def action_masks(self):
        return self.mask

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        return 0, float(np.sum(action)), True, False, {}


def test_on_taxi_no_masked_action_is_taken_and_both_loops_agree():
    taxi = next(name for name in gym.registry if name.startswith("Taxi-"))
    agent = QLearning(env := Strict(gym.make(taxi)), action_masks=True, seed=0).learn(5000)
    evaluate(agent, env, n_episodes=2)
    translated = QLearning(taxi, action_masks=True, seed=0, backend="compiled").learn(5000)
    np.testing.assert_array_equal(translated.weights, agent.weights)


@pytest.mark.parametrize(("kind", "error"), [(QLearning, 2.0), (ExpectedSarsa, 1.75)])
def test_a_masked_action_is_not_bootstrapped_from(kind, error):
    agent = kind(Switches(spaces.Discrete(3)), preset=None, epsilon=0.5, action_masks=True)
    agent.weights[:] = [9, 1, 2]
    assert agent.update(0, 1, 1.0, 0, False, False, action_masks=[0, 1, 1]) == error


def test_predict_takes_a_mask_for_one_observation_or_for_each():
    agent = Sarsa(Switches(spaces.Discrete(3, start=5)), epsilon=1.0, seed=0)
    agent.weights[:] = [9, 1, 2]
    assert agent.predict(0, action_masks=[False, True, True])[0] == 7
    assert agent.predict([0, 0], action_masks=[[1, 1, 1], [0, 1, 0]])[0].tolist() == [5, 6]
    assert set(agent.predict([0] * 99, deterministic=False, action_masks=[0, 1, 1])[0]) == {6, 7}


@pytest.mark.parametrize(
    ("space", "mask", "best"),
    [
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), None, [2, 1]),
        (spaces.MultiDiscrete([2, 3]), [1, 1, 1, 1, 0], [1, 1]),
        (spaces.MultiBinary(3), [1, 1, 1, 0, 1, 1], [1, 0, 1]),
    ],
)
def test_actions_of_several_dimensions_are_learned(space, mask, best):
    agent = Sarsa(Switches(space, mask), preset=None, epsilon=1.0, action_masks=bool(mask), seed=0)
    assert agent.learn(500).predict(0)[0].tolist() == best


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 1], "length"), ([0, 0, 0], "allows none"), ([0.5, 1, 1], "only 0")]
)
def test_a_bad_mask_is_named(mask, message):
    agent = Sarsa(Switches(spaces.Discrete(3), mask), preset=None, action_masks=True)
    for call in lambda: agent.learn(1), lambda: agent.predict(0, action_masks=mask):
        with pytest.raises(ValueError, match=message):
            call()
