"""Scoring a policy on the real environment."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._jit import Floats
from tilecode_rl.environments.registry import make_env

MAX_EPISODES = 10**8
MAX_EPISODE_STEPS = 1_000_000


class Step(NamedTuple):
    """One step of a rollout. `observation` is the one that `action` answered."""

    episode: int
    observation: Any
    action: Any
    reward: float
    terminated: bool
    truncated: bool
    cut: bool  # Whether `max_steps` alone ended the episode.


def evaluate(
    policy: Any,
    env: str | gym.Env[Any, Any],
    *,
    n_episodes: int = 100,
    seed: int | None = 0,
    max_steps: int | None = None,
) -> Floats:
    """Return each episode's total reward, stepping the real Gymnasium environment.

    Args:
        policy: Anything with SB3's `predict`, or a function from an observation to an action.
        env: An environment, or its id.
        n_episodes: How many episodes to play.
        seed: Seeds the first reset; later episodes continue its stream.
        max_steps: Cuts episodes short, for an environment with no time limit.
    """
    returns = np.zeros(whole_number("n_episodes", n_episodes, 1, MAX_EPISODES))
    for step in rollout(policy, env, n_episodes=len(returns), seed=seed, max_steps=max_steps):
        returns[step.episode] += step.reward
    return returns


def rollout(
    policy: Any,
    env: str | gym.Env[Any, Any],
    *,
    n_episodes: int,
    seed: int | None,
    max_steps: int | None = None,
) -> Iterator[Step]:
    """Play the greedy policy, and yield every step."""
    seed = None if seed is None else whole_number("seed", seed, 0)
    limit = MAX_EPISODE_STEPS if max_steps is None else whole_number("max_steps", max_steps)
    act, real = as_function(policy), make_env(env)
    try:
        _check_fit(policy, real)
        for episode in range(n_episodes):
            observation, _ = real.reset(seed=None if episode else seed)
            for length in range(1, limit + 1):
                # The policy and the environment may each edit an array, or use it again.
                seen = _own(observation)
                action = _own(act(_own(observation)))
                observation, reward, terminated, truncated, _ = real.step(_own(action))
                reward = reward if type(reward) is float else float(np.asarray(reward).item())
                cut = length == max_steps and not (terminated or truncated)
                yield Step(episode, seen, action, reward, terminated, truncated or cut, cut)
                if terminated or truncated or cut:
                    break
            else:
                raise ValueError(
                    f"An episode has not ended after {limit:,} steps. Give the environment a "
                    "time limit (max_episode_steps), or pass max_steps."
                )
    finally:
        if real is not env:
            real.close()


def as_function(policy: Any) -> Callable[[Any], Any]:
    """A function from one observation to the policy's greedy action."""
    if not hasattr(policy, "predict"):
        if not callable(policy):
            raise ValueError(
                f"A {type(policy).__name__} is not a policy. Pass an agent, another object with "
                "SB3's predict, or a function from an observation to an action."
            )
        return policy

    def act(observation: Any) -> Any:
        action = policy.predict(observation, deterministic=True)[0]
        # SB3 gives a discrete action as a 0-d array, which tabular environments cannot hash.
        return action[()] if isinstance(action, np.ndarray) and not action.ndim else action

    return act


def _own(value: Any) -> Any:
    """A copy that nobody else can change."""
    if isinstance(value, int | float | np.generic):
        return value
    return value.copy() if type(value) is np.ndarray else deepcopy(value)


def _check_fit(policy: Any, env: gym.Env[Any, Any]) -> None:
    """Refuse a policy for another task, which might otherwise score in silence."""
    actions = getattr(policy, "action_space", env.action_space)
    seen = _outline(getattr(policy, "observation_space", env.observation_space))
    if actions != env.action_space or seen != _outline(env.observation_space):
        raise ValueError(
            f"The policy maps observations of {seen} to {actions}, but this environment has "
            f"{_outline(env.observation_space)} and {env.action_space}. "
            "Pass the environment that it was made for."
        )


def _outline(space: gym.Space[Any]) -> Any:
    """A space without its Boxes' bounds, which may differ in a variant of the task."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _outline(part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return [_outline(part) for part in space]
    return f"shape {space.shape}" if isinstance(space, gym.spaces.Box) else space
