"""What the compiled training loop needs of an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numba import types

from tilecode_rl._numba.jit import Floats
from tilecode_rl._numba.packed import Callee

GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_ROW = types.CPointer(types.float64)
# entry(state, action, observation, NumPy's bitgen_t) updates the state and the observation,
# and returns (reward, terminated, truncated). It is called as numba calls its own functions.
ENTRY = types.UniTuple(types.float64, 3)(_ROW, _ROW, _ROW, types.CPointer(types.int64))


class Simulator(NamedTuple):
    """Two ENTRY functions, which a `World` runs. The caller counts the steps.

    An exception in one passes through the kernel to Python. A translation's give a status instead.
    """

    reset: Callee
    act: Callee
    state_size: int
    time_limit: int | None
    mask_size: int = 0  # An action mask of this many 0s and 1s follows the observation in its row.
    check: Callable[[Floats], None] | None = None  # Given the state between chunks. It may raise.
    explain: Callable[[int], str] | None = None  # What a status means.
    # Whether earlier episodes were seen to change later ones' observations, rewards or endings.
    carries_over: bool = False
    env: "SimulatedEnv | None" = None  # Keeps what outlives an episode. Others keep nothing.

    def new_state(self) -> Floats:
        """A state of the caller's own, as last written back. Reset it before stepping it."""
        return np.zeros(self.state_size) if self.env is None else self.env.new_state()

    def episode_start(self) -> Floats:
        """Copy this over the front of a state before a reset, to forget the episodes since."""
        return np.zeros(0) if self.env is None else self.env.episode_start()

    def write_back(self, state: Floats) -> None:
        """Leave the environment as if it had itself been stepped to this state."""
        if self.env is not None:
            self.env.write_back(state)


class MismatchError(ValueError):
    """A translated environment has parted from the real one, which should be stepped instead."""


class HasSimulator(gym.Env[Any, Any]):
    """An environment that brings a simulator of itself."""

    max_episode_steps: int | None

    @property
    def simulator(self) -> Simulator:
        raise NotImplementedError


class SimulatedEnv(HasSimulator):
    """One whose simulator is a translation, as `compile_env`'s is."""

    original: gym.Env[Any, Any]  # The copy of what was translated that Python steps.
    dropped: tuple[str, ...]  # What the simulator leaves out, such as "prints".

    def new_state(self) -> Floats:
        """See `Simulator.new_state`."""
        raise NotImplementedError

    def episode_start(self) -> Floats:
        """See `Simulator.episode_start`."""
        raise NotImplementedError

    def write_back(self, state: Floats) -> None:
        """Take on a state of this environment's simulator, or of a deep copy's."""
        raise NotImplementedError

    def follows(self, env: gym.Env[Any, Any]) -> bool:
        """Whether this was made from `env`, which nothing but `write_back` has changed since."""
        raise NotImplementedError
