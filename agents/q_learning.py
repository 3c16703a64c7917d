"""Watkins's Q(λ) on CartPole, with every setting written out. Copy it, and change them."""

import argparse

from tilecode_rl import QLearning, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
steps = 100_000 if parser.parse_args().quick else 1_000_000

agent = QLearning(
    "CartPole-v1",
    preset=None,
    low=[-2.4, -3.0, -0.21, -3.5],  # The two velocities have no bounds of their own.
    high=[2.4, 3.0, 0.21, 3.5],
    n_tilings=16,
    n_tiles=4,
    alpha=0.1,
    gamma=0.99,
    lam=0.8,
    epsilon=0.05,
    initial_value=100.0,  # The value of never falling: 1 / (1 - gamma).
    keep_best=True,
    seed=0,
    tensorboard_log="runs",
)
agent.learn(steps, progress_bar=True)
returns = evaluate(agent, "CartPole-v1", n_episodes=20)
print(f"Mean return: {returns.mean():.1f} ({agent.backend} loop)")
