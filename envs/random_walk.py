"""The 1,000-state random walk (Sutton and Barto, chapter 9), for predicting state values.

States 1 to 1,000 lie in a row, and every episode starts at 500. A step jumps 1 to 100 states left
or right, uniformly. Leaving the row ends the episode, with −1 on the left and +1 on the right.
Other rewards are 0, and there is one action, which decides nothing.

The observation is the state's number, in a Box from 0.5 to 1,000.5, so that `n_tiles=5` gives tiles
of exactly 200 states. The last observation of an episode is the end that was passed.
"""

import gymnasium as gym
from numpy.random import Generator

from tilecode_rl import CompiledEnv

N_STATES = 1000
REACH = 100


def reset(rng: Generator) -> float:
    return N_STATES // 2


def step(state: float, action: int, rng: Generator) -> tuple[float, float, bool]:
    jump = int(rng.random() * 2 * REACH) - REACH
    state += jump if jump < 0 else jump + 1
    if state < 1:
        return 1, -1.0, True
    if state > N_STATES:
        return N_STATES, 1.0, True
    return state, 0.0, False


def make() -> CompiledEnv:
    row = gym.spaces.Box(0.5, N_STATES + 0.5, (1,))
    return CompiledEnv(reset, step, observation_space=row, action_space=gym.spaces.Discrete(1))


gym.register("RandomWalk-v0", make)

if __name__ == "__main__":
    env = gym.make("RandomWalk-v0")
    env.reset(seed=0)
    steps, done = 0, False
    while not done:
        _, reward, done, _, _ = env.step(0)
        steps += 1
    print(f"One walk took {steps} steps and ended with {reward:+.0f}")
