"""Training with the environment, the tiling, the choice and the update in one compiled loop."""

import contextlib
import functools
import signal
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from tilecode_rl._jit import Floats, Ints, kernel
from tilecode_rl._lanes import padded
from tilecode_rl.cmac import CMAC, values_of
from tilecode_rl.simulators.simulator import RESET, STEP, Simulator
from tilecode_rl.td.choice import largest, maximiser
from tilecode_rl.td.engine import Engine
from tilecode_rl.td.learner import BAD_POINT, EPISODE_OVER, NEEDS_ROOM, Learner
from tilecode_rl.td.steps import CHOOSE, advance, begin, has_room
from tilecode_rl.tiling.kernel import REFUSED, Grid, find_tiles

NO_LIMIT = 2**62
SCORING_LIMIT = 10_000  # Steps in a scored episode, where the environment sets no limit.
_SCORING_WORK = 2**22  # Steps times tilings in one call: about 0.02 s.


class World(NamedTuple):
    """A simulator's data."""

    state: Floats
    rng: np.random.Generator
    actions: Floats  # (action, its values)
    time_limit: int


@kernel
def _train(reset: Any, step: Any, world: World, learner: Learner, steps: int, episodes: int) -> int:
    """Learn until the count of steps or of episodes is reached. Return 0, or what stopped it."""
    tally, place, point = learner.tally[0], learner.path.place[0], learner.point
    action = place.action
    while tally.steps < steps and tally.episodes < episodes:
        if not has_room(learner):
            return NEEDS_ROOM
        if not place.running:
            reset(world.state, world.rng, point)
            action = begin(learner, point, CHOOSE)
            if action < 0:
                return action
        reward, terminated = step(world.state, world.actions[np.uint64(action)], world.rng, point)
        action = advance(learner, reward, terminated, place.length + 1 >= world.time_limit)
        if action < EPISODE_OVER:
            return action
    return 0


@kernel
def _play(
    reset: Any,
    step: Any,
    world: World,
    grid: Grid,
    table: Floats,
    scratch: tuple[Floats, Ints, Floats],
    returns: Floats,
) -> int:
    """Fill `returns` with the greedy policy's. Return 0, or BAD_POINT."""
    point, tiles, values = scratch
    n_actions = len(world.actions)
    for episode in range(len(returns)):
        reset(world.state, world.rng, point)
        for _ in range(world.time_limit):
            if find_tiles(grid, point, tiles) == REFUSED:
                return BAD_POINT
            values_of(table, n_actions, tiles[: grid.n_active], values)
            action = maximiser(values, n_actions, largest(values, n_actions)[0], 0)
            reward, terminated = step(world.state, world.actions[action], world.rng, point)
            returns[episode] += reward
            if terminated:
                break
    return 0


class CompiledLoop:
    """Trains an engine on a simulator."""

    first_chunk = 2048

    def __init__(self, engine: Engine, simulator: Simulator, actions: Floats, seed: int) -> None:
        self._engine, self._simulator = engine, simulator
        self.world = _world(simulator, actions, seed, NO_LIMIT)

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine = self._engine
        try:
            while True:
                learner = engine.live.learner
                result = _call(_train, self._simulator, self.world, learner, steps, episodes)
                if engine.checked(result) != NEEDS_ROOM:
                    return
                engine.live = engine.with_room(engine.live)
        except Exception:
            engine.place["running"] = False  # The simulator took a step that was not learned.
            raise


def play(simulator: Simulator, actions: Floats, values: CMAC, n_episodes: int, seed: int) -> Floats:
    """The greedy policy's returns on a simulator."""
    world, coder = _world(simulator, actions, seed, SCORING_LIMIT), values.coder
    point, tiles = np.zeros(coder._grid.width), np.zeros(padded(coder.n_active), np.int64)
    policy = coder._grid, values._table, (point, tiles, np.zeros(padded(len(actions))))
    returns = np.zeros(n_episodes)
    batch = max(1, _SCORING_WORK // (world.time_limit * coder.n_active))
    for first in range(0, n_episodes, batch):
        if _call(_play, simulator, world, *policy, returns[first : first + batch]):
            coder.indices(point)  # It raises, with the reason.
    return returns


def _world(simulator: Simulator, actions: Floats, seed: int, default_limit: int) -> World:
    limit = min(simulator.time_limit or default_limit, NO_LIMIT)
    # `env.reset(seed=seed)` makes this same generator, so both loops meet the same episodes.
    return World(np.zeros(simulator.state_size), np.random.default_rng(seed), actions, limit)


_ENTRY_POINTS: dict[Any, Any] = {}


def _call(function: Any, simulator: Simulator, *arguments: Any) -> int:
    # Declared as function types, every simulator shares one compiled and cached loop.
    if function not in _ENTRY_POINTS:
        functions = types.FunctionType(RESET), types.FunctionType(STEP)
        _ENTRY_POINTS[function] = function.compile((*functions, *map(numba.typeof, arguments)))
    with _interrupt_deferred():
        return _ENTRY_POINTS[function](simulator.reset, simulator.step, *arguments)


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Hold signals back: numba runs Python to unpack a generator, and cannot survive one there."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: caught and signal.raise_signal(caught[0]))
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                stack.callback(functools.partial(signal.signal, number, handler))
                signal.signal(number, lambda number, _: caught.append(number))
        yield
