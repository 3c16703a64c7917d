"""An agent with no TD rule needs only a model, a way to train it, and its entries in a file."""

import copy
import inspect

import numpy as np
import pytest

from tilecode_rl import evaluate
from tilecode_rl.agents.agent import ActingAgent
from tilecode_rl.agents.options import Option, share, shared_options
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model


@agent_class(shared_options() | {"spread": Option(0.5, share, "X", "The size of a move.")})
class HillClimbing(ActingAgent):
    """Keeps a random change of a linear law if it earns no less."""

    def __init__(self, env, **options):
        super().__init__(env, **options)
        self._weights = np.zeros((4, 2))

    @property
    def model(self):
        law = LinearTerm(self._weights, np.zeros(2))
        return Model(self.observation_space, self.action_space, [Largest(0, [0, 1])], linear=law)

    def _train(self, steps, episodes):
        rng, before = np.random.default_rng(self._seed(self.num_timesteps)), self._weights
        self._weights = before + self.spread * rng.normal(size=before.shape)
        returns = self.simulated_returns(1, 0)
        if returns[0] < self.episode_returns.max(initial=0):
            self._weights = before
        self._history.add(returns, returns.astype(int))

    def _store(self, saved):
        saved.arrays["weights"] = self._weights

    def _load(self, saved):
        self._weights = saved.array("weights", np.float64, (4, 2))


def test_it_learns_with_callbacks_and_a_log_and_a_copy_resumes_exactly(tmp_path):
    agent, seen = HillClimbing("CartPole-v1", seed=0, tensorboard_log=tmp_path), []
    agent.learn(episodes=20, callback=lambda a: seen.append(a.num_timesteps), callback_episodes=5)
    assert seen == agent.episode_lengths.cumsum()[4::5].tolist()
    twin = copy.deepcopy(agent).learn(episodes=40)
    np.testing.assert_array_equal(agent.learn(episodes=40).episode_returns, twin.episode_returns)
    assert evaluate(agent.controller(), "CartPole-v1", n_episodes=1) == agent.episode_returns.max()
    assert agent.explain([0, 0, 0.1, 0]).action == agent.predict([0, 0, 0.1, 0])[0]
    assert b"ep_rew_mean" in next(tmp_path.glob("HillClimbing_1/*")).read_bytes()


def test_its_options_are_shown_and_checked():
    assert {"env", "seed", "spread"} <= inspect.signature(HillClimbing).parameters.keys()
    assert "spread: The size of a move." in HillClimbing.__doc__
    for options, message in [({"spread": 2}, "from 0 to 1"), ({"spred": 1}, "mean 'spread'")]:
        with pytest.raises(ValueError, match=message):
            HillClimbing("CartPole-v1", **options)
