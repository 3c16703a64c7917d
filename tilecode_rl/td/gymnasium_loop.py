"""Training on any Gymnasium environment, with one kernel call a step."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from tilecode_rl._jit import Floats
from tilecode_rl.td.engine import Engine
from tilecode_rl.td.learner import EPISODE_OVER, NEEDS_ROOM
from tilecode_rl.tiling.spaces import FlatSpace

# From the engine's choice, and the observation that it answers, to the environment's action.
Behaviour = Callable[[int, Any], Any]


class GymnasiumLoop:
    """Trains an engine by stepping an environment from Python.

    `behaviour` is the actions by number, or a function where they must be made afresh.
    """

    chunk = 1

    def __init__(
        self,
        engine: Engine,
        env: gym.Env[Any, Any],
        behaviour: Sequence[Any] | Behaviour,
        seed: int,
    ) -> None:
        self._engine, self._env, self._behaviour = engine, env, behaviour
        self._space = FlatSpace(env.observation_space)
        self._seed = seed
        self._rng: Any = None
        self._first_step = engine.steps
        self._observation: Any = None
        self._left_at: Any = None

    def run(self, steps: int, episodes: int) -> None:
        """Train until the engine has counted this many steps, or this many episodes."""
        engine = self._engine
        # An error, or someone else's use of the environment, loses our place in the episode.
        if self._left_at != self._position():
            engine.place["running"] = False
        self._left_at = None
        while engine.steps < steps and engine.n_episodes < episodes:
            if not engine.place["running"]:
                self._reset()
            self._run_episode(steps - engine.steps)
        self._left_at = self._position()

    def _reset(self) -> None:
        engine, env = self._engine, self._env
        # Once someone else has seeded it, as `evaluate` does, it would replay their episodes.
        ours = self._rng is not None and self._rng is env.unwrapped._np_random
        seed = None if ours else self._seed + engine.steps - self._first_step
        self._observation, _ = env.reset(seed=seed)
        self._rng = env.unwrapped.np_random
        write_point(self._space, self._observation, engine.point)
        engine.start()

    def _run_episode(self, steps: int) -> None:
        engine, space, observation = self._engine, self._space, self._observation
        env_step, learn, point = self._env.step, engine.live.step, engine.point
        behaviour: Any = self._behaviour
        is_table = not callable(behaviour)
        action = int(engine.place["action"])
        for _ in range(steps):
            chosen = behaviour[action] if is_table else behaviour(action, observation)
            observation, reward, terminated, truncated, _info = env_step(chosen)
            write_point(space, observation, point)
            if type(reward) is not float:
                reward = read_reward(reward)
            action = learn(reward, bool(terminated), bool(truncated))
            if action < 0:
                if action == NEEDS_ROOM:
                    action = engine.step(reward, bool(terminated), bool(truncated))
                    learn = engine.live.step
                if engine.checked(action) == EPISODE_OVER:
                    break
        self._observation = observation

    def _position(self) -> Any:
        """What any reset or step changes, as far as an environment shows it."""
        env = self._env
        elapsed = env.has_wrapper_attr("_elapsed_steps") and env.get_wrapper_attr("_elapsed_steps")
        rng = env.unwrapped._np_random
        return elapsed, rng, rng and repr(rng.bit_generator.state)


def write_point(space: FlatSpace, observation: Any, point: Floats) -> None:
    """Copy one observation into a kernel's buffer, without delay if it is a vector already."""
    is_ready = space.is_vector and getattr(observation, "shape", None) == point.shape
    point[...] = observation if is_ready else single_point(space, observation)


def single_point(space: FlatSpace, observation: Any) -> Floats:
    """Flatten one observation, and refuse a batch."""
    point = space.flatten(observation)
    if point.ndim != 1:
        raise ValueError(
            f"This is a batch of {point.size // space.width} observations. Pass one at a time."
        )
    return point


def read_reward(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError):
        raise ValueError(f"The reward must be one number, not {reward!r:.80}.") from None
