"""One step of learning, compiled for a rule and a policy. Every loop calls these same functions."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, inline, kernel
from tilecode_rl._numba.objects import copy_vector
from tilecode_rl.agents.engine.learner import (
    BAD_POINT,
    BAD_REWARD,
    CHOOSE,
    EPISODE_OVER,
    NO_ACTION,
    OK,
    PAUSED,
    UNREAD,
    Learner,
    NextAction,
    Transition,
)
from tilecode_rl.agents.engine.masks import accept, allows_any
from tilecode_rl.agents.engine.rule import BehaviourPolicy, Hooks
from tilecode_rl.agents.engine.tables import find_next_tiles
from tilecode_rl.tiling.kernel import INSIDE, REFUSED


class StepKernels(NamedTuple):
    """The parts of a step, for a compiled loop to put in order, and kernels for Python's loops."""

    steps_left: Any
    begin: Any
    look_ahead: Any
    advance: Any
    start_kernel: Any
    step_kernel: Any
    transition_kernel: Any


@inline
def _move(learner: Learner, choice: NextAction) -> None:
    """S ← S′, A ← A′."""
    episode = learner.episode[0]
    episode.action, episode.output, episode.best_value = choice
    for t in range(len(learner.tiles)):
        learner.tiles[t] = tile = learner.next_tiles[t]
        learner.visited[np.uint64(tile)] = True


@functools.cache
def steps_for(hooks: Hooks, policy: BehaviourPolicy, sum_rows: Any) -> StepKernels:
    """Nothing compiles until it is called."""
    update, rule_begin, observe, end, rule_steps_left = hooks
    choose = policy.choose

    @inline
    def steps_left(learner: Learner) -> int:
        """How many more steps of this episode surely need nothing from Python."""
        return (
            rule_steps_left(learner) if learner.counters[0].episodes < len(learner.returns) else 0
        )

    @inline
    def begin(learner: Learner, point: Floats, given: int) -> int:
        """Start an episode at `point`. An unfinished one counts as truncated."""
        episode = learner.episode[0]
        if find_next_tiles(learner, point) == REFUSED:
            return BAD_POINT
        if not allows_any(learner.mask):
            return NO_ACTION
        status = end(learner, False)
        if status != OK:
            return status
        accept(learner.mask)
        rule_begin(learner, point)
        sum_rows(learner.weights, learner.next_tiles, learner.values)
        _move(learner, choose(learner, given))
        episode.running, episode.length, episode.total_reward = True, 0, 0.0
        return OK

    @inline
    def look_ahead(
        learner: Learner, terminated: bool, truncated: bool, given: int
    ) -> tuple[int, int, NextAction]:
        """Tile and value S′, and choose A′. Return a status, whether S′ was clipped, and A′."""
        found, choice = INSIDE, NextAction(0, 0, 0.0)
        if not terminated:
            found = find_next_tiles(learner, learner.point)
            if found == REFUSED:
                return BAD_POINT, found, choice
            if not (allows_any(learner.mask) or truncated):
                return NO_ACTION, found, choice
        observe(learner, terminated)
        if not terminated:
            accept(learner.mask)
            sum_rows(learner.weights, learner.next_tiles, learner.values)
            choice = choose(learner, given)
        return OK, found, choice

    @inline
    def learn(learner: Learner, step: Transition) -> int:
        """Update, and move on to S′."""
        counters = learner.counters[0]
        if abs(step.reward) > counters.scale:
            counters.scale = abs(step.reward)
        status = update(learner, step)
        if status != OK:
            return status
        if not step.terminated:
            _move(learner, step.choice)
        if step.terminated or step.truncated:
            learner.episode[0].running = False
            return end(learner, step.terminated)
        return OK

    @inline
    def advance(learner: Learner, step: Transition, clipped: int) -> int:
        """Learn from a step of the agent's own episode, and count it."""
        counters, episode = learner.counters[0], learner.episode[0]
        status = learn(learner, step)
        if status != OK:
            return status
        counters.steps += 1
        counters.clipped += clipped
        counters.error_sum += abs(episode.error)
        episode.length += 1
        episode.total_reward += step.reward
        if not (step.terminated or step.truncated):
            return OK
        learner.returns[counters.episodes] = episode.total_reward
        learner.lengths[counters.episodes] = episode.length
        counters.episodes += 1
        return EPISODE_OVER

    @kernel
    def start_kernel(learner: Learner) -> int:
        return begin(learner, learner.point, CHOOSE) if steps_left(learner) else PAUSED

    @kernel
    def step_kernel(
        learner: Learner, limit: int, seen: Any, reward: float, terminated: bool, truncated: bool
    ) -> int:
        if not copy_vector(seen, learner.point):
            return UNREAD
        if not math.isfinite(reward):
            return BAD_REWARD
        if not steps_left(learner):
            return PAUSED
        truncated |= learner.episode[0].length + 1 >= limit
        status, clipped, choice = look_ahead(learner, terminated, truncated, CHOOSE)
        if status != OK:
            return status
        return advance(learner, Transition(reward, terminated, truncated, choice), clipped)

    @kernel
    def transition_kernel(
        learner: Learner,
        origin: Floats,
        last_end: Floats,
        action: int,
        reward: float,
        terminated: bool,
        truncated: bool,
        next_action: int,
    ) -> int:
        """Learn from a logged step, which continues an episode if it starts at `last_end`."""
        episode = learner.episode[0]
        if not rule_steps_left(learner):
            return PAUSED
        if not math.isfinite(reward):
            return BAD_REWARD
        if not terminated:  # Refuse before anything changes.
            if find_next_tiles(learner, learner.point) == REFUSED:
                return BAD_POINT
            if not allows_any(learner.mask):
                return NO_ACTION
        continues = episode.running != 0
        for j in range(len(origin)):
            continues &= origin[j] == last_end[j]
        status = OK if continues else begin(learner, origin, action)
        if status != OK:
            return status
        for j in range(len(origin)):
            last_end[j] = learner.point[j]
        episode.action = action
        if len(learner.values) == len(learner.actions):  # Each action has a column.
            episode.output = action
        choice = look_ahead(learner, terminated, truncated, next_action)[2]
        return learn(learner, Transition(reward, terminated, truncated, choice))

    return StepKernels(
        steps_left, begin, look_ahead, advance, start_kernel, step_kernel, transition_kernel
    )
