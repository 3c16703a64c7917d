"""Pendulum-v1, bit for bit. The state is (angle from upright, spin)."""

import math

import numpy as np
from numpy.random import Generator

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.envs.simulators.intrinsics import pow_square, square

State = tuple[float, float]
STATE_SIZE = 2

_DT = 0.05


@inline
def reset(rng: Generator) -> State:
    return rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)


@inline
def step(state: State, action: Floats, rng: Generator) -> tuple[State, float, bool]:
    angle, spin = state
    # Gymnasium's terms in the torque stay in float32.
    torque = np.float32(min(max(action[0], -2.0), 2.0))
    effort = np.float64(np.float32(0.001) * pow_square(torque))
    tilt = (angle + math.pi) % (2 * math.pi) - math.pi
    cost = square(tilt) + 0.1 * square(spin) + effort
    spin += (15.0 * math.sin(angle) + np.float64(np.float32(3.0) * torque)) * _DT
    spin = min(max(spin, -8.0), 8.0)
    return (angle + spin * _DT, spin), -cost, False


@inline
def observe(state: State) -> tuple[float, float, float]:
    angle, spin = state
    return math.cos(angle), math.sin(angle), spin
