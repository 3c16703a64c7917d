"""Fit one table to demonstrations: KATA for discrete actions, Albus's rule for continuous ones."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning.inputs import Resolutions
from tilecode_rl.data.episodes import Array
from tilecode_rl.estimators.delta import DeltaTable, LearningRate
from tilecode_rl.estimators.evidence import EvidenceTable

LevelTable = EvidenceTable | DeltaTable

_CHUNK = 2**13  # Only this many rows are ever copied at once.
_LEARNING_RATE = LearningRate(1.0, 0.05, normalised=True)
_PASSES = 8
_ENOUGH_UPDATES = 300_000


class Targets(NamedTuple):
    """Class numbers (n,) among the demonstrated `choices`, or with no choices, values (n, k)."""

    values: Array
    choices: Floats | None


class Pairs(NamedTuple):
    """Some rows of the demonstrations, which are not copied."""

    observations: Array
    targets: Targets
    rows: Array


def read_targets(actions: Array, space: Any) -> Targets:
    """The targets for flat actions (n, k) that lie in `space`."""
    if isinstance(space, spaces.Box):
        return Targets(actions, None)
    if actions.shape[1] == 1:  # Far quicker than comparing rows.
        values = np.unique(actions)
        return Targets(np.searchsorted(values, actions[:, 0]), values[:, None].astype(np.float64))
    choices, numbers = np.unique(actions, axis=0, return_inverse=True)
    return Targets(numbers.ravel(), choices.astype(np.float64))


def check_action_space(space: Any) -> None:
    if not isinstance(
        space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box
    ):
        raise ValueError(
            f"A clone cannot act in a {type(space).__name__} space. Wrap the environment so that "
            "its actions are Discrete, MultiDiscrete, MultiBinary or Box."
        )


def fit_table(
    resolutions: Resolutions, depth: int, pairs: Pairs, seed: int, max_bytes: float
) -> LevelTable:
    """Learn the pairs, but give up on a table that outgrows `max_bytes`."""
    observations, (values, choices), rows = pairs
    table: LevelTable
    if choices is None:
        table = DeltaTable(resolutions.coder(depth), values.shape[1], kernel="linear")
        table.baseline[:] = values[rows].mean(axis=0, dtype=np.float64)
        rng, n_passes = np.random.default_rng(seed), math.ceil(_ENOUGH_UPDATES / len(rows))
        rows = np.concatenate([rng.permutation(rows) for _ in range(min(n_passes, _PASSES))])
    else:
        table = EvidenceTable(resolutions.coder(depth), len(choices), kernel="linear")
    for chunk in np.array_split(rows, math.ceil(len(rows) / _CHUNK)):
        points = resolutions.inputs.apply(observations[chunk])
        if isinstance(table, EvidenceTable):
            table.add(points, values[chunk])
        else:
            table.train(points, values[chunk], np.arange(len(chunk)), _LEARNING_RATE)
        if table.nbytes > max_bytes:
            break
    return table
