"""Tiles that follow the policy: fitted to what it has lately seen, and handed what it has learned.

A first thousand steps pass on a single tile. The tiles are then fitted, and fitted again each time
the steps have doubled. Those counts are fixed, so no result depends on how `learn` is split.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl._numba.lanes import LANES, load, rolled, store, vector_view
from tilecode_rl.agents.draws import random_below
from tilecode_rl.agents.learner import UNLIMITED, Learner
from tilecode_rl.cmac import new_table, values_of
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.defaults import FITTED_HASH_SIZE
from tilecode_rl.tiling.fitting import fitted_options
from tilecode_rl.tiling.layout import MAX_ACTIVE, MAX_FEATURES
from tilecode_rl.tiling.spaces import FlatSpace

if TYPE_CHECKING:
    from tilecode_rl.agents.engine import Engine
    from tilecode_rl.agents.saving import Reader, Writer

FIRST_FIT, LAST_FIT, _GROWTH = 1000, 1_024_000, 2
_MOST_POINTS, _MOST_NUMBERS = 8192, 2**22
_MOST_WEIGHTS = 2**24
_PASSES = 4
_NARROW, _FINER = 4, 1.8  # Tilings of this few dimensions can afford tiles this much finer.

_PLAN = np.dtype(
    [
        ("next_fit", "i8"),  # A count of steps, or 0 for never.
        ("n_seen", "i8"),
        ("n_tilings", "i8"),  # 0 for a coder that is not fitted.
        ("hash_size", "i8"),
    ]
)


class Sample(NamedTuple):
    """Observations for the next fit, most of them from the newer half of the steps."""

    plan: NDArray[Any]  # one _PLAN record
    points: Floats  # (point, dimension). The last row is the latest observation.

    def store(self, out: "Writer") -> None:
        out.record(self.plan)
        out.array("points", np.nan_to_num(self.points[self._filled()]))

    def restored(self, saved: "Reader") -> "Sample":
        saved.record(self.plan)
        rows = self._filled()
        self.points[rows] = saved.floats("points", (len(rows), self.points.shape[1]))
        return self

    def _filled(self) -> Ints:
        count = min(self.plan[0]["n_seen"], len(self.points) - 1)
        return np.arange(-1, count if self.plan[0]["next_fit"] else -1)


def new_sample(engine: "Engine") -> Sample:
    size = min(_MOST_POINTS, _MOST_NUMBERS // max(engine.width, engine.tables.n_outputs))
    return Sample(np.zeros(1, _PLAN), np.zeros((size + 1, engine.width)))


def first_coder(flat: FlatSpace, n_tilings: int | None, hash_size: int | None) -> TileCoder:
    """A single tile. Whole numbers have nothing to be measured, so they get their tiles at once."""
    if len(flat.discrete) == flat.width:
        lowest = flat.declared_bounds()[0][None]
        return _fitted(lowest, flat, *_sizes(flat, 1, n_tilings, hash_size), seed=0)
    far = np.full(flat.width, 1e29)
    return TileCoder(-far, far, n_tilings=1, n_tiles=1, hash_size=1)


def plan_fits(
    engine: "Engine", flat: FlatSpace, n_tilings: int | None, hash_size: int | None
) -> None:
    """Have a new engine, on the `first_coder`, fit its tiles as it learns."""
    first = 0 if len(flat.discrete) == flat.width else FIRST_FIT
    sizes = _sizes(flat, engine.tables.n_outputs, n_tilings, hash_size)
    engine.learner.state.sample.plan[0] = first, 0, *sizes


def refit(engine: "Engine", learner: Learner, flat: FlatSpace) -> Learner:
    """The learner on new tiles, whose weights give the sample's points the outputs they had."""
    sample = learner.state.sample
    _, n_seen, n_tilings, hash_size = sample.plan[0].item()
    rng = np.random.default_rng([engine.settings["seed"], engine.steps])
    points = rng.permutation(sample.points[:-1][:n_seen])
    outputs = engine.tables.values(points)
    coder = _fitted(points, flat, n_tilings, hash_size, engine.settings["seed"])
    width = outputs.shape[1]
    weights, starts = new_table(coder, width), coder.indices(points) * width
    _imitate(weights, starts, outputs, vector_view(width, np.float64))
    learner = engine.retiled(coder, learner, sample.points[-1])  # Last, in case of Ctrl-C.
    learner.weights[:] = weights
    learner.visited[starts] = True
    sample.plan["next_fit"] = engine.steps * _GROWTH if engine.steps < LAST_FIT else 0
    return learner


@inline
def steps_left(sample: Sample, counters: Any) -> int:
    """Until the next fit."""
    next_fit = sample.plan[0].next_fit
    return max(next_fit - counters.steps, 0) if next_fit else UNLIMITED


@inline
def note(sample: Sample, counters: Any, point: Floats) -> None:
    """Keep an observation, perhaps in place of an older one."""
    plan, size = sample.plan[0], len(sample.points) - 1
    if plan.next_fit:
        slot = plan.n_seen
        if slot >= size:
            slot = min(random_below(counters, max(size, plan.n_seen // 3)), size)
        for j in range(len(point)):
            sample.points[slot, j] = sample.points[size, j] = point[j]
        plan.n_seen += 1


@inline
def share_row(weights: Floats, tiles: Ints, errors: Floats, alpha: float) -> None:
    """Albus's update of every column at once. It overwrites `errors`, a `vector_view`."""
    step, width = alpha / len(tiles), len(errors)
    for j in range(width + -width % LANES):  # The last vector must add nothing to the next row.
        errors[j] = step * errors[j] if j < width else 0.0
    first = 0
    while first < width:
        change = load(errors, first)
        for t in range(len(tiles)):
            store(weights, tiles[t] + first, load(weights, tiles[t] + first) + change)
        first = rolled(first + LANES)


@kernel
def _imitate(weights: Floats, tiles: Ints, outputs: Floats, row: Floats) -> None:
    for done in range(_PASSES):
        for point in range(len(tiles)):
            values_of(weights, tiles[point], row)
            for j in range(len(row)):
                row[j] = outputs[point, j] - row[j]
            share_row(weights, tiles[point], row, 1.0 / (1 + done))


def _sizes(
    flat: FlatSpace, n_outputs: int, n_tilings: int | None, hash_size: int | None
) -> tuple[int, int]:
    """The number of tilings and of rows, unless the user chose them."""
    if n_tilings is None:
        n_tilings = 64 if flat.width <= 16 else 128
    n_tilings = whole_number("n_tilings", n_tilings, 1, MAX_ACTIVE)
    if hash_size is None:
        hash_size = max(min(FITTED_HASH_SIZE, _MOST_WEIGHTS // n_outputs), n_tilings)
    return n_tilings, whole_number("hash_size", hash_size, n_tilings, MAX_FEATURES)


def _fitted(
    points: Floats, flat: FlatSpace, n_tilings: int, hash_size: int, seed: int
) -> TileCoder:
    options = fitted_options(points, flat, n_tilings, seed)
    if max(map(len, options["groups"])) <= _NARROW:
        options["n_tiles"] = (options["n_tiles"] * _FINER).astype(np.int64)
    return TileCoder(**options, hash_size=hash_size)
