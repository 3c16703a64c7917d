"""Give each of a sweep's runs an environment of its own, and tell one environment from another."""

import contextlib
import copy
import functools
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector.utils import CloudpickleWrapper

from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.limits import layers_of, time_limit
from tilecode_rl.envs.play import Step, play
from tilecode_rl.envs.policies import RandomPolicy
from tilecode_rl.envs.registry import describe_stock, make_env
from tilecode_rl.envs.simulators.simulator import SimulatedEnv
from tilecode_rl.envs.stepping import find_mask, reset_env

Env = gym.Env[Any, Any]
Factory = Callable[[], Env]

_DIGESTED_STEPS = 200
_FACTORY = "Pass a function that makes the environment."


def env_factory(env: str | Env | Factory) -> Factory:
    """A function that makes new environments, and that can be sent to another process."""
    return CloudpickleWrapper(_factory(env))


def translated_factory(make: Factory) -> Factory:
    """Translate the environment once, for all the runs."""
    from tilecode_rl.compiler.compile import compile_env

    with contextlib.closing(make()) as env:
        fast = compile_env(env)
    return make if fast is env else CloudpickleWrapper(functools.partial(copy.deepcopy, fast))


def is_translation(env: Env) -> bool:
    """Whether the compiled loop runs other code than the environment's own."""
    return isinstance(env.unwrapped, SimulatedEnv)


def describe_env(make: Factory) -> dict[str, Any]:
    """Plain values that differ between environments, as far as can be told."""
    with contextlib.closing(make()) as env:
        if stock := describe_stock(env):
            return stock
        digest = _digest_steps(env)
        is_masked = find_mask(env, *reversed(reset_env(env, 0))) is not None
        return {
            "classes": [type(layer).__name__ for layer in layers_of(env)],
            "time_limit": time_limit(env),
            "spaces": [repr(env.observation_space), repr(env.action_space)],
            "allowed_steps" if is_masked else "first_steps": (
                digest if digest == _digest_steps(env) else "not repeatable"
            ),
        }


def _factory(env: Any) -> Factory:
    if isinstance(env, str):
        with contextlib.closing(make_env(env)) as made:
            # A worker's registry lacks what the user's own script has registered.
            spec = gym.spec(made.spec.id)  # type: ignore[union-attr]
        return functools.partial(make_env, env) if ":" in env else functools.partial(gym.make, spec)
    if not callable(env):
        return _copier(make_env(env))
    first, second = env(), env()
    if not isinstance(first, gym.Env):
        raise ValueError(
            f"The function given as env must return a gymnasium.Env, not {first!r:.80}."
        )
    if first.unwrapped is second.unwrapped:
        return _copier(first)
    first.close()
    second.close()
    return env


def _copier(env: Env) -> Factory:
    try:
        twin = _copy(env)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(f"Each run needs a copy of env, but: {error}. {_FACTORY}") from error
    # Box2D's and MuJoCo's environments copy themselves from their constructors' arguments alone.
    rebuilt = isinstance(env.unwrapped, EzPickle)
    if rebuilt and describe_stock(twin.unwrapped) != describe_stock(env.unwrapped):
        raise ValueError(f"A copy of env would lose the changes made to it. {_FACTORY}")
    return functools.partial(_copy, env)


def _copy(env: Env) -> Env:
    twin = copy.deepcopy(env)
    twin.unwrapped.spec = env.unwrapped.spec
    return twin


def _digest_steps(env: Env) -> str:
    """Digest some seeded random steps: they show a changed reward or constant, as no name does."""
    seen, budget = hashlib.sha256(), Budget(steps=_DIGESTED_STEPS)

    def add(step: Step) -> None:
        flat: Any = gym.spaces.flatten(env.observation_space, step.next_observation)
        # Rounded, since the last bits of a sine differ between machines.
        seen.update(np.array([*flat, step.reward, step.terminated], np.float32).tobytes())

    play(RandomPolicy(env.action_space, 0), env, budget=budget, min_episodes=0, on_step=add)
    return seen.hexdigest()[:16]
