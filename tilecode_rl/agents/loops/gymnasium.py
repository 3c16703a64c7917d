"""Training on any Gymnasium environment, with one kernel call a step."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import NEEDS_ROOM, OK
from tilecode_rl.envs import stepping
from tilecode_rl.envs.changes import Snapshot, differences, is_setting, snapshot, was_used
from tilecode_rl.tiling.spaces import FlatSpace

# From the engine's choice, and the observation that it answers, to the environment's action.
Behaviour = Callable[[int, Any], Any]


class GymnasiumLoop:
    """Trains an engine by stepping an environment from Python."""

    chunk = 1

    def __init__(
        self, engine: Engine, env: gym.Env[Any, Any], behaviour: Behaviour | None, seed: int
    ) -> None:
        self._engine, self._env = engine, env
        self._behaviour = behaviour or (lambda number, _: engine.actions.to_env(number))
        self._table = None if behaviour else engine.actions.plain
        self._space = FlatSpace(env.observation_space)
        self._seed = seed
        self._rng: Any = None
        self._first_step = engine.steps
        self._observation: Any = None
        self._seen: Snapshot | None = None
        self._in_step = False  # Whether the environment is where the engine's episode is.
        self._moving: set[Any] = set()  # The attributes that resets and steps write.

    def check_for_changes(self) -> bool:
        """Catch up with what others did to the environment. Return whether a setting changed."""
        now = snapshot(self._env)
        before, self._seen = self._seen or now, now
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
            while engine.steps < steps and engine.n_episodes < episodes:
                if not engine.episode["running"]:
                    self._reset()
                self._run_episode(steps - engine.steps)
            self._in_step = True
        finally:
            now = snapshot(self._env)
            self._moving |= differences(self._seen or {}, now)
            self._seen = now

    def _reset(self) -> None:
        engine, env = self._engine, self._env
        # Once someone else has seeded it, as `evaluate` does, it would replay their episodes.
        ours = self._rng is not None and self._rng is env.unwrapped._np_random
        seed = None if ours else self._seed + engine.steps - self._first_step
        self._observation, info = stepping.reset_env(env, seed)
        self._rng = env.unwrapped.np_random
        write_point(self._space, self._observation, engine.point)
        if engine.learner.mask is not None:
            self._read_mask(info)
        engine.start()

    def _run_episode(self, steps: int) -> None:
        engine, space, observation = self._engine, self._space, self._observation
        env_step, learn, point = self._env.step, engine.step_kernel, engine.point
        behaviour, table, action = self._behaviour, self._table, engine.action
        masked = engine.learner.mask is not None
        for _ in range(steps):
            chosen = table[action[0]] if table else behaviour(action[0], observation)
            try:
                observation, reward, terminated, truncated, info = env_step(chosen)
            except (ValueError, gym.error.Error) as error:
                stepping.check_step_error(error)
                raise
            write_point(space, observation, point)
            if type(reward) is not float:
                reward = stepping.read_reward(reward)
            if masked and not terminated:
                self._read_mask(info)
            if status := learn(reward, bool(terminated), bool(truncated)):
                if status == NEEDS_ROOM:
                    status = engine.step(reward, bool(terminated), bool(truncated))
                    learn, action = engine.step_kernel, engine.action
                if engine.check(status) != OK:
                    break
        self._observation = observation

    def _read_mask(self, info: Any) -> None:
        if (mask := stepping.find_mask(self._env, info)) is None:
            raise ValueError(
                'The environment gave no action mask. Return one as info["action_mask"] from '
                "reset and step, or from an action_masks() method, or leave out action_masks."
            )
        self._engine.give_mask(mask)


def write_point(space: FlatSpace, observation: Any, point: Floats) -> None:
    """Copy one observation into a kernel's buffer, without delay if it is a vector already."""
    if space.is_vector and getattr(observation, "shape", None) == point.shape:
        point[...] = observation
    elif type(observation) is int and isinstance(space.space, gym.spaces.Discrete):
        point[0] = observation
    else:
        stepping.check_discrete(space.space, observation, "step")
        point[...] = stepping.single_point(space, observation)
