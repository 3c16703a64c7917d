"""Calling a kernel that steps a simulator."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types

from tilecode_rl._numba.jit import Floats
from tilecode_rl._numba.packed import Packed
from tilecode_rl.envs.simulators.simulator import ACT, RESET, Simulator, World

_ENTRY_POINTS: dict[Any, Any] = {}


def new_world(simulator: Simulator, row: Floats, actions: Floats, seed: int) -> World:
    # `env.reset(seed=seed)` makes this same generator, so both loops meet the same episodes.
    return World(simulator.new_state(), row, actions, np.random.default_rng(seed))


def call(function: Any, simulator: Simulator, world: World, packed: Packed, *rest: Any) -> int:
    """Call `function(reset, act, world, packed, *rest)`. Only `packed` may vary in type."""
    key = function, packed._numba_type_
    if key not in _ENTRY_POINTS:
        # Declared as function types, every simulator shares one compiled and cached loop.
        functions = types.FunctionType(RESET), types.FunctionType(ACT)
        arguments = map(numba.typeof, (world, packed, *rest))
        _ENTRY_POINTS[key] = function.compile((*functions, *arguments))
    if not simulator.act.overloads:
        simulator.act.compile(ACT)
    with interrupt_deferred():
        return _ENTRY_POINTS[key](simulator.reset, simulator.act, world, packed, *rest)


@contextlib.contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Hold signals back: numba runs Python to unpack a generator, and cannot survive one there."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: list(map(signal.raise_signal, caught)))
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: caught.append(number))
        yield
