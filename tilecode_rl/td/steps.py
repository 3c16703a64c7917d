"""One step of learning. Both training loops, and users' own, call these same functions."""

import math

import numpy as np

from tilecode_rl._jit import Floats, inline, kernel, outline
from tilecode_rl._lanes import LANES, load, store
from tilecode_rl.cmac import albus_update, value_of, values_of
from tilecode_rl.td.choice import epsilon_greedy, largest, random_below, scheduled
from tilecode_rl.td.learner import (
    BAD_POINT,
    BAD_REWARD,
    DIVERGED,
    EPISODE_OVER,
    GREEDY,
    NEEDS_ROOM,
    NO_TRACE,
    STATE,
    Learner,
    Trajectory,
)
from tilecode_rl.td.targets import bootstrap, is_sound, postpone, settle
from tilecode_rl.td.traces import clear_traces, trace_update
from tilecode_rl.tiling.kernel import REFUSED, find_tiles

CHOOSE = -1  # In place of a given action: let the policy choose one.


@outline
def begin(learner: Learner, point: Floats, given: int) -> int:
    """Start an episode at `point`, and return the first action."""
    rule, path, place = learner.rule[0], learner.path, learner.path.place[0]
    if find_tiles(learner.grid, point, path.next_tiles) == REFUSED:
        return BAD_POINT
    if not _forget(learner, False):  # An unfinished episode counts as truncated.
        return DIVERGED
    epsilon = scheduled(rule.epsilon, learner.tally[0].steps)
    action, output, place.best_value = _decide(learner, given, epsilon)
    _move(path, action, output)
    place.running, place.length, place.total_reward = True, 0, 0.0
    return action


@inline
def learn(learner: Learner, reward: float, terminated: bool, truncated: bool, given: int) -> int:
    """Learn from the step that led to `learner.point`. Return its tiling's status, or an error.

    δ = R − R̄ + γ bootstrap(S′) − q(S, A), and A′ is chosen before the weights move.
    """
    rule, tally, path = learner.rule[0], learner.tally[0], learner.path
    place, active = path.place[0], path.tiles[: learner.grid.n_active]
    if not math.isfinite(reward):
        return BAD_REWARD
    value = value_of(learner.table, rule.n_outputs, active, place.output)
    # Watkins's Q(λ): credit does not flow back through an exploratory action.
    explored = rule.target == GREEDY and path.values[place.output] < place.best_value
    found, action, output, worth = 0, 0, 0, 0.0
    if not terminated:
        found = find_tiles(learner.grid, learner.point, path.next_tiles)
        if found == REFUSED:
            return BAD_POINT
        epsilon = scheduled(rule.epsilon, tally.steps)
        action, output, best = _decide(learner, given, epsilon)
        worth, place.best_value = bootstrap(rule, path.values, output, best, epsilon), best
    place.error = error = (reward - tally.average_reward - value) + rule.gamma * worth
    tally.scale = max(tally.scale, abs(reward))
    if not is_sound(tally, error):
        return DIVERGED

    alpha = scheduled(rule.alpha, tally.steps)
    if rule.n_steps > 1:
        postpone(path, active, reward)
    elif rule.trace == NO_TRACE:
        albus_update(learner.table, rule.n_outputs, active, place.output, error, alpha)
        if rule.beta:
            tally.average_reward += rule.beta * error
    else:
        if explored:
            clear_traces(path)
        trace_update(learner.table, rule, path, active, value, alpha)
        place.old_value = worth
    for t in range(len(active)):
        learner.visited[np.uint64(active[t])] = True

    _move(path, action, output)
    if terminated or truncated:
        return found if _forget(learner, terminated) else DIVERGED
    if place.n_pending == rule.n_steps and not settle(learner, 1, False):
        return DIVERGED
    return found


@inline
def advance(learner: Learner, reward: float, terminated: bool, truncated: bool) -> int:
    """Learn from a step of the agent's own episode, and count it. Return the next action."""
    tally, place = learner.tally[0], learner.path.place[0]
    clipped = learn(learner, reward, terminated, truncated, CHOOSE)
    if clipped < 0:
        return clipped
    tally.steps += 1
    tally.clipped += clipped
    tally.error_sum += abs(place.error)
    place.length += 1
    place.total_reward += reward
    if not (terminated or truncated):
        return place.action
    episode = learner.episodes[tally.episodes]
    episode.total_reward, episode.length = place.total_reward, place.length
    tally.episodes += 1
    return EPISODE_OVER


@inline
def has_room(learner: Learner) -> bool:
    """Whether one more step fits in the arrays that Python grows."""
    pending = learner.path.place[0].n_pending < len(learner.path.pending)
    return pending and learner.tally[0].episodes < len(learner.episodes)


@kernel
def start_kernel(learner: Learner) -> int:
    return begin(learner, learner.point, CHOOSE)


@kernel
def step_kernel(learner: Learner, reward: float, terminated: bool, truncated: bool) -> int:
    return advance(learner, reward, terminated, truncated) if has_room(learner) else NEEDS_ROOM


@kernel
def replay_kernel(
    learner: Learner,
    origin: Floats,
    action: int,
    reward: float,
    terminated: bool,
    truncated: bool,
    next_action: int,
) -> int:
    """Learn from a logged step. It continues the last one only if it starts where that ended."""
    path, place = learner.path, learner.path.place[0]
    if place.n_pending == len(path.pending):
        return NEEDS_ROOM
    if not math.isfinite(reward):
        return BAD_REWARD
    if not terminated and find_tiles(learner.grid, learner.point, path.next_tiles) == REFUSED:
        return BAD_POINT
    if not place.running and (status := begin(learner, origin, action)) < 0:
        return status
    place.action = place.output = action
    return learn(learner, reward, terminated, truncated, next_action)


@inline
def _decide(learner: Learner, given: int, epsilon: float) -> tuple[int, int, float]:
    """Value the next tiles. Return an action, its column of weights, and the largest value."""
    rule, tally, path = learner.rule[0], learner.tally[0], learner.path
    values_of(learner.table, rule.n_outputs, path.next_tiles[: learner.grid.n_active], path.values)
    best, ties = largest(path.values, rule.n_outputs)
    if rule.target == STATE:
        return random_below(tally, rule.n_actions), 0, best
    if given == CHOOSE:
        given = epsilon_greedy(tally, path.values, rule.n_outputs, best, ties, epsilon)
    return given, given, best


@inline
def _move(path: Trajectory, action: int, output: int) -> None:
    path.place[0].action, path.place[0].output = action, output
    t = 0
    while t < len(path.tiles):
        store(path.tiles, t, load(path.next_tiles, t))
        t += LANES


@outline
def _forget(learner: Learner, terminated: bool) -> bool:
    """End the episode: finish pending updates, and clear the traces. False means divergence."""
    place = learner.path.place[0]
    sound = settle(learner, place.n_pending, terminated)
    clear_traces(learner.path)
    place.running, place.n_pending, place.oldest, place.old_value = False, 0, 0, 0.0
    return sound
