"""A task on which off-policy TD diverges on tiles, however small its steps, and TDRC does not.

It is Baird's counterexample on a square. The target policy always goes to the centre, where the
behaviour seldom is. The centre shares more of its wide tiles with a typical point than two typical
points share, so raising the other values toward the centre's raises the centre's by even more.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import DivergenceError, TDPrediction

GAMMA = 0.9
TRUE_VALUE = 1 / (1 - GAMMA)  # Every step pays 1, whatever is done.
RULES = {"Importance sampling": "importance", "TDRC": "tdrc"}
STEP_SIZES = (0.1, 0.03)


class Square(gym.Env[Any, int]):
    """Action 0 jumps to a random point of the square, and action 1 to its centre."""

    observation_space = gym.spaces.Box(0.0, 1.0, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return np.full(2, 0.5) if action else self.np_random.random(2), 1.0, False, False, {}


def predictor(correction: str, alpha: float, seed: int) -> TDPrediction:
    return TDPrediction(
        Square(),
        lambda _: [0.9, 0.1],
        target_policy=lambda _: 1,
        correction=correction,
        alpha=alpha,
        gamma=GAMMA,
        n_tilings=16,
        n_tiles=1,
        max_episode_steps=1000,
        seed=seed,
    )


def errors(agent: TDPrediction, checks: list[int]) -> list[float]:
    """The root mean square error of the values after each count of steps."""
    points, found = np.random.default_rng(0).random((1000, 2)), []
    try:
        for steps in checks:
            agent.learn(steps - agent.num_timesteps)
            found.append(float(np.sqrt(np.mean((agent.value(points) - TRUE_VALUE) ** 2))))
    except DivergenceError:
        found += [np.inf] * (len(checks) - len(found))
    return found


def main() -> None:
    report = Report(__doc__)
    checks = [100, 1000] if report.quick else [10_000, 30_000, 60_000]
    rows = []
    for name, correction in RULES.items():
        for alpha in STEP_SIZES:
            runs = [errors(predictor(correction, alpha, seed), checks) for seed in HELD_OUT_SEEDS]
            medians = np.median(runs, axis=0)
            rows.append([name, alpha, *(f"{x:.2g}" if x < np.inf else "diverged" for x in medians)])
    report.table("off-policy", ["Rule", "`alpha`", *(f"{n:,} steps" for n in checks)], rows)


if __name__ == "__main__":
    main()
