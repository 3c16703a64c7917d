"""Why an agent acts as it does."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.meanings import meaning_of
from tilecode_rl.model.explain import Reasons, reasons
from tilecode_rl.model.model import Model


class Explanation(NamedTuple):
    """Print it to read it. The contributions sum to the Q-values, or an actor's outputs."""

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
    names: tuple[str, ...] = ()  # The observations'.
    gains: Floats | None = None  # (d, action), for a Box: the action's change for 1 more of each
    familiar: bool = True  # Whether training met states like this one.
    text: str = ""

    def __str__(self) -> str:
        return self.text


def explain(model: Model, env_id: str | None, point: Floats, state: Any, mask: Any) -> Explanation:
    """What any model shows: each active tile's corners, its row of weights, and the reasons."""
    parts = model.breakdown(point, state, mask)
    corners = np.zeros((2, len(parts.rows), len(point)))
    corners[:] = model.tiled_range()[:, None]
    if model.tables:
        table = model.tables[parts.level]
        bounds = np.array(table.coder.tile_bounds(parts.inputs[table.sources]))
        is_observed = table.sources < len(point)
        corners[..., table.sources[is_observed]] = bounds[..., is_observed]
    gains, familiar, text = reasons_in(model, env_id, point, state, mask)
    why = Explanation(parts.output, None, parts.rows, corners[0], corners[1], parts.tiles)
    names = tuple(_named(model, env_id).signal_names[0])
    return why._replace(names=names, gains=gains, familiar=familiar, text=text)


def reasons_in(model: Model, env_id: str | None, point: Floats, state: Any, mask: Any) -> Reasons:
    """With the names that one of Gymnasium's own environments has, if the user gave none."""
    space, actions = model.output_space, meaning_of(env_id, model.width).actions
    is_named = isinstance(space, Discrete) and len(actions) == space.n

    def name_action(action: Any) -> str | None:
        return actions[int(action - space.start)] if is_named else None

    return reasons(_named(model, env_id), point, state, mask, name_action)


def _named(model: Model, env_id: str | None) -> Model:
    names = meaning_of(env_id, model.width).positions
    return replace(model, names=names) if names and model.names is None else model
