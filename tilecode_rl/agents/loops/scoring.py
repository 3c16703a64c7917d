"""Greedy episodes on a simulator. They teach the agent nothing."""

import functools
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, kernel
from tilecode_rl._numba.packed import Packed, on_stack
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import BAD_POINT, NO_ACTION, OK, Learner
from tilecode_rl.agents.loops.compiled import call, new_world
from tilecode_rl.agents.policies.masks import accept, allows_any
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.state import Tables
from tilecode_rl.agents.steps import sum_rows
from tilecode_rl.envs.simulators.intrinsics import pointer_to
from tilecode_rl.envs.simulators.simulator import Simulator, World
from tilecode_rl.tiling.kernel import REFUSED, find_tiles, spaced

_WORK = 2**22  # Steps times tilings in one call: about 0.02 s, so that Ctrl-C is heard.


@functools.cache
def _loop_for(policy: Policy) -> Any:
    evaluate, greedy = policy.evaluate or sum_rows, policy.greedy

    @kernel
    def play(reset: Any, act: Any, world: World, learner: Learner, limit: int, steps: int) -> int:
        """Take up to `steps` steps toward filling `learner.returns`."""
        learner = on_stack(learner)
        counters, episode, pointer = learner.counters[0], learner.episode[0], pointer_to(world)
        while steps and counters.episodes < len(learner.returns):
            if not episode.length:
                reset(world.state, world.rng, world.observation)
            if find_tiles(learner.grid, learner.point, learner.next_tiles) == REFUSED:
                return BAD_POINT
            if not allows_any(learner.mask):
                return NO_ACTION
            accept(learner.mask)
            evaluate(learner)
            reward, terminated, truncated = act(pointer, greedy(learner))
            learner.returns[counters.episodes] += reward
            episode.length, steps = episode.length + 1, steps - 1
            if terminated or truncated or episode.length >= limit:
                counters.episodes, episode.length = counters.episodes + 1, 0
        return OK

    return play


def greedy_returns(
    engine: Engine, tables: Tables, simulator: Simulator, n_episodes: int, limit: int, seed: int
) -> Floats:
    """The returns of acting on `tables`, in episodes of at most `limit` steps."""
    row, own = np.zeros_like(engine.row), engine.learner
    learner = own._replace(
        grid=spaced(tables.coder.grid, tables.n_outputs),
        weights=tables.arrays["weights"],
        counters=np.zeros_like(own.counters),
        actions=own.actions.copy(),
        returns=np.zeros(n_episodes),
        point=row[: engine.width],
        **engine.new_episode(row, tables.coder),
    )
    world = new_world(simulator, row, learner.actions, seed)
    play, steps = _loop_for(engine.policy), _WORK // tables.coder.n_active
    packed = Packed(learner)
    while learner.counters[0]["episodes"] < n_episodes:
        engine.check(call(play, simulator, world, packed, limit, steps), learner.point)
    return learner.returns
