"""Train each preset on seeds not used for tuning, and score it on the real environment.

It writes the tables of scores in docs/results.md, and takes about half an hour on one core.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import ExpectedSarsa, QLearning, Sarsa, evaluate

# The best mean return in RL Baselines3 Zoo's benchmark table, and the episodes that we score.
TASKS = {
    "MountainCar-v0": (-100.8, 1000),
    "CartPole-v1": (500, 1000),
    "Acrobot-v1": (-69.1, 1000),
    "MountainCarContinuous-v0": (96.7, 1000),
    "Pendulum-v1": (-151.3, 3000),
    "LunarLander-v3": (242, 1000),
}
OTHERS = [
    (QLearning, "MountainCar-v0"),
    (QLearning, "CartPole-v1"),
    (ExpectedSarsa, "MountainCar-v0"),
    (ExpectedSarsa, "CartPole-v1"),
    (Sarsa, "puddle_world:PuddleWorld-v0"),
]


def measure(kind: Any, env: str, n_episodes: int, quick: bool) -> list[str]:
    """The median and the worst seed's mean return, the steps, and the seconds of training."""
    kind(env).learn(1)  # Compiling is not training.
    scores, seconds = [], []
    for seed in HELD_OUT_SEEDS[:1] if quick else HELD_OUT_SEEDS:
        began = time.process_time()
        agent = kind(env, seed=seed).learn(1000 if quick else None)
        seconds.append(time.process_time() - began)
        scores.append(evaluate(agent, env, n_episodes=2 if quick else n_episodes, seed=seed))
        print(f"{kind.__name__} {env} {seed}: {scores[-1].mean():.2f}", file=sys.stderr)
    ranked = sorted(scores, key=np.mean)
    middle = ranked[len(ranked) // 2]
    error = middle.std(ddof=1) / np.sqrt(len(middle))
    return [
        f"**{middle.mean():.1f}** ± {error:.2f}",
        f"{ranked[0].mean():.1f}",
        f"{agent.num_timesteps / 1e6:g} M",
        f"{statistics.median(seconds):.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--table", choices=["scores", "other-scores"], help="make just this one")
    report = Report(__doc__, parser)
    columns = ["Median seed", "Worst seed", "Steps", "Training"]
    if report.args.table != "other-scores":
        rows = [[e, zoo, *measure(Sarsa, e, n, report.quick)] for e, (zoo, n) in TASKS.items()]
        report.table("scores", ["Environment", "Zoo's best", *columns], rows)
    if report.args.table != "scores":
        sys.path.append(str(Path(__file__).resolve().parent.parent / "envs"))
        rows = [
            [f"`{kind.__name__}`", env.split(":")[-1], *measure(kind, env, 100, report.quick)]
            for kind, env in OTHERS
        ]
        report.table("other-scores", ["Agent", "Environment", *columns], rows)


if __name__ == "__main__":
    main()
