"""Expected Sarsa on CliffWalking. A Discrete observation gets one tile a state: it is tabular."""

import argparse

from tilecode_rl import ExpectedSarsa, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
episodes = 100 if parser.parse_args().quick else 500

# The target averages over the next action, so in a deterministic world alpha can be 1.
agent = ExpectedSarsa("CliffWalking-v1", preset=None, alpha=1.0, epsilon=0.1, seed=0)
agent.learn(episodes=episodes)
print(f"Mean return while exploring: {agent.episode_returns[-50:].mean():.1f}")
print(f"Greedy return: {evaluate(agent, 'CliffWalking-v1', n_episodes=1, max_steps=200)[0]:.0f}")
