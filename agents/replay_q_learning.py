"""ReplayQLearning on Pendulum, with no settings. Copy it, and name your own environment."""

import argparse

from tilecode_rl import ReplayQLearning, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
steps, episodes = (10_000, 5) if parser.parse_args().quick else (30_000, 100)

agent = ReplayQLearning("Pendulum-v1", seed=0, tensorboard_log="runs")
agent.learn(steps, progress_bar=True)
returns = evaluate(agent, "Pendulum-v1", n_episodes=episodes)
print(f"Mean return after {steps:,} steps: {returns.mean():.1f}")
