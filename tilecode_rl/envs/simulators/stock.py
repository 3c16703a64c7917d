"""Prove that an environment is as Gymnasium ships it.

Classes and modules can be patched, and then a freshly made environment is changed too. So the
yardstick is a private second copy of the environment's module, read from Gymnasium's own file.
"""

import dis
import functools
import importlib.util
import json
import sys
import warnings
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numba.core.compiler_lock import global_compiler_lock

GYMNASIUM_ENVS = "gymnasium.envs."
_MISSING = object()
# Bookkeeping that decides no transition. Vector environments write into `metadata`.
_HARMLESS = frozenset(
    (
        "spec",
        "metadata",
        "render_mode",
        "_np_random",
        "_np_random_seed",
        "_ezpickle_args",
        "_ezpickle_kwargs",
    )
)


class Unwrapped(NamedTuple):
    """What lies under the wrappers that `gym.make` adds."""

    env: Any  # Still a wrapper, if there is any other or one was tampered with.
    time_limit: int | None


def unwrap(env: Any) -> Unwrapped:
    """Take off the standard wrappers, and note the tightest time limit."""
    limits = []
    while type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker) and _is_plain_wrapper(env):
        if type(env) is TimeLimit:
            limits.append(int(env._max_episode_steps))
        env = env.env
    return Unwrapped(env, min(limits, default=None))


def first_change(env: gym.Env[Any, Any], kwargs: dict[str, Any]) -> str | None:
    """Name something in which one of Gymnasium's environments differs from a new one."""
    kind = type(env)
    module = sys.modules[kind.__module__]
    original = _original(kind.__module__)
    if getattr(module, kind.__name__, None) is not kind:
        return "class"
    if name := _first_difference(module, original):
        return name
    fresh = vars(_fresh(kind, json.dumps(kwargs)))
    names = fresh.keys() | {name for name in vars(env) if hasattr(kind, name)}
    for name in sorted(names - _episode_state(kind) - _HARMLESS):
        if not _same(vars(env).get(name, _MISSING), fresh.get(name, _MISSING)):
            return name
    return None


def _is_plain_wrapper(wrapper: Any) -> bool:
    kind = type(wrapper)
    return (
        not vars(wrapper).keys() & {"step", "reset"}
        and wrapper.observation_space is wrapper.env.observation_space
        and wrapper.action_space is wrapper.env.action_space
        and not _first_difference(kind, getattr(_original(kind.__module__), kind.__name__))
    )


@functools.cache
def _original(module_name: str) -> ModuleType:
    spec: Any = importlib.util.find_spec(module_name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.lru_cache(maxsize=64)
def _fresh(kind: type, kwargs: str) -> Any:
    # The user's own copy has given any warnings. Catching them is not thread-safe.
    with global_compiler_lock, warnings.catch_warnings(action="ignore"):
        return getattr(_original(kind.__module__), kind.__name__)(**json.loads(kwargs))


@functools.cache
def _episode_state(kind: type) -> frozenset[str]:
    """The attributes that methods other than the constructor assign: they are not settings."""
    members = vars(getattr(_original(kind.__module__), kind.__name__))
    methods = [f for name, f in members.items() if isinstance(f, FunctionType) and name[:2] != "__"]
    return frozenset(
        operation.argval
        for method in methods
        for operation in dis.get_instructions(method)
        if operation.opname == "STORE_ATTR"
    )


def _first_difference(live: Any, original: Any) -> str | None:
    """Compare two modules, or two classes, member by member."""
    members = vars(live)
    for name, expected in vars(original).items():
        found = members.get(name, _MISSING)
        if found is expected or name in _HARMLESS:
            continue
        if isinstance(found, type) and isinstance(expected, type):
            if inner := _first_difference(found, expected):
                return inner
        elif (name[:2] != "__" or isinstance(expected, FunctionType)) and not _same(
            found, expected
        ):
            return name
    return None


def _same(found: Any, expected: Any) -> bool:
    if isinstance(expected, np.ndarray):
        alike = isinstance(found, np.ndarray) and found.dtype == expected.dtype
        return alike and np.array_equal(found, expected)
    if isinstance(expected, FunctionType):
        return isinstance(found, FunctionType) and found.__code__ == expected.__code__
    if isinstance(expected, staticmethod):
        return isinstance(found, staticmethod) and _same(found.__func__, expected.__func__)
    if isinstance(expected, property):
        return isinstance(found, property) and _same(found.fget, expected.fget)
    if isinstance(expected, gym.spaces.Box):  # Its own == forgives small differences.
        alike = type(found) is gym.spaces.Box
        return alike and _same(found.low, expected.low) and _same(found.high, expected.high)
    # A float32 can equal a Python float, and yet change the arithmetic.
    return not isinstance(found, np.ndarray | np.float32) and bool(found == expected)
