"""What the agents that choose actions add: acting, explaining, and a user's own loop."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.agent import PREDICTIONS, Agent
from tilecode_rl.agents.diagnostics import warn_if_untried
from tilecode_rl.agents.learner import CHOOSE, OK
from tilecode_rl.agents.loops.gymnasium import write_point
from tilecode_rl.envs.stepping import read_reward, single_point
from tilecode_rl.policy import Choice, TileTable


class Explanation(NamedTuple):
    """Why an agent acts as it does. The contributions sum, over tiles, to the Q-values."""

    action: Any
    q_values: Floats  # (n_actions,)
    indices: Ints  # (n_active,)
    lower: Floats  # (n_active, d): each active tile's corners
    upper: Floats
    contributions: Floats  # (n_active, n_actions)


class ActingAgent(Agent):
    """An agent that can act in a user's own loop."""

    def start(self, obs: Any, *, action_masks: Any = None) -> Any:
        """Begin an episode in your own loop, and return the first action."""
        with self._turns:
            self._see(obs, action_masks)
            self._engine.start()
            self._user_episode = True
            return self._engine.actions.to_env(self._engine.action[0])

    def step(
        self,
        obs: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        *,
        action_masks: Any = None,
    ) -> Any:
        """Learn from what `env.step` returned. Return the next action, or None at the end."""
        engine = self._engine
        with self._turns:
            if not (self._user_episode and engine.episode["running"]):
                raise ValueError("No episode is running. Call start(obs) after each env.reset().")
            self._see(obs, action_masks, needs_mask=not terminated)
            status = engine.step(read_reward(reward), bool(terminated), bool(truncated))
            self._checkpoint.discard()
            return engine.actions.to_env(engine.action[0]) if status == OK else None

    @cached_property
    def _prediction_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed(PREDICTIONS))

    def _see(self, obs: Any, mask: Any = None, *, needs_mask: bool = True) -> None:
        engine = self._engine
        self._check_can_learn()
        write_point(self._binding.flat, obs, engine.point)
        if needs_mask and (mask is None) == self.uses_action_masks:
            raise ValueError(
                "This agent obeys action masks. Pass the state's as action_masks=."
                if mask is None
                else "This agent learns without masks. Make it with action_masks=True."
            )
        if needs_mask and mask is not None:
            engine.give_mask(mask)


class ValueAgent(ActingAgent):
    """An agent with a column of weights for each action, which acts on their values."""

    _draws_next_action = False  # Whether its target needs A′.
    _said_untried = False

    @property
    def actions(self) -> NDArray[Any]:
        """The environment's action for each column of `weights`."""
        return self._engine.actions.values.copy()

    def q_values(self, obs: Any) -> Floats:
        """Each action's value, (..., n_actions), for one observation or a batch."""
        return self._tables.values(self._binding.flat.flatten(obs))

    def predict(
        self,
        obs: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The greedy action for one observation or a batch, as Stable-Baselines3 returns it.

        With `deterministic=False` it explores as training would, with a generator of its own.
        """
        values, actions = self.q_values(obs), self._engine.actions
        if action_masks is not None:
            values = np.where(actions.allowed(action_masks, values.shape[:-1]), values, -np.inf)
        if not deterministic:
            rng, epsilon = self._prediction_rng, self._engine.current("epsilon")
            explores = (rng.random((*values.shape[:-1], 1)) < epsilon) & (values > -np.inf)
            allowed = explores | (values == values.max(axis=-1, keepdims=True))
            values = allowed + rng.random(values.shape)
        best = values.argmax(axis=-1)
        if deterministic and not (best.ndim or self._said_untried or next(self._turn_to_check)):
            point = self._binding.flat.flatten(obs)
            self._said_untried = warn_if_untried(self._engine, self._tables, point, best)
        return actions.values.take(best, axis=0), None

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """The greedy action for one observation, and each active tile's part in its values."""
        point = single_point(self._binding.flat, obs)
        indices, (lower, upper) = self.coder.indices(point), self.coder.tile_bounds(point)
        masks = {} if action_masks is None else {"action_masks": action_masks}
        action, contributions = self.predict(obs, **masks)[0], self.weights[indices]
        return Explanation(action, self.q_values(obs), indices, lower, upper, contributions)

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
        *,
        action_masks: Any = None,
    ) -> float:
        """Learn from a logged or imagined transition, and return its one-step TD error.

        Traces and n-step returns run on while each `obs` is the last call's `next_obs`. Sarsa
        without a `next_action` draws one from its policy. `action_masks` is that of `next_obs`.
        No step or episode is counted.
        """
        engine = self._engine
        origin, taken = np.empty(engine.width), engine.actions.number(action)
        write_point(self._binding.flat, obs, origin)
        following = CHOOSE if self._draws_next_action else 0
        if next_action is not None and not terminated:
            following = engine.actions.number(next_action)
        with self._turns:
            if engine.learner.mask is not None:
                engine.given_mask[:] = 1.0
            after = obs if terminated and next_obs is None else next_obs
            self._see(after, action_masks, needs_mask=not terminated)
            ending = bool(terminated), bool(truncated)
            error = engine.learn_transition(origin, taken, read_reward(reward), *ending, following)
            self._checkpoint.discard()
        return error

    @cached_property
    def _turn_to_check(self) -> Iterator[int]:
        """0 now and then: looking for untried actions costs more than a prediction."""
        return itertools.chain([0] * 10, itertools.cycle(range(37)))

    def tile_table(self) -> TileTable:
        """The greedy policy, as data."""
        tables, actions = self._tables, self._engine.actions.values
        head = Choice(0, actions.reshape(len(actions), -1))
        return TileTable(tables.coder, tables.matrix(), (head,), self._engine.visited)
