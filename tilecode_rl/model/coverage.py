"""Where training went, by a model's own record or else by the rows that it changed."""

import numpy as np
from gymnasium.spaces import Box

from tilecode_rl._numba.jit import Floats
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.table import Table
from tilecode_rl.tiling.corners import visited_range


def familiar_range(model: Model) -> Floats:
    """The model's own record, or else the least box around the tiles that training changed."""
    if model.familiar is not None:
        return model.familiar
    if not len(model.observed_axes()) or model.tables[0].addresses is not None:
        return model.tiled_range()
    table = model.tables[0]
    return model.tiled_range(visited_range(table.coder, _visited_rows(table)))


class VisitedShare:
    """Maps flat observations to the share of their tiles that training met, over all tables.

    Hats count as met, since a search moves them all, wherever its episodes go.
    """

    def __init__(self, model: Model) -> None:
        self._counters = [_counter(model, table) for table in model.tables if table.kernel != "hat"]

    def __call__(self, points: Floats) -> Floats:
        shares = [counter.sums(points)[..., 0] for counter in self._counters]
        return np.mean(shares, axis=0) if shares else np.ones(points.shape[:-1])


def _counter(model: Model, table: Table) -> Model:
    shares = _visited_rows(table)[:, None] / table.n_active
    own = Table(table.coder, shares, table.sources, "step", False, table.addresses, table.strides)
    heads = [Clipped(0)] * model.n_outputs  # A stage may remember any of the action's dimensions.
    space = Box(-np.inf, np.inf, (len(heads),), np.float64)
    return Model(model.observation_space, space, heads, [own], model.stages)


def _visited_rows(table: Table) -> Array:
    """A sparse table has no others. In a dense one, the commonest row is as training found it."""
    _, firsts, counts = np.unique(table.weights.sum(axis=1), return_index=True, return_counts=True)
    if table.addresses is not None or counts.max() == 1:
        return np.ones(len(table.weights), bool)
    return (table.weights != table.weights[firsts[counts.argmax()]]).any(axis=1)
