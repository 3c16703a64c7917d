"""Playing a search's batches: on a simulator with every core, or on the real environment."""

import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.search.objective import FEWEST_STEPS, WORST, Batch, Outcome
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import OWN_ENDING_STEPS, TERMINATED
from tilecode_rl.envs.play import Step, play
from tilecode_rl.envs.signals import Limits
from tilecode_rl.envs.simulated_play import Played, SimulatedPlay
from tilecode_rl.envs.simulators.simulator import Simulator
from tilecode_rl.envs.stepping import seeded_globals
from tilecode_rl.model.acting import Controller, ModelPolicy
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.axes import UNBOUNDED

_KEPT_STEPS, _SAMPLED_STEPS = 4000, 300  # For each episode.
_SETTLING_STEPS = 1_000_000
_RUNAWAY, _CUT_RUNAWAY = 20, 3  # Growth in each quarter of a whole episode, and of a cut one.


class SimulatedRollouts:
    """Plays whole batches, of models like the one given."""

    def __init__(
        self, like: Model, simulator: Simulator, max_steps: int | None = None, **options: Any
    ) -> None:
        self._new_player = functools.partial(SimulatedPlay, like, simulator, **options)
        self._player, self._max_steps = self._new_player(), max_steps or OWN_ENDING_STEPS

    def play(self, batch: Batch, ranges: bool) -> Played:
        self._player.model = batch.law
        if not batch.keeps_inputs:
            return self._surviving(batch, ranges)
        played = self._visit(batch, ranges)
        self._player.check()
        return played

    def settle(self, law: Model, seed: int) -> None:
        """Let whatever outlives an episode, such as a wrapper's statistics, move on under a law."""
        if self._player.simulator.carries_over:
            (player := self._new_player()).model = law
            player.play(10**5, seed, max_steps=self._max_steps, total_steps=_SETTLING_STEPS)
            player.write_back()

    def close(self) -> None:
        self._player.close()

    def _part(self, batch: Batch, ranges: bool) -> Played:
        return self._player.play(
            len(batch.seeds),
            batch.seeds,
            parameters=batch.parameters,
            max_steps=min(batch.horizon or self._max_steps, self._max_steps),
            ranges=ranges,
            keep_steps=_KEPT_STEPS * len(batch.seeds) * batch.keeps_inputs,
        )

    def _visit(self, batch: Batch, ranges: bool) -> Played:
        """An error is the user's to see, unless shorter episodes show a plant that runs away."""
        try:
            return self._part(batch, ranges)
        except (ArithmeticError, ValueError):
            horizon = FEWEST_STEPS
            while horizon < _KEPT_STEPS:
                played = self._part(batch._replace(horizon=horizon), ranges)
                if _runaways(played, batch).any():
                    return played
                horizon *= 2
            raise

    def _surviving(self, batch: Batch, ranges: bool) -> Played:
        """A wild law may blow a plant's numbers up. That loses its episode, and not the search."""
        try:
            return self._part(batch, ranges)
        except (ArithmeticError, ValueError):
            if len(batch.parameters) == len(batch.seeds) == 1:
                return _lost(batch.law.width * ranges, 1)
        if axis := int(len(batch.seeds) > len(batch.parameters)):
            halves = [batch._replace(seeds=x) for x in np.array_split(batch.seeds, 2)]
        else:
            halves = [batch._replace(parameters=x) for x in np.array_split(batch.parameters, 2)]
        return joined([self._surviving(half, ranges) for half in halves], axis)


class RealRollouts:
    """Steps the environment from Python, one episode at a time."""

    def __init__(
        self, env: gym.Env[Any, Any], max_steps: int | None, notice_masks: Callable[[bool], None]
    ) -> None:
        self._env, self._max_steps = env, max_steps or OWN_ENDING_STEPS
        self._policy = functools.lru_cache(2)(lambda law: _Recorder(law, notice_masks))

    def play(self, batch: Batch, number: int, budget: Budget) -> Played | None:
        """One of a batch's episodes, unless the budget ends first."""
        law, (row, column) = batch.law, divmod(number, len(batch.seeds))
        policy, seed = self._policy(law), int(batch.seeds[column])
        policy.parameters[:] = batch.parameters[row]
        most = min(batch.horizon or self._max_steps, self._max_steps)
        ending: dict[str, Any] = {"max_steps": most, "budget": budget, "min_episodes": 0}
        try:
            with seeded_globals(seed):
                played = play(
                    policy, self._env, n_episodes=1, seed=seed, on_step=policy.see, **ending
                )
        except (OverflowError, ValueError) as error:
            inputs, is_overflow = np.array(policy.inputs), isinstance(error, OverflowError)
            if not ((is_overflow and not batch.keeps_inputs) or _runs_away(inputs, batch)):
                raise
            lost = _lost(law.width, len(inputs) + is_overflow)
            return lost._replace(inputs=inputs[:_KEPT_STEPS]) if batch.keeps_inputs else lost
        if not len(played.returns):
            return None
        inputs, none = np.array(policy.inputs), np.zeros((0, 0))
        seen = np.vstack([inputs[:, : law.width], law.flat.flatten(policy.last)])
        each = *played[:3], seen.min(axis=0)[None], seen.max(axis=0)[None]
        kept = inputs[: _KEPT_STEPS * batch.keeps_inputs].copy()
        return Played._make((*(x[None] for x in each), none, kept, none))


class _Recorder(Controller):
    """A law on `parameters` that may be overwritten. It keeps an episode's inputs."""

    uses_action_masks = True  # It is shown any mask, to warn of one that the law ignores.

    def __init__(self, law: Model, notice_masks: Callable[[bool], None]) -> None:
        self.parameters, self._notice_masks = law.parameters, notice_masks
        super().__init__(ModelPolicy(law.with_parameters(self.parameters)))
        self.inputs: list[Floats] = []
        self.last = None

    def __call__(self, obs: Any, action_masks: Any = None) -> Any:
        self._notice_masks(action_masks is not None)
        return super().__call__(obs, action_masks if self.policy.model.uses_action_masks else None)

    def reset(self) -> None:
        self.state, self.inputs = None, []

    def see(self, step: Step) -> None:
        self.inputs.append(self.policy.model.latest_inputs())
        self.last = step.next_observation


def _lost(width: int, length: int) -> Played:
    """An episode whose numbers overflowed."""
    far, none = np.full((1, 1, width), UNBOUNDED), np.zeros((0, 0))
    ended = (np.full((1, 1), value) for value in (WORST, length, TERMINATED))
    return Played._make((*ended, -far, far, none, none, none))


def _runs_away(inputs: Floats, batch: Batch) -> bool:
    """Whether an episode's observations grow exponentially to its end, as no drift or jump does."""
    if len(inputs) < FEWEST_STEPS:
        return False
    seen = inputs[:, : batch.law.width].clip(-1e300, 1e300)
    reached = np.maximum.accumulate(np.abs(seen - seen[0]))[np.arange(1, 5) * len(seen) // 4 - 1]
    grows = reached[1:] / (_CUT_RUNAWAY if batch.horizon else _RUNAWAY) > reached[:-1]
    return bool((grows.all(axis=0) & (reached[0] > 0)).any())


def _runaways(played: Played, batch: Batch) -> Array:
    """For each episode whose inputs were kept, whether it ran away."""
    episodes = np.split(played.inputs, np.minimum(played.lengths, _KEPT_STEPS).cumsum()[:-1])
    return np.array([_runs_away(inputs, batch) for inputs in episodes])


def joined(parts: list[Played], axis: int = 0) -> Played:
    """Along the laws or the seeds."""
    if len(parts) == 1:
        return parts[0]
    arrays = list(zip(*parts, strict=True))
    episodes = (np.concatenate(each, axis) for each in arrays[:5])
    kept = [part.inputs for part in parts if len(part.inputs)] or [parts[0].inputs]
    return Played._make((*episodes, parts[0].observations, np.vstack(kept), parts[0].actions))


def finite(returns: Floats) -> Floats:
    return np.minimum(np.fmax(returns, WORST), -WORST)


def outcome_of(played: Played, batch: Batch, limits: Limits) -> Outcome:
    """What a search needs of its episodes, in finite numbers."""
    shape = len(batch.parameters), len(batch.seeds)
    returns = finite(played.returns).reshape(shape)
    inputs, most = played.inputs, _SAMPLED_STEPS * shape[1]
    if len(inputs) > most:  # By the golden ratio, since a stride might fall in step with episodes.
        inputs = inputs[(np.arange(most) * (math.sqrt(5) - 1) / 2 % 1 * len(inputs)).astype(int)]
    if batch.keeps_inputs:
        returns[0, _runaways(played, batch)] = WORST
        inputs = inputs.clip(-UNBOUNDED, UNBOUNDED)
    excess, ranges = np.zeros((*shape, 0)), np.zeros((shape[0], 2, 0))
    if limits or batch.keeps_ranges:
        extremes = np.fmax([played.least, played.greatest], -UNBOUNDED).clip(max=UNBOUNDED)
        least, greatest = extremes.reshape(2, *shape, -1)
        excess = limits.excess(least, greatest)
    if batch.keeps_ranges:
        ranges = np.stack([least.min(axis=1), greatest.max(axis=1)], axis=1)
    lengths = played.lengths.reshape(shape).astype(np.float64)
    return Outcome(returns, excess, lengths, inputs, ranges)
