"""Acrobot-v1, bit for bit, but for the last bit of a sine in some first observations.

The state is (θ₁, θ₂, ω₁, ω₂), then the cosine and sine of each angle: the observation, the goal
test and the next step all need them.
"""

import math

import numpy as np
from numpy.random import Generator

from tilecode_rl._numba.jit import inline
from tilecode_rl.envs.simulators.intrinsics import square

Motion = tuple[float, float, float, float]
State = tuple[float, float, float, float, float, float, float, float]
STATE_SIZE = 8

_DT = 0.2


@inline
def reset(rng: Generator) -> State:
    return _with_sines(_start(rng), _start(rng), _start(rng), _start(rng))


@inline
def step(state: State, action: int, rng: Generator) -> tuple[State, float, bool]:
    """One Runge–Kutta step."""
    torque = action - 1.0
    k1 = _rates(state[:4], state[6], state[7], torque)
    k2 = _rates_ahead(state, k1, _DT / 2, torque)
    k3 = _rates_ahead(state, k2, _DT / 2, torque)
    k4 = _rates_ahead(state, k3, _DT, torque)
    slope = _moved(_moved(_moved(k1, k2, 2.0), k3, 2.0), k4, 1.0)
    angle1, angle2, spin1, spin2 = _moved(state, slope, _DT / 6)
    after = _with_sines(
        _wrapped(angle1),
        _wrapped(angle2),
        min(max(spin1, -4 * math.pi), 4 * math.pi),
        min(max(spin2, -9 * math.pi), 9 * math.pi),
    )
    # The tip cannot be high enough while the first link points down.
    terminated = after[4] < 0 and -after[4] - math.cos(after[1] + after[0]) > 1.0
    return after, 0.0 if terminated else -1.0, terminated


@inline
def observe(state: State) -> tuple[float, ...]:
    return state[4], state[5], state[6], state[7], state[2], state[3]


@inline
def _start(rng: Generator) -> float:
    return np.float64(np.float32(rng.uniform(-0.1, 0.1)))


@inline
def _with_sines(angle1: float, angle2: float, spin1: float, spin2: float) -> State:
    cos1, sin1, cos2, sin2 = math.cos(angle1), math.sin(angle1), math.cos(angle2), math.sin(angle2)
    return angle1, angle2, spin1, spin2, cos1, sin1, cos2, sin2


@inline
def _rates(motion: Motion, cos2: float, sin2: float, torque: float) -> Motion:
    """The equations of motion. Sums keep Gymnasium's order, on which the last bit depends."""
    angle1, angle2, spin1, spin2 = motion
    d1 = 0.25 + (1.25 + cos2) + 1.0 + 1.0
    d2 = 0.25 + 0.5 * cos2 + 1.0
    phi2 = 0.5 * 9.8 * math.cos(angle1 + angle2 - math.pi / 2)
    gravity = 1.5 * 9.8 * math.cos(angle1 - math.pi / 2)
    phi1 = -0.5 * square(spin2) * sin2 - spin2 * spin1 * sin2 + gravity + phi2
    rate2 = (torque + d2 / d1 * phi1 - 0.5 * square(spin1) * sin2 - phi2) / (1.25 - square(d2) / d1)
    return spin1, spin2, -(d2 * rate2 + phi1) / d1, rate2


@inline
def _rates_ahead(state: State, rates: Motion, time: float, torque: float) -> Motion:
    motion = _moved(state, rates, time)
    return _rates(motion, math.cos(motion[1]), math.sin(motion[1]), torque)


@inline
def _moved(x: tuple[float, ...], dx: Motion, time: float) -> Motion:
    return x[0] + time * dx[0], x[1] + time * dx[1], x[2] + time * dx[2], x[3] + time * dx[3]


@inline
def _wrapped(angle: float) -> float:
    while math.pi < abs(angle) < 1e6:  # A damaged saved state could keep this turning for ever.
        angle -= math.copysign(2 * math.pi, angle)
    return angle
