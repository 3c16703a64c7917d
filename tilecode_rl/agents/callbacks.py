"""What runs between the short chunks in which an agent trains."""

import math
import time
from typing import Any

import numpy as np

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.agents.history import History


class Callback:
    """Looks at an agent after every chunk of training."""

    def due(self) -> tuple[float, float]:
        """The counts of steps, and of episodes, past which training must not run unseen."""
        return math.inf, math.inf

    def after_chunk(self) -> None:
        pass

    def after_training(self) -> None:
        """Called however `learn` ends."""


class UserCallback(Callback):
    """A user's function, to be called whenever one of its intervals has passed."""

    def __init__(
        self, history: History, function: Any, steps: Any, episodes: Any, seconds: Any
    ) -> None:
        if not callable(function):
            raise ValueError(f"callback must be a function of the agent, not {function!r:.80}.")
        if steps is None and episodes is None and seconds is None:
            steps = 1000
        self._history, self._function = history, function
        self._intervals = (
            None if steps is None else whole_number("callback_steps", steps),
            None if episodes is None else whole_number("callback_episodes", episodes),
        )
        self._seconds = math.inf if seconds is None else real_number("callback_seconds", seconds, 0)
        self._plan()

    def due(self) -> tuple[float, float]:
        return self._steps, self._episodes

    def is_due(self) -> bool:
        counted = self._history.steps >= self._steps or self._history.episodes >= self._episodes
        return counted or time.perf_counter() >= self._time

    def goes_on(self, agent: Any) -> bool:
        """Call the function, and return whether training goes on."""
        answer = self._function(agent)
        self._plan()
        return answer is not False and answer is not np.False_

    def _plan(self) -> None:
        counts = self._history.steps, self._history.episodes
        self._steps, self._episodes = (
            (count // interval + 1) * interval if interval else math.inf
            for count, interval in zip(counts, self._intervals, strict=True)
        )
        self._time = time.perf_counter() + self._seconds
