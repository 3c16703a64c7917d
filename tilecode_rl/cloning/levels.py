"""Tables of ever coarser tiles. The finest that has seen a state's neighbourhood answers for it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.fitting import LevelTable
from tilecode_rl.cloning.inputs import Inputs
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.estimators.evidence import EvidenceTable
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.mixing import Mixing

_DEPTHS_A_LEVEL = 3


def level_depths(depth: int) -> list[int]:
    """A depth, and those that it falls back to, down to the coarsest."""
    return [*range(depth, 0, -_DEPTHS_A_LEVEL), 0]


def least_visited(table: LevelTable) -> int:
    """How many of a state's tiles a table must have seen, to answer for it."""
    # Any evidence is a vote, but each unvisited tile pulls a regression towards the mean action.
    return 1 if isinstance(table, EvidenceTable) else math.ceil(0.9 * table.coder.n_active)


class Levels(NamedTuple):
    """A clone as it is fitted and saved."""

    inputs: Inputs
    tables: Sequence[LevelTable]  # from the finest
    widths: Sequence[float]

    def as_model(self, binding: EnvBinding, choices: Floats | None, **options: Any) -> Model:
        """Its sums are each choice's evidence, or the continuous action before it is clipped."""
        space, coarsest = binding.action_space, self.tables[-1]
        heads: list[Any]
        if isinstance(coarsest, EvidenceTable) and choices is not None:
            heads, fallback = [Largest(0, choices)], coarsest.counts
        else:
            limits = zip(space.low.flat, space.high.flat, strict=True)
            rounded = space.dtype.kind != "f"
            heads = [Clipped(k, 1.0, 0.0, *ends, rounded) for k, ends in enumerate(limits)]
            fallback = None
        tables = [table.as_table(least_found=least_visited(table)) for table in self.tables]
        parts = heads, tables, [Mixing(self.inputs.matrix, self.inputs.centre)]
        return Model(binding.observation_space, space, *parts, fallback=fallback, **options)
