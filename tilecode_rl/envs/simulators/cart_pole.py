"""CartPole-v0 and v1, bit for bit. The state is the cart's place and speed, then the pole's."""

import math

from numpy.random import Generator

from tilecode_rl._numba.jit import inline

State = tuple[float, float, float, float]
STATE_SIZE = 4

_POLE_MASS = 0.1
_MASS = _POLE_MASS + 1.0
_HALF_LENGTH = 0.5
_MOMENT = _POLE_MASS * _HALF_LENGTH
_DT = 0.02
_FALLEN = 12 * 2 * math.pi / 360


@inline
def reset(rng: Generator) -> State:
    x, speed = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
    return x, speed, rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)


@inline
def step(state: State, action: int, rng: Generator) -> tuple[State, float, bool]:
    x, speed, angle, spin = state
    cos, sin = math.cos(angle), math.sin(angle)
    push = ((10.0 if action == 1 else -10.0) + _MOMENT * (spin * spin) * sin) / _MASS
    inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * (cos * cos) / _MASS)
    spin_rate = (9.8 * sin - cos * push) / inertia
    speed_rate = push - _MOMENT * spin_rate * cos / _MASS
    x, angle = x + _DT * speed, angle + _DT * spin
    after = x, speed + _DT * speed_rate, angle, spin + _DT * spin_rate
    return after, 1.0, abs(x) > 2.4 or abs(angle) > _FALLEN
