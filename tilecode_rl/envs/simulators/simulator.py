"""What the compiled training loop needs of an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numba import types

from tilecode_rl._numba.jit import Floats


class World(NamedTuple):
    """A simulator's data. The caller gives each row its right length."""

    state: Floats
    observation: Floats  # flat, and rounded as Gymnasium would hand it out
    actions: Floats  # (action, its real values): for a Discrete space, `start + index`
    rng: np.random.Generator


GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_ROW = types.float64[::1]
_OUTCOME = types.Tuple((types.float64, types.boolean))
_WORLD = types.NamedTuple((_ROW, _ROW, types.float64[:, ::1], GENERATOR), World)

# reset(state, rng, observation) fills the state and the observation.
RESET = types.void(_ROW, GENERATOR, _ROW)
# step(state, action, rng, observation) updates both in place, and returns (reward, terminated).
STEP = _OUTCOME(_ROW, _ROW, GENERATOR, _ROW)
# act(pointer_to(world), number) is `step` with one of the world's actions. numba passes an array
# as seven words, and copying a step's thirty would add a sixth to the time of a training step.
# It returns (reward, terminated, truncated). A continuous policy writes the row that it names.
ACT = types.Tuple((types.float64, types.boolean, types.boolean))(
    types.CPointer(_WORLD), types.int64
)


class Simulator(NamedTuple):
    """Compiled functions of those signatures, which a kernel takes as `FunctionType`s.

    The caller counts the steps. An exception in one passes through the kernel to Python.
    """

    reset: Any
    step: Any
    act: Any
    state_size: int
    time_limit: int | None
    mask_size: int = 0  # An action mask of this many 0s and 1s follows the observation in its row.
    check: Callable[[World], None] | None = None  # Called between chunks; raises ValueError.


class MismatchError(ValueError):
    """A translated environment has parted from the real one, which should be stepped instead."""


class SimulatedEnv(gym.Env[Any, Any]):
    """An environment that brings a simulator of itself, as `compile_env`'s does."""

    original: gym.Env[Any, Any]  # A copy of what was translated, to be looked at and not changed.
    max_episode_steps: int | None
    dropped: tuple[str, ...]  # What the simulator leaves out, such as "prints".

    @property
    def simulator(self) -> Simulator:
        raise NotImplementedError
