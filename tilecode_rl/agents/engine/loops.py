"""What feeds an engine its steps: one compiled loop, or Python's around a Gymnasium environment.

A loop knows no rule's or policy's insides.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._numba.hot import Loop
from tilecode_rl._numba.jit import Floats, unrolled_kernel
from tilecode_rl._numba.packed import Packed, on_stack
from tilecode_rl.agents.backend import Backend
from tilecode_rl.agents.engine.engine import Engine
from tilecode_rl.agents.engine.learner import (
    CHOOSE,
    EPISODE_OVER,
    OK,
    PAUSED,
    UNREAD,
    Learner,
    Transition,
)
from tilecode_rl.agents.engine.steps import StepKernels
from tilecode_rl.agents.history import UNLIMITED
from tilecode_rl.envs import stepping
from tilecode_rl.envs.changes import Snapshot, differences, is_setting, quicken, snapshot, was_used
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.world import World, WorldView, act, reset
from tilecode_rl.storage import Saved
from tilecode_rl.tiling.spaces import FlatSpace

# From the engine's choice, and the observation that it answers, to the environment's action.
Behaviour = Callable[[int, Any], Any]

CHUNK_SECONDS = 0.04  # Well under 0.1 s, since the cost of a step can rise within a chunk.


@functools.cache
def _loop_for(steps: StepKernels) -> Any:
    steps_left, begin, look_ahead, advance = steps[:4]

    @unrolled_kernel
    def train(world: WorldView, learner: Learner, limit: int, steps: int, episodes: int) -> int:
        """Learn until the count of steps or of episodes is reached, or a status stops it."""
        world, learner = on_stack(world), on_stack(learner)
        counters, episode = learner.counters[0], learner.episode[0]
        while counters.steps < steps and counters.episodes < episodes:
            left = steps_left(learner)
            if not left:
                return PAUSED
            if left > steps - counters.steps:
                left = steps - counters.steps
            if not episode.running:
                reset(world)
                status = begin(learner, learner.point, CHOOSE)
                if status != OK:
                    return status
                continue  # Beginning may have used up steps.
            outcome = act(world, episode.action)
            while left:
                reward, terminated, truncated = outcome
                truncated |= episode.length + 1 >= limit
                status, clipped, choice = look_ahead(learner, terminated, truncated, CHOOSE)
                if status != OK:
                    return status
                left = 0 if terminated or truncated else left - 1
                # The next step needs only the action, so the update runs while its physics waits.
                if left:
                    outcome = act(world, choice.action)
                step = Transition(reward, terminated, truncated, choice)
                status = advance(learner, step, clipped)
                if status > EPISODE_OVER:
                    return status
        return OK

    return train


class CompiledLoop:
    """Trains an engine on a simulator."""

    chunk = 2048
    _learner: Packed | None = None  # What `_train` was made for.

    def __init__(self, engine: Engine, simulator: Simulator, seed: int) -> None:
        self._engine, self.simulator = engine, simulator
        engine.widen_row(simulator.mask_size)
        self.world = World(simulator, engine.row, engine.learner.actions, seed)

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine, simulator = self._engine, self.simulator
        stops = min(simulator.time_limit or UNLIMITED, engine.step_limit), steps, episodes
        before = engine.history.steps
        try:
            while engine.check(self.world.run(self._loop(), *stops)):
                engine.catch_up()
            self.world.check()
        except Exception:
            engine.episode["running"] = False  # The simulator took a step that was not learned.
            raise
        finally:
            simulator.write_back(self.world.state)
        self._train.count(engine.history.steps - before)

    def _loop(self) -> Loop:
        if self._learner is not (learner := self._engine.packed):
            train, packs = _loop_for(self._engine.kernels), (self.world.packed, learner)
            self._train = Loop(train, packs, n_numbers=3)
            self._learner = learner
        return self._train


class GymnasiumLoop:
    """Trains an engine by stepping an environment from Python."""

    chunk = 1

    def __init__(
        self,
        engine: Engine,
        backend: Backend,
        env: gym.Env[Any, Any],
        behaviour: Behaviour | None,
        seed: int,
    ) -> None:
        self._engine, self._backend, self._env = engine, backend, env
        self._behaviour = behaviour or (lambda number, _: engine.actions.to_env(number))
        self._table = None if behaviour else engine.actions.plain
        self._space = FlatSpace(env.observation_space)
        self._seed = seed
        self._rng: Any = None
        self._first_step = engine.history.steps
        self._observation: Any = None
        self._seen: Snapshot = snapshot(env)
        quicken(env)
        self._in_step = False  # Whether the environment is where the engine's episode is.
        self._moving: set[Any] = set()  # The attributes that resets and steps write.

    def check_for_changes(self) -> bool:
        """Catch up with what others did to the environment. Return whether a setting changed."""
        now = snapshot(self._env)
        before, self._seen = self._seen, now
        changed = differences(before, now)
        if changed and was_used(changed & self._moving, before, now):
            self._in_step = False
        return any(is_setting(path, before, now) for path in changed - self._moving)

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine = self._engine
        # An error, or someone else's use of the environment, loses our place in the episode.
        if not self._in_step:
            engine.episode["running"] = False
        self._in_step = False
        try:
            while engine.history.steps < steps and engine.history.episodes < episodes:
                if not engine.episode["running"]:
                    self._reset()
                self._run_episode(steps - engine.history.steps)
            self._in_step = True
        finally:
            now = snapshot(self._env)
            self._moving |= differences(self._seen, now)
            self._seen = now

    def _reset(self) -> None:
        engine, env = self._engine, self._env
        # Once someone else has seeded it, as `evaluate` does, it would replay their episodes.
        ours = self._rng is not None and self._rng is env.unwrapped._np_random
        seed = None if ours else self._seed + engine.history.steps - self._first_step
        self._observation, info = stepping.reset_env(env, seed)
        self._rng = env.unwrapped.np_random
        write_point(self._space, self._observation, engine.point)
        if engine.learner.mask is not None:
            self._read_mask(info, self._observation)
        elif self._backend.warns_of_masks and not ours:
            mask = stepping.find_mask(env, info, self._observation)
            self._backend.notice_masks(mask is not None)
        engine.start()

    def _run_episode(self, steps: int) -> None:
        engine, space, observation = self._engine, self._space, self._observation
        env_step, learn, point = self._env.step, engine.step_kernel, engine.point
        behaviour, table, action = self._behaviour, self._table, engine.action
        masked = engine.learner.mask is not None
        is_floats = space.is_vector and np.issubdtype(space.space.dtype, np.floating)
        for _ in range(steps):
            chosen = table[action[0]] if table else behaviour(action[0], observation)
            try:
                observation, reward, terminated, truncated, info = env_step(chosen)
            except (ValueError, gym.error.Error) as error:
                stepping.check_step_error(error)
                raise
            if not is_floats:
                write_point(space, observation, point)
            if not isinstance(reward, float):
                reward = stepping.read_reward(reward)
            if masked and not terminated:
                self._read_mask(info, observation)
            if status := learn(observation if is_floats else point, reward, terminated, truncated):
                if status == UNREAD:
                    write_point(space, observation, point)
                if status in (UNREAD, PAUSED):
                    status = engine.step(reward, bool(terminated), bool(truncated))
                    learn, action = engine.step_kernel, engine.action
                if engine.check(status) != OK:
                    break
        self._observation = observation

    def _read_mask(self, info: Any, observation: Any) -> None:
        if (mask := stepping.find_mask(self._env, info, observation)) is None:
            raise ValueError(
                'The environment gave no action mask. Return one as "action_mask", in info or the '
                "observation, or from an action_masks() method, or leave out action_masks."
            )
        self._engine.give_mask(mask)


class Loops:
    """Builds an engine's loop, and keeps it for as long as it fits the environment."""

    def __init__(self, engine: Engine, backend: Backend) -> None:
        self._engine, self._backend = engine, backend
        self.user_episode = False  # Whether `start`, not a loop, began the running episode.
        self._loop: CompiledLoop | GymnasiumLoop | None = None
        self._position: tuple[Floats, Any] | None = None  # A saved simulator's and generator's.
        self._has_new_task = False

    @property
    def is_stale(self) -> bool:
        return self._loop is None or self.user_episode

    def drop(self, *, forget_position: bool = False) -> None:
        """Have the next chunk build a new loop."""
        self._loop, self._position = None, None if forget_position else self._position

    def may_have_changed(self) -> bool:
        """A quick look at the environment, between two chunks."""
        if isinstance(self._loop, GymnasiumLoop):
            self._has_new_task = self._loop.check_for_changes()
            return self._has_new_task
        return self._backend.has_changed()

    def renew(self, env: gym.Env[Any, Any], behaviour: Behaviour | None, seed: int) -> bool:
        """Make the loop fit the environment. Return whether the task may be another one now."""
        engine, loop, simulator = self._engine, self._loop, self._backend.for_training()
        if simulator is None and isinstance(loop, GymnasiumLoop):
            is_new = loop.check_for_changes()
        elif simulator is None:
            self._loop, is_new = GymnasiumLoop(engine, self._backend, env, behaviour, seed), True
        else:
            old = loop.simulator if isinstance(loop, CompiledLoop) else None
            is_new = old is None or old._replace(env=None) != simulator._replace(env=None)
            if old != simulator:
                self._loop = CompiledLoop(engine, simulator, stepping.accepted_seed(env, seed))
                world, position = self._loop.world, self._position
                if position and position[0].shape == world.state.shape:
                    world.state[:], world.rng.bit_generator.state = position
                else:
                    engine.episode["running"] = False
        if self.user_episode:
            engine.episode["running"] = self.user_episode = False
        is_new, self._has_new_task, self._position = is_new or self._has_new_task, False, None
        return is_new

    def run_chunk(self, steps: int, episodes: int) -> None:
        """Train toward these counts, for about CHUNK_SECONDS at most."""
        loop, history = self._loop, self._engine.history
        assert loop is not None
        before, began = history.steps, time.perf_counter()
        loop.run(min(steps, before + loop.chunk), episodes)
        speed = (history.steps - before) / max(time.perf_counter() - began, 1e-9)
        loop.chunk = max(1, min(16 * loop.chunk, int(speed * CHUNK_SECONDS)))

    def store(self, saved: Saved) -> None:
        """Add the simulator's state and its generator's, for an exact resume."""
        state, generator = self._position or (None, None)
        if isinstance(self._loop, CompiledLoop):
            state, generator = self._loop.world.state, self._loop.world.rng.bit_generator.state
        saved.header["user_episode"] = self.user_episode
        saved.header["environment"]["generator"] = generator
        if state is not None:
            saved.arrays["simulator_state"] = state

    def restore(self, saved: Saved) -> None:
        self.user_episode = bool(saved.header["user_episode"])
        if (generator := saved.header["environment"]["generator"]) is not None:
            np.random.default_rng().bit_generator.state = generator  # NumPy checks it.
            state = saved.array("simulator_state", np.float64, (None,), finite=False)
            self._position = state, generator


def write_point(space: FlatSpace, observation: Any, point: Floats) -> None:
    """Copy one observation into a kernel's buffer, without delay if it is a vector already."""
    if space.is_vector and getattr(observation, "shape", None) == point.shape:
        point[...] = observation
    elif type(observation) is int and isinstance(space.space, gym.spaces.Discrete):
        point[0] = observation
    else:
        stepping.check_discrete(space.space, observation, "step")
        point[...] = stepping.single_point(space, observation)
