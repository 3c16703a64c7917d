"""A DC motor that must hold an angle: physical units, open bounds, and rewards far from 1.

The observation is the angle's error (rad), the speed (rad/s) and the current (A), and the action
is the voltage. A step lasts 5 ms, and costs the square of the error and a little for the voltage.
An episode is 200 steps.

    tilecode-rl solve servo:Servo-v0
"""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
DT = 1.25e-3  # s
RESISTANCE, INDUCTANCE = 2.0, 1e-2  # Ω, H
TORQUE = 0.1  # N·m for each ampere, and so also volts for each rad/s
FRICTION, INERTIA = 1e-3, 2e-3  # N·m·s, kg·m²


class Servo(gym.Env[Floats, NDArray[np.float32]]):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Box(-24.0, 24.0, (1,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = [self.np_random.uniform(-1.5, 1.5), 0.0, 0.0]
        return np.array(self.state), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        volts = min(max(float(action[0]), -24.0), 24.0)
        error, speed, current = self.state
        for _ in range(4):
            current += DT * (volts - RESISTANCE * current - TORQUE * speed) / INDUCTANCE
            speed += DT * (TORQUE * current - FRICTION * speed) / INERTIA
            error += DT * speed
        self.state = [error, speed, current]
        return np.array(self.state), -1e3 * (error**2 + 1e-4 * volts**2), False, False, {}


def servo_pd(observation: Floats) -> NDArray[np.float32]:
    """Feedback on the error and the speed."""
    return np.array([np.clip(-60 * observation[0] - 2.2 * observation[1], -24, 24)], np.float32)


gym.register("Servo-v0", Servo, max_episode_steps=200)

if __name__ == "__main__":
    from tilecode_rl import evaluate

    print(f"The PD controller returns {evaluate(servo_pd, 'Servo-v0', n_episodes=10).mean():.0f}")
