"""Keeping each step in the buffer, and replaying when that is due."""

import numpy as np

from tilecode_rl._numba.jit import Floats, inline, kernel, noinline
from tilecode_rl.agents.learner import BAD_REWARD, NO_ACTION, OK, Learner, Transition
from tilecode_rl.agents.replay.buffer import LAST, STEP, TERMINAL
from tilecode_rl.agents.replay.state import Replay, state_of
from tilecode_rl.agents.replay.tilings import FARTHEST, find_starts
from tilecode_rl.agents.replay.update import discount, replay, sweep
from tilecode_rl.agents.rules.rule import Hooks

BATCH = 64  # New rows between two replays.
AVERAGED_SHARE = 0.05  # The greedy policy is the mean over about this share of the experience.
MAX_REWARD = 1e100
SPARE_ROWS = 3  # The most that one step or one `update` adds.


@noinline
def append(state: Replay, point: Floats, terminal: bool) -> None:
    """Add a row, with no action yet. A terminal state has no value, so its point is not read."""
    counters, buffer = state.counters[0], state.buffer
    row = counters.rows
    for j in range(len(point)):
        given = buffer.points[row - 1, j] if terminal else point[j]
        buffer.points[row, j] = min(max(given, -FARTHEST), FARTHEST)
    find_starts(state.tiler, buffer.points[row], buffer.starts[row])
    for d in range(buffer.actions.shape[1]):
        buffer.actions[row, d] = 0.0
    for column in range(buffer.allowed.shape[1]):
        buffer.allowed[row, column] = True
    buffer.kinds[row], buffer.rewards[row] = TERMINAL if terminal else LAST, 0.0
    counters.rows += 1
    counters.fresh += 1


@noinline
def complete(state: Replay, row: int, reward: float, terminated: bool) -> float:
    """Give a row's action its reward, and learn if that is due. Return the new rows' sum of |δ|."""
    counters, errors = state.counters[0], 0.0
    state.buffer.kinds[row], state.buffer.rewards[row] = STEP, reward
    if terminated:
        counters.least_final = min(counters.least_final, reward)
        counters.most_final = max(counters.most_final, reward)
    else:
        counters.least_reward = min(counters.least_reward, reward)
        counters.most_reward = max(counters.most_reward, reward)
    if not counters.unit and abs(reward) > 1 / MAX_REWARD:  # Values have been 0 in any unit.
        counters.unit = abs(reward) / max(1.0 - discount(state.options[0], counters), 1e-3)
    counters.seen += 1
    if counters.fresh >= BATCH:
        newest = counters.rows - 1
        errors = sweep(state, max(newest - counters.fresh, 0), newest)
        replay(state, int(counters.fresh * state.options[0].replay_ratio))
        counters.fresh = 0
        _average(state)
    return errors


@inline
def _average(state: Replay) -> None:
    counters, table, average = state.counters[0], state.table, state.average
    waited, window = counters.seen - counters.averaged_at, AVERAGED_SHARE * counters.seen
    if waited >= min(max(4 * BATCH, window / 5), counters.seen / 4):  # It reads the whole table.
        counters.averaged_at, share = counters.seen, np.float32(min(waited / window, 1.0))
        for i in range(len(table)):
            average[i] += share * (table[i] - average[i])


@inline
def _begin(learner: Learner, point: Floats) -> None:
    append(state_of(learner), point, np.bool_(False))  # type: ignore[arg-type]  # No literal.
    state_of(learner).counters[0].held = 0


@inline
def _observe(learner: Learner, terminated: bool) -> None:
    append(state_of(learner), learner.point, terminated)


@inline
def _update(learner: Learner, step: Transition) -> int:
    state = state_of(learner)
    counters = state.counters[0]
    if not abs(step.reward) < MAX_REWARD:
        learner.episode[0].running = False
        return BAD_REWARD
    counters.steps = learner.counters[0].steps + 1
    learner.episode[0].error = complete(state, counters.rows - 2, step.reward, step.terminated)
    if counters.blocked and not (step.terminated or step.truncated):
        learner.episode[0].running = False
        return NO_ACTION
    return OK


@inline
def _room(learner: Learner) -> int:
    counters = state_of(learner).counters[0]
    free = len(state_of(learner).buffer.kinds) - counters.rows - SPARE_ROWS
    return max(min(free, counters.fit_at - counters.seen), 0)


HOOKS = Hooks(_update, _begin, _observe, room=_room)


@kernel
def append_point(learner: Learner, point: Floats, terminal: bool) -> int:
    append(state_of(learner), point, terminal)
    return 0


@kernel
def complete_row(learner: Learner, row: int, reward: float, terminated: bool) -> float:
    return complete(state_of(learner), row, reward, terminated)
