"""The scores of a sweep's trained agents."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilecode_rl.envs.endless import episode_limit
from tilecode_rl.envs.play import Step, rollout


def mean_return(
    agent: Any, n_episodes: int, seed: int, check: Callable[[], None], real: bool
) -> float:
    """The greedy policy's. `real` rules out a simulator, and `check` may raise to stop the play."""
    # Training and keep_best draw from other streams of the seed, so these starts are new.
    if real or (returns := agent.simulated_returns(n_episodes, seed)) is None:
        returns = np.zeros(n_episodes)
        for step in _play(agent, agent, n_episodes, seed, check):
            returns[step.episode] += step.reward
    return float(returns.mean())


def value_error(agent: Any, n_episodes: int, seed: int, check: Callable[[], None]) -> float:
    """The root mean square of a predictor's values less the returns that followed.

    A truncated episode's returns end with the value of its last step's observation.
    """
    steps = _play(agent, agent.valued_policy(seed), n_episodes, seed, check)
    gamma, errors = agent.settings["gamma"], []
    for _, episode in itertools.groupby(steps, lambda step: step.episode):
        following = 0.0
        for step in reversed(list(episode)):
            value = float(agent.value(step.observation))
            if step.truncated and not step.terminated:
                following = value
            else:
                following = step.reward + gamma * following
                errors.append(following - value)
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan


def _play(
    agent: Any, policy: Any, n_episodes: int, seed: int, check: Callable[[], None]
) -> Iterator[Step]:
    limit = episode_limit(agent.env, agent.settings.get("max_episode_steps"))
    for step in rollout(policy, agent.env, n_episodes=n_episodes, seed=seed, max_steps=limit):
        check()
        yield step
