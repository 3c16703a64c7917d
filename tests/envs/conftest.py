import numba
import numpy as np
import pytest

from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.simulators.simulator import GENERATOR, RESET, STEP


@pytest.fixture(scope="session")
def run_compiled():
    """Repeat one action inside a kernel, as the training loop would. Rows end with the reward."""
    row, function = numba.float64[::1], numba.types.FunctionType
    arguments = function(RESET), function(STEP), row, row, GENERATOR, row, numba.float64[:, ::1]

    @numba.njit(numba.void(*arguments), _nrt=False, nogil=True)
    def loop(reset, step, state, action, rng, observation, out):
        reset(state, rng, observation)
        for t in range(len(out)):
            out[t, -1], terminated = step(state, action, rng, observation)
            for i in range(len(observation)):
                out[t, i] = observation[i]
            if terminated:
                reset(state, rng, observation)

    def run(env, action, steps, seed=0):
        simulator, size = find_simulator(env), np.size(env.observation_space.sample())
        state, out = np.zeros(simulator.state_size), np.zeros((steps, size + 1))
        action, rng = np.array(action, dtype=float, ndmin=1), np.random.default_rng(seed)
        loop(simulator.reset, simulator.step, state, action, rng, np.zeros(size), out)
        return out

    return run
