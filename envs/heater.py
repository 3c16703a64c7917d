"""A heater with dead time, a lagging and noisy sensor, and a load that nobody measures.

The observation is the set point and the reading (°C), and the action is the power (%). A step costs
the true temperature's error, and a little for moving the power. An episode is 300 steps.

    tilecode-rl solve heater:Heater-v0 --memory --baseline heater:pid --names target,reading
"""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Heater(gym.Env[Floats, NDArray[np.float32]]):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(0.0, 100.0, (1,), np.float32)

    def __init__(self, gain: float = 0.8) -> None:
        self.gain = gain  # °C for each % of power

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.target, self.load = self.np_random.uniform(40, 60), self.np_random.uniform(-8, 8)
        self.heat = self.sensor = self.target
        self.power, self.n = (self.target - 20 - self.load) / self.gain, 0
        self.pipe = deque([self.power] * 5, maxlen=5)
        return np.array([self.target, self.sensor]), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        power = min(max(float(action[0]), 0.0), 100.0)
        move, self.power = power - self.power, power
        self.heat += 0.05 * (20 + self.gain * self.pipe[0] + self.load - self.heat)
        self.pipe.append(power)
        self.sensor += 0.375 * (self.heat - self.sensor)
        reward, self.n = -abs(self.target - self.heat) - 0.05 * abs(move), self.n + 1
        if self.n % 200 == 20:
            self.target = self.np_random.uniform(40, 60)
        if self.n % 200 == 120:
            self.load = self.np_random.uniform(-8, 8)
        reading = self.sensor + 0.1 * self.np_random.normal()
        return np.array([self.target, reading]), reward, False, False, {}


class PID:
    """With a filtered derivative of the reading, and automatic reset. Times are in steps."""

    def __init__(self, gain: float, reset_time: float, rate_time: float) -> None:
        self.gain, self.reset_time, self.rate_time = gain, reset_time, rate_time
        self.reset()

    def reset(self) -> None:
        self.last: float | None = None

    def __call__(self, observation: Floats) -> NDArray[np.float32]:
        target, reading = observation
        if self.last is None:
            self.last, self.sum, self.slope = reading, (target - 20) / 0.8, 0.0
        self.slope += 0.4 * (reading - self.last - self.slope)
        self.last, brake = reading, self.gain * self.rate_time * self.slope
        power = min(max(self.sum + self.gain * (target - reading) - brake, 0.0), 100.0)
        self.sum += (power + brake - self.sum) / self.reset_time
        return np.array([power], np.float32)


pid = PID(3.196, 23.91, 2.121)  # Tuned on this plant's own return.
sluggish_pi = PID(1.0, 26.7, 0.0)  # Such as plants really run.

gym.register("Heater-v0", Heater, max_episode_steps=300)

if __name__ == "__main__":
    from tilecode_rl import evaluate

    print(f"The PID returns {evaluate(pid, 'Heater-v0', n_episodes=10).mean():.0f}")
