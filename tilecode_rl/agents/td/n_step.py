"""n-step returns (Sutton and Barto, chapter 7). Monte Carlo is the case of an endless n."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Ints, inline
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, NextAction, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.history import UNLIMITED
from tilecode_rl.agents.td.epsilon_greedy import largest
from tilecode_rl.agents.td.one_step import td_error
from tilecode_rl.cmac import albus_update, value_of, values_of

MAX_PENDING_TILES = 2**28
_RING = np.dtype([("n_pending", "i8"), ("oldest", "i8")])
_STEP = np.dtype([("output", "i8"), ("reward", "f8"), ("rewards_since", "f8")])


class Pending(NamedTuple):
    """The steps that await their return, as a ring."""

    n_steps: int
    ring: NDArray[Any]  # one _RING record
    steps: NDArray[Any]  # _STEP records
    tiles: Ints  # (step, tiling)

    def store(self, out: SectionWriter) -> None:
        count, oldest = self.ring[0].item()
        order = (oldest + np.arange(count)) % len(self.steps)
        out.record(self.ring)
        out.array("pending_outputs", self.steps["output"][order])
        out.array("pending_rewards", self.steps["reward"][order])
        out.tiles("pending_tiles", self.tiles[order])

    def restored(self, saved: SectionReader) -> "Pending":
        saved.record(self.ring)
        count = whole_number("n_pending", self.ring[0]["n_pending"], 0, self.n_steps - 1)
        tiles = saved.tiles("pending_tiles", (count, self.tiles.shape[1]))
        self.ring[0]["oldest"] = 0  # The ring was saved in order.
        pending = self.resized(max(2 * count, len(self.steps)))
        pending.tiles[:count] = tiles
        pending.steps["output"][:count] = saved.outputs("pending_outputs", (count,))
        pending.steps["reward"][:count] = saved.floats("pending_rewards", (count,))
        return pending

    def resized(self, size: int) -> "Pending":
        """The ring has not turned yet: nothing leaves it until n steps are pending."""
        size = min(size, self.n_steps)
        tiles = np.resize(self.tiles, (size, self.tiles.shape[1]))
        return self._replace(steps=np.resize(self.steps, size), tiles=tiles)


class NStep(Rule):
    """A step h steps back moves toward G = Σ γ^(i−1) R_i + γ^h target(S), S being the present."""

    def __init__(self, target: Any, n_steps: int) -> None:
        self.hooks, self._n_steps = _hooks(target), n_steps

    def new_episode_state(self, tables: Tables) -> Pending:
        size = min(self._n_steps, 64)
        tiles = np.zeros((size, tables.coder.n_active), np.int64)
        return Pending(self._n_steps, np.zeros(1, _RING), np.zeros(size, _STEP), tiles)

    def grow(self, learner: Learner) -> Learner:
        pending = learner.episode_state
        if pending.ring[0]["n_pending"] < len(pending.steps):
            return learner
        if pending.tiles.size >= MAX_PENDING_TILES:
            raise ValueError(
                f"{len(pending.steps):,} steps await the end of their episode, too many for "
                "memory. Pass max_episode_steps, or use a one-step method."
            )
        return learner._replace(episode_state=pending.resized(2 * len(pending.steps)))


@functools.cache
def _hooks(target: Any) -> Hooks:
    measure = td_error(target)

    @inline
    def apply_n_step(
        learner: Learner, count: int, terminated: bool, tiles: Ints, output: int
    ) -> int:
        """Update the `count` oldest steps. `tiles` and `output` are those of the present."""
        options, counters, pending = learner.options[0], learner.counters[0], learner.episode_state
        ring, size, weights = pending.ring[0], len(pending.steps), learner.weights
        rewards = 0.0
        for i in range(ring.n_pending - 1, -1, -1):
            step = pending.steps[(ring.oldest + i) % size]
            step.rewards_since = rewards = step.reward + options.gamma * rewards
        alpha = scheduled(options.alpha, counters.steps)
        for _ in range(count):
            step, active = pending.steps[ring.oldest], pending.tiles[ring.oldest]
            goal = step.rewards_since
            if not terminated:
                values_of(weights, tiles, learner.values)
                choice = NextAction(output, output, largest(learner.values, learner.mask)[0])
                goal += options.gamma**ring.n_pending * target(learner, choice)
            error = goal - value_of(weights, active, step.output)
            if not is_sound(counters, error):
                return DIVERGED
            albus_update(weights, active, step.output, error, alpha)
            ring.oldest, ring.n_pending = (ring.oldest + 1) % size, ring.n_pending - 1
        return OK

    @inline
    def update(learner: Learner, step: Transition) -> int:
        if not is_sound(learner.counters[0], measure(learner, step)[0]):
            return DIVERGED
        pending, ring = learner.episode_state, learner.episode_state.ring[0]
        slot = (ring.oldest + ring.n_pending) % len(pending.steps)
        pending.steps[slot].output = learner.episode[0].output
        pending.steps[slot].reward = step.reward
        for t in range(len(learner.tiles)):
            pending.tiles[slot, t] = learner.tiles[t]
        ring.n_pending += 1
        if ring.n_pending < pending.n_steps or step.terminated or step.truncated:
            return OK
        return apply_n_step(learner, 1, step.terminated, learner.next_tiles, step.choice.output)

    @inline
    def end(learner: Learner, terminated: bool) -> int:
        ring, output = learner.episode_state.ring[0], learner.episode[0].output
        status = apply_n_step(learner, ring.n_pending, terminated, learner.tiles, output)
        ring.n_pending = ring.oldest = 0
        return status

    return Hooks(update, end=end, steps_left=_steps_left)


@inline
def _steps_left(learner: Learner) -> int:
    pending = learner.episode_state
    size = len(pending.steps)
    return UNLIMITED if size == pending.n_steps else size - pending.ring[0].n_pending
