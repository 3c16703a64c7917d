"""What a row's columns mean for an action space, at a cost linear in its dimensions.

Column 0 is the state's value, V. A dimension with a list of choices has an advantage for each:

    Q(s, a) = V(s) + Σ_d A_d(s, a_d)

A continuous dimension, scaled to [-1, 1], has its greedy action μ, and a parabola around that:

    Q(s, a) = V(s) + Σ_d slope_d(s) w_d + curve_d(s) w_d²,   w = squash(a - μ(s))
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._jit import Floats, Ints, inline
from tilecode_rl.policy import Choice, Linear
from tilecode_rl.td.actions import check_action_space, choices_of
from tilecode_rl.td.replay.rows import Rows, row_width
from tilecode_rl.tiling.axes import UNBOUNDED, read_numbers

MAX_COLUMNS = 1024
SLOPE, CURVE, MEAN = range(3)  # A continuous dimension's columns.
LEVELS = 9  # The actions of a continuous dimension whose values are reported.
SHARPNESS = 3.0  # The parabola flattens out for actions farther than 1 / SHARPNESS from μ.


class Columns(NamedTuple):
    """An action space as kernels read it."""

    continuous: bool
    firsts: Ints  # Each dimension's first column, and last the number of columns.
    offsets: Floats  # The environment's action is `offsets + scales * action`,
    scales: Floats
    low: Floats  # which rounding must not take past these.
    high: Floats


class Heads:
    """Maps between an environment's actions and a learner's: choices from 0, or -1 to 1."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.low, self.high = _range_of(space)
        self.continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"
        span = self.high - self.low
        sizes = np.full(len(span), 3.0) if self.continuous else span + 1
        if not 0 < sizes.sum() < MAX_COLUMNS:
            raise ValueError(
                f"The action space {space} needs {sizes.sum():,.0f} columns of weights, and the "
                f"limit is {MAX_COLUMNS - 1:,}. Split it into dimensions, as MultiDiscrete does."
            )
        self.firsts = np.cumsum([1, *sizes]).astype(np.int64)
        self.width = row_width(int(self.firsts[-1]))
        scaling = (self.low + span / 2, span / 2) if self.continuous else (self.low, span * 0 + 1)
        self.columns = Columns(self.continuous, self.firsts, *scaling, self.low, self.high)

    def __len__(self) -> int:
        return len(self.low)

    def to_env(self, actions: Floats) -> NDArray[Any]:
        """Map the learner's actions (..., dimensions) to the environment's."""
        values = np.minimum(self.columns.offsets + self.columns.scales * actions, self.high)
        values = np.maximum(values, self.low).astype(self.space.dtype)
        return values.reshape((*actions.shape[:-1], *self.space.shape))

    def from_env(self, actions: Any, count: int) -> Floats:
        """Map the environment's actions to (count, dimensions). A Box's are clipped."""
        values = read_numbers("The action", actions)
        fits = values.size == count * len(self) and np.isfinite(values).all()
        if fits:
            values = values.reshape(count, -1) - self.columns.offsets
            fits = self.continuous or np.all(values == values.round().clip(0, self.high - self.low))
        if not fits:
            raise ValueError(
                f"The action {actions!r:.80} is not in the action space, {self.space}. "
                "Pass it as the environment takes it."
            )
        scales = np.where(self.columns.scales > 0, self.columns.scales, 1.0)
        return np.clip(values / scales, -1.0, 1.0) if self.continuous else values

    def parts(self, sums: Floats) -> list[Floats]:
        """Each dimension's columns."""
        return np.split(sums[..., : self.firsts[-1]], self.firsts[:-1], axis=-1)[1:]

    def greedy(self, sums: Floats) -> Floats:
        """Map sums of rows (..., width) to the best actions (..., dimensions)."""
        if self.continuous:
            return np.clip(sums[..., self.firsts[:-1] + MEAN], -1.0, 1.0)
        return np.stack([part.argmax(axis=-1) for part in self.parts(sums)], -1).astype(np.float64)

    def best(self, sums: Floats) -> Floats:
        """The greedy action's Q, as the table holds it."""
        advantages = [] if self.continuous else [part.max(axis=-1) for part in self.parts(sums)]
        return sums[..., 0] + sum(advantages)

    def taken(self, sums: Floats, action: Floats) -> Floats:
        """One action's Q in one state."""
        firsts = self.firsts[:-1]
        if not self.continuous:
            return sums[0] + sums[firsts + action.astype(np.int64)].sum()
        w = _squashed(action - self.greedy(sums))
        return sums[0] + sums[firsts + SLOPE] @ w + sums[firsts + CURVE] @ w**2

    def choices(self) -> list[Floats]:
        """For each dimension, the actions whose values are reported."""
        spans = self.high - self.low
        return [np.linspace(-1, 1, LEVELS) if self.continuous else np.arange(n + 1) for n in spans]

    def q_values(self, rows: Floats, greedy: Floats) -> Floats:
        """The Q of each dimension's `choices` in turn, with the other dimensions greedy.

        Given the greedy action this is linear, so `rows` may be sums or one tile's share.
        """
        parts, values = self.parts(rows), []
        if self.continuous:
            for d, (part, choices) in enumerate(zip(parts, self.choices(), strict=True)):
                w = _squashed(choices - greedy[..., d, None])
                values.append(part[..., SLOPE, None] * w + part[..., CURVE, None] * w * w)
            return rows[..., :1] + np.concatenate(values, axis=-1)
        chosen = np.take_along_axis(rows, self.firsts[:-1] + greedy.astype(np.int64), axis=-1)
        values = [part - chosen[..., d, None] for d, part in enumerate(parts)]
        return rows[..., :1] + chosen.sum(axis=-1, keepdims=True) + np.concatenate(values, axis=-1)

    def described(self) -> tuple[Choice | Linear, ...]:
        """The heads of a `TileTable`."""
        _, firsts, offsets, scales, *_ = self.columns
        each = zip(firsts[:-1].tolist(), offsets, scales, self.low, self.high, strict=True)
        return tuple(
            Linear(first + MEAN, scale, offset, low, high)
            if self.continuous
            else Choice(first, np.arange(low, high + 1).astype(np.int64)[:, None])
            for first, offset, scale, low, high in each
        )


def _squashed(distance: Any) -> Any:
    """`SHARPNESS * distance` near 0, and ±1 far from it."""
    w = SHARPNESS * distance
    return w / np.sqrt(1.0 + w * w)


squash = inline(_squashed)


@inline
def clipped(action: float) -> float:
    return min(max(action, -1.0), 1.0)


@inline
def best_column(sums: Rows, allowed: NDArray[np.bool_], first: int, stop: int) -> int:
    """The allowed column with the largest sum. An empty `allowed` allows all."""
    best, largest = first, -np.inf
    for column in range(first, stop):
        if sums[column] > largest and (len(allowed) == 0 or allowed[column]):
            best, largest = column, sums[column]
    return best


def _range_of(space: Any) -> tuple[Floats, Floats]:
    check_action_space(space)
    if isinstance(space, gym.spaces.Box):
        low, high = space.low, space.high
    else:
        low, counts = choices_of(space)
        high = low + counts - 1
    low, high = (np.array(side, np.float64).ravel() for side in (low, high))
    if np.any(high - low >= UNBOUNDED):
        raise ValueError(
            f"The action space {space} is unbounded, so there is no range to search. Give the Box "
            "the actuator's finite low and high."
        )
    return low, high
