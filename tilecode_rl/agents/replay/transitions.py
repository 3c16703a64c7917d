"""Single transitions that a user hands over, between the steps of the agent's own episode."""

from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import BAD_REWARD
from tilecode_rl.agents.replay.buffer import LAST
from tilecode_rl.agents.replay.steps import MAX_REWARD, append_point, complete_row


def add(
    engine: Engine,
    point: Floats,
    action: Floats,
    reward: float,
    following: Floats | None,
    allowed: Any,
) -> None:
    """Keep a transition whose points have tiles. `following` is None if it was terminal."""
    if not abs(reward) < MAX_REWARD:
        engine.check(BAD_REWARD)
    if (learner := engine.rule.make_room(engine, engine.learner)).state is not engine.learner.state:
        engine.adopt(learner)
    state = learner.state
    packed: Any = engine.packed
    buffer, counters, running = state.buffer, state.counters[0], engine.episode["running"]
    row = last = int(counters["rows"]) - 1
    goes_on = row >= 0 and buffer.kinds[row] == LAST and np.array_equal(buffer.points[row], point)
    if running or not goes_on:
        append_point(packed, np.ascontiguousarray(point), False)
        row += 1
    buffer.actions[row] = action
    append_point(packed, np.array(point if following is None else following), following is None)
    if allowed is not None and buffer.allowed.size:
        buffer.allowed[row + 1] = allowed
    if running:  # The agent's own episode goes on from the buffer's last row.
        for array in buffer:
            array[row + 2] = array[last]
        counters["rows"] += 1
    complete_row(packed, row, reward, following is None)
