import math

import numpy as np
import pytest

from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.world import World


def _world_of(env, seed=0):
    row, action = (math.prod(x.shape) for x in (env.observation_space, env.action_space))
    return World(find_simulator(env), np.zeros(row), np.zeros((1, action)), seed)


@pytest.fixture(scope="session")
def run_compiled():
    """Repeat one action, as the training loop would. Rows end with the reward."""

    def run(env, action, steps, seed=0):
        world, rows = _world_of(env, seed), []
        world.actions[0] = action
        world.reset()
        for _ in range(steps):
            reward, terminated, _ = world.act()
            rows.append([*world.observation, reward])
            if terminated:
                world.reset()
        return np.array(rows)

    return run
