"""Record an expert on MountainCar, clone it with KATA, and ask the clone why it acts."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tilecode_rl import clone_behaviour, load, load_demonstrations, record

QUICK = "--quick" in sys.argv


def expert(observation: np.ndarray) -> int:
    """Push the way that the car is moving. Any agent with `predict` could stand here."""
    return 2 if observation[1] >= 0 else 0


with tempfile.TemporaryDirectory() as folder:
    returns = record(expert, "MountainCar-v0", Path(folder, "demos.csv"), n_episodes=20, seed=1)
    print(f"The expert's mean return: {returns.mean():.1f}")

    demos = load_demonstrations(Path(folder, "demos.csv"))
    print(demos)

    policy = clone_behaviour(demos, "MountainCar-v0", trial_episodes=1 if QUICK else None)
    print(f"{policy}, held-out agreement {policy.report.chosen.agreement:.1%}")
    print(f"The clone's mean return on fresh episodes: {policy.report.returns.mean():.1f}")

    policy.save(Path(folder, "policy.npz"))
    why = load(Path(folder, "policy.npz")).explain([-0.5, 0.01])
    print(f"At (-0.5, 0.01) it takes action {why.action}, by {why.visited.sum()} tiles of evidence")
    for choice, probability in zip(why.choices, why.probabilities, strict=True):
        print(f"  action {choice}: {probability:.2f}")
