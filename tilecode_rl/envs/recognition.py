"""Decide whether an environment can run on the compiled loop."""

from typing import Any

import gymnasium as gym

from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.simulators.compiled_env import CompiledEnv
from tilecode_rl.envs.simulators.layout import layout_of
from tilecode_rl.envs.simulators.replicas import load_replica, replica_of
from tilecode_rl.envs.simulators.simulator import HasSimulator, Simulator
from tilecode_rl.envs.simulators.stock import first_change, unwrap

_METHODS = {"reset": CompiledEnv.reset, "step": CompiledEnv.step}


def find_simulator(env: gym.Env[Any, Any]) -> Simulator | None:
    """Compiled functions that provably behave as `env` does, or None."""
    if why_not_compiled(env):
        return None
    inner, limit = unwrap(env).env, time_limit(env)
    if isinstance(inner, HasSimulator):
        return inner.simulator._replace(time_limit=limit)
    if isinstance(inner, CompiledEnv):
        return inner._compiled._replace(time_limit=limit)
    layout = layout_of(inner.observation_space, inner.action_space)
    return load_replica(replica_of(type(inner)), layout)._replace(time_limit=limit)


def why_not_compiled(env: gym.Env[Any, Any]) -> str | None:
    """A clause that says why `env` must be stepped from Python, or None. It compiles nothing."""
    inner = unwrap(env).env
    kind = type(inner)
    if isinstance(inner, gym.Wrapper):
        return f"it is wrapped in {kind.__name__}"
    if inner.render_mode == "human":
        return "it draws every step (render_mode='human')"
    if isinstance(inner, HasSimulator):
        change = next((f"{name} method" for name in _METHODS if name in vars(inner)), None)
    elif isinstance(inner, CompiledEnv):
        change = _overridden(inner)
    elif replica_of(kind):
        change = first_change(inner, {})
    else:
        return f"{kind.__name__} has no compiled replica and is not a CompiledEnv"
    return f"its {change} has been changed" if change else None


def _overridden(env: CompiledEnv) -> str | None:
    for name, method in _METHODS.items():
        if name in vars(env) or getattr(type(env), name) is not method:
            return f"{name} method"
    try:
        same_spaces = layout_of(env.observation_space, env.action_space) == env._layout
    except ValueError:
        same_spaces = False
    return None if same_spaces else "observation or action space"
