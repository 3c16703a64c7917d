"""What the compiled training loop needs of an environment."""

from typing import Any, NamedTuple

from numba import types

GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_ROW = types.float64[::1]

# reset(state, rng, observation) fills the state and the observation.
RESET = types.void(_ROW, GENERATOR, _ROW)
# step(state, action, rng, observation) updates both in place, and returns (reward, terminated).
STEP = types.Tuple((types.float64, types.boolean))(_ROW, _ROW, GENERATOR, _ROW)


class Simulator(NamedTuple):
    """Compiled functions for a kernel that declares `FunctionType(RESET)` and `FunctionType(STEP)`.

    The action row holds the action's real values: for a Discrete space, `start + index`. The
    observation is flat, and rounded as Gymnasium would hand it out. The caller gives each row its
    right length, and counts the steps. An exception in either function passes through the calling
    kernel to Python.
    """

    reset: Any
    step: Any
    state_size: int
    time_limit: int | None
