"""Playing a search's batches: on a simulator with every core, or on the real environment."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
from tilecode_rl.envs.stepping import find_mask, reset_env, seeded_globals
from tilecode_rl.model.acting import Controller, ModelPolicy
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.axes import UNBOUNDED

_KEPT_STEPS, _SAMPLED_STEPS = 4000, 300  # For each episode.
_THREAD_STEPS = 2000  # Fewer would not pay for waking a thread.
_SETTLING_STEPS = 1_000_000
_RUNAWAY, _CUT_RUNAWAY = 20, 3  # Growth in each quarter of a whole episode, and of a cut one.


class SimulatedRollouts:
    """Episodes are independent, so how they are shared among threads changes no result."""

    def __init__(
        self, simulator: Simulator, max_steps: int | None, n_jobs: int, obeys_masks: bool
    ) -> None:
        self._simulator, self._max_steps = simulator, max_steps or OWN_ENDING_STEPS
        self._n_jobs, self._threads = n_jobs, ThreadPoolExecutor(max(n_jobs - 1, 1))
        self._player = functools.lru_cache(2 * n_jobs)(
            lambda law, _: SimulatedPlay(law, simulator, obeys_masks=obeys_masks)
        )
        self._length = 0.0  # Of the last batch's episodes.

    def play(self, batch: Batch, ranges: bool) -> Played:
        law, parameters, seeds = batch[:3]
        if batch.keeps_inputs:
            played = self._visit(player := self._player(law, 0), batch, ranges)
            player.check()
            return played
        work = self._length * len(parameters) * len(seeds)
        count = min(self._n_jobs, max(len(seeds), len(parameters)), int(work / _THREAD_STEPS) or 1)
        (first, *others), axis = _shares(batch, count)
        futures = [
            self._threads.submit(self._surviving, self._player(law, i), share, ranges)
            for i, share in enumerate(others, 1)
        ]
        try:
            parts = [self._surviving(self._player(law, 0), first, ranges)]
        finally:
            later = [future.result() for future in futures]
        played = joined(parts + later, axis)
        self._length = float(played.lengths.mean())
        return played

    def settle(self, law: Model, seed: int) -> None:
        """Let whatever outlives an episode, such as a wrapper's statistics, move on under a law."""
        if self._simulator.carries_over:
            player = self._player(law, 0)
            player.play(10**5, seed, max_steps=self._max_steps, total_steps=_SETTLING_STEPS)
            player.write_back()
            self._player.cache_clear()

    def _part(self, player: SimulatedPlay, batch: Batch, ranges: bool) -> Played:
        return player.play(
            len(batch.seeds),
            batch.seeds,
            parameters=batch.parameters,
            max_steps=min(batch.horizon or self._max_steps, self._max_steps),
            ranges=ranges,
            keep_steps=_KEPT_STEPS * len(batch.seeds) * batch.keeps_inputs,
        )

    def _visit(self, player: SimulatedPlay, batch: Batch, ranges: bool) -> Played:
        """An error is the user's to see, unless shorter episodes show a plant that runs away."""
        try:
            return self._part(player, batch, ranges)
        except (ArithmeticError, ValueError):
            horizon = FEWEST_STEPS
            while horizon < _KEPT_STEPS:
                played = self._part(player, batch._replace(horizon=horizon), ranges)
                if _runaways(played, batch).any():
                    return played
                horizon *= 2
            raise

    def _surviving(self, player: SimulatedPlay, batch: Batch, ranges: bool) -> Played:
        """A wild law may blow a plant's numbers up. That loses its episode, and not the search."""
        try:
            return self._part(player, batch, ranges)
        except (ArithmeticError, ValueError):
            if len(batch.parameters) == len(batch.seeds) == 1:
                return _lost(player.model.width * ranges, 1)
        halves, axis = _shares(batch, 2)
        return joined([self._surviving(player, half, ranges) for half in halves], axis)


def _shares(batch: Batch, count: int) -> tuple[list[Batch], int]:
    """A batch in so many parts, and the axis along which it was cut: the longer one."""
    if len(batch.seeds) > len(batch.parameters):
        return [batch._replace(seeds=part) for part in np.array_split(batch.seeds, count)], 1
    return [batch._replace(parameters=part) for part in np.array_split(batch.parameters, count)], 0


class RealRollouts:
    """Steps the environment from Python, one episode at a time."""

    def __init__(
        self, env: gym.Env[Any, Any], max_steps: int | None, notice_masks: Callable[[bool], None]
    ) -> None:
        self._notice_masks: Callable[[bool], None] | None = notice_masks
        self._env, self._max_steps = env, max_steps or OWN_ENDING_STEPS
        self._policy = functools.lru_cache(2)(_Recorder)

    def play(self, batch: Batch, number: int, budget: Budget) -> Played | None:
        """One of a batch's episodes, unless the budget ends first."""
        law, (row, column) = batch.law, divmod(number, len(batch.seeds))
        policy, seed = self._policy(law), int(batch.seeds[column])
        if self._notice_masks:
            observation, info = reset_env(self._env, seed)
            self._notice_masks(find_mask(self._env, info, observation) is not None)
            self._notice_masks = None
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

    def __init__(self, law: Model) -> None:
        self.parameters = law.parameters
        super().__init__(ModelPolicy(law.with_parameters(self.parameters)))
        self.inputs: list[Floats] = []
        self.last = None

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
    return np.fmax(returns, WORST).clip(max=-WORST)


def outcome_of(played: Played, batch: Batch, limits: Limits) -> Outcome:
    """What a search needs of its episodes, in finite numbers."""
    shape = len(batch.parameters), len(batch.seeds)
    returns = finite(played.returns).reshape(shape)
    if batch.keeps_inputs:
        returns[0, _runaways(played, batch)] = WORST
    extremes = np.fmax([played.least, played.greatest], -UNBOUNDED).clip(max=UNBOUNDED)
    least, greatest = extremes.reshape(2, *shape, played.least.shape[-1])
    ranges = np.stack([least.min(axis=1), greatest.max(axis=1)], axis=1)
    inputs, most = played.inputs.clip(-UNBOUNDED, UNBOUNDED), _SAMPLED_STEPS * shape[1]
    if len(inputs) > most:  # By the golden ratio, since a stride might fall in step with episodes.
        inputs = inputs[(np.arange(most) * (math.sqrt(5) - 1) / 2 % 1 * len(inputs)).astype(int)]
    ranges = ranges if batch.keeps_ranges else ranges[..., :0]
    lengths = played.lengths.reshape(shape).astype(np.float64)
    return Outcome(returns, limits.excess(least, greatest), lengths, inputs, ranges)
