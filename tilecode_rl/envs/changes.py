"""Noticing that an environment was used, or was changed, while an agent was not looking."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl.envs.limits import layers_of

Snapshot = dict[tuple[Any, ...], Any]

_PLAIN = (int, float, str, np.number, np.bool_)
_SKIPPED = frozenset(("env", "spec", "metadata", "_cached_spec", "_saved_kwargs"))
_MOST_ITEMS, _MOST_NUMBERS, _DEPTH = 64, 4096, 2


class _Opaque(NamedTuple):
    identity: int
    length: int


def snapshot(env: gym.Env[Any, Any]) -> Snapshot:
    """The values of every layer's attributes, by path. Large and opaque ones go by identity."""
    found: Snapshot = {}
    for number, layer in enumerate(layers_of(env)):
        _add(found, (number,), vars(layer).items(), _DEPTH)
    return found


def quicken(env: gym.Env[Any, Any]) -> None:
    """Undo what `snapshot` costs each later step: about 5% of MountainCar's.

    Once `vars` has shown an object's attributes, CPython 3.11 looks them up slowly, until its
    dictionary has keys of its own. `popitem` gives it those.
    """
    for layer in layers_of(env):
        vars(layer)["_tilecode_rl"] = None
        vars(layer).popitem()


def differences(before: Snapshot, after: Snapshot) -> set[tuple[Any, ...]]:
    """The paths that changed, came or went."""
    return set() if before == after else {path for path, _ in before.items() ^ after.items()}


def is_setting(path: tuple[Any, ...], before: Snapshot, after: Snapshot) -> bool:
    """Whether a change was from one plain value to another, unlike a window that opened."""
    return all(isinstance(each.get(path), (*_PLAIN, bytes)) for each in (before, after))


def was_used(moved: set[tuple[Any, ...]], before: Snapshot, after: Snapshot) -> bool:
    """Whether changes to what steps write show a step or a reset, not a cleared log."""
    counts_steps = any(path[-1] == "_elapsed_steps" for path in after)
    for path in moved & before.keys() & after.keys():
        is_zeroed = counts_steps and not after[path] and path[-1] != "_elapsed_steps"
        if not (is_zeroed or isinstance(after[path], _Opaque)):
            return True
    return False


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
            found[path] = _Opaque(id(value), len(value) if isinstance(value, list | dict) else 0)


def _parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, list | tuple):
        return enumerate(value) if len(value) <= _MOST_ITEMS else None
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return list(members.items()) if members and len(members) <= _MOST_ITEMS else None
