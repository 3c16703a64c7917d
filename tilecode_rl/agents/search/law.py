"""The laws that are searched: linear at first, and then with memory and tiles where those pay.

Each is a `Model`. Adding to one leaves its actions as they were, since new weights start at 0.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.model.hats import strengths_at
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.masks import choices_of
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.memory import ACTION, CELL, OBSERVATION, Cell, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.table import Table
from tilecode_rl.tiling.axes import UNBOUNDED
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.fit import principal_axes, value_range
from tilecode_rl.tiling.spaces import FlatSpace

# The cells that each depth of memory adds: rates for each observation, and for each action,
# chains of (rate, length). A chain at a rate of 1 holds the last few values exactly.
MEMORIES: list[tuple[list[float], list[tuple[float, int]]]] = [
    ([1.0], [(1.0, 1), (0.05, 1)]),  # Slopes, and integral action that cannot wind up.
    ([0.4, 0.1], [(1.0, 3), (0.15, 2), (0.02, 1)]),  # Noise, and dead time.
    ([0.03], [(1.0, 4), (0.06, 3)]),  # Long dead time.
]
_SLOW = 0.2  # A slower mean starts at a fixed value, so a law can tell that an episode is young.
_MOST_AXES, _TILES = 16, 4
_OUTLIERS, _MARGIN = 0.02, 0.1
_MOST_UNORDERED = 64
MEMORY_PRICE, _OTHER_PRICE = 0.01, 0.004


def can_be_unordered(action_space: Any) -> bool:
    """Whether a score for each choice would differ from one score that is rounded to a level."""
    is_box = isinstance(action_space, spaces.Box)
    return not is_box and 2 < choices_of(action_space)[1].max() <= _MOST_UNORDERED


def constant_law(observation_space: Any, action_space: Any, masks: bool, ordered: bool) -> Model:
    """A linear law with no gains, which gives the middle of each action's range."""
    heads: list[Head] = []
    if isinstance(action_space, spaces.Box):
        lows, highs = FlatSpace(action_space).declared_bounds()
        highs = np.where((action_space.low == action_space.high).ravel(), lows, highs)
        for low, high in zip(lows, highs, strict=True):
            half = (high - low) / 2
            scale, middle = (half, low + half) if half < np.inf else (1.0, np.clip(0, low, high))
            is_whole = action_space.dtype.kind != "f"
            heads.append(Clipped(len(heads), scale, middle, low, high, is_whole))
    else:
        for first, count in zip(*choices_of(action_space), strict=True):
            kind = Nearest if ordered or count <= 2 else Largest
            heads.append(kind(sum(h.n_columns for h in heads), first + np.arange(count)))
    bias = _middles(heads)
    linear = LinearTerm(np.zeros((FlatSpace(observation_space).width, len(bias))), bias)
    return Model(observation_space, action_space, heads, linear=linear, uses_action_masks=masks)


def price(law: Model, simpler: Model) -> float | None:
    """The share of the return that a law must gain, to be worth what it has beyond another."""
    if law.state_size and not simpler.state_size:
        return MEMORY_PRICE
    return _OTHER_PRICE if len(law.parameters) > len(simpler.parameters) else None


def is_law(model: Model, like: Model) -> bool:
    """Whether a file's model has a form that a search builds, for the same task as another."""
    kinds, depth = [type(stage) for stage in model.stages], memory_depth(model)
    return (
        (model.observation_space, model.output_space) == (like.observation_space, like.output_space)
        and model.uses_action_masks == like.uses_action_masks
        and model.linear is not None
        and kinds == [Memory] * bool(depth) + [Mixing] * len(model.tables)
        and model.state_size == _memory_sizes(model)[depth]
        and all(stage.keeps_inputs for stage in model.stages)
        and all(table.kernel == "hat" for table in model.tables)
    )


def reaches(law: Model) -> Floats:
    """For each column, the change that takes an action from its middle to a limit."""
    return np.concatenate([np.full(head.n_columns, _reach(head)) for head in law.heads])


def sum_for(head: Head, action: Floats) -> Floats:
    """The sum at which a head of one column gives this action."""
    if isinstance(head, Clipped):
        return (action - head.offset) / (head.scale or 1.0)
    return action - head.limits[0]


def memory_depth(law: Model) -> int:
    """How many rows of MEMORIES it has."""
    return int((_memory_sizes(law)[1:] <= law.state_size).sum())


def with_memory(law: Model, depth: int, observation: Floats, action: Floats) -> Model:
    """Deepen the memory. New cells start each episode from this typical observation and action."""
    cells: list[Cell] = []
    latest: dict[int, int] = {}  # The end of each action's chain of exact delays.
    for rates, chains in MEMORIES[:depth]:
        for rate in rates:
            starts = observation if rate < _SLOW else np.full(law.width, np.nan)
            cells += [Cell(OBSERVATION, j, rate, start) for j, start in enumerate(starts)]
        for k, start in enumerate(action):
            for rate, length in chains:
                source = (CELL, latest[k]) if rate == 1 and k in latest else (ACTION, k)
                for _ in range(length):
                    cells.append(Cell(*source, rate, start))
                    source = CELL, len(cells) - 1
                if rate == 1:
                    latest[k] = source[1]
    memory, old = Memory.of(cells), law.state_size
    memory = replace(memory, rates=single(memory.rates), starts=single(memory.starts))
    if old:
        memory.starts[:old] = law.stages[0].starts  # type: ignore[attr-defined]
    at, added = [law.width + old] * (len(cells) - old), len(cells) - old
    mixings = [
        Mixing(np.insert(stage.matrix, at, 0.0, axis=0), appended=True)
        for stage in law.stages
        if isinstance(stage, Mixing)
    ]
    tables = [replace(t, sources=t.sources + added * (t.sources >= law.width)) for t in law.tables]
    assert law.linear
    linear = LinearTerm(np.insert(law.linear.weights, at, 0.0, axis=0), law.linear.bias)
    return replace(law, stages=[memory, *mixings], tables=tables, linear=linear)


def with_tiles(law: Model, inputs: Floats) -> tuple[Model, Floats]:
    """Lay hat-shaped tiles along single axes of these inputs. Return the new law and its inputs.

    The axes are the law's own moves, the observations, and their directions of least variance,
    which are errors such as a set point less a reading. Beyond the inputs' range, tiles fade out.
    """
    assert law.linear
    width, moves = law.width, law.linear.weights.copy()
    for k, head in enumerate(law.heads if law.state_size else ()):
        if not isinstance(head, Largest):  # Its sum, less the one that gave the last action.
            moves[2 * width + 2 * k, head.column] -= 1 / getattr(head, "scale", 1.0)
    _, spread, varies, variances, axes = principal_axes(inputs[:, :width])
    errors = np.zeros((len(moves), min(law.n_outputs, len(variances) // 2)))
    errors[:width][varies] = axes[:, : errors.shape[1]] / spread[varies, None]
    mixing = Mixing(single(np.hstack([moves, errors])), appended=True)
    mixed = np.hstack([inputs, inputs @ mixing.matrix])
    influence = np.abs(law.linear.weights[:width]).sum(axis=1) * spread
    wanted = [*range(len(moves), mixed.shape[1])][: _MOST_AXES // 2] + list(np.argsort(-influence))
    low, high = single(value_range(mixed, _OUTLIERS, _MARGIN))
    is_fine = high - low > 1e-6 * np.maximum(np.abs(low), 1e-6)
    sources = [j for j in wanted if is_fine[j] and len(np.unique(mixed[:, j])) > 2][:_MOST_AXES]
    if not sources:
        return law, inputs
    groups = [[axis] for axis in range(len(sources))]
    coder = TileCoder(low[sources], high[sources], n_tilings=2, n_tiles=_TILES, groups=groups)
    table = Table(coder, np.zeros((coder.n_features, law.n_columns)), sources, "hat")
    weights = np.pad(law.linear.weights, ((0, mixing.matrix.shape[1]), (0, 0)))
    linear = LinearTerm(weights, law.linear.bias)
    return replace(law, stages=[*law.stages, mixing], tables=[table], linear=linear), mixed


def softened(law: Model, inputs: Floats, most: float) -> Model:
    """Lower each head's gain until its median sum is within so many reaches of its middle.

    A law that is always far past an action's limits is a trap: no small step changes what it does.
    """
    assert law.linear
    weights = law.parameters.reshape(-1, law.n_columns)
    features = np.column_stack([inputs, np.ones(len(inputs)), tile_strengths(law, inputs)])
    middles = np.zeros_like(weights)
    middles[inputs.shape[1]] = _middles(law.heads)
    sums, factors = features @ (weights - middles) / np.maximum(reaches(law), 0.5), []
    for head in law.heads:
        own = sums[:, head.columns]
        size = np.median(np.ptp(own, axis=1) / 2 if head.n_columns > 1 else np.abs(own))
        is_unbounded = not np.isfinite(head.limits).all()
        factors += [1.0 if is_unbounded or size <= most else most / size] * head.n_columns
    if min(factors) == 1:
        return law
    return law.with_parameters((middles + (weights - middles) * factors).ravel())


def tile_strengths(law: Model, inputs: Floats) -> Floats:
    """(point, tile): what each of the table's rows is multiplied by."""
    return strengths_at(law.tables[0].hats, inputs) if law.tables else inputs[:, :0]


def single(values: Floats) -> Floats:
    """Rounded to float32, so that a header needs half the bytes."""
    return values.clip(-UNBOUNDED, UNBOUNDED).astype(np.float32).astype(np.float64)


def _memory_sizes(law: Model) -> Ints:
    sizes = (len(o) * law.width + sum(n for _, n in a) * law.n_outputs for o, a in MEMORIES)
    return np.cumsum([0, *sizes])


def _middles(heads: Sequence[Head]) -> Floats:
    return np.concatenate([np.full(h.n_columns, _reach(h) * isinstance(h, Nearest)) for h in heads])


def _reach(head: Head) -> float:
    return (len(head.values) - 1) / 2 if isinstance(head, Nearest) else 1.0
