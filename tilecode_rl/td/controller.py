"""What the agents that choose actions add: acting, explaining, and a user's own loop."""

from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilecode_rl._jit import Floats, Ints
from tilecode_rl.storage import PathLike
from tilecode_rl.td.agent import Agent
from tilecode_rl.td.gymnasium_loop import read_reward, single_point, write_point
from tilecode_rl.td.learner import EPISODE_OVER, TAKEN
from tilecode_rl.td.schedule import Schedule
from tilecode_rl.td.steps import CHOOSE
from tilecode_rl.tiling.axes import read_numbers
from tilecode_rl.tiling.coder import TileCoder

_PREDICTIONS = 3  # The stream of the seed that `predict` draws from.


class Explanation(NamedTuple):
    """Why an agent acts as it does. The contributions sum, over tiles, to the Q-values."""

    action: Any
    q_values: Floats  # (n_actions,)
    indices: Ints  # (n_active,)
    lower: Floats  # (n_active, d): each active tile's corners
    upper: Floats
    contributions: Floats  # (n_active, n_actions)


class Controller(Agent):
    """An agent that learns action values, and acts on them."""

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        lam: float | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        trace: str | None = None,
        trace_cutoff: float = 1e-3,
        n_steps: int | None = None,
        beta: float | None = None,
        actions: int | ArrayLike | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **coder_options: Any,
    ) -> None:
        """An option left at `None` takes the environment's preset, else a general default.

        Args:
            env: A Gymnasium environment, or its id.
            preset: "auto", a preset's name, or `None` for the plain textbook algorithm.
            coder: A `TileCoder`, in place of `coder_options`.
            alpha: The fraction of the TD error that one update removes.
            gamma: The discount.
            lam: The traces' decay, λ. 0 gives a one-step method.
            epsilon: The chance of a random action while learning.
            initial_value: Every action's first value. An optimistic one drives exploration.
            trace: "replacing", "clearing", "accumulating", or "dutch" (true online).
            trace_cutoff: A trace below this is dropped.
            n_steps: The length of n-step returns, in place of traces.
            beta: The step size of `DifferentialSarsa`'s average reward.
            actions: For a Box space, the values to choose among, or their number per dimension.
            keep_best: Act with the best policy seen during training, not the last.
            keep_best_steps: The steps between two scorings of the policy.
            keep_best_episodes: The episodes in one scoring.
            seed: Fixes the result, however `learn` is split into calls.
            tensorboard_log: A folder. The run gets a numbered folder inside it, as in SB3.
            backend: "auto", "compiled" or "gymnasium".
            **coder_options: Any of `TileCoder`'s, with `low` and `high`.
        """
        options = {
            "alpha": alpha,
            "gamma": gamma,
            "lam": lam,
            "epsilon": epsilon,
            "initial_value": initial_value,
            "trace": trace,
            "trace_cutoff": trace_cutoff,
            "n_steps": n_steps,
            "beta": beta,
            "actions": actions,
            "keep_best": keep_best,
            "keep_best_steps": keep_best_steps,
            "keep_best_episodes": keep_best_episodes,
        }
        super().__init__(
            env,
            preset=preset,
            coder=coder,
            seed=seed,
            tensorboard_log=tensorboard_log,
            backend=backend,
            options=options | coder_options,
        )

    @property
    def actions(self) -> NDArray[Any]:
        """The environment's action for each column of `weights`."""
        return self._actions.copy()

    def q_values(self, obs: Any) -> Floats:
        """Each action's value, (..., n_actions), for one observation or a batch."""
        return self._values.value(self._habitat.flat.flatten(obs))

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        """The greedy action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False` it explores as training would, with a generator of its own.
        """
        values = self.q_values(obs)
        if not deterministic:
            rng, epsilon = self._prediction_rng, self._engine.current("epsilon")
            explores = rng.random((*values.shape[:-1], 1)) < epsilon
            allowed = explores | (values == values.max(axis=-1, keepdims=True))
            values = allowed + rng.random(values.shape)
        return self._actions.take(values.argmax(axis=-1), axis=0), None

    def explain(self, obs: Any) -> Explanation:
        """The greedy action for one observation, and each active tile's part in its values."""
        point = single_point(self._habitat.flat, obs)
        indices, (lower, upper) = self.coder.indices(point), self.coder.tile_bounds(point)
        action, contributions = self.predict(obs)[0], self.weights[indices]
        return Explanation(action, self.q_values(obs), indices, lower, upper, contributions)

    def start(self, obs: Any) -> Any:
        """Begin an episode in your own loop, and return the first action."""
        self._see(obs)
        action = self._engine.start()
        self._user_episode = True
        return self._action(action)

    def step(self, obs: Any, reward: float, terminated: bool, truncated: bool) -> Any:
        """Learn from what `env.step` returned. Return the next action, or None at the end."""
        if not (self._user_episode and self._engine.place["running"]):
            raise ValueError("No episode is running. Call start(obs) after each env.reset().")
        self._see(obs)
        action = self._engine.step(read_reward(reward), bool(terminated), bool(truncated))
        self._keeper.discard()
        return None if action == EPISODE_OVER else self._action(action)

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
    ) -> float:
        """Learn from a logged or imagined transition, and return its one-step TD error.

        Traces and n-step returns run on while each `obs` is the last call's `next_obs`. Sarsa
        without a `next_action` draws one from its policy. No step or episode is counted.
        """
        write_point(self._habitat.flat, obs, self._engine.origin)
        taken = self._number(action)
        if next_action is not None and not terminated:
            following = self._number(next_action)
        else:
            following = (
                CHOOSE if self._method.target == TAKEN else 0
            )  # Only Sarsa's target has one.
        self._see(obs if terminated and next_obs is None else next_obs)
        ending = bool(terminated), bool(truncated)
        error = self._engine.replay(taken, read_reward(reward), *ending, following)
        self._keeper.discard()
        return error

    @cached_property
    def _prediction_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed(_PREDICTIONS))

    @cached_property
    def _numbers(self) -> dict[tuple[Any, ...], int]:
        return {tuple(row): number for number, row in enumerate(self._action_rows.tolist())}

    def _see(self, obs: Any) -> None:
        self._engine.check_sound()
        write_point(self._habitat.flat, obs, self._engine.point)

    def _action(self, number: int) -> Any:
        action = self._actions[number]
        return action.copy() if isinstance(self.action_space, gym.spaces.Box) else int(action)

    def _number(self, action: Any) -> int:
        if isinstance(action, int | np.integer) and (action,) in self._numbers:
            return self._numbers[action,]
        values = read_numbers("The action", action).ravel()
        if self._actions.dtype.kind == "f":
            values = values.astype(self._actions.dtype)
        if (number := self._numbers.get(tuple(values.tolist()))) is None:
            raise ValueError(
                f"The action {action!r:.80} is not one of this agent's, "
                f"{self._actions.tolist()!s:.200}. Pass one of agent.actions."
            )
        return number
