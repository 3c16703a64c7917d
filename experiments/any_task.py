"""`ReplayQLearning` with no options on seventeen tasks, beside Stable-Baselines3's PPO with none.

Each score is the greedy policy's mean return over 100 fresh episodes of the real environment. Ours
is the median of the five held-out seeds, with 20 episodes each where they last 1,000 steps, and
PPO's is from the first of those seeds. Times are processor time, on one thread.

It needs the `box2d`, `mujoco` and `sb3` extras, and the package `gymnasium-cartpole-swingup`.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import ReplayQLearning, evaluate
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.registry import make_env

sys.path.append(str(Path(__file__).resolve().parent.parent / "envs"))
from servo import servo_pd
from two_tank import tank_pid

TASKS = {
    "MountainCar-v0": 30_000,
    "CartPole-v1": 30_000,
    "Acrobot-v1": 30_000,
    "Pendulum-v1": 30_000,
    "MountainCarContinuous-v0": 30_000,
    "LunarLander-v3": 100_000,
    "LunarLanderContinuous-v3": 100_000,
    "InvertedPendulum-v5": 100_000,
    "InvertedDoublePendulum-v5": 100_000,
    "Reacher-v5": 100_000,
    "Hopper-v5": 100_000,
    "gymnasium_cartpole_swingup:CartPoleSwingUp-v0": 100_000,
    "two_tank:TwoTank-v0": 100_000,
    "servo:Servo-v0": 100_000,
    "Walker2d-v5": 100_000,  # These three took no part in choosing the defaults.
    "HalfCheetah-v5": 100_000,
    "Swimmer-v5": 100_000,
}
CONTROLLERS = {"two_tank:TwoTank-v0": tank_pid, "servo:Servo-v0": servo_pd}
LONG = ("Inverted", "Hopper", "gymnasium_cartpole_swingup", "Walker", "HalfCheetah", "Swimmer")
EPISODES, LONG_EPISODES = 100, 20
SCORING_SEED = 10_000


def replay(task: str, seed: int) -> Any:
    return ReplayQLearning(make_env(task), seed=seed)


def ppo(task: str, seed: int) -> Any:
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    return PPO("MlpPolicy", make_env(task), seed=seed, device="cpu")


def measure(
    make: Callable[[str, int], Any],
    task: str,
    steps: int,
    seed: int,
    episodes: int,
    cache: Path | None,
) -> list[float]:
    """A run's score, and the seconds that its learning took."""
    name = f"{make.__name__}-{task.rpartition(':')[2]}-{steps}-{seed}.json"
    if cache and (cache / name).exists():
        return list(json.loads((cache / name).read_text(encoding="utf-8")))
    agent, start = make(task, seed), time.process_time()
    agent.learn(steps)
    seconds = time.process_time() - start
    result = [evaluate(agent, task, n_episodes=episodes, seed=SCORING_SEED).mean(), seconds]
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text(json.dumps(result), encoding="utf-8")
    return result


def our_runs(task: str, steps: int, seeds: Iterable[int], cache: Path | None) -> Floats:
    episodes = LONG_EPISODES if task.startswith(LONG) else EPISODES
    replay(task, 0).learn(300)  # Compiling is not learning.
    return np.array([measure(replay, task, steps, seed, episodes, cache) for seed in seeds])


def shown(task: str, scores: Iterable[float]) -> list[str]:
    """Returns, or a plant's costs as multiples of its controller's on the same episodes."""
    if task in CONTROLLERS:
        own = evaluate(CONTROLLERS[task], task, n_episodes=EPISODES, seed=SCORING_SEED).mean()
        return [f"{score / own:.2f} ×" for score in scores]
    return [f"{score:,.{int(abs(score) < 200)}f}".replace("-", "−") for score in scores]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished run")
    report = Report(__doc__, parser)
    tasks, seeds = ({"CartPole-v1": 1000}, [0]) if report.quick else (TASKS, HELD_OUT_SEEDS)
    rows, cache = [], report.args.cache
    for task, steps in tasks.items():
        scores, seconds = our_runs(task, steps, seeds, cache).T
        theirs = (
            [np.nan] * 2 if report.quick else measure(ppo, task, steps, seeds[0], EPISODES, cache)
        )
        ours, worst, best, other = shown(task, [*np.quantile(scores, [0.5, 0, 1]), theirs[0]])
        times = f"{np.median(seconds):.1f}", f"{theirs[1]:.0f}"
        rows.append(
            [task.rpartition(":")[2], f"{steps:,}", ours, f"{worst} to {best}", other, *times]
        )
    header = ["Task", "Steps", "Score", "Worst to best seed", "PPO", "Seconds", "PPO's seconds"]
    report.table("any-task", header, rows)


if __name__ == "__main__":
    main()
