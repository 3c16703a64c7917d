"""Access control (Sutton and Barto, chapter 10): a continuing task, for differential Sarsa.

There are ten servers. Each step brings a customer of priority 0 to 3, uniformly, who would pay 1,
2, 4 or 8. Action 1 accepts: it earns the payment and occupies a server. Action 0 rejects and earns
nothing, as does accepting with no server free. Each busy server then frees with probability 0.06.
The observation is (free servers, priority).

In our version all servers start free, and a server can free in the step that occupied it. The task
never ends and has no time limit. The best policy earns 2.748 a step.
"""

import gymnasium as gym
from numpy.random import Generator

from tilecode_rl import CompiledEnv

State = tuple[float, float]
N_SERVERS = 10
PAYMENTS = 1.0, 2.0, 4.0, 8.0


def reset(rng: Generator) -> State:
    return N_SERVERS, int(rng.random() * len(PAYMENTS))


def step(state: State, action: int, rng: Generator) -> tuple[State, float, bool]:
    free, reward = int(state[0]), 0.0
    if action == 1 and free > 0:
        free, reward = free - 1, PAYMENTS[int(state[1])]
    for _ in range(N_SERVERS - free):
        free += rng.random() < 0.06
    return (free, int(rng.random() * len(PAYMENTS))), reward, False


def make() -> CompiledEnv:
    seen = gym.spaces.MultiDiscrete([N_SERVERS + 1, len(PAYMENTS)])
    return CompiledEnv(reset, step, observation_space=seen, action_space=gym.spaces.Discrete(2))


gym.register("AccessControl-v0", make)

if __name__ == "__main__":
    env = gym.make("AccessControl-v0")
    env.reset(seed=0)
    total = sum(float(env.step(1)[1]) for _ in range(10_000))
    print(f"Accepting every customer earns {total / 10_000:.2f} a step")
