"""`ReplayQLearning` with no options, on Gymnasium's tasks and on DeepMind Control's.

A score is the greedy policy's mean return over fresh episodes of the real environment, and a table
has the median of the held-out seeds. Times are processor time, on one thread.

It needs the `box2d` and `mujoco` extras, and the packages `dm-control` and
`gymnasium-cartpole-swingup`.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import ReplayQLearning, evaluate
from tilecode_rl.envs.registry import make_env

sys.path.append(str(Path(__file__).resolve().parent.parent / "envs"))
from servo import servo_pd
from two_tank import tank_pid

# Published means after 100,000 steps, from the result files of `nicklashansen/tdmpc2` and
# `dojeon-ai/SimbaV2`: SAC's, DreamerV3's, TD-MPC2's and BRO's,
CONTROL_SUITE = {
    "pendulum-swingup": (96, 699, 724, 819),
    "cartpole-swingup": (835, 677, 839, 872),
    "cartpole-swingup-sparse": (0, 315, 0, 797),
    "acrobot-swingup": (8, 101, 179, 107),
    "reacher-hard": (161, 813, 414, 889),
    "cup-catch": (958, 870, 981, 977),
    "finger-spin": (762, 328, 948, 979),
    "finger-turn-hard": (62, 190, 484, 516),
    "cheetah-run": (310, 336, 519, 531),
    "walker-walk": (708, 630, 962, 963),
}
# and SAC's and CrossQ's, on version 4 of these tasks.
LOCOMOTION = {
    "Hopper-v5": (1104, 2764),
    "Walker2d-v5": (690, 3914),
    "HalfCheetah-v5": (6156, 8112),
}
SWING_UP = "gymnasium_cartpole_swingup:CartPoleSwingUp-v0"
TASKS = {  # The steps of learning, and the episodes of scoring.
    "MountainCar-v0": (30_000, 100),
    "CartPole-v1": (30_000, 20),
    "Acrobot-v1": (30_000, 100),
    "Pendulum-v1": (30_000, 100),
    "MountainCarContinuous-v0": (30_000, 20),
    "LunarLander-v3": (100_000, 50),
    "LunarLanderContinuous-v3": (100_000, 50),
    "InvertedPendulum-v5": (100_000, 10),
    "InvertedDoublePendulum-v5": (100_000, 10),
    "Reacher-v5": (100_000, 100),
    "Swimmer-v5": (100_000, 5),
    SWING_UP: (100_000, 10),
    "two_tank:TwoTank-v0": (100_000, 100),
    "servo:Servo-v0": (100_000, 100),
}
BUDGETS = (
    dict.fromkeys(CONTROL_SUITE, (50_000, 10)) | dict.fromkeys(LOCOMOTION, (100_000, 10)) | TASKS
)
CONTROLLERS = {"two_tank:TwoTank-v0": tank_pid, "servo:Servo-v0": servo_pd}
SCORING_SEED = 10_000


class ControlTask(gym.Env[Any, Any]):
    """As the papers run it: a flat observation, and each action held for two simulator steps."""

    def __init__(self, name: str) -> None:
        os.environ.setdefault("MUJOCO_GL", "disable")
        from dm_control import suite

        domain, task = name.replace("cup", "ball_in_cup").split("-", 1)
        options = {"flat_observation": True}
        self.task = suite.load(domain, task.replace("-", "_"), environment_kwargs=options)
        actions, seen = self.task.action_spec(), self.task.observation_spec()["observations"]
        self.action_space = gym.spaces.Box(np.float32(actions.minimum), np.float32(actions.maximum))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, seen.shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.task.task.random.seed(self.np_random.integers(2**32))
        return self.task.reset().observation["observations"], {}

    def step(self, action: Any) -> Any:
        first, second = self.task.step(action), self.task.step(action)
        return second.observation["observations"], first.reward + second.reward, False, False, {}


def measure(task: str, steps: int, episodes: int, seed: int, cache: Path | None) -> list[float]:
    """A run's score, and the seconds that its learning took."""
    path = cache and cache / f"{task.rpartition(':')[2]}-{steps}-{seed}.json"
    if path and path.exists():
        return list(json.loads(path.read_text(encoding="utf-8")))
    is_suite = task in CONTROL_SUITE
    env = gym.wrappers.TimeLimit(ControlTask(task), 500) if is_suite else make_env(task)
    options = {"backend": "gymnasium"} if is_suite else {}
    ReplayQLearning(env, seed=0, **options).learn(300)  # Compiling is not learning.
    agent, start = ReplayQLearning(env, seed=seed, **options), time.process_time()
    agent.learn(steps)
    seconds = time.process_time() - start
    result = [evaluate(agent, env, n_episodes=episodes, seed=SCORING_SEED).mean(), seconds]
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result), encoding="utf-8")
    return result


def shown(task: str, scores: Iterable[float]) -> list[str]:
    """Returns, or a plant's costs as multiples of its controller's on the same episodes."""
    if task in CONTROLLERS:
        episodes = TASKS[task][1]
        own = evaluate(CONTROLLERS[task], task, n_episodes=episodes, seed=SCORING_SEED).mean()
        return [f"{score / own:.2f} ×" for score in scores]
    return [
        f"{score:,.{int(abs(score) < 200 and task in TASKS)}f}".replace("-", "−")
        for score in scores
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished run")
    parser.add_argument("--seeds", type=int, nargs=3, default=[5] * 3, help="for each table")
    report = Report(__doc__, parser)
    medians, ours = [], ["Score", "Worst to best seed", "Seconds"]

    def cells(task: str, steps: int, episodes: int) -> list[str]:
        table = [task in each for each in (CONTROL_SUITE, LOCOMOTION, TASKS)].index(True)
        seeds = HELD_OUT_SEEDS[: 1 if report.quick else report.args.seeds[table]]
        runs = [measure(task, steps, episodes, seed, report.args.cache) for seed in seeds]
        scores, seconds = np.transpose(runs)
        medians.append(np.median(scores))
        median, worst, best = shown(task, np.quantile(scores, [0.5, 0, 1]))
        return [median, f"{worst} to {best}", f"{np.median(seconds):.1f}"]

    if not report.quick:
        rows = [[t, *cells(t, *BUDGETS[t]), *peers] for t, peers in CONTROL_SUITE.items()]
        means = np.mean(list(CONTROL_SUITE.values()), axis=0).round().astype(int)
        rows.append(["Mean", f"**{np.mean(medians):.0f}**", "", "", *means])
        report.table("control-suite", ["Task", *ours, "SAC", "DreamerV3", "TD-MPC2", "BRO"], rows)
        rows = [[t, *cells(t, *BUDGETS[t]), *shown(t, peers)] for t, peers in LOCOMOTION.items()]
        report.table("locomotion", ["Task", *ours, "SAC", "CrossQ"], rows)
    tasks = {"CartPole-v1": (1000, 100)} if report.quick else TASKS
    rows = [[t.rpartition(":")[2], f"{size[0]:,}", *cells(t, *size)] for t, size in tasks.items()]
    report.table("any-task", ["Task", "Steps", *ours], rows)


if __name__ == "__main__":
    main()
