"""Dyna-Q on CliffWalking, in a loop of your own: each real step is followed by remembered ones."""

import argparse
import random
from typing import Any

import gymnasium as gym

from tilecode_rl import QLearning

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly")
episodes = 15 if parser.parse_args().quick else 30


def train(planning_steps: int) -> QLearning:
    env, rng = gym.make("CliffWalking-v1"), random.Random(0)
    agent = QLearning(env, preset=None, alpha=0.5, gamma=0.95, seed=0)
    model: dict[tuple[int, int], tuple[Any, int, bool]] = {}
    for episode in range(episodes):
        obs, _ = env.reset(seed=episode)
        action = agent.start(obs)
        while action is not None:
            next_obs, reward, terminated, truncated, _ = env.step(action)
            model[obs, action] = reward, next_obs, terminated
            obs, action = next_obs, agent.step(next_obs, reward, terminated, truncated)
            for pair in rng.choices(list(model), k=planning_steps):
                agent.update(*pair, *model[pair], truncated=False)
    return agent


for planning_steps in (0, 20):
    steps = train(planning_steps).num_timesteps
    print(f"{planning_steps:2} planning steps: {episodes} episodes took {steps:,} real steps")
