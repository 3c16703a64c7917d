"""Training with the environment, the tiling, the choice and the update in one compiled loop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from tilecode_rl._jit import Floats, Ints, kernel
from tilecode_rl._lanes import vector_view
from tilecode_rl.cmac import CMAC, values_of
from tilecode_rl.simulators.intrinsics import pointer_to
from tilecode_rl.simulators.simulator import ACT, RESET, Simulator, World
from tilecode_rl.td.choice import largest, maximiser
from tilecode_rl.td.engine import Engine
from tilecode_rl.td.learner import BAD_POINT, EPISODE_OVER, NEEDS_ROOM, Learner
from tilecode_rl.td.steps import CHOOSE, advance, begin, look_ahead, room
from tilecode_rl.tiling.errors import refusal
from tilecode_rl.tiling.kernel import REFUSED, Grid, find_tiles, spaced

NO_LIMIT = 2**62
SCORING_LIMIT = 10_000  # Steps in a scored episode, where the environment sets no limit.
_SCORING_WORK = 2**22  # Steps times tilings in one call: about 0.02 s.


class Policy(NamedTuple):
    """A greedy policy's weights, and room to work."""

    grid: Grid
    table: Floats
    tiles: Ints
    values: Floats


@kernel
def _train(
    reset: Any, act: Any, world: World, learner: Learner, limit: int, steps: int, episodes: int
) -> int:
    """Learn until the count of steps or of episodes is reached. Return 0, or what stopped it."""
    tally, place, pointer = learner.tally[0], learner.path.place[0], pointer_to(world)
    while tally.steps < steps and tally.episodes < episodes:
        left = min(steps - tally.steps, room(learner))
        if not left:
            return NEEDS_ROOM
        if not place.running:
            reset(world.state, world.rng, world.observation)
            status = begin(learner, world.observation, CHOOSE)
            if status < 0:
                return status
        outcome = act(pointer, place.action)
        while left:
            reward, terminated, truncated = outcome
            truncated |= place.length + 1 >= limit
            outlook = look_ahead(learner, terminated, CHOOSE)
            left = 0 if terminated or truncated or outlook.found == REFUSED else left - 1
            # The next step needs only the action, so the update runs while its physics waits.
            if left:
                outcome = act(pointer, outlook.action)
            status = advance(learner, outlook, reward, terminated, truncated)
            if status < EPISODE_OVER:
                return status
    return 0


@kernel
def _play(reset: Any, act: Any, world: World, policy: Policy, limit: int, returns: Floats) -> int:
    """Fill `returns` with the greedy policy's. Return 0, or BAD_POINT."""
    pointer, values = pointer_to(world), policy.values
    for episode in range(len(returns)):
        reset(world.state, world.rng, world.observation)
        for _ in range(limit):
            if find_tiles(policy.grid, world.observation, policy.tiles) == REFUSED:
                return BAD_POINT
            values_of(policy.table, policy.tiles, values)
            reward, terminated, truncated = act(pointer, maximiser(values, largest(values)[0], 0))
            returns[episode] += reward
            if terminated or truncated:
                break
    return 0


class CompiledLoop:
    """Trains an engine on a simulator."""

    chunk = 2048

    def __init__(self, engine: Engine, simulator: Simulator, actions: Floats, seed: int) -> None:
        self._engine, self.simulator = engine, simulator
        self.world = _world(simulator, engine.point, actions, seed)

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine, simulator = self._engine, self.simulator
        stops = min(simulator.time_limit or NO_LIMIT, NO_LIMIT), steps, episodes
        try:
            while True:
                result = _call(_train, simulator, self.world, engine.live.learner, *stops)
                if engine.checked(result) != NEEDS_ROOM:
                    return simulator.check(self.world) if simulator.check else None
                engine.live = engine.with_room(engine.live)
        except Exception:
            engine.place["running"] = False  # The simulator took a step that was not learned.
            raise


def play(simulator: Simulator, actions: Floats, values: CMAC, n_episodes: int, seed: int) -> Floats:
    """The greedy policy's returns on a simulator."""
    coder, limit = values.coder, min(simulator.time_limit or SCORING_LIMIT, NO_LIMIT)
    world = _world(simulator, np.zeros(coder.grid.width), actions, seed)
    scratch = vector_view(coder.n_active, np.int64), vector_view(len(actions), np.float64)
    policy = Policy(spaced(coder.grid, len(actions)), values._table, *scratch)
    returns = np.zeros(n_episodes)
    batch = max(1, _SCORING_WORK // (limit * coder.n_active))
    for first in range(0, n_episodes, batch):
        if _call(_play, simulator, world, policy, limit, returns[first : first + batch]):
            raise refusal(coder.grid, world.observation, "the observation")
    return returns


def _world(simulator: Simulator, observation: Floats, actions: Floats, seed: int) -> World:
    # `env.reset(seed=seed)` makes this same generator, so both loops meet the same episodes.
    return World(np.zeros(simulator.state_size), observation, actions, np.random.default_rng(seed))


_ENTRY_POINTS: dict[Any, Any] = {}


def _call(function: Any, simulator: Simulator, *arguments: Any) -> int:
    # Declared as function types, every simulator shares one compiled and cached loop.
    if function not in _ENTRY_POINTS:
        functions = types.FunctionType(RESET), types.FunctionType(ACT)
        _ENTRY_POINTS[function] = function.compile((*functions, *map(numba.typeof, arguments)))
    if not simulator.act.overloads:
        simulator.act.compile(ACT)
    with _interrupt_deferred():
        return _ENTRY_POINTS[function](simulator.reset, simulator.act, *arguments)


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
