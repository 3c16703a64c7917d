import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from tilecode_rl import Sarsa, TileCodeObservation, TileCoder, estimate_bounds


class Drift(gym.Env):
    """Moves by its action for ten steps, and hands out one reused array."""

    def __init__(self):
        self.action_space = Discrete(3, start=-1)
        high = np.float32([np.finfo(np.float32).max, np.inf, 50])
        place = Box(np.float32([-np.inf, 0, -50]), high)
        self.observation_space = Dict({"place": place, "side": Discrete(4)})
        self.place = np.zeros(3, np.float32)

    def reset(self, *, seed=None, options=None):
        self.place[:] = self.steps = 0
        return {"place": self.place, "side": 0}, {}

    def step(self, action):
        self.place[0] += action
        self.steps += 1
        return {"place": self.place, "side": 1}, 0.0, False, self.steps == 10, {}


def test_an_array_gives_its_range_with_a_margin():
    low, high = estimate_bounds([[0, 5], [10, 7]])
    assert (low.tolist(), high.tolist()) == ([-1, 4.8], [11, 7.2])


def test_a_quantile_leaves_outliers_out():
    low, high = estimate_bounds([*range(100), 1e9], quantile=0.01, margin=0)
    assert (low.tolist(), high.tolist()) == ([1], [99])


@pytest.mark.parametrize("value", [0.0, -3.0, 1e20])
def test_a_constant_gets_a_range_that_can_be_tiled(value):
    assert TileCoder(*estimate_bounds([[value]] * 3)).clipped_share([value]) == 0


@pytest.mark.parametrize("margin", [0, 0.1])
def test_rollouts_fill_in_the_missing_bounds_alone(margin):
    low, high = estimate_bounds(Drift(), policy=lambda _: 1, n_steps=25, margin=margin)
    assert low.tolist() == [-10 * margin, 0, -50, 0]
    assert high.tolist() == [10 + 10 * margin, 0.5, 50, 3]
    assert TileCodeObservation(Drift(), low=low, high=high).coder.high.tolist() == high.tolist()


def test_a_seed_fixes_the_estimate():
    first, again, other = (estimate_bounds("CartPole-v1", n_steps=300, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.isfinite(first).all()


def test_an_agent_can_be_the_policy():
    agent = Sarsa("CartPole-v1", seed=0)
    by_agent = estimate_bounds("CartPole-v1", policy=agent, n_steps=50)
    by_function = estimate_bounds("CartPole-v1", policy=lambda x: agent.predict(x)[0], n_steps=50)
    assert np.array_equal(by_agent, by_function)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no observations"),
        ([[0, 1], [np.nan, 2]], {}, "dimension 0 of observation 1 is nan"),
        ([[0, np.inf]], {}, "dimension 1 of observation 0 is inf"),
        ([[0, 1], [2]], {}, "equal rows"),
        ([1, 2], {"quantile": 0.9}, "quantile"),
        ([1, 2], {"margin": -1}, "margin"),
        ("CartPol-v1", {}, "CartPole"),
        (Drift(), {"n_steps": 0}, "n_steps"),
        (Drift(), {"policy": "random"}, "not a policy"),
        (gym.make_vec("CartPole-v1", 2), {}, "vector environment"),
    ],
)
def test_bad_input_is_refused_with_its_cause(source, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_bounds(source, **options)
