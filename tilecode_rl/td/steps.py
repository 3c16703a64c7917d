"""One step of learning. Both training loops, and users' own, call these same functions."""

import math
from typing import NamedTuple

import numpy as np

from tilecode_rl._jit import Floats, inline, kernel, outline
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
    WHOLE_EPISODE,
    Learner,
)
from tilecode_rl.td.targets import bootstrap, is_sound, postpone, settle
from tilecode_rl.td.traces import clear_traces, trace_update
from tilecode_rl.tiling.kernel import INSIDE, REFUSED, find_tiles

CHOOSE = -1  # In place of a given action: let the policy choose one.


class Outlook(NamedTuple):
    """What a learner makes of the state that a step led to."""

    found: int  # the tiling's status
    action: int
    output: int
    value: float  # q(S, A), of the step just taken
    worth: float  # what the update bootstraps from
    explored: bool  # whether the action that led here cuts the traces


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
    _move(learner, action, output)
    place.running, place.length, place.total_reward = True, 0, 0.0
    return action


@inline
def look_ahead(learner: Learner, terminated: bool, given: int) -> Outlook:
    """Tile and value `learner.point`, and choose A′, all before the weights move."""
    rule, path, place = learner.rule[0], learner.path, learner.path.place[0]
    # Watkins's Q(λ): credit does not flow back through an exploratory action.
    explored = rule.target == GREEDY and path.values[place.output] < place.best_value
    found = INSIDE if terminated else find_tiles(learner.grid, learner.point, path.next_tiles)
    value = value_of(learner.table, path.tiles, place.output)  # Summed while the tiling waits.
    if terminated or found == REFUSED:
        return Outlook(found, 0, 0, value, 0.0, explored)
    epsilon = scheduled(rule.epsilon, learner.tally[0].steps)
    action, output, best = _decide(learner, given, epsilon)
    place.best_value = best
    worth = bootstrap(rule, path.values, output, best, epsilon)
    return Outlook(found, action, output, value, worth, explored)


@inline
def learn(
    learner: Learner, outlook: Outlook, reward: float, terminated: bool, truncated: bool
) -> int:
    """Update by δ = R − R̄ + γ worth(S′) − q(S, A), and move on to S′. Return 0, or an error."""
    rule, tally, path = learner.rule[0], learner.tally[0], learner.path
    place, active, value = path.place[0], path.tiles, outlook.value
    if outlook.found == REFUSED:
        return BAD_POINT
    place.error = error = (reward - tally.average_reward - value) + rule.gamma * outlook.worth
    tally.scale = max(tally.scale, abs(reward))
    if not is_sound(tally, error):
        return DIVERGED

    alpha = scheduled(rule.alpha, tally.steps)
    if rule.n_steps > 1:
        postpone(path, active, reward)
    elif rule.trace == NO_TRACE:
        albus_update(learner.table, active, place.output, error, alpha)
        if rule.beta:
            tally.average_reward += rule.beta * error
    else:
        if outlook.explored:
            clear_traces(path)
        trace_update(learner.table, rule, path, active, value, alpha)
        place.old_value = outlook.worth

    if not terminated:
        _move(learner, outlook.action, outlook.output)
    if terminated or truncated:
        return 0 if _forget(learner, terminated) else DIVERGED
    if place.n_pending == rule.n_steps and not settle(learner, 1, False):
        return DIVERGED
    return 0


@inline
def advance(
    learner: Learner, outlook: Outlook, reward: float, terminated: bool, truncated: bool
) -> int:
    """Learn from a step of the agent's own episode, and count it. Return the next action."""
    tally, place = learner.tally[0], learner.path.place[0]
    status = learn(learner, outlook, reward, terminated, truncated)
    if status < 0:
        return status
    tally.steps += 1
    tally.clipped += outlook.found
    tally.error_sum += abs(place.error)
    place.length += 1
    place.total_reward += reward
    if not (terminated or truncated):
        return outlook.action
    episode = learner.episodes[tally.episodes]
    episode.total_reward, episode.length = place.total_reward, place.length
    tally.episodes += 1
    return EPISODE_OVER


@inline
def room(learner: Learner) -> int:
    """How many more steps of this episode surely fit in the arrays that Python grows."""
    path = learner.path
    if learner.tally[0].episodes == len(learner.episodes):
        return 0
    if len(path.pending) == learner.rule[0].n_steps:
        return WHOLE_EPISODE
    return len(path.pending) - path.place[0].n_pending


@kernel
def start_kernel(learner: Learner) -> int:
    return begin(learner, learner.point, CHOOSE)


@kernel
def step_kernel(learner: Learner, reward: float, terminated: bool, truncated: bool) -> int:
    if not math.isfinite(reward):
        return BAD_REWARD
    if not room(learner):
        return NEEDS_ROOM
    return advance(learner, look_ahead(learner, terminated, CHOOSE), reward, terminated, truncated)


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
    status = 0 if place.running else begin(learner, origin, action)
    if status < 0:
        return status
    place.action = place.output = action
    outlook = look_ahead(learner, terminated, next_action)
    return learn(learner, outlook, reward, terminated, truncated)


@inline
def _decide(learner: Learner, given: int, epsilon: float) -> tuple[int, int, float]:
    """Value the next tiles. Return an action, its column of weights, and the largest value."""
    rule, tally, path = learner.rule[0], learner.tally[0], learner.path
    values_of(learner.table, path.next_tiles, path.values)
    best, ties = largest(path.values)
    if rule.target == STATE:
        return random_below(tally, rule.n_actions), 0, best
    if given == CHOOSE:
        given = epsilon_greedy(tally, path.values, best, ties, epsilon)
    return given, given, best


@inline
def _move(learner: Learner, action: int, output: int) -> None:
    """S ← S′, A ← A′."""
    path = learner.path
    path.place[0].action, path.place[0].output = action, output
    for t in range(len(path.tiles)):
        path.tiles[t] = tile = path.next_tiles[t]
        learner.visited[np.uint64(tile)] = True


@outline
def _forget(learner: Learner, terminated: bool) -> bool:
    """End the episode: finish pending updates, and clear the traces. False means divergence."""
    place = learner.path.place[0]
    sound = settle(learner, place.n_pending, terminated)
    clear_traces(learner.path)
    place.running, place.n_pending, place.oldest, place.old_value = False, 0, 0, 0.0
    return sound
