"""Scoring a policy on the real environment."""

import contextlib
import inspect
from collections.abc import Callable, Generator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.binding import EnvBinding, outline
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.stepping import find_mask, reset_env, step_env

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
    options: Mapping[str, Any] | None = None,
) -> Floats:
    """Return each episode's total reward, stepping the real Gymnasium environment.

    Args:
        policy: Anything with SB3's `predict`, or a function from an observation to an action.
            One that takes `action_masks` is given the environment's mask, if it has one.
        env: An environment, or its id.
        n_episodes: How many episodes to play.
        seed: Seeds the first reset; later episodes continue its stream.
        max_steps: Cuts episodes short, for an environment with no time limit.
        options: Passed to every `reset`.
    """
    returns = np.zeros(whole_number("n_episodes", n_episodes, 1, MAX_EPISODES))
    start: dict[str, Any] = {"seed": seed, "max_steps": max_steps, "options": options}
    for step in rollout(policy, env, n_episodes=len(returns), **start):
        returns[step.episode] += step.reward
    return returns


def rollout(
    policy: Any,
    env: str | gym.Env[Any, Any],
    *,
    n_episodes: int,
    seed: int | None,
    max_steps: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> Generator[Step, None, None]:
    """Play the greedy policy, and yield every step."""
    seed = None if seed is None else whole_number("seed", seed, 0)
    limit = MAX_EPISODE_STEPS if max_steps is None else whole_number("max_steps", max_steps)
    if not isinstance(options, Mapping | None):
        raise ValueError(f"options must be a dict for reset, not {options!r:.80}.")
    player, real = Player(policy), make_env(env)
    with contextlib.nullcontext() if real is env else contextlib.closing(real):
        _check_fit(policy, real)
        for episode in range(n_episodes):
            observation, info = reset_env(real, None if episode else seed, _own(options))
            player.begin()
            for length in range(1, limit + 1):
                # The policy and the environment may each edit an array, or use it again.
                seen = _own(observation)
                mask = find_mask(real, info) if player.takes_masks else None
                action = _own(player.act(_own(observation), mask))
                observation, reward, terminated, truncated, info = step_env(real, _own(action))
                cut = length == max_steps and not (terminated or truncated)
                yield Step(episode, seen, action, reward, terminated, truncated or cut, cut)
                if terminated or truncated or cut:
                    break
            else:
                raise ValueError(
                    f"An episode has not ended after {limit:,} steps. Give the environment a "
                    "time limit (max_episode_steps), or pass max_steps."
                )


def as_function(policy: Any) -> Callable[[Any], Any]:
    """A function from one observation to the policy's greedy action."""
    return Player(policy).act


class Player:
    """Calls a policy with those of Stable-Baselines3's keywords that it takes."""

    def __init__(self, policy: Any) -> None:
        self._call = getattr(policy, "predict", policy)
        if not callable(self._call):
            raise ValueError(
                f"A {type(policy).__name__} is not a policy. Pass an agent, another object with "
                "SB3's predict, or a function from an observation to an action."
            )
        self._predicts = self._call is not policy
        named, takes_any = _keywords(self._call)
        self._memory = [name for name in ("state", "episode_start") if takes_any or name in named]
        self.takes_masks = bool(getattr(policy, "uses_action_masks", "action_masks" in named))
        self.begin()

    def begin(self) -> None:
        """Forget the last episode."""
        self._carried = {"state": None, "episode_start": np.ones(1, bool)}

    def act(self, observation: Any, mask: Any = None) -> Any:
        keywords = {} if mask is None else {"action_masks": _own(mask)}
        if not self._predicts:
            return self._call(observation, **keywords)
        keywords |= {name: self._carried[name] for name in self._memory}
        answer = self._call(observation, deterministic=True, **keywords)
        action, state = answer[0], answer[1] if len(answer) > 1 else None
        self._carried = {"state": state, "episode_start": np.zeros(1, bool)}
        # SB3 gives a discrete action as a 0-d array, which tabular environments cannot hash.
        return action[()] if isinstance(action, np.ndarray) and not action.ndim else action


def _keywords(function: Callable[..., Any]) -> tuple[list[str], bool]:
    """A function's parameters after the observation, and whether it takes any others."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # A built-in function may have no signature.
        return [], False
    return [p.name for p in parameters[1:]], any(p.kind is p.VAR_KEYWORD for p in parameters)


def _own(value: Any) -> Any:
    """A copy that nobody else can change."""
    if isinstance(value, int | float | np.generic):
        return value
    return value.copy() if type(value) is np.ndarray else deepcopy(value)


def _check_fit(policy: Any, env: gym.Env[Any, Any]) -> None:
    """Refuse a policy for another task, which might otherwise score in silence."""
    if getattr(policy, "spaces_inferred", False):
        EnvBinding(policy.observation_space, policy.action_space).fitting(env)
        return
    actions = getattr(policy, "action_space", env.action_space)
    seen = outline(getattr(policy, "observation_space", env.observation_space))
    if actions != env.action_space or seen != outline(env.observation_space):
        raise ValueError(
            f"The policy maps observations of {seen} to {actions}, but this environment has "
            f"{outline(env.observation_space)} and {env.action_space}. "
            "Pass the environment that it was made for."
        )
