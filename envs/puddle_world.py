"""Puddle World (Sutton, 1996): cross a square to its far corner, around two puddles.

The state is a point (x, y) in [0, 1]². Actions 0 to 3 move 0.05 left, right, down and up. Gaussian
noise (σ = 0.01) is added on each axis, and the point is then clipped to the square. The puddles
reach 0.1 from the segments (0.1, 0.75)–(0.45, 0.75) and (0.45, 0.4)–(0.45, 0.8). A step earns
−1 − 400 × the depth of the new point. Episodes start uniformly outside the goal.

Published versions differ. In ours the goal is x + y > 1.9, the step that reaches it earns 0, the
deeper puddle counts where they overlap, and an episode is cut off after 1,000 steps.

    tilecode-rl train puddle_world:PuddleWorld-v0
"""

import math

import gymnasium as gym
from numpy.random import Generator

from tilecode_rl import CompiledEnv

Point = tuple[float, float]
MOVES = (-0.05, 0.0), (0.05, 0.0), (0.0, -0.05), (0.0, 0.05)


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def reset(rng: Generator) -> Point:
    while True:
        x, y = rng.random(), rng.random()
        if x + y <= 1.9:
            return x, y


def step(state: Point, action: int, rng: Generator) -> tuple[Point, float, bool]:
    dx, dy = MOVES[action]
    x = clip(state[0] + dx + rng.normal(0.0, 0.01), 0.0, 1.0)
    y = clip(state[1] + dy + rng.normal(0.0, 0.01), 0.0, 1.0)
    if x + y > 1.9:
        return (x, y), 0.0, True
    to_flat = (x - clip(x, 0.1, 0.45)) ** 2 + (y - 0.75) ** 2
    to_upright = (x - 0.45) ** 2 + (y - clip(y, 0.4, 0.8)) ** 2
    depth = max(0.0, 0.1 - math.sqrt(min(to_flat, to_upright)))
    return (x, y), -1.0 - 400.0 * depth, False


def make() -> CompiledEnv:
    square = gym.spaces.Box(0.0, 1.0, (2,))
    return CompiledEnv(reset, step, observation_space=square, action_space=gym.spaces.Discrete(4))


gym.register("PuddleWorld-v0", make, max_episode_steps=1000)

if __name__ == "__main__":
    env = gym.make("PuddleWorld-v0")
    point = env.reset(seed=2)[0]
    start, total, done = point, 0.0, False
    while not done:
        point, reward, done, _, _ = env.step(1 if point[0] < point[1] else 3)
        total += float(reward)
    print(f"Heading for the goal from {start}, blind to the puddles, returns {total:.1f}")
