"""Starting from a controller that exists: the linear laws that are nearest to its actions."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.law import (
    can_be_unordered,
    constant_law,
    single,
    sum_for,
    with_memory,
)
from tilecode_rl.agents.search.lineage import Lineage
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.head import Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.stages.memory import ACTION, CELL, Memory
from tilecode_rl.tiling.fit import value_range

MOST_STEPS, _TESTED_STEPS = 20_000, 2000
_FIRST_STEP = 0.0005  # Small, since the plant may be a real one.
_RIDGE, _CERTAINTY = 1e-7, 100.0
_DEPTH = 2
_SIMPLER = 2.0  # Memory must divide the squared error by this, to go first.


def imitations(
    like: Model, has_memory: bool, observations: Floats, actions: Floats, starts: Array
) -> list[Lineage]:
    """One of each kind, the closest first. `starts` flags the first step of each episode."""
    spaces, fitted = (like.observation_space, like.output_space), []
    steps = observations, actions, starts
    for ordered in (True, False)[: 1 + can_be_unordered(like.output_space)]:
        plain = constant_law(*spaces, like.uses_action_masks, ordered)
        plain = replace(plain, familiar=value_range(observations, margin=0.05))
        fitted.append(_fit(plain, *steps))
        if has_memory:
            tried = [_fit(law, *steps) for law in _memories(plain, *steps)]
            error, law = min(tried, key=lambda pair: pair[0])
            fitted.append((_SIMPLER * error, law))
    return [Lineage(law, _FIRST_STEP) for _, law in sorted(fitted, key=lambda pair: pair[0])]


def _memories(law: Model, observations: Floats, actions: Floats, starts: Array) -> Iterator[Model]:
    """Ways to start an episode. An integrator never forgets a first step that was wrong."""
    typical = observations[starts].mean(axis=0)
    for action in actions[starts].mean(axis=0), np.zeros(law.n_outputs):
        yield with_memory(law, _DEPTH, typical, action)
        jumping = with_memory(law, _DEPTH, typical, action)  # It takes the first error for a step.
        jumping.stages[0].starts[: law.width] = single(typical)  # type: ignore[attr-defined]
        yield jumping


def _fit(law: Model, observations: Floats, actions: Floats, starts: Array) -> tuple[float, Model]:
    """The fitted law, and its error when it remembers its own actions, not the controller's."""
    inputs = _inputs(law, observations, actions, starts)
    law, state, own = replace(law, linear=_nearest_term(law, inputs, actions)), None, []
    for point, is_first in zip(observations[:_TESTED_STEPS], starts, strict=False):
        action, state = law.step(point, state, is_first, None)
        own.append(np.ravel(action))
    misses, is_box = own - actions[: len(own)], isinstance(law.heads[0], Clipped)
    errors = (misses / (actions.std(axis=0) + 1e-12)) ** 2 if is_box else misses != 0
    return float(errors.mean()) + 1e-6, law


def _inputs(law: Model, observations: Floats, actions: Floats, starts: Array) -> Floats:
    """The observations, and what the law's memory would hold had it taken these actions."""
    if not law.state_size:
        return observations
    memory, signals = law.stages[0], np.hstack([observations, actions])
    assert isinstance(memory, Memory)
    firsts = np.select([memory.kinds == ACTION, memory.kinds == CELL], [law.width, len(signals.T)])
    sources, cells = firsts + memory.sources, np.zeros((len(signals) + 1, law.state_size))
    for t, row in enumerate(signals):
        if starts[t]:
            seen = row[np.minimum(sources, law.width - 1)]
            cells[t] = np.where(np.isnan(memory.starts), seen, memory.starts)
        cells[t + 1] = cells[t] + memory.rates * (np.append(row, cells[t])[sources] - cells[t])
    return np.hstack([observations, cells[:-1]])


def _nearest_term(law: Model, inputs: Floats, actions: Floats) -> LinearTerm:
    weights, bias = np.zeros((inputs.shape[1], law.n_columns)), np.zeros(law.n_columns)
    for head, action in zip(law.heads, actions.T, strict=True):
        low, high = head.limits
        is_choice = isinstance(head, Largest) or (isinstance(head, Nearest) and high - low == 1)
        is_free = (low < action) & (action < high)  # A limit hides the law behind it.
        is_free |= is_choice or is_free.mean() < 0.1 or len(np.unique(action[is_free])) < 3
        given, fit = inputs[is_free], _logistic if is_choice else _least_squares
        centre, spread = given.mean(axis=0), given.std(axis=0)
        spread[spread <= 1e-9 * np.abs(centre)] = np.inf
        gains, middle = fit(head, (given - centre) / spread, action[is_free])
        weights[:, head.columns] = gains / spread[:, None]
        bias[head.columns] = middle - centre @ weights[:, head.columns]
    return LinearTerm(weights, bias)


def _least_squares(head: Head, scaled: Floats, actions: Floats) -> tuple[Array, Array]:
    wanted = sum_for(head, actions[:, None])
    square = scaled.T @ scaled + _RIDGE * len(scaled) * np.eye(scaled.shape[1])
    return np.linalg.solve(square, scaled.T @ wanted), wanted.mean(axis=0)


def _logistic(head: Head, scaled: Floats, actions: Floats) -> tuple[Floats, Floats]:
    """It finds a rule's threshold or its argmin, where least squares would ignore rare choices."""
    from sklearn.linear_model import LogisticRegression

    choices = np.arange(head.limits[0], head.limits[1] + 1)
    taken, scores = np.isin(choices, actions), np.zeros((scaled.shape[1] + 1, len(choices)))
    if taken.sum() > 1:
        is_known = np.isin(actions, choices)
        with warnings.catch_warnings(action="ignore"):  # A rule's choices never converge.
            found = LogisticRegression(C=_CERTAINTY).fit(scaled[is_known], actions[is_known])
        odds = np.vstack([found.coef_.T, found.intercept_])  # Two choices have one column.
        scores[:, np.flatnonzero(taken)[-odds.shape[1] :]] = odds
        scores /= np.abs(scaled @ odds[:-1] + odds[-1]).mean() or 1.0
    scores[-1, ~taken] = -1.0
    if isinstance(head, Nearest):  # It rounds at a half.
        return np.diff(scores[:-1]) / 2, (np.diff(scores[-1]) + 1) / 2
    return scores[:-1], scores[-1]
