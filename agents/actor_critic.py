"""A Gaussian actor-critic on Pendulum: continuous torque, with no bounds or tiles to choose."""

import argparse

from tilecode_rl import ActorCritic, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
steps = 100_000 if parser.parse_args().quick else 3_000_000

agent = ActorCritic("Pendulum-v1", seed=0, tensorboard_log="runs")
agent.learn(steps, progress_bar=True)
returns = evaluate(agent, "Pendulum-v1", n_episodes=20)
print(f"Mean return: {returns.mean():.1f} ({agent.backend} loop)")
