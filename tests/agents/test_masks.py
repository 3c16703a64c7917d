"""Action masks, and actions of several dimensions."""

import functools
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tilecode_rl import (
    ActorCritic,
    ExpectedSarsa,
    QLearning,
    ReplayQLearning,
    Sarsa,
    TDPrediction,
    evaluate,
)

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


class Strict(gym.Wrapper):
    """Fails on a masked action."""

    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return self.env.step(action)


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
    agent = QLearning(env := Strict(gym.make(TAXI)), action_masks=True, seed=0).learn(5000)
    evaluate(agent, env, n_episodes=2)
    translated = QLearning(TAXI, action_masks=True, seed=0, backend="compiled").learn(5000)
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
    assert agent.learn(500).predict(0, action_masks=mask)[0].tolist() == best


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 1], "length"), ([0, 0, 0], "allows none"), ([0.5, 1, 1], "only 0")]
)
def test_a_bad_mask_is_named(mask, message):
    agent = Sarsa(Switches(spaces.Discrete(3), mask), preset=None, action_masks=True)
    for call in lambda: agent.learn(1), lambda: agent.predict(0, action_masks=mask):
        with pytest.raises(ValueError, match=message):
            call()


KINDS = [Sarsa, ActorCritic, ReplayQLearning]


class Shown(gym.Env):
    """Pays most for a choice that the mask in its observation forbids half the time."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(5))
    action_space = spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.array([1, 1, self.np_random.integers(2), 0, 1], np.int8)
        return {"action_mask": self.mask}, {}

    def step(self, action):
        assert self.mask[action[0]] and self.mask[3 + action[1]]
        return {"action_mask": 0 * self.mask}, float(action[0]), False, True, {}


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_that_obeys_masks_never_acts_without_one(kind):
    agent = kind(Switches(spaces.Discrete(3), [1, 1, 0]), action_masks=True, seed=0)
    explore = functools.partial(agent.predict, deterministic=False)
    for act in agent.predict, explore, agent.explain, agent.controller(), agent.start:
        with pytest.raises(ValueError, match="action_masks="):
            act(0)
        answer = act(0, action_masks=[0, 1, 0])
        assert (answer[0] if isinstance(answer, tuple) else answer) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_mask_in_the_observation_is_obeyed_though_the_last_one_allows_nothing(kind):
    options = {"gamma": 0.0, "action_masks": True, "seed": 0}
    options |= {"epsilon": 0.5} if kind is Sarsa else {}  # By default, it tries the best ten times.
    agent = kind(env := Shown(), **options).learn(1200)
    assert evaluate(agent, env, n_episodes=40).mean() > 1.2
    for allows in 0, 1:
        obs = {"action_mask": np.array([1, 1, allows, 0, 1], np.int8)}
        assert (
            agent.predict(obs)[0].tolist() == agent.explain(obs).action.tolist() == [1 + allows, 1]
        )
        explored = {tuple(agent.predict(obs, deterministic=False)[0]) for _ in range(100)}
        assert explored <= {(0, 1), (1, 1), (1 + allows, 1)}


@pytest.mark.parametrize("backend", ["gymnasium", "compiled"])
def test_masks_that_go_unused_are_named_unless_the_user_chose_that(backend):
    with pytest.warns(UserWarning, match="action_masks=True") as said:
        QLearning(TAXI, backend=backend).learn(300).learn(300)
    assert len(said) == 1
    with warnings.catch_warnings(action="error"):
        QLearning(TAXI, action_masks=False, backend=backend).learn(300)


def test_a_predictors_policy_needs_the_mask_too():
    act = TDPrediction(Switches(spaces.Discrete(3)), action_masks=True).valued_policy()
    assert {act(0, [1, 0, 1]) for _ in range(50)} == {0, 2}
    with pytest.raises(ValueError, match="action_masks="):
        act(0)
