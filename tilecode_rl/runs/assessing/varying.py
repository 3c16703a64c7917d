"""Setting an environment's attributes for a while."""

import contextlib
import difflib
import inspect
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import real_number
from tilecode_rl.envs.limits import layers_of
from tilecode_rl.envs.policies import own_copy
from tilecode_rl.envs.simulators.simulator import SimulatedEnv
from tilecode_rl.envs.stepping import reset_env

_MISSING = object()


class Change(NamedTuple):
    """`value` in place of `usual`, for the attribute at the end of `name`, which `owner` has."""

    owner: Any
    name: str
    value: Any
    usual: Any

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def holds(self) -> bool:
        return _is_same(getattr(self.owner, self.attribute), self.value)

    @contextlib.contextmanager
    def made(self) -> Iterator[None]:
        own = getattr(self.owner, "__dict__", {})
        was_own, before = self.attribute in own, getattr(self.owner, self.attribute)
        try:
            setattr(self.owner, self.attribute, own_copy(self.value))
        except AttributeError as error:
            raise ValueError(
                f"vary cannot set {self.name} ({error}). Vary what it is worked out from."
            ) from None
        try:
            yield
        except Exception as error:
            error.add_note(f"This was with {self.name} = {self.value}.")
            raise
        finally:
            setattr(self.owner, self.attribute, before)
            if not was_own:  # It is the class's.
                own.pop(self.attribute, None)


def read_changes(vary: Any, env: gym.Env[Any, Any], seed: int) -> list[Change]:
    """Each is tried with a reset, so that a mistake is refused before any step."""
    if not isinstance(vary, Mapping) or not all(isinstance(name, str) for name in vary):
        raise ValueError(
            "vary must map the environment's attributes to values, such as "
            f'{{"gain": [0.56, 1.04]}}, not {vary!r:.80}.'
        )
    changes = []
    for name, given in vary.items():
        reset_env(env, seed)  # Some attributes exist only from here on.
        owner = _owner(env, name)
        usual = getattr(owner, name.rpartition(".")[2])
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not values:
            raise ValueError(f"vary gives no value for {name}. List at least one.")
        for value in values:
            change = Change(owner, name, _like(usual, value, name), usual)
            with change.made():
                reset_env(env, seed)
                is_kept = change.holds and _owner(env, name) is owner
            if not is_kept:
                raise ValueError(
                    f"The environment's reset overwrites {name}, so varying it would change "
                    "nothing. Vary an attribute that reset reads, or set this one in __init__."
                )
            changes.append(change)
    return changes


def _owner(env: gym.Env[Any, Any], name: str) -> Any:
    """The innermost layer that has it, or with a name such as "motor.drag", a part of that."""
    layers = layers_of(env)
    while isinstance(inner := layers[-1], SimulatedEnv) and hasattr(inner, "original"):
        layers[-1:] = layers_of(inner.original)  # Python steps this copy.
    holders: list[Any] = layers[::-1]
    for part in name.split("."):
        having = [x for x in holders if inspect.getattr_static(x, part, _MISSING) is not _MISSING]
        if not having:
            known = {key for each in holders for key in dir(each) if not key.startswith("_")}
            near = " or ".join(map(repr, difflib.get_close_matches(part, known)))
            cure = f"Did you mean {near}?" if near else "Name one that its step or reset reads."
            raise ValueError(f"The environment has no attribute {name!r:.80} to vary. {cure}")
        holders = [getattr(having[0], part)]
    return having[0]


def _like(usual: Any, value: Any, name: str) -> Any:
    """A number stays a number, and an array an array of its shape."""
    if isinstance(usual, Real) and not isinstance(usual, bool):
        real_number(f"Each value of {name}", value)
    if not isinstance(usual, np.ndarray):
        return value
    try:
        return np.full(usual.shape, value, np.result_type(usual, *np.ravel(value).tolist()))
    except (TypeError, ValueError):
        raise ValueError(
            f"Each value of {name} must be numbers of shape {usual.shape}, not {value!r:.80}."
        ) from None


def _is_same(found: Any, value: Any) -> bool:
    """A property may round what it is given."""
    try:
        return bool(np.allclose(found, value, rtol=1e-6, atol=0))
    except (TypeError, ValueError):
        return type(found) is type(value) and (not isinstance(value, str) or found == value)
