"""Noticing that an environment was used, or was changed, while an agent was not looking."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl.environments.limits import layers_of

Snapshot = dict[tuple[Any, ...], Any]

_PLAIN = (int, float, str, np.number, np.bool_)
_SKIPPED = frozenset(("env", "spec", "metadata", "_cached_spec", "_saved_kwargs"))
_MOST_ITEMS, _MOST_NUMBERS, _DEPTH = 64, 4096, 2


def snapshot(env: gym.Env[Any, Any]) -> Snapshot:
    """The values of every layer's attributes, by path. Large and opaque ones go by identity."""
    found: Snapshot = {}
    for number, layer in enumerate(layers_of(env)):
        _add(found, (number,), vars(layer).items(), _DEPTH)
    return found


def differences(before: Snapshot, after: Snapshot) -> set[tuple[Any, ...]]:
    """The paths that changed, came or went."""
    return set() if before == after else {path for path, _ in before.items() ^ after.items()}


def is_setting(path: tuple[Any, ...], before: Snapshot, after: Snapshot) -> bool:
    """Whether a change was from one plain value to another, unlike a window that opened."""
    return all(isinstance(each.get(path), (*_PLAIN, bytes)) for each in (before, after))


def _add(found: Snapshot, parent: tuple[Any, ...], items: Iterable[Any], depth: int) -> None:
    for name, value in items:
        if name in _SKIPPED:
            continue
        path = (*parent, name)
        if value is None or isinstance(value, _PLAIN):
            found[path] = value
        elif isinstance(value, np.ndarray) and value.size <= _MOST_NUMBERS:
            found[path] = value.tobytes()
        elif isinstance(value, np.random.Generator):
            found[path] = id(value), str(value.bit_generator.state["state"])
        elif depth and not isinstance(value, gym.Space) and (parts := _parts(value)):
            _add(found, path, parts, depth - 1)
        else:
            found[path] = id(value), len(value) if isinstance(value, list | dict) else 0


def _parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, list | tuple):
        return enumerate(value) if len(value) <= _MOST_ITEMS else None
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return list(members.items()) if members and len(members) <= _MOST_ITEMS else None
