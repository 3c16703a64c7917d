"""Sarsa(λ) on MountainCar, with every setting written out. Copy it, and change them."""

import argparse

from tilecode_rl import Sarsa, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
steps = 100_000 if parser.parse_args().quick else 1_000_000

agent = Sarsa(
    "MountainCar-v0",
    preset=None,
    n_tilings=16,
    n_tiles=16,
    alpha=0.2,
    lam=0.8,
    epsilon=0.0,  # Every reward is -1, so values that start at 0 are optimistic enough to explore.
    seed=0,
    tensorboard_log="runs",
)
agent.learn(steps, progress_bar=True)
returns = evaluate(agent, "MountainCar-v0", n_episodes=20)
print(f"Mean return: {returns.mean():.1f} ({agent.backend} loop)")
