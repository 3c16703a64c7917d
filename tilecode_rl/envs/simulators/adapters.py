"""Turn `reset`, `step` and `observe` functions into a Simulator's two functions.

Rounding, and every check of what those functions return, happens here for both training loops.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.envs.simulators.intrinsics import as_sequence, as_tuple, generator_at, stack_floats
from tilecode_rl.envs.simulators.layout import RowLayout

Outcome = tuple[float, float, float]


@inline
def whole_state(state: Any) -> Any:
    """The default `observe`."""
    return state


def adapters(
    reset: Any, step: Any, observe: Any, state_type: Any, state_size: int, layout: RowLayout
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Close over jitted functions. The two results are yet to be compiled as ENTRYs.

    `state_type` is how `step` and `observe` take the state: a tuple, a number or an array.
    """
    unpack_state = _state_reader(state_type, state_size)
    unpack_action = _action_reader(layout)
    write_observation = _observation_writer(layout)
    # Arrays are copied to the stack, so a function that edits its argument harms nothing.
    action_room = max(layout.action_size, 1)

    def reset_row(state: Any, action: Any, observation: Any, bitgen: Any) -> Outcome:
        start = as_sequence(reset(generator_at(bitgen)))
        if len(start) != state_size:
            raise ValueError("reset returned states of different lengths. Keep to one length.")
        for i in range(state_size):
            if math.isnan(start[i]):
                raise ValueError("reset returned NaN in the state. Check its arithmetic.")
            state[i] = start[i]
        seen = observe(unpack_state(state, stack_floats(state_size)))
        write_observation(as_sequence(seen), observation)
        return 0.0, 0.0, 0.0

    def step_row(state: Any, action: Any, observation: Any, bitgen: Any) -> Outcome:
        room, rng = stack_floats(state_size), generator_at(bitgen)
        chosen = unpack_action(action, stack_floats(action_room))
        returned, reward, terminated = step(unpack_state(state, room), chosen, rng)
        after = as_sequence(returned)
        if len(after) != state_size:
            raise ValueError("step returned a state of another length than reset's. Match them.")
        if not math.isfinite(np.float64(reward)):
            raise ValueError("step returned a NaN or infinite reward. Check its arithmetic.")
        for i in range(state_size):
            if math.isnan(after[i]):
                raise ValueError("step returned NaN in the state. Check its arithmetic.")
        for i in range(state_size):
            state[i] = after[i]
        write_observation(as_sequence(observe(unpack_state(state, room))), observation)
        return np.float64(reward), 1.0 if terminated else 0.0, 0.0

    return reset_row, step_row


def _state_reader(state_type: Any, size: int) -> Any:
    if isinstance(state_type, types.Array):
        return _copier(size, float32=False)
    if isinstance(state_type, types.Float):
        return inline(lambda row, room: row[0])
    return inline(lambda row, room: as_tuple(row, size))


def _action_reader(layout: RowLayout) -> Any:
    if layout.action_size:
        return _copier(layout.action_size, float32=layout.action_float32)
    return inline(lambda row, room: np.int64(row[0]))


def _copier(size: int, *, float32: bool) -> Any:
    @inline
    def copy(row: Any, room: Floats) -> Floats:
        for i in range(size):
            room[i] = np.float32(row[i]) if float32 else row[i]
        return room

    return copy


def _observation_writer(layout: RowLayout) -> Any:
    size, float32, whole = layout.observation_size, layout.observation_float32, layout.whole_bounds
    is_whole = bool(whole)
    bounds = np.array(whole, dtype=np.float64).reshape(-1, 2)

    @inline
    def write(values: Any, observation: Any) -> None:
        if len(values) != size:
            raise ValueError("observe returned another length than observation_space holds.")
        for i in range(size):
            value = np.float64(values[i])
            if math.isnan(value):
                raise ValueError("observe returned NaN. Check its arithmetic.")
            if is_whole and not (bounds[i, 0] <= value <= bounds[i, 1] and value % 1 == 0):
                raise ValueError(
                    "An observation is not a whole number within observation_space. "
                    "Widen the space, or make it a Box of floats."
                )
            # Gymnasium hands out float32, so round here to see the same tile edges.
            observation[i] = np.float32(value) if float32 else value

    return write
