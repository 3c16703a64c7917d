"""`ReplayQLearning` without each of its devices in turn, on a fixed set of tasks.

A score is the median of three seeds, which are those of tuning: this table decides what is kept.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from any_task import measure, shown
from report import Report

from tilecode_rl.agents.replay.devices import Devices
from tilecode_rl.agents.replay.refit import ReplayRule

TASKS = {  # The steps of learning, and the episodes of scoring.
    "MountainCar": ("MountainCar-v0", 15_000, 20),
    "Acrobot": ("Acrobot-v1", 15_000, 20),
    "CartPole": ("CartPole-v1", 16_100, 10),  # Just after a refit.
    "Continuous car": ("MountainCarContinuous-v0", 10_000, 5),
    "Pendulum": ("Pendulum-v1", 8000, 30),
    "Servo": ("servo:Servo-v0", 20_000, 100),
    "Double pendulum": ("InvertedDoublePendulum-v5", 15_000, 3),
    "Sparse swing-up": ("cartpole-swingup-sparse", 50_000, 3),
    "Cheetah": ("cheetah-run", 25_000, 3),
    "Walker": ("walker-walk", 25_000, 3),
}
CHOICES = ("MountainCar", "Acrobot", "CartPole")
REMOVED: dict[str, dict[str, Any]] = {
    "Nothing": {},
    "Advantage learning": {"gap": 0.0},
    "Favouring recent steps": {"recency": 1.0},
    "Averaged weights": {"averaging": 1e-9},
    "Bounds on values": {"bounded": False},
    "Repeated random actions": {"repeats": 1},
    "Optimism": {"optimism": 0.0},
    "A long horizon for sparse rewards": {"patience": 0.0},
    "Logarithms": {"logarithm": False},
}
REMOVED_FROM_BOX: dict[str, dict[str, Any]] = {
    "Jumps to the limits": {"jumps": False},
    "Climbing the parabola": {"climbing": 0.0},
    "Nearing better actions": {"nearing": 0.0},
    "Caution": {"caution": 1.0},
    "Learned directions": {"metric_rounds": 0},
    "Those, and whitening": {"whitening": False},
    "Replay after a refit": {"relearning": 0},
    "Frequent refits": {"growth": 2.0},
    "Fading the parabola": {"flattening": 0.0},
    "The guide": {"guidance": 0.0},
}
# These tasks are slow, so they try only the devices that were made for them.
SLOW = {
    "Sparse swing-up": ("Nothing", "Frequent refits", "Fading the parabola", "The guide"),
    "Cheetah": ("Nothing", "Frequent refits", "Fading the parabola"),
    "Walker": ("Nothing", "Advantage learning", "Jumps to the limits", "Fading the parabola"),
}
SEEDS = 1, 2, 3


def score(name: str, removed: str, quick: bool, cache: Path | None) -> str:
    task, steps, episodes = TASKS[name]
    if (removed in REMOVED_FROM_BOX and name in CHOICES) or removed not in SLOW.get(
        name, [removed]
    ):
        return ""
    size = (1200, 2) if quick else (steps, episodes)
    runs = [
        measure(task, *size, seed, cache and cache / removed)[0]
        for seed in SEEDS[: 1 if quick else None]
    ]
    return shown(task, [np.median(runs)])[0]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished run")
    report = Report(__doc__, parser)
    names, rows = ["Pendulum"] if report.quick else list(TASKS), []
    try:
        for removed, changes in (REMOVED | REMOVED_FROM_BOX).items():
            ReplayRule.devices = Devices(**changes)
            rows.append(
                [removed, *(score(x, removed, report.quick, report.args.cache) for x in names)]
            )
    finally:
        ReplayRule.devices = Devices()
    report.table("replay-ablation", ["Without", *names], rows)


if __name__ == "__main__":
    main()
