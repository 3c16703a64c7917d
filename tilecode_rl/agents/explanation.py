"""Why an agent acts as it does."""

from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.model.model import Model


class Explanation(NamedTuple):
    """The contributions sum, over tiles, to the Q-values, or else to an actor's outputs."""

    action: Any
    q_values: Floats | None  # One for each of `agent.actions`.
    indices: Ints  # (n_active,)
    lower: Floats  # (n_active, d): each active tile's corners. A whitened one spans the range.
    upper: Floats
    contributions: Floats  # (n_active, n)
    visits: Ints | None = None  # (n_active,): a replay buffer's steps in each active tile
    support: Ints | None = None  # Those of them that took this action, or one near it.
    value: float | None = None  # A critic's.
    means: Floats | None = None  # A Gaussian actor's flat action, before it is clipped.
    preferences: Floats | None = None  # A softmax actor's.
    probabilities: Floats | None = None


def explain(model: Model, point: Floats, mask: Any) -> Explanation:
    """What any model shows: each active tile's corners, and its row of weights."""
    parts, corners = model.breakdown(point, mask=mask), [np.zeros((0, len(point)))] * 2
    if model.tables:
        table = model.tables[parts.level]
        bounds = table.coder.tile_bounds(parts.inputs[table.sources])
        corners = [corner[:, : len(point)] for corner in bounds]
    return Explanation(parts.output, None, parts.rows, corners[0], corners[1], parts.tiles)
