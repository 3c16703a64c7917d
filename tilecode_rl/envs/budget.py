"""The seconds and steps that a job may spend."""

import math
import threading
import time
from typing import Any

from tilecode_rl._checks import real_number, whole_number


class Budget:
    """Counts down from its making. A limit of `None` is endless. Threads may share it."""

    def __init__(self, seconds: float | None = None, steps: float | None = None) -> None:
        self.limit(seconds, steps)
        self.steps_spent = 0
        self._interrupted = threading.Event()
        self._began, self._lock = time.monotonic(), threading.Lock()

    def limit(self, seconds: float | None, steps: float | None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.steps = math.inf if steps is None else steps

    @property
    def seconds_spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float:
        return max(self.seconds - self.seconds_spent, 0.0)

    @property
    def steps_left(self) -> float:
        return max(self.steps - self.steps_spent, 0)

    @property
    def share_spent(self) -> float:
        shares = self.seconds_spent / max(self.seconds, 1e-9), self.steps_spent / max(self.steps, 1)
        return min(max(shares), 1.0)

    @property
    def interrupted(self) -> bool:
        return self._interrupted.is_set()

    def interrupt(self) -> None:
        """End the whole budget, and every part of it."""
        self._interrupted.set()

    def spend(self, steps: float) -> None:
        with self._lock:
            self.steps_spent += int(steps)

    def share(self, share: float) -> "Budget":
        """A share of what is left, from now on. What it spends is spent here too."""
        steps = self.steps_left * share
        return self.part(self.seconds_left * share, steps if math.isinf(steps) else int(steps))

    def part(self, seconds: float = math.inf, steps: float = math.inf) -> "Budget":
        """At most this much of what is left."""
        return _Part(self, min(seconds, self.seconds_left), min(steps, self.steps_left))

    def overtime(self, seconds: float) -> "Budget":
        """The steps that are left, with these seconds, however few are left of its own."""
        return _Overtime(self, seconds, self.steps_left)

    def lasts(self) -> bool:
        """Whether work may go on."""
        return not self.interrupted and self.seconds_left > 0 and self.steps_left > 0


class _Overtime(Budget):
    def __init__(self, whole: Budget, seconds: float, steps: float) -> None:
        super().__init__(seconds, steps)
        self._whole, self._interrupted = whole, whole._interrupted

    def spend(self, steps: float) -> None:
        super().spend(steps)
        self._whole.spend(steps)


class _Part(_Overtime):
    def lasts(self) -> bool:
        return super().lasts() and self._whole.lasts()


def read_budget(seconds: Any, steps: Any, has_demonstrations: bool) -> Budget:
    """Check a user's limits, and start the clock."""
    if seconds is None and steps is None:
        raise ValueError("The search would never end. Give seconds, total_timesteps or both.")
    if seconds is not None and not real_number("seconds", seconds, 0.0):
        raise ValueError("seconds must be more than 0.")
    steps = None if steps is None else whole_number("total_timesteps", steps, 0, 2**60)
    if steps == 0 and not has_demonstrations:
        raise ValueError("With 0 steps there is nothing to learn from. Give demonstrations.")
    return Budget(seconds, steps)
