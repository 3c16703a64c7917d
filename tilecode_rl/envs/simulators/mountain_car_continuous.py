"""MountainCarContinuous-v0, bit for bit. The state is (position, velocity, has moved).

Gymnasium's state is float64 at reset and float32 after a step, so the first step is the more exact.
"""

import math

import numpy as np
from numpy.random import Generator

from tilecode_rl._numba.jit import Floats, inline

State = tuple[float, float, float]
STATE_SIZE = 3


@inline
def reset(rng: Generator) -> State:
    return rng.uniform(-0.6, -0.4), 0.0, 0.0


@inline
def step(state: State, action: Floats, rng: Generator) -> tuple[State, float, bool]:
    position, velocity, has_moved = state
    force = action[0]
    slope = 0.0025 * math.cos(_single(3 * position, has_moved))
    if abs(force) <= 1:
        change = _single(_single(force * _single(0.0015)) - _single(slope))
    else:  # Clipping makes the force a Python float.
        change = _single(math.copysign(0.0015, force) - slope, has_moved)
    velocity = min(max(_single(velocity + change, has_moved), _single(-0.07)), _single(0.07))
    position = min(max(_single(position + velocity), _single(-1.2)), _single(0.6))
    if position == _single(-1.2) and velocity < 0:
        velocity = 0.0
    terminated = position >= _single(0.45) and velocity >= 0
    reward = (100.0 if terminated else 0.0) - force * force * 0.1
    return (position, _single(velocity), 1.0), reward, terminated


@inline
def observe(state: State) -> tuple[float, float]:
    return state[0], state[1]


@inline
def _single(x: float, wanted: float = 1.0) -> float:
    """Round to float32. After one sum or product, that equals having computed in float32."""
    return np.float64(np.float32(x)) if wanted else x
