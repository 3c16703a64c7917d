"""`solve` on three classic tasks in disguise, which no preset and no declared bound fits.

Each is a subclass that reports its observations in other units, in a space with no bounds.
"""

import argparse
import statistics
import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, MountainCarEnv, PendulumEnv
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import evaluate, solve

EPISODES = 500
# Each task's class, the factor on each observation, and its time limit.
TASKS = {
    "MountainCar": (MountainCarEnv, [100, 3600], 200),
    "Acrobot": (AcrobotEnv, [1, 1, 1, 1, 57.3, 57.3], 500),
    "Pendulum": (PendulumEnv, [50, 50, 9.55], 200),
}


def disguised(name: str) -> gym.Env[Any, Any]:
    base, factors, limit = TASKS[name]

    class Disguised(base):
        def __init__(self) -> None:
            super().__init__()
            self.factors = np.array(factors, np.float32)
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.factors.shape)

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            observation, info = super().reset(seed=seed, options=options)
            return observation * self.factors, info

        def step(self, action: Any) -> Any:
            observation, reward, terminated, truncated, info = super().step(action)
            return observation * self.factors, reward, terminated, truncated, info

    return gym.wrappers.TimeLimit(Disguised(), limit)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=HELD_OUT_SEEDS)
    parser.add_argument("--seconds", type=float, default=60)
    report = Report(__doc__, parser)
    args, rows = report.args, []
    budget = {"total_timesteps": 4000} if report.quick else {"seconds": args.seconds}
    for name in args.tasks[: 1 if report.quick else None]:
        scores, seconds, learners = [], [], set()
        for seed in args.seeds[: 1 if report.quick else None]:
            began = time.perf_counter()
            agent = solve(disguised(name), seed=seed, progress_bar=not report.quick, **budget)
            seconds.append(time.perf_counter() - began)
            episodes = 2 if report.quick else EPISODES
            scores.append(evaluate(agent, disguised(name), n_episodes=episodes).mean())
            learners.add(type(agent).__name__)
        spread = f"{min(scores):.1f} to {max(scores):.1f}"
        chosen = ", ".join(sorted(learners))
        rows.append(
            (name, f"{statistics.median(scores):.1f}", spread, chosen, f"{max(seconds):.0f}")
        )
    report.table("solve_classic", ["Task", "Median", "Range", "Chosen", "Longest (s)"], rows)


if __name__ == "__main__":
    main()
