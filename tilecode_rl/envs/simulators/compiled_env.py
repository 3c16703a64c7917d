"""A user's own environment, for Gymnasium and for the compiled training loop alike."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.simulators.layout import layout_of
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.simulators.user_functions import compile_simulator, first_call, plain_function
from tilecode_rl.envs.world import World


class CompiledEnv(gym.Env[Any, Any]):
    """A Gymnasium environment made of plain functions that numba can compile.

    Args:
        reset: `reset(rng) -> state`, where `rng` is a `numpy.random.Generator`. A state is a
            tuple of numbers, a 1-D array or one number, and comes back in that form, as floats.
        step: `step(state, action, rng) -> (state, reward, terminated)`. The action is an int
            for a Discrete space, and a 1-D float array for a Box.
        observation_space: a Box, Discrete, MultiDiscrete or Tuple of Discretes.
        action_space: Discrete, or a 1-D Box.
        observe: `observe(state) -> observation`, flat. By default the state is the observation.
        max_episode_steps: where episodes are truncated, if anywhere.
    """

    _world: World | None = None

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        *,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        observe: Callable[..., Any] | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if max_episode_steps is not None:
            max_episode_steps = whole_number("max_episode_steps", max_episode_steps)
        self.max_episode_steps = max_episode_steps
        self.observation_space = observation_space
        self.action_space = action_space
        self._layout = layout_of(observation_space, action_space)
        self._functions = reset, step, observe
        self._compiled = self._compile()
        self._state: Floats | None = None
        self._elapsed = 0
        self._try_one_step()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. There are no options."""
        if options:
            raise ValueError(
                f"A CompiledEnv's reset takes no options, but was given {options!r:.80}. Make "
                "them parameters of its functions, or write a class and use compile_env."
            )
        super().reset(seed=seed)
        (world := self._own_world()).reset()
        self._state, self._elapsed = world.state, 0
        return self._observation(world.observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one action."""
        if self._state is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        world = self._own_world()
        world.actions[0] = self._action_row(action)
        reward, terminated, _ = world.act()
        self._elapsed += 1
        truncated = self.max_episode_steps is not None and self._elapsed >= self.max_episode_steps
        return self._observation(world.observation), reward, terminated, truncated, {}

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_compiled", "_world")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compiled = self._compile()

    def _compile(self) -> Simulator:
        reset, step, observe = self._functions
        return compile_simulator(
            plain_function("reset", reset),
            plain_function("step", step),
            None if observe is None else plain_function("observe", observe),
            self._layout,
        )

    def _own_world(self) -> World:
        if self._world is None or self._world.rng is not self.np_random:
            self._world = self._new_world(self.np_random, self._state)
        return self._world

    def _new_world(self, seed: Any, state: Floats | None) -> World:
        row, action = np.zeros(self._layout.observation_size), max(self._layout.action_size, 1)
        return World(self._compiled, row, np.zeros((1, action)), seed, state)

    def _try_one_step(self) -> None:
        """Bring a wrong length or a NaN to light now, without touching `np_random`."""
        space: Any = self.action_space
        action = np.clip(0.0, space.low, space.high) if self._layout.action_size else space.start
        world = self._new_world(0, None)
        world.actions[0] = action
        with first_call("observe"):  # reset has had its trial, with the same seed.
            world.reset()
        with first_call("step"):
            world.act()

    def _action_row(self, action: Any) -> Floats:
        space: Any = self.action_space
        row = np.array(action, dtype=np.float64).ravel()
        if self._layout.action_size:
            valid = row.size == self._layout.action_size and not np.isnan(row).any()
        else:
            valid = row.size == 1 and 0 <= row[0] - space.start < space.n and row[0].is_integer()
        if not valid:
            raise ValueError(f"The action {action!r} is not in the action space, {space}.")
        return row

    def _observation(self, row: Floats) -> Any:
        space = self.observation_space
        if isinstance(space, spaces.Tuple):
            return tuple(int(value) for value in row)
        if isinstance(space, spaces.Discrete):
            return int(row[0])
        return row.astype(space.dtype).reshape(space.shape or ())
