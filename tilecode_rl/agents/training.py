"""Running a loop in short chunks, with callbacks and reports between them."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.learner import UNLIMITED
from tilecode_rl.agents.loops.backend import Loop
from tilecode_rl.agents.turns import Turns

CHUNK_SECONDS = 0.04  # Well under 0.1 s, since the cost of a step can rise within a chunk.


class Callback(Protocol):
    """Something that looks at the engine between chunks."""

    def due(self) -> tuple[float, float]:
        """The counts of steps, and of episodes, past which training must not run unseen."""

    def __call__(self) -> None:
        """Called after every chunk."""


class UserCallback:
    """Calls a user's function whenever one of its intervals has passed."""

    def __init__(
        self,
        engine: Engine,
        function: Callable[[], object],
        steps: int | None,
        episodes: int | None,
        seconds: float | None,
    ) -> None:
        self._engine, self._function = engine, function
        self._intervals, self._seconds = (steps, episodes), seconds
        self._plan()

    def due(self) -> tuple[float, float]:
        return self._steps, self._episodes

    def is_due(self) -> bool:
        counted = self._engine.steps >= self._steps or self._engine.n_episodes >= self._episodes
        return counted or time.perf_counter() >= self._time

    def __call__(self) -> bool:
        """Return whether training goes on."""
        answer = self._function()
        self._plan()
        return answer is not False and answer is not np.False_

    def _plan(self) -> None:
        counts = self._engine.steps, self._engine.n_episodes
        self._steps, self._episodes = (
            (count // interval + 1) * interval if interval else math.inf
            for count, interval in zip(counts, self._intervals, strict=True)
        )
        self._time = math.inf if self._seconds is None else time.perf_counter() + self._seconds


def count_after(count: int, name: str, more: int | None) -> int:
    """The count at which to stop."""
    return UNLIMITED if more is None else count + whole_number(name, more, 0, UNLIMITED // 2)


def read_intervals(callback: Any, steps: Any, episodes: Any, seconds: Any) -> tuple[Any, Any, Any]:
    """Check a callback and its intervals."""
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of the agent, not {callback!r:.80}.")
    if steps is None and episodes is None and seconds is None:
        steps = 1000
    return (
        None if steps is None else whole_number("callback_steps", steps),
        None if episodes is None else whole_number("callback_episodes", episodes),
        None if seconds is None else real_number("callback_seconds", seconds, 0.0),
    )


def train(
    engine: Engine,
    find_loop: Callable[[bool], Loop],
    turns: Turns,
    steps: int,
    episodes: int,
    callbacks: Sequence[Callback],
    users: UserCallback | None,
) -> None:
    """Train up to a count of steps or of episodes. Where chunks end never changes the result."""
    after_user = False
    while engine.steps < steps and engine.n_episodes < episodes:
        with turns:
            loop, before, began = find_loop(after_user), engine.steps, time.perf_counter()
            stops = [(min(steps, before + loop.chunk), episodes), *(c.due() for c in callbacks)]
            stops += [users.due()] if users else []
            loop.run(int(min(stop[0] for stop in stops)), int(min(stop[1] for stop in stops)))
            speed = (engine.steps - before) / max(time.perf_counter() - began, 1e-9)
            loop.chunk = max(1, min(16 * loop.chunk, int(speed * CHUNK_SECONDS)))
            for callback in callbacks:
                callback()
        after_user = users is not None and users.is_due()
        if after_user and users and not users():
            return
