"""SciPy's default integrator: Dormand and Prince's RK45, with SciPy's choice of step sizes."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.integrate import RK45, solve_ivp

from tilecode_rl.compiler.library.python import refuse
from tilecode_rl.compiler.operations.registry import impure


class _Trajectory:
    """A solution whose number of steps varies. Only its end is kept."""

    def __init__(self, end: Any, time_first: bool = False) -> None:
        self.end, self.time_first = end, time_first or np.ndim(end) == 0

    @property
    def T(self) -> Any:
        return _Trajectory(self.end, not self.time_first)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) and not self.time_first:
            return _Trajectory(self.end[key])
        keys = key if isinstance(key, tuple) else (key,)
        *part, when = keys[::-1] if self.time_first else keys
        if when != -1:
            refuse("only the last point of a solution is modelled, unless t_eval is given")
        return self.end[part[0]] if part else self.end


def _norm(x: Any) -> Any:
    return np.linalg.norm(x) / len(x) ** 0.5


def _first_step(slope: Any, t: Any, y: Any, f: Any, span: Any, scale: Any) -> Any:
    """Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, section II.4."""
    size, speed = _norm(y / scale), _norm(f / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, span)
    largest = max(speed, _norm((slope(t + trial, y + trial * f) - f) / scale) / trial)
    guess = max(1e-6, trial * 1e-3) if largest <= 1e-15 else (0.01 / largest) ** 0.2
    return min(100 * trial, guess, span)


@impure(solve_ivp)
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = math.inf,
) -> Any:
    t, end = (np.float64(time) for time in t_span)
    if method != "RK45":
        refuse("of SciPy's integrators, only RK45 is modelled")
    if not end > t:
        raise NotImplementedError("compiled code integrates only forwards")

    def slope(t: Any, y: Any) -> Any:
        return np.array(fun(t, y, *(args or ())), float)

    start = np.asarray(y0, float)  # Not a copy: SciPy lets `fun` change what it is given.
    slopes = np.zeros((7, len(start)))
    slopes[0] = slope(t, start)
    y = start.copy()
    size = np.float64(_first_step(slope, t, y, slopes[0], end - t, atol + np.abs(y) * rtol))
    times = np.array([] if t_eval is None else t_eval, float)
    sampled, was_rejected = np.zeros((len(y), len(times))), False
    while t < end:
        if not size > 1e-15 * abs(t):
            raise NotImplementedError("the integrator's step has shrunk to nothing")
        t_new = min(t + min(size, max_step), end)
        h, y_new = t_new - t, y.copy()
        for stage, (weights, fraction) in enumerate(_STAGES, 1):
            y_new = y + h * sum(w * slopes[k] for k, w in enumerate(weights))
            slopes[stage] = slope(t + fraction * h, y_new)
        scale = atol + np.maximum(np.abs(y), np.abs(y_new)) * rtol
        error = _norm(sum(w * slopes[k] for k, w in enumerate(_ERROR)) * h / scale)
        factor = 0.9 * error**-0.2
        if not error < 1:
            size, was_rejected = h * max(0.2, factor), True
            continue
        for k, time in enumerate(times):
            if t <= time <= t_new:
                powers = ((time - t) / h) ** np.arange(1, 5)
                sampled[:, k] = y + h * (slopes.T @ _INTERPOLANT @ powers)
        size, was_rejected = h * min(1.0 if was_rejected else 10.0, factor), False
        t, y[:], slopes[0] = t_new, y_new, slopes[6]
    if t_eval is None:
        return SimpleNamespace(t=_Trajectory(t), y=_Trajectory(y), success=True, status=0)
    return SimpleNamespace(t=times, y=sampled, success=True, status=0)


_STAGES = (
    *((tuple(RK45.A[stage, :stage]), RK45.C[stage]) for stage in range(1, 6)),
    (tuple(RK45.B), np.float64(1.0)),
)
_ERROR, _INTERPOLANT = tuple(RK45.E), RK45.P
