"""What the plants share: their description, and the PID that most of their controllers use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np


class Plant(NamedTuple):
    """`law(*gains)` makes the conventional controller afresh, for one episode."""

    kind: type
    steps: int | None
    law: Callable[..., Callable[[Any], Any]]
    gains: tuple[float, ...] = ()  # Tuned on the plant's own return.

    def make(self) -> gym.Env[Any, Any]:
        return gym.wrappers.TimeLimit(self.kind(), self.steps) if self.steps else self.kind()

    def controller(self) -> "Restarting":
        return Restarting(lambda: self.law(*self.gains))


class Restarting:
    """A controller that is made again as each episode starts."""

    def __init__(self, make: Callable[[], Callable[[Any], Any]]) -> None:
        self._make, self._act = make, make()

    def reset(self) -> None:
        self._act = self._make()

    def __call__(self, observation: Any) -> Any:
        return self._act(observation)


class PID:
    """With a filtered derivative of the measurement, and automatic reset. Times are in steps."""

    def __init__(self, gain, reset_time, rate_time, low, high):
        self.gain, self.reset_time, self.rate_time = gain, reset_time, rate_time
        self.low, self.high, self.last = low, high, None

    def __call__(self, target, value, rest):
        """`rest` is the first guess at the steady output."""
        if self.last is None:
            self.last, self.sum, self.slope = value, rest, 0.0
        self.slope += 0.4 * (value - self.last - self.slope)
        self.last, brake = value, self.gain * self.rate_time * self.slope
        out = min(max(self.sum + self.gain * (target - value) - brake, self.low), self.high)
        self.sum += (out + brake - self.sum) / self.reset_time
        return out


def unbounded(width):
    return gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)


def between(low, high, width=1):
    return gym.spaces.Box(low, high, (width,), np.float32)


def clamp(value, low, high):
    return min(max(float(value), low), high)
