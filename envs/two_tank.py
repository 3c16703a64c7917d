"""Two tanks in series, as a control engineer writes them: physical units and open bounds.

A pump fills the upper tank, which drains into the lower one, each by Torricelli's law. The
observation is both levels and the set point, in metres, and the action is the pump's voltage. A
step lasts a second, and costs the square of the lower level's error. An episode is 200 steps.

    tilecode-rl solve two_tank:TwoTank-v0
"""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
GRAVITY = 9.81  # m/s²
OUTLET, SECTION = 0.178e-4, 15.5e-4  # m²
PUMP = 4.6e-6  # m³/s for each volt


class TwoTank(gym.Env[Floats, NDArray[np.float32]]):
    observation_space = gym.spaces.Box(
        np.array([0, 0, 0.05]), np.array([np.inf, np.inf, 0.2]), dtype=np.float64
    )
    action_space = gym.spaces.Box(0.0, 12.0, (1,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.upper, self.lower = self.np_random.uniform(0.02, 0.2, 2)
        self.target = self.np_random.uniform(0.05, 0.2)
        return np.array([self.upper, self.lower, self.target]), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        volts = min(max(float(action[0]), 0.0), 12.0)
        for _ in range(2):
            between = OUTLET * (2 * GRAVITY * self.upper) ** 0.5
            out = OUTLET * (2 * GRAVITY * self.lower) ** 0.5
            self.upper = max(self.upper + 0.5 * (PUMP * volts - between) / SECTION, 0.0)
            self.lower = max(self.lower + 0.5 * (between - out) / SECTION, 0.0)
        reward = -((self.lower - self.target) ** 2)
        return np.array([self.upper, self.lower, self.target]), reward, False, False, {}


def tank_pid(observation: Floats) -> NDArray[np.float32]:
    """The voltage that holds the set point, plus feedback on both levels."""
    upper, lower, target = observation
    holding = OUTLET * (2 * GRAVITY * target) ** 0.5 / PUMP
    volts = holding + 150 * (target - lower) + 70 * (target - upper)
    return np.array([np.clip(volts, 0, 12)], np.float32)


gym.register("TwoTank-v0", TwoTank, max_episode_steps=200)

if __name__ == "__main__":
    from tilecode_rl import evaluate

    print(f"The PID returns {evaluate(tank_pid, 'TwoTank-v0', n_episodes=10).mean():.4f}")
