"""One running copy of a simulator, and how a kernel steps it."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from tilecode_rl._numba.jit import Floats, Ints, bind, inline, kernel
from tilecode_rl._numba.packed import Callee, Packed
from tilecode_rl.envs.simulators.simulator import ENTRY, MismatchError, Simulator


class WorldView(NamedTuple):
    """A `World` as kernels read it."""

    state: Floats
    observation: Floats
    actions: Floats
    generator: Ints  # NumPy's bitgen_t
    failure: Ints  # The status with which a translation stopped.
    reset: Callee
    act: Callee


class World:
    """A simulator's data, for one thread. The caller gives each row its right length.

    Args:
        observation: Flat, and rounded as Gymnasium would hand it out. Any mask follows it.
        actions: (action, its real values): for a Discrete space, `start + index`.
        seed: A generator, or its seed. `env.reset(seed=seed)` meets the same episodes.
        state: By default, the simulator's `new_state()`.
    """

    def __init__(
        self,
        simulator: Simulator,
        observation: Floats,
        actions: Floats,
        seed: int | np.random.Generator,
        state: Floats | None = None,
    ) -> None:
        self.simulator, self.observation, self.actions = simulator, observation, actions
        self.state = simulator.new_state() if state is None else state
        self.rng, self._failure = np.random.default_rng(seed), np.zeros(1, np.int64)
        generator = _words_at(self.rng.bit_generator.ctypes.bit_generator.value or 0, 5)
        rows = self.state, observation, actions, generator, self._failure
        self.packed = Packed(WorldView(*rows, simulator.reset, simulator.act))

    def run(self, function: Any, *arguments: Any) -> Any:
        """Call a kernel that steps this world, and say why if a translation stops."""
        try:
            return function(*arguments)
        except _Stopped:
            assert self.simulator.explain
            raise MismatchError(
                f"The compiled environment stopped at {self.simulator.explain(self._failure[0])}. "
                "Step the real one, with backend='auto'."
            ) from None

    def reset(self) -> None:
        """Begin an episode, from Python."""
        self.run(self._step, -1)

    def act(self, number: int = 0) -> tuple[float, bool, bool]:
        """Take one of `actions`, from Python. Return (reward, terminated, truncated)."""
        return self.run(self._step, number)

    def check(self) -> None:
        """Raise MismatchError if a translation has parted from the real environment."""
        if self.simulator.check:
            self.simulator.check(self.state)

    @functools.cached_property
    def _step(self) -> Any:
        return bind(_reset_or_act, self.packed, rest=(0,))


class _Stopped(Exception):
    """Compiled code can raise only a constant, so the cause waits in `failure`."""


def _words_at(address: int, count: int) -> Ints:
    """A view of someone else's memory."""
    return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))


@inline
def reset(world: WorldView) -> None:
    """Fill the state and the observation."""
    enter(world.reset, world.state, world.state, world.observation, world.generator, world.failure)


@inline
def act(world: WorldView, number: int) -> tuple[float, bool, bool]:
    """Take one of the world's actions. A continuous policy writes the row that it names."""
    action = world.actions[np.uint64(number)]
    reward, terminated, truncated = enter(
        world.act, world.state, action, world.observation, world.generator, world.failure
    )
    return reward, terminated != 0.0, truncated != 0.0


@kernel
def _reset_or_act(world: WorldView, number: int) -> tuple[float, bool, bool]:
    if number >= 0:
        return act(world, number)
    reset(world)
    return 0.0, False, False


@intrinsic
def enter(
    typing: Any, entry: Any, state: Any, action: Any, observation: Any, rng: Any, failure: Any
) -> Any:
    """Call an ENTRY, and raise what it raised."""

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays, convention = zip(signature.args[1:], arguments[1:], strict=True), context.call_conv
        *rows, cause = (context.make_array(kind)(context, builder, x).data for kind, x in arrays)
        kind = convention.get_function_type(ENTRY.return_type, ENTRY.args)
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        status, outcome = convention.call_function(
            builder, function, ENTRY.return_type, ENTRY.args, rows, attrs=["alwaysinline"]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            has_no_exception = cgutils.is_null(builder, status.excinfoptr)
            with builder.if_then(builder.and_(status.is_user_exc, has_no_exception)):
                builder.store(builder.sext(status.code, cause.type.pointee), cause)
                convention.return_user_exc(builder, _Stopped)
            convention.return_status_propagate(builder, status)
        return outcome

    return ENTRY.return_type(entry, state, action, observation, rng, failure), call


def memory_of(bits: Any) -> tuple[Ints, Ints]:
    """A PCG64's own memory: four words behind a pointer, and beside that a word of unused bits.

    They are only ever copied whole, so the form of its 128-bit integers does not matter.
    """
    outer = _words_at(bits.ctypes.state_address, 2)
    return _words_at(int(outer[0]), 4), outer[1:]
