"""Fit demonstrations to an environment's spaces, or infer spaces where there is no environment."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl.data.episodes import Array, Mask
from tilecode_rl.data.names import listed, words_of
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.tiling.spaces import FlatSpace

_ROUNDING = 1e-4  # A bound that was printed to a few digits is still the bound.
_LARGEST = 1e100
_MOST_CHOICES = 32  # Whole actions that take more values than this measure something.
_WIDEST_DISCRETE = 512


def infer_spaces(demos: Demonstrations) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """The smallest observation and action spaces that hold the demonstrations.

    One column of small whole numbers is Discrete. So are one-hot actions, and actions of a few
    whole values in each of several columns are MultiDiscrete. The rest are Boxes.
    """
    obs, acts = (_rows(each) for each in (demos.observations, demos.actions))
    _check_finite(obs, acts)
    low, high = obs.min(axis=0), obs.max(axis=0)
    if np.shape(demos.next_observations) == obs.shape:
        low = np.fmin(low, np.fmin.reduce(demos.next_observations))
        high = np.fmax(high, np.fmax.reduce(demos.next_observations))
    observation_space: spaces.Space[Any]
    if len(low) == 1 and _countable(obs) and _countable(np.array([low, high])):
        observation_space = spaces.Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))
    else:
        observation_space = _box(low, high, np.float64)
    low, high = acts.min(axis=0), acts.max(axis=0)
    if len(low) > 1 and _one_hot(acts):
        return observation_space, spaces.Discrete(len(low))
    if not _countable(acts) or any(len(np.unique(each)) > _MOST_CHOICES for each in acts.T):
        return observation_space, _box(low, high, np.float32)
    counts, starts = (high - low + 1).astype(np.int64), low.astype(np.int64)
    if len(low) == 1:
        return observation_space, spaces.Discrete(counts[0], start=starts[0])
    return observation_space, spaces.MultiDiscrete(counts, start=starts)


def fit_to_spaces(
    demos: Demonstrations, observation_space: Any, action_space: Any, *, outcomes: bool = True
) -> Demonstrations:
    """The demonstrations in an environment's terms, or a ValueError if they cannot come from it.

    Observations and next observations come back as (n, d), and actions always as (n, k), in the
    order of `FlatSpace` and in the environment's own units: a Discrete action is its value, not
    its position. A Dict's parts are matched by name, and one-hot rows are decoded. The arrays
    may be those of `demos`, of any numeric type, so do not write to them.

    Rewards come back finite. A pair whose reward is missing gets 0, a next observation of NaN and
    no termination. So a pair can be learned from if it terminated or its next observation is
    finite. With `outcomes=False`, only the observations and actions are checked and converted.
    """
    fitted, names = flattened(demos, observation_space, action_space), demos.observation_names
    _check_actions(fitted.actions, action_space)
    _warn_if_misplaced(fitted, observation_space)
    if not outcomes:
        return fitted
    _check_lengths(demos, ("rewards", "next_observations", "terminated", "truncated"))
    following, rewards = _rows(demos.next_observations), demos.rewards
    known, terminated = np.isfinite(following).all(axis=1), np.asarray(demos.terminated, bool)
    if rewards is not None:
        rewarded = np.isfinite(rewards)
        known, terminated = known & rewarded, terminated & rewarded
        rewards = np.where(rewarded, rewards, 0.0)
        _check_rewards_count(rewards, known | terminated, rewarded & demos.truncated)
    flat = np.full(fitted.observations.shape, np.nan)
    if known.any():
        flat[known] = _flat("observation", following[known], names, observation_space)
    return replace(fitted, rewards=rewards, next_observations=flat, terminated=terminated)


def flattened(demos: Demonstrations, observation_space: Any, action_space: Any) -> Demonstrations:
    """With the observations and actions as `fit_to_spaces` gives them, whatever their ranges."""
    obs, acts = _rows(demos.observations), _rows(demos.actions)
    _check_lengths(demos, ("observations", "actions"))
    _check_finite(obs, acts)
    names, action_names = demos.observation_names, demos.action_names
    return replace(
        demos,
        observations=_flat("observation", obs, names, observation_space),
        actions=_flat("action", acts, action_names, action_space),
        observation_names=_flat_names("observation", names, observation_space),
        action_names=_flat_names("action", action_names, action_space),
    )


def within(space: Any, rows: Array) -> Mask:
    """Whether each flat row lies in the space."""
    flat = FlatSpace(space)
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
    else:
        low, high = flat.declared_bounds()
    slack = np.full(flat.width, _ROUNDING)
    slack[flat.discrete] = 0.0
    inside = (rows >= low - slack * np.abs(low)) & (rows <= high + slack * np.abs(high))
    return np.asarray(inside.all(axis=1) & (rows[:, flat.discrete] % 1 == 0).all(axis=1))


def in_order(what: str, rows: Array, names: Sequence[str], space: Any) -> Array:
    """Put flat or one-hot columns in the order of a Dict's keys, if their names name those."""
    flat = FlatSpace(space)
    keys = [
        words_of(" ".join(key for key in path if isinstance(key, str)))
        for path, leaf in flat.leaves
        for _ in range(
            math.prod(leaf.shape) if rows.shape[1] == flat.width else spaces.flatdim(leaf)
        )
    ]
    if len(names) != len(keys) or len(distinct := set(keys)) < 2:
        return rows
    named = {name: _key_in(name, distinct) for name in set(names)}
    found = [named[name] for name in names]
    if all(key in (None, wanted) for key, wanted in zip(found, keys, strict=True)):
        return rows
    if Counter(found) != Counter(keys):
        raise ValueError(
            f"The {what}'s columns, {listed(list(dict.fromkeys(names)))}, are not in the order "
            f"of the environment's {space}, and do not all bear its keys' names and widths. "
            f"Rename them, or put them in order with {what}= (--{what})."
        )
    places = np.argsort(np.argsort(keys, kind="stable"))
    return rows[:, np.argsort(np.array(found), kind="stable")[places]]


def _flat(what: str, rows: Array, names: Sequence[str], space: Any) -> Array:
    flat = FlatSpace(space)
    if rows.shape[1] == flat.width:
        return in_order(what, rows, names, space)
    widths = [spaces.flatdim(leaf) for _, leaf in flat.leaves]
    if rows.shape[1] == sum(widths):
        parts = np.hsplit(in_order(what, rows, names, space), np.cumsum(widths)[:-1])
        decoded = [_decode(leaf, part) for (_, leaf), part in zip(flat.leaves, parts, strict=True)]
        if all(part is not None for part in decoded):
            return np.hstack(decoded)
    raise ValueError(
        f"The {what}'s width does not fit the environment: the demonstrations have "
        f"{rows.shape[1]} value(s), from {listed(names)}, and its {what} space has {flat.width}. "
        "Check the environment, or name the columns with observation= and action= "
        "(--observation, --action)."
    )


def _flat_names(what: str, names: Sequence[str], space: Any) -> tuple[str, ...]:
    """The names in the order of `_flat`'s columns, or none if one-hot columns were decoded."""
    if len(names) != FlatSpace(space).width:
        return ()
    return tuple(names[p] for p in in_order(what, np.arange(len(names))[None], names, space)[0])


def _key_in(name: str, keys: set[str]) -> str | None:
    """The key that ends last in a name, and of those the longest: desired_goal before goal."""
    text = f" {words_of(name)} "
    found = [
        (text.rfind(f" {key} ") + len(key), len(key), key) for key in keys if f" {key} " in text
    ]
    return max(found)[2] if found else None


def _decode(leaf: Any, columns: Array) -> Any:
    """Undo the one-hot encoding of Gymnasium's `flatten`, or return None if it is not there."""
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return columns
    counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
    entries = np.hsplit(columns, np.cumsum(counts)[:-1])
    if not all(map(_one_hot, entries)):
        return None
    return np.stack([entry.argmax(axis=1) for entry in entries], axis=1) + np.ravel(leaf.start)


def _one_hot(rows: Array) -> bool:
    return bool(((rows == 0) | (rows == 1)).all() and (rows.sum(axis=1) == 1).all())


def _countable(rows: Array) -> bool:
    narrow = np.abs(rows).max() < 2**31 and np.ptp(rows, axis=0).max() < _WIDEST_DISCRETE
    return bool(narrow and (rows % 1 == 0).all())


def _box(low: Array, high: Array, dtype: Any) -> spaces.Box:
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)


def _rows(values: Any) -> Array:
    rows = np.reshape(values, (len(values), -1))
    return rows.astype(np.int64) if rows.dtype == bool else rows


def _check_lengths(demos: Demonstrations, fields: Sequence[str]) -> None:
    for name in fields:
        values = getattr(demos, name)
        flat = name in ("rewards", "terminated", "truncated")
        if values is not None and (len(values) != len(demos) or (flat and np.ndim(values) != 1)):
            raise ValueError(
                f"The demonstrations have {len(demos):,} actions, but {name} has shape "
                f"{np.shape(values)}. Give it one entry for each action."
            )


def _check_finite(observations: Array, actions: Array) -> None:
    for name, rows in (("Observations", observations), ("Actions", actions)):
        if not -_LARGEST < float(rows.min()) <= float(rows.max()) < _LARGEST:
            raise ValueError(f"{name} must lie within ±{_LARGEST:g}. Correct or scale them.")


def _check_rewards_count(rewards: Array, usable: Mask, cut: Mask) -> None:
    """Refuse a log whose only telling rewards belong to steps that cannot be learned from."""
    lost = rewards[cut & ~usable]
    if usable.any() and not np.ptp(rewards[usable]) and (lost != rewards[usable][0]).sum() > 1:
        raise ValueError(
            "The log's rewards differ only at the ends of its episodes, and it does not say what "
            "followed those. If they ended for good, flag them in a column named terminated "
            "(terminated=, --terminated). If they were cut, log their final observations."
        )


def _check_actions(actions: Array, space: Any) -> None:
    outside = ~within(space, actions)
    if outside.any():
        at = int(outside.argmax())
        cure = "clip the actions" if isinstance(space, spaces.Box) else "renumber the actions"
        raise ValueError(
            f"The action {actions[at].squeeze().tolist()} in pair {at} (counting from 0) is "
            f"outside the environment's action space, {space}; {outside.sum():,} of "
            f"{len(actions):,} are. "
            f"Check the environment and the action column (action=, --action), or {cure}."
        )


def _warn_if_misplaced(demos: Demonstrations, space: Any) -> None:
    """Swapped columns and other units pass every other check, and give a useless policy."""
    if within(space, demos.observations).mean() < 0.5:
        warnings.warn(
            f"Most of these observations lie outside the environment's space, {space}. Check the "
            f"units and the order of {listed(demos.observation_names)}; observation= "
            "(--observation) reorders them.",
            stacklevel=4,
        )
