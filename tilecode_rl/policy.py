"""What scoring, pictures, recording and export ask of a model."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.coder import TileCoder


@runtime_checkable
class Policy(Protocol):
    """Whatever acts: our agents and clones, and Stable-Baselines3's models."""

    @property
    def observation_space(self) -> gym.Space[Any]: ...

    @property
    def action_space(self) -> gym.Space[Any]: ...

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]: ...


@runtime_checkable
class ActionValues(Protocol):
    """A model with a value for each action."""

    def q_values(self, obs: Any) -> Floats: ...


@runtime_checkable
class StateValues(Protocol):
    """A model with a value for each state. An agent's is that of acting as it does."""

    def value(self, obs: Any) -> Any: ...


class Choice(NamedTuple):
    """A head that takes the largest of some columns, and of equal ones the first."""

    first: int  # The first of its columns.
    values: NDArray[Any]  # (column, number): the part of the action that each column stands for


class Linear(NamedTuple):
    """A head that gives one number: `clip(offset + scale * column, low, high)`.

    If `gated`, the next two columns are what `low` and `high` would gain over that number. The one
    that gains more, and more than 0, is given in its place. Of equals, that is `low`.
    """

    column: int
    scale: float = 1.0
    offset: float = 0.0
    low: float = -np.inf
    high: float = np.inf
    gated: bool = False


def gate(number: Any, gains: Any, low: Any, high: Any) -> Floats:
    """Choose between a number and its limits, by the limits' gains (..., 2)."""
    limit = np.where(gains[..., 0] >= gains[..., 1], low, high)
    return np.where(gains.max(axis=-1) > 0, limit, number)


class TileTable(NamedTuple):
    """A TD model as data. Sum the active tiles' rows, and join what the heads make of the sums.

    The result is the flat greedy action, in the environment's units, or a predictor's value.
    """

    coder: TileCoder
    weights: NDArray[np.floating[Any]]  # (n_features, columns)
    heads: tuple[Choice | Linear, ...]
    visited: NDArray[np.bool_]  # (n_features,): the tiles that training has met
    matrix: Floats | None = None  # If given, the coder tiles `observation @ matrix`.

    def outputs(self, points: Floats) -> Floats:
        """Map flat observations (..., d) to flat outputs (..., numbers)."""
        inputs = points if self.matrix is None else points @ self.matrix
        sums = self.weights[self.coder.indices(inputs)].sum(axis=-2, dtype=np.float64)
        return np.concatenate([_read_head(head, sums) for head in self.heads], axis=-1)


@runtime_checkable
class Tabulated(Protocol):
    """A model that a `TileTable` describes."""

    def tile_table(self) -> TileTable: ...


def _read_head(head: Choice | Linear, sums: Floats) -> Floats:
    if isinstance(head, Choice):
        best = sums[..., head.first : head.first + len(head.values)].argmax(axis=-1)
        return head.values[best].astype(np.float64)
    number = np.clip(head.offset + head.scale * sums[..., head.column], head.low, head.high)
    if head.gated:
        number = gate(number, sums[..., head.column + 1 : head.column + 3], head.low, head.high)
    return number[..., None]
