"""The scores of a sweep's trained agents."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilecode_rl.envs.episodes import Episodes
from tilecode_rl.envs.play import Step, play


def mean_return(
    agent: Any, n_episodes: int, seed: int, check: Callable[[], None], real: bool
) -> float:
    """The greedy policy's. `real` rules out a simulator, and `check` may raise to stop the play."""
    # Training and keep_best draw from other streams of the seed, so these starts are new.
    if real or (returns := agent.simulated_returns(n_episodes, seed)) is None:
        returns = _play(agent, agent, n_episodes, seed, lambda _: check()).returns
    return float(returns.mean())


def value_error(agent: Any, n_episodes: int, seed: int, check: Callable[[], None]) -> float:
    """The root mean square of a predictor's values less the returns that followed.

    A truncated episode's returns end with the value of its last step's observation.
    """
    steps: list[tuple[int, float, float, bool]] = []

    def keep(step: Step) -> None:
        check()
        value = float(agent.value(step.observation))
        steps.append((step.episode, value, step.reward, step.terminated))

    lengths = _play(agent, agent.valued_policy(seed), n_episodes, seed, keep).lengths
    gamma, errors = agent.settings["gamma"], []
    for episode, own in itertools.groupby(steps, lambda step: step[0]):
        following = None
        for _, value, reward, terminated in reversed(list(own)[: lengths[episode]]):
            if following is None and not terminated:
                following = value
            else:
                following = reward + gamma * (following or 0.0)
                errors.append(following - value)
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else np.nan


def _play(
    agent: Any, policy: Any, n_episodes: int, seed: int, on_step: Callable[[Step], None]
) -> Episodes:
    own = {"n_episodes": n_episodes, "max_steps": agent.settings.get("max_episode_steps")}
    return play(policy, agent.env, seed=seed, on_step=on_step, **own)
