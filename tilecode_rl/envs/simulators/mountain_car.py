"""MountainCar-v0, bit for bit. The state is (position, velocity)."""

import math

from numpy.random import Generator

from tilecode_rl._numba.jit import inline

State = tuple[float, float]
STATE_SIZE = 2


@inline
def reset(rng: Generator) -> State:
    return rng.uniform(-0.6, -0.4), 0.0


@inline
def step(state: State, action: int, rng: Generator) -> tuple[State, float, bool]:
    position, velocity = state
    velocity += (action - 1) * 0.001 - 0.0025 * math.cos(3 * position)
    velocity = min(max(velocity, -0.07), 0.07)
    position = min(max(position + velocity, -1.2), 0.6)
    if position == -1.2 and velocity < 0:
        velocity = 0.0
    return (position, velocity), -1.0, position >= 0.5 and velocity >= 0
