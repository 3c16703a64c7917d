"""A plant's reward, where it is not fitted: a tracking loop's, or the user's own function."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaWarning

from tilecode_rl._numba.jit import Floats, Ints, callee, jit
from tilecode_rl._numba.packed import Callee
from tilecode_rl.envs.simulators.simulator import ENTRY
from tilecode_rl.envs.simulators.user_functions import plain_function
from tilecode_rl.identifying.equation import Equation
from tilecode_rl.identifying.series import REWARD, ZERO, TimeSeries
from tilecode_rl.identifying.terms import Term

Reward = Callable[[Floats, Floats, Floats], Any]

MOVE_COST = 0.1  # Of moving an action by its logged spread, in errors of a signal's own spread.
_ROW = numba.float64[::1]


def tracking(
    series: TimeSeries, names: Sequence[str], track: Mapping[str, Any], count: int
) -> Equation:
    """Each absolute error, as a share of its signal's spread, and a little for every move.

    The unit is the tracked signals' mean spread, so that one loop's error is in its own unit.
    """
    spreads, zero = series.rows[series.steps].std(axis=0) + 1e-100, series.tap(ZERO)
    unit, costs = np.mean([spreads[names.index(name)] for name in track]), []
    for name, target in track.items():
        origin, level = (names.index(target), 0.0) if isinstance(target, str) else (zero, target)
        costs.append((names.index(name), origin, level, 1.0))
    costs += [(k, series.tap(k, 1), 0.0, MOVE_COST) for k in range(series.n_actions)]
    terms, weights = [], []
    for column, origin, level, cost in costs:
        far = 1000 * spreads[column] + abs(level - series.rows[:, column].mean())
        terms.append(Term(zero, -1.0, column, origin, (level - far, level, level + far)))
        weights += [x * cost * far * unit / spreads[column] for x in (-1, 0, -1)]
    return Equation(REWARD, terms, np.tile(weights, (count, 1)), np.ones(1), np.zeros(0))


def rewards_at(reward: Reward, rows: Floats, n_actions: int, at: Ints) -> Floats:
    """Call a user's function on these rows, and name it as the cause if it fails."""
    found = []
    for row, before in zip(rows[at], rows[at - 1], strict=True):
        seen = row[n_actions:REWARD]
        try:
            found.append(
                np.asarray(reward(seen, row[:n_actions], before[:n_actions]), float).item()
            )
        except Exception as error:
            raise ValueError(
                f"reward raised {error!r:.200} on the observation {seen}. It must map the arrays "
                "(obs, action, previous_action) to one number."
            ) from error
        if not math.isfinite(found[-1]):
            raise ValueError(f"reward gave {found[-1]} on the observation {seen}. Keep it finite.")
    return np.array(found)


def compile_reward(reward: Reward, width: int, n_actions: int) -> Callee:
    """If numba cannot take the function, the compiled loop calls back into Python for it."""
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            return _compiled(plain_function("reward", reward), width, n_actions)
    except Exception as error:  # Besides numba's own errors, whatever its passes stumble on.
        warnings.warn(
            f"numba cannot compile reward ({type(error).__name__}), so searches will be far "
            "slower. Keep to a plain function of numbers and NumPy arrays.",
            stacklevel=2,
        )

    def number(*rows: Floats) -> float:
        return np.asarray(reward(*rows), float).item()

    def in_python(observation: Floats, action: Floats, previous: Floats) -> float:
        with numba.objmode(value="float64"):
            value = number(observation, action, previous)
        return value

    with warnings.catch_warnings(action="ignore", category=NumbaWarning):
        return _compiled(in_python, width, n_actions)


@functools.cache
def _compiled(reward: Reward, width: int, n_actions: int) -> Callee:
    function = jit(reward, boundscheck=True, _nrt=True)
    function.compile((_ROW, _ROW, _ROW))
    if not isinstance(function.nopython_signatures[0].return_type, numba.types.Number):
        vector, function = function, jit(lambda *rows: vector(*rows).sum(), _nrt=True)

    def entry(previous: Any, action: Any, observation: Any, bitgen: Any) -> Any:
        seen, before = numba.carray(observation, width), numba.carray(previous, n_actions)
        value = np.float64(function(seen, numba.carray(action, n_actions), before))
        if not math.isfinite(value):
            raise ValueError("reward returned NaN or infinity. Check its arithmetic.")
        return value, 0.0, 0.0

    return callee(entry, ENTRY, _nrt=True)
