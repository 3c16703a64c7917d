"""An agent's actions: how they are numbered, masked and handed to the environment."""

import itertools
import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Ints
from tilecode_rl.model.masks import NOTHING_ALLOWED, choices_of, mask_size_of, read_mask
from tilecode_rl.tiling.axes import UNBOUNDED, read_numbers

MAX_ACTIONS = 65_536
_SEVERAL = spaces.MultiDiscrete | spaces.MultiBinary


class Actions:
    """`rows` are what kernels and simulators see: an action each, flat, in float64."""

    def __init__(self, space: Any, values: NDArray[Any], *, is_listed: bool) -> None:
        self.space, self.values, self._is_listed = space, values, is_listed
        self.rows = values.reshape(len(values), -1).astype(np.float64)
        is_plain = is_listed and isinstance(space, spaces.Discrete)
        self.plain: list[int] | None = values.tolist() if is_plain else None

    @classmethod
    def listed(cls, space: Any, settings: dict[str, Any]) -> Self:
        """A finite set, which is written back to `settings["actions"]` unless it is the space."""
        values = action_set(space, settings.get("actions"))
        if settings.get("actions") is not None or isinstance(space, spaces.Box):
            settings["actions"] = values.tolist()
        return cls(space, values, is_listed=True)

    @classmethod
    def written(cls, space: Any) -> Self:
        """One row, for a policy that writes its actions."""
        check_action_space(space)
        return cls(space, np.zeros((1, *space.shape), space.dtype), is_listed=False)

    @property
    def mask_size(self) -> int:
        """The length of a mask: as in sb3-contrib, each dimension's choices in turn."""
        return mask_size_of(self.space)

    @cached_property
    def mask_layout(self) -> tuple[Ints, Ints]:
        """A `Mask`'s entries and firsts. A written action has a part for each dimension."""
        first, counts = choices_of(self.space)
        if not self._is_listed:
            return np.arange(counts.sum()).reshape(-1, 1), np.cumsum([0, *counts])
        entries = self.rows.astype(np.int64) - first + np.cumsum(counts) - counts
        return entries, np.array([0, len(entries)])

    def allowed(self, mask: Any, batch: tuple[int, ...]) -> NDArray[np.bool_]:
        """Which choices a mask allows, (..., choice), for observations of this batch."""
        entries, firsts = self.mask_layout
        allowed = read_mask(mask, self.mask_size)[..., entries].all(axis=-1)
        if allowed.size == len(entries):
            allowed = allowed.ravel()
        elif allowed.shape[:-1] != batch:
            raise ValueError("There must be one action mask, or one for each observation.")
        if not np.logical_or.reduceat(allowed, firsts[:-1], axis=-1).all():
            raise ValueError(NOTHING_ALLOWED)
        return np.asarray(allowed)

    def to_env(self, number: int) -> Any:
        """An environment may edit an array that it is given, so it gets a new one."""
        if self.plain:
            return self.plain[number]
        if self._is_listed:
            return self.values[number].copy()
        row = self.rows[number]
        if isinstance(self.space, spaces.Discrete):
            return int(row[0])
        return row.astype(self.space.dtype).reshape(self.space.shape)

    def number(self, action: Any) -> int:
        """Which listed action this is."""
        if isinstance(action, int | np.integer) and (action,) in self._numbers:
            return self._numbers[action,]
        values = read_numbers("The action", action).ravel()
        if self.values.dtype.kind == "f":
            values = values.astype(self.values.dtype)
        if (number := self._numbers.get(tuple(values.tolist()))) is None:
            raise ValueError(
                f"The action {action!r:.80} is not one of this agent's, "
                f"{self.values.tolist()!s:.200}. Pass one of agent.actions."
            )
        return number

    @cached_property
    def _numbers(self) -> dict[tuple[Any, ...], int]:
        return {tuple(row): number for number, row in enumerate(self.rows.tolist())}


def check_action_space(space: Any) -> None:
    if not isinstance(space, spaces.Discrete | spaces.Box | _SEVERAL):
        raise ValueError(
            f"An action space of type {type(space).__name__} is not supported. Use Discrete, "
            "MultiDiscrete, MultiBinary or Box; a gymnasium.ActionWrapper can number other actions."
        )


def action_set(space: Any, actions: Any) -> NDArray[Any]:
    """The action that each column of weights stands for, (n_actions, *space.shape)."""
    check_action_space(space)
    if not isinstance(space, spaces.Box):
        if actions is None:
            first, counts = choices_of(space)
            _check_count(math.prod(counts.tolist()))
            every = np.array(list(itertools.product(*map(range, counts)))) + first
            return every.astype(space.dtype).reshape(-1, *space.shape)
        if np.ndim(actions) == 0:
            raise ValueError(f"The actions are already {space}. Drop actions, or list a subset.")
    elif actions is None or np.isscalar(actions):
        return _evenly_spaced(space, actions)
    return _listed(space, read_numbers("actions", actions))


def _evenly_spaced(space: spaces.Box, count: Any) -> NDArray[Any]:
    low, high = space.low.ravel(), space.high.ravel()
    if not (space.is_bounded() and np.abs([low, high], dtype=float).max() < UNBOUNDED):
        raise ValueError(f"The action space {space} is unbounded. List the values in actions=.")
    default = 5 if low.size == 1 else 3
    count = whole_number("actions, as a count,", default if count is None else count, 2)
    _check_count(count**low.size)
    levels = np.linspace(low, high, count).astype(space.dtype).T
    return np.array(list(itertools.product(*map(np.unique, levels)))).reshape(-1, *space.shape)


def _listed(space: Any, values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim == 1 and math.prod(space.shape) == 1:
        values = values.reshape(-1, *space.shape)
    if values.shape[1:] != space.shape or not len(values):
        raise ValueError(
            f"actions has shape {values.shape}. List one or more actions of shape {space.shape}."
        )
    _check_count(len(values))
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = values.astype(space.dtype)
    for value, action in zip(values, rounded, strict=True):
        if action not in space or not (np.isfinite(value).all() and np.allclose(value, action)):
            raise ValueError(f"actions holds {value}, which is outside {space}. Leave it out.")
    return rounded


def _check_count(count: int) -> None:
    if count > MAX_ACTIONS:
        raise ValueError(
            f"There would be more than {MAX_ACTIONS:,} actions, each with weights of its own. "
            "List the few that matter in actions=."
        )
