"""Tiles that follow the policy: fitted to what it has lately seen, and handed what it has learned.

A first thousand steps pass on a single tile. The tiles are then fitted, and fitted again each time
the steps have doubled. Those counts are fixed, so no result depends on how `learn` is split.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl.agents.engine.draws import random_below
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables, single_tile
from tilecode_rl.agents.history import UNLIMITED
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.defaults import FITTED_HASH_SIZE
from tilecode_rl.tiling.fit import fitted_options
from tilecode_rl.tiling.layout import MAX_ACTIVE, MAX_FEATURES
from tilecode_rl.tiling.spaces import FlatSpace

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

    def store(self, out: SectionWriter) -> None:
        out.record(self.plan)
        out.array("points", np.nan_to_num(self.points[self._filled()]))

    def restored(self, saved: SectionReader) -> "Sample":
        saved.record(self.plan)
        rows = self._filled()
        self.points[rows] = saved.floats("points", (len(rows), self.points.shape[1]))
        return self

    def _filled(self) -> Ints:
        count = min(self.plan[0]["n_seen"], len(self.points) - 1)
        return np.arange(-1, count if self.plan[0]["next_fit"] else -1)


def new_sample(width: int, n_outputs: int) -> Sample:
    size = min(_MOST_POINTS, _MOST_NUMBERS // max(width, n_outputs))
    return Sample(np.zeros(1, _PLAN), np.zeros((size + 1, width)))


def first_coder(flat: FlatSpace, n_tilings: int | None, hash_size: int | None) -> TileCoder:
    """A single tile. Whole numbers have nothing to be measured, so they get their tiles at once."""
    if len(flat.discrete) == flat.width:
        lowest = flat.declared_bounds()[0][None]
        return _fitted(lowest, flat, *_sizes(flat, 1, n_tilings, hash_size), seed=0)
    return single_tile(flat)


def plan_fits(
    sample: Sample, flat: FlatSpace, n_outputs: int, n_tilings: int | None, hash_size: int | None
) -> None:
    """Have a new agent, on the `first_coder`, fit its tiles as it learns."""
    sample.plan[0] = FIRST_FIT, 0, *_sizes(flat, n_outputs, n_tilings, hash_size)


def refitted(
    tables: Tables, sample: Sample, flat: FlatSpace, seed: int, steps: int
) -> tuple[Tables, Sample]:
    """New tables that give the sample's points the outputs they had, and the next sample."""
    _, n_seen, n_tilings, hash_size = sample.plan[0].item()
    plan = np.array([(steps * _GROWTH * (steps < LAST_FIT), n_seen, n_tilings, hash_size)], _PLAN)
    if len(flat.discrete) == flat.width:  # Its sample serves only to find a clock.
        return tables, sample._replace(plan=plan)
    points = np.random.default_rng([seed, steps]).permutation(sample.points[:-1][:n_seen])
    coder, targets = _fitted(points, flat, n_tilings, hash_size, seed), tables.model.sums(points)
    passes = [(np.arange(len(points)), 1 / count) for count in range(1, _PASSES + 1)]
    return tables.refit(coder, None, points, targets, passes)[0], sample._replace(plan=plan)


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
