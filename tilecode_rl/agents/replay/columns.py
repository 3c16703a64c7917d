"""What a row's columns mean for an action space, at a cost linear in its dimensions.

Column 0 is the state's value, V. A dimension with a list of choices has an advantage for each:

    Q(s, a) = V(s) + Σ_d A_d(s, a_d)

A sum misses choices that pay only together. So where a space has few combinations of choices, they
are learned as the choices of one dimension.

A continuous dimension, scaled to [-1, 1], has an action μ, and a parabola around that. Its two
limits have advantages of their own, so that the policy can jump where μ could only creep:

    A_d(s, a) = low(s) at -1,  high(s) at 1,  else slope(s) w + curve(s) w²,   w = squash(a - μ(s))

Its greedy action is the best of μ and the two limits.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints, in_python, inline
from tilecode_rl._numba.rows import Rows, row_width
from tilecode_rl.agents.actions import check_action_space
from tilecode_rl.model.heads.gated import Gated
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.masks import choices_of
from tilecode_rl.tiling.axes import UNBOUNDED, read_numbers

MAX_COLUMNS = 1024
MAX_COMBINATIONS = 128
SLOPE, CURVE, MEAN, LOW, HIGH, SPAN = range(6)  # A continuous dimension's columns, and their count.
LEVELS = 9  # The actions of a continuous dimension whose values are reported.
SHARPNESS = 3.0  # The parabola flattens out for actions farther than 1 / SHARPNESS from μ.


class Scaling(NamedTuple):
    """An action space as kernels read it."""

    continuous: bool
    firsts: Ints  # Each dimension's first column, and last the number of columns.
    offsets: Floats  # The environment's action is `offsets + scales * action`,
    scales: Floats
    low: Floats  # which rounding must not take past these.
    high: Floats
    combinations: Ints  # (combination, dimension). Empty if each dimension is chosen apart.
    likeness: Floats  # (combination, combination): the share of one's error that another learns.


class Columns:
    """Maps between an environment's actions and a learner's: choices from 0, or -1 to 1."""

    def __init__(self, space: Any, combines: bool = True) -> None:
        self.space = space
        self.low, self.high = _range_of(space)
        self.continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"
        span = self.high - self.low
        sizes = np.full(len(span), float(SPAN)) if self.continuous else span + 1
        self.combinations = np.zeros((0, len(span)), np.int64)
        is_small = len(span) > 1 and np.log(sizes).sum() < np.log(MAX_COMBINATIONS + 0.5)
        self.combined = bool(combines and is_small and not self.continuous)
        if self.combined:
            self.combinations = np.array(list(itertools.product(*map(range, sizes.astype(int)))))
            sizes = np.array([len(self.combinations)])
        if not 0 < sizes.sum() < MAX_COLUMNS:
            raise ValueError(
                f"The action space {space} needs {sizes.sum():,.0f} columns of weights, and the "
                f"limit is {MAX_COLUMNS - 1:,}. Split it into dimensions, as MultiDiscrete does."
            )
        self.firsts = np.cumsum([1, *sizes]).astype(np.int64)
        self.width = row_width(int(self.firsts[-1]))
        scaling = (self.low + span / 2, span / 2) if self.continuous else (self.low, span * 0 + 1)
        shared = (self.combinations[:, None] == self.combinations).mean(axis=2)
        joint = self.combinations, (shared + 3 * np.eye(len(shared))) / 4
        self.scaling = Scaling(self.continuous, self.firsts, *scaling, self.low, self.high, *joint)
        self.n_dimensions = len(sizes)

    def heads(self) -> list[Head]:
        """Those of the model, which give the greedy action."""
        if self.combined:
            return [Largest(1, self.low + self.combinations)]
        _, firsts, offsets, scales, *_ = self.scaling
        each = zip(firsts[:-1].tolist(), offsets, scales, self.low, self.high, strict=True)
        return [
            Gated(first + MEAN, scale, offset, low, high)
            if self.continuous
            else Largest(first, np.arange(low, high + 1))
            for first, offset, scale, low, high in each
        ]

    def from_env(self, actions: Any, count: int) -> Floats:
        """Map the environment's actions to (count, dimensions). A Box's are clipped."""
        values = read_numbers("The action", actions)
        fits: Any = values.size == count * len(self.low) and np.isfinite(values).all()
        if fits:
            given = values.reshape(count, -1)
            values = given - self.scaling.offsets
            fits = self.continuous or np.all(values == values.round().clip(0, self.high - self.low))
        if not fits:
            raise ValueError(
                f"The action {actions!r:.80} is not in the action space, {self.space}. "
                "Pass it as the environment takes it."
            )
        if not self.continuous:
            return self._numbered(values)[:, None] * 1.0 if self.combined else values
        scaled = values / np.where(self.scaling.scales > 0, self.scaling.scales, 1.0)
        return np.select([given <= self.low, given >= self.high], [-1.0, 1.0], scaled)

    def allowed(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """From a flag for each dimension's choices in turn, to one for each advantage."""
        if not self.combined:
            return flags
        counts = self.combinations[-1] + 1
        return np.asarray(flags[..., self.combinations + np.cumsum(counts) - counts].all(axis=-1))

    def parts(self, sums: Any) -> list[Floats]:
        """Each dimension's columns."""
        return np.split(sums[..., : self.firsts[-1]], self.firsts[:-1], axis=-1)[1:]

    def best(self, sums: Rows | Floats) -> Floats:
        """The greedy action's Q, as a log value."""
        return sums[..., 0] + self._gains(sums).sum(axis=-1)

    def stretch_gaps(self, sums: Rows, stretched: Callable[[Any], Floats]) -> None:
        """Rewrite each advantage. A choice's gap is to the best one, and a Box's is to μ."""
        for part in self.parts(sums):
            lead = 0.0 if self.continuous else part.max(axis=1)
            new_lead = stretched(lead)
            for column in (SLOPE, CURVE, LOW, HIGH) if self.continuous else range(part.shape[1]):
                part[:, column] = new_lead + stretched(part[:, column] - lead)

    def taken(self, sums: Floats, action: Floats, jumps: bool = True) -> Floats:
        """One action's Q in one state. Unless the policy `jumps`, a limit lies on the parabola."""
        if not self.continuous:
            return sums[0] + sums[self.firsts[:-1] + action.astype(np.int64)].sum()
        columns = self._by_dimension(sums)
        return sums[0] + (columns * _features(action, columns[:, MEAN], jumps)).sum()

    def outputs(self, sums: Rows) -> Floats | None:
        """What changes smoothly with a Box's state: the value, and then each μ."""
        if not self.continuous:
            return None
        return np.column_stack([self.best(sums), self._by_dimension(sums)[..., MEAN]])

    def choices(self) -> list[Floats]:
        """For each dimension, the actions whose values are reported."""
        spans = self.high - self.low
        return [np.linspace(-1, 1, LEVELS) if self.continuous else np.arange(n + 1) for n in spans]

    def q_values(self, rows: Floats, sums: Floats, jumps: bool = True) -> Floats:
        """The Q of each dimension's `choices` in turn, with the others greedy for `sums`.

        Given those this is linear, so `rows` may be the same sums, or one tile's share of them.
        """
        if self.combined:
            greedy = self.combinations[self.parts(sums)[0].argmax(axis=-1), None]
            dimensions = np.arange(len(self.low))
            varied = [
                np.where(dimensions == d, choices[:, None], greedy)
                for d, choices in enumerate(self.choices())
            ]
            columns = 1 + self._numbered(np.concatenate(varied, axis=-2))
            return rows[..., :1] + np.take_along_axis(rows, columns, axis=-1)
        if self.continuous:
            own, whole = self._by_dimension(rows), self._by_dimension(sums)
            chosen = np.where(whole[..., LOW] >= whole[..., HIGH], own[..., LOW], own[..., HIGH])
            chosen *= self._gains(sums) > 0
            features = _features(self.choices()[0], whole[..., MEAN, None], jumps)
            parts = list(np.moveaxis((own[..., None, :] * features).sum(axis=-1), -2, 0))
        else:
            greedy, parts = np.stack([p.argmax(-1) for p in self.parts(sums)], -1), self.parts(rows)
            chosen = np.take_along_axis(rows, self.firsts[:-1] + greedy, axis=-1)
        values = [part - chosen[..., d, None] for d, part in enumerate(parts)]
        return rows[..., :1] + chosen.sum(axis=-1, keepdims=True) + np.concatenate(values, axis=-1)

    def _numbered(self, choices: Any) -> Any:
        """Which of `combinations` these choices (..., dimension) are."""
        each = tuple(np.moveaxis(choices.astype(np.int64), -1, 0))
        return np.ravel_multi_index(each, self.combinations[-1] + 1)

    def _by_dimension(self, sums: Any) -> Floats:
        """A Box's columns, (..., dimensions, SPAN)."""
        return np.reshape(
            sums[..., 1 : self.firsts[-1]], (*sums.shape[:-1], self.n_dimensions, SPAN)
        )

    def _gains(self, sums: Any) -> Floats:
        """The advantage of each dimension's greedy action."""
        if self.continuous:
            return self._by_dimension(sums)[..., LOW:].max(axis=-1, initial=0.0)
        return np.stack([part.max(axis=-1) for part in self.parts(sums)], axis=-1)


def _features(action: Floats, mean: Floats, jumps: bool) -> Floats:
    """What each of a continuous dimension's columns counts for in this action's advantage."""
    low, high = (action <= -1) & jumps, (action >= 1) & jumps
    w = in_python(squash)(action - mean.clip(-1.0, 1.0)) * ~(low | high)
    return np.stack(np.broadcast_arrays(w, w * w, 0.0, low, high), axis=-1)


@inline
def squash(distance: Any) -> Any:
    """`SHARPNESS * distance` near 0, and ±1 far from it."""
    w = SHARPNESS * distance
    return w / np.sqrt(1.0 + w * w)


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
