"""What replay does at each step: it keeps the step, and pauses when a batch or a refit is due."""

from typing import Any

from tilecode_rl._numba.jit import Floats, inline, kernel, noinline
from tilecode_rl.agents.engine.learner import BAD_REWARD, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks
from tilecode_rl.agents.replay.buffer import SPARE_ROWS, STEP, append, count_visit, state_of
from tilecode_rl.agents.replay.values import MAX_REWARD, discount, horizon_of, note_reward

# A batch is this share of the steps so far, within these sizes. Each one copies a whole table.
_BATCHES, _SMALLEST_BATCH, _LARGEST_BATCH = 128, 64, 1024


@inline
def batch_at(stats: Any) -> Any:
    """The count of transitions at which the next batch is full."""
    last = stats["averaged_at"]
    return last + min(max(last // _BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH)


@inline
def _begin(learner: Learner, point: Floats) -> None:
    append(learner, point, False)
    state_of(learner).stats[0].repeats_left = 0


@inline
def _observe(learner: Learner, terminated: bool) -> None:
    append(learner, learner.point, terminated)


@inline
def _update(learner: Learner, step: Transition) -> int:
    if not abs(step.reward) < MAX_REWARD:
        learner.episode[0].running = False
        return BAD_REWARD
    _complete(learner, state_of(learner).stats[0].rows - 2, step.reward, step.terminated)
    return OK


@inline
def _steps_left(learner: Learner) -> int:
    stats = state_of(learner).stats[0]
    free = len(state_of(learner).buffer.kinds) - stats.rows - SPARE_ROWS
    return max(min(free, min(stats.fit_at, batch_at(stats)) - stats.seen), 0)


HOOKS = Hooks(_update, _begin, _observe, steps_left=_steps_left)


@noinline
def _complete(learner: Learner, row: int, reward: float, terminated: bool) -> None:
    """Give a row's action its reward."""
    state = state_of(learner)
    stats = state.stats[0]
    state.buffer.kinds[row], state.buffer.rewards[row] = STEP, reward
    note_reward(stats, reward)
    count_visit(state, row)
    stats.terminates |= terminated
    if not stats.unit and abs(reward) > 1 / MAX_REWARD:  # Values have been the same in any unit.
        stats.unit = abs(reward) * horizon_of(discount(learner.options[0], stats))
    stats.seen += 1


@kernel
def append_row(learner: Learner, point: Floats, terminal: bool) -> None:
    append(learner, point, terminal)


@kernel
def complete_row(learner: Learner, row: int, reward: float, terminated: bool) -> None:
    _complete(learner, row, reward, terminated)
