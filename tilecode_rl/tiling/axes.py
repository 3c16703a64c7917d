"""From a coder's options to its axes: what is tiled, over what range, in which groups."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats

MAX_DIMENSIONS = 1024
MAX_TILES = 2**24
UNBOUNDED = 1e30  # Environments write "no bound" as float32's largest value, or near it.


@dataclass(frozen=True)
class Axis:
    """One tiled dimension. An angle is one axis, read from two positions of the point."""

    source: int
    low: float
    high: float
    n_tiles: int = 0  # 0 until it is chosen
    sine: int | None = None
    periodic: bool = False
    discrete: bool = False
    edges: tuple[float, ...] | None = None

    @property
    def positions(self) -> tuple[int, ...]:
        return (self.source,) if self.sine is None else (self.source, self.sine)

    @property
    def cuts(self) -> tuple[float, ...]:
        """The edges of its `n_tiles` tiles, each as large a part of `edges`. Empty if even."""
        if self.edges is None or len(self.edges) == self.n_tiles + 1:
            return self.edges or ()
        steps = np.linspace(0, len(self.edges) - 1, self.n_tiles + 1)
        return tuple(np.interp(steps, np.arange(len(self.edges)), self.edges).tolist())


def read_numbers(name: str, values: Any) -> Floats:
    """Copy a user's numbers into a float64 array."""
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers only, in equal rows ({error}).") from error


def read_bounds(low: Any, high: Any) -> tuple[Floats, Floats]:
    """Return both bounds as flat arrays of one length. A lone number serves every dimension."""
    low, high = read_numbers("low", low), read_numbers("high", high)
    if low.ndim and high.ndim and low.size != high.size:
        raise ValueError(
            f"low has {low.size} numbers and high has {high.size}. Give one each per dimension."
        )
    low, high = np.broadcast_arrays(low.ravel(), high.ravel())
    if not 1 <= low.size <= MAX_DIMENSIONS:
        raise ValueError(
            f"A coder takes 1 to {MAX_DIMENSIONS:,} dimensions, not {low.size:,}. "
            "Give low and high for the few numbers that describe the state."
        )
    return low.copy(), high.copy()


def read_axes(
    low: Floats, high: Floats, *, wrap: Any, angles: Any, discrete: Any, edges: Any
) -> list[Axis]:
    """Build the axes, in the order of their positions."""
    width = len(low)
    wrap, discrete = (
        read_positions("wrap", wrap, width),
        read_positions("discrete", discrete, width),
    )
    pairs = [read_positions("angles", pair, width) for pair in _lists("angles", angles)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"angles must hold (cosine, sine) pairs such as [(0, 1)], not {angles}.")
    named = [*wrap, *discrete, *(position for pair in pairs for position in pair)]
    if len(set(named)) < len(named):
        raise ValueError(
            f"dimension {max(named, key=named.count)} is named twice among wrap, angles and "
            "discrete. Give each dimension one role; an angle already wraps."
        )
    axes = [Axis(cos, -math.pi, math.pi, sine=sin, periodic=True) for cos, sin in pairs]
    for j in set(range(width)).difference(*pairs):
        axis = Axis(j, float(low[j]), float(high[j]), periodic=j in wrap, discrete=j in discrete)
        axes.append(_checked(axis))
    axes.sort(key=lambda axis: axis.source)
    if edges is not None and not isinstance(edges, Mapping):
        raise ValueError("edges must map dimensions to tile edges, as in {0: [0, 0.1, 0.5, 1]}.")
    for key, cuts in (edges or {}).items():
        position = int(key) if isinstance(key, str) and key.isdecimal() else key  # JSON's keys
        (j,) = _axes_at(axes, read_positions("edges", [position], width))
        axes[j] = _with_edges(axes[j], read_numbers("edges", cuts))
    return axes


def read_groups(groups: Any, axes: Sequence[Axis], width: int) -> list[tuple[int, ...]]:
    """Turn groups of positions into groups of axis numbers."""
    if groups is None:
        return [tuple(range(len(axes)))]
    found = [_axes_at(axes, read_positions("groups", g, width)) for g in _lists("groups", groups)]
    if not found or not all(found):
        raise ValueError("groups holds an empty group. Name dimensions, as in [(0, 1), (2, 3)].")
    return found


def with_tile_counts(axes: Sequence[Axis], n_tiles: Any, width: int) -> list[Axis]:
    """Give each axis its tiles. Discrete and uneven axes have their own count already."""
    counts = list(n_tiles) if np.ndim(n_tiles) else [n_tiles] * len(axes)
    if len(counts) == width:
        counts = [counts[axis.source] for axis in axes]
    if len(counts) != len(axes):
        raise ValueError(
            f"n_tiles has {len(counts)} numbers for {width} dimensions. "
            "Give one number, or one per dimension."
        )
    return [
        replace(axis, n_tiles=axis.n_tiles or whole_number("n_tiles", count, 1, MAX_TILES))
        for axis, count in zip(axes, counts, strict=True)
    ]


def with_group_counts(
    axes: Sequence[Axis], groups: Sequence[tuple[int, ...]], n_tiles: Any, width: int
) -> tuple[list[Axis], list[tuple[int, ...]]]:
    """Give each group its own tiles: a dimension becomes one axis for each count that it has.

    The first axes stay one to a dimension, in order, so that one in no group is still checked.
    """
    if np.shape(n_tiles) != (len(groups), width):
        raise ValueError(
            f"n_tiles has shape {np.shape(n_tiles)}. Give one number, one per dimension, or a row "
            f"per group and a column per dimension, {(len(groups), width)}."
        )
    counts = [
        [
            (j, axes[j].n_tiles)
            if axes[j].discrete
            else (j, whole_number("n_tiles", row[axes[j].source], 1, MAX_TILES))
            for j in group
        ]
        for group, row in zip(groups, n_tiles, strict=True)
    ]
    used = sorted(set().union(*counts))
    first = {j: axis.n_tiles or 1 for j, axis in enumerate(axes)} | dict(reversed(used))
    numbers = {pair: k for k, pair in enumerate(dict.fromkeys([*first.items(), *used]))}
    repeated = [replace(axes[j], n_tiles=count) for j, count in numbers]
    return repeated, [tuple(numbers[pair] for pair in group) for group in counts]


def _checked(axis: Axis) -> Axis:
    j, low, high = axis.source, axis.low, axis.high
    if math.isnan(low) or math.isnan(high):
        raise ValueError(f"dimension {j} has a NaN bound ({low}, {high}). Pass finite bounds.")
    if max(abs(low), abs(high)) >= UNBOUNDED:
        raise ValueError(
            f"dimension {j} of the observation is unbounded ({low:g}, {high:g}), so it cannot be "
            "tiled.\nPass low= and high= with the range that matters; values outside it are "
            "clipped. estimate_bounds(env) measures that range."
        )
    if low > high or (low == high and not axis.discrete):
        raise ValueError(
            f"dimension {j} has {'reversed' if low > high else 'equal'} bounds: low is {low:g} "
            f"and high is {high:g}. Pass a low that is below high."
        )
    if not axis.discrete:
        return axis
    if not (low.is_integer() and high.is_integer() and high - low < MAX_TILES):
        raise ValueError(
            f"dimension {j} is discrete, so its bounds ({low:g}, {high:g}) must be whole numbers "
            f"less than {MAX_TILES:,} apart. Change them, or leave it out of discrete."
        )
    return replace(axis, n_tiles=int(high - low) + 1)


def _with_edges(axis: Axis, cuts: Floats) -> Axis:
    if axis.discrete:
        raise ValueError(f"dimension {axis.source} is discrete, so it takes no edges. Drop them.")
    # A float32 bound differs a little from the decimal that a user types for it.
    below, above = np.minimum(1e-7 * np.abs([axis.low, axis.high]), 1e-4 * (axis.high - axis.low))
    ordered = cuts.ndim == 1 and np.all(np.diff(cuts) > 0)
    if not (ordered and np.all((cuts >= axis.low - below) & (cuts <= axis.high + above))):
        raise ValueError(
            f"The edges of dimension {axis.source} must increase, within its bounds "
            f"({axis.low:g}, {axis.high:g}). Sort them, or widen low and high."
        )
    inner = cuts.tolist()
    if inner and inner[0] <= axis.low + below:
        inner.pop(0)
    if inner and inner[-1] >= axis.high - above:
        inner.pop()
    inner = [cut for cut in inner if axis.low < cut < axis.high]
    return replace(axis, edges=(axis.low, *inner, axis.high), n_tiles=len(inner) + 1)


def _lists(name: str, values: Any) -> list[Any]:
    if not isinstance(values, Iterable) or not all(map(np.ndim, rows := list(values))):
        raise ValueError(f"{name} must be a list of tuples such as [(0, 1)], not {values!r}.")
    return rows


def read_positions(name: str, values: Any, width: int) -> list[int]:
    """Check the dimensions that an option names."""
    values = values if isinstance(values, Iterable) else [values]
    return [whole_number(f"A dimension in {name}", value, 0, width - 1) for value in values]


def _axes_at(axes: Sequence[Axis], positions: Sequence[int]) -> tuple[int, ...]:
    owners = {position: j for j, axis in enumerate(axes) for position in axis.positions}
    return tuple(dict.fromkeys(owners[position] for position in positions))
