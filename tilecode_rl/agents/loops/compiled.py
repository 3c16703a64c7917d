"""Training with the environment, the tiling, the choice and the update in one compiled loop."""

import contextlib
import functools
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types

from tilecode_rl._numba.jit import Floats, kernel
from tilecode_rl._numba.packed import Packed, on_stack
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import (
    CHOOSE,
    EPISODE_OVER,
    NEEDS_ROOM,
    OK,
    UNLIMITED,
    Learner,
    Transition,
)
from tilecode_rl.agents.steps import Steps
from tilecode_rl.envs.simulators.intrinsics import pointer_to
from tilecode_rl.envs.simulators.simulator import ACT, RESET, Simulator, World

# Knowing these lengths saves a fifth of a step, and costs about a second of compiling, once.
_SIZES = ("tiles", "next_tiles", "values", "grid.axes", "grid.origins", "grid.hashed")
_HOT_STEPS = 8_000_000
_MOST_UNROLLED = 128  # Tilings times axes.
_steps_taken: Counter[Any] = Counter()


@functools.cache
def _loop_for(steps: Steps) -> Any:
    room, begin, look_ahead, advance = steps[:4]

    @kernel
    def train(
        reset: Any, act: Any, world: World, learner: Learner, limit: int, steps: int, episodes: int
    ) -> int:
        """Learn until the count of steps or of episodes is reached, or a status stops it."""
        learner = on_stack(learner)
        counters, episode, pointer = learner.counters[0], learner.episode[0], pointer_to(world)
        while counters.steps < steps and counters.episodes < episodes:
            left = room(learner)
            if not left:
                return NEEDS_ROOM
            if left > steps - counters.steps:
                left = steps - counters.steps
            if not episode.running:
                reset(world.state, world.rng, world.observation)
                status = begin(learner, learner.point, CHOOSE)
                if status != OK:
                    return status
                continue  # Beginning may have used up room.
            outcome = act(pointer, episode.action)
            while left:
                reward, terminated, truncated = outcome
                truncated |= episode.length + 1 >= limit
                status, clipped, choice = look_ahead(learner, terminated, CHOOSE)
                if status != OK:
                    return status
                left = 0 if terminated or truncated else left - 1
                # The next step needs only the action, so the update runs while its physics waits.
                if left:
                    outcome = act(pointer, choice.action)
                step = Transition(reward, terminated, truncated, choice)
                status = advance(learner, step, clipped)
                if status > EPISODE_OVER:
                    return status
        return OK

    return train


class CompiledLoop:
    """Trains an engine on a simulator."""

    chunk = 2048
    _general: Packed | None = None
    _sized: Packed

    def __init__(self, engine: Engine, simulator: Simulator, seed: int) -> None:
        self._engine, self.simulator = engine, simulator
        self.world = new_world(simulator, engine.row, engine.learner.actions, seed)

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine, simulator = self._engine, self.simulator
        stops = min(simulator.time_limit or UNLIMITED, engine.step_limit), steps, episodes
        train, before = _loop_for(engine.kernels), engine.steps
        try:
            while engine.check(call(train, simulator, self.world, self._learner(), *stops)):
                engine.make_room()
            if simulator.check:
                simulator.check(self.world)
        except Exception:
            engine.episode["running"] = False  # The simulator took a step that was not learned.
            raise
        _steps_taken[train, self._sized._numba_type_] += engine.steps - before

    def _learner(self) -> Packed:
        """The learner, with constant sizes once a loop compiled for just those would pay."""
        engine = self._engine
        if self._general is not engine.packed:
            self._general, self._sized = engine.packed, engine.packed.sized(*_SIZES)
        steps = _steps_taken[_loop_for(engine.kernels), self._sized._numba_type_]
        is_small = len(engine.learner.tiles) * len(engine.learner.grid.axes) <= _MOST_UNROLLED
        return self._sized if is_small and steps >= _HOT_STEPS else self._general


def new_world(simulator: Simulator, row: Floats, actions: Floats, seed: int) -> World:
    # `env.reset(seed=seed)` makes this same generator, so both loops meet the same episodes.
    return World(np.zeros(simulator.state_size), row, actions, np.random.default_rng(seed))


_ENTRY_POINTS: dict[Any, Any] = {}


def call(function: Any, simulator: Simulator, world: World, learner: Packed, *rest: Any) -> int:
    """Call a kernel that takes a simulator's functions, its world and a learner."""
    key = function, numba.typeof(learner)
    if key not in _ENTRY_POINTS:
        # Declared as function types, every simulator shares one compiled and cached loop.
        functions = types.FunctionType(RESET), types.FunctionType(ACT)
        arguments = map(numba.typeof, (world, learner, *rest))
        _ENTRY_POINTS[key] = function.compile((*functions, *arguments))
    if not simulator.act.overloads:
        simulator.act.compile(ACT)
    with _interrupt_deferred():
        return _ENTRY_POINTS[key](simulator.reset, simulator.act, world, learner, *rest)


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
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
