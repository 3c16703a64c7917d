import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.translation import translate
from tilecode_rl.tiling.spaces import FlatSpace


def _play_both(make, steps=150, tolerance=0.0):
    """Run the machine code and a new real environment side by side, from one seed.

    This owes nothing to the translator's own checks, which restore states and allow for rounding.
    """
    translation, _ = translate(make())
    program = translation.program
    machine, env, rng = translation.machine, make(), np.random.default_rng(5)
    flat = FlatSpace(env.observation_space)
    state, action = np.zeros(machine.journal.size), np.zeros(machine.journal.action_size)
    seen, outcome = np.zeros(flat.width + program.mask_size), np.zeros(3)
    rows = [row.ctypes.data for row in (outcome, state, state, action, seen)]
    env.unwrapped.np_random = np.random.default_rng(5)
    env.action_space.seed(5)
    done, length = True, 0
    for _ in range(steps):
        chosen = env.action_space.sample()
        action[:] = np.ravel(chosen)
        status = (machine.begin if done else machine.act)(
            *rows, rng.bit_generator.ctypes.bit_generator
        )
        if isinstance(env.action_space, gym.spaces.Discrete):
            chosen = int(chosen)
        if status:
            error = machine.failures[status - 1][0]
            if not isinstance(error, LimitError):
                with pytest.raises(type(error)), np.errstate(all="ignore"):
                    env.reset() if done else env.step(chosen)
            break
        with np.errstate(all="ignore"):
            observation, *real, _ = env.reset() if done else env.step(chosen)
        close = {"rtol": tolerance, "atol": tolerance}
        np.testing.assert_allclose(seen[: flat.width], flat.flatten(observation), **close)
        if real:
            np.testing.assert_allclose(outcome[:2], np.array(real[:2], float), **close)
            assert real[2] or not outcome[2]  # An outer time limit is left to the training loop.
        done, length = bool(real) and any(real[1:]), length + 1
    return length


@pytest.fixture
def play_both():
    return _play_both


def _env_of(step, width, prepare=lambda self: None):
    """An environment whose observation is `step(self, action, x)`, for four random numbers."""

    class Probe(gym.Env):
        observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)
        action_space = gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.t = 0
            prepare(self)
            return np.zeros(width), {}

        def step(self, action):
            self.t += 1
            result = step(self, action, self.np_random.uniform(-2.0, 2.0, 4))
            return np.ravel(np.asarray(result, float)), 0.0, self.t == 25, False, {}

    return Probe


@pytest.fixture
def env_of():
    def make(step, prepare=lambda self: None):
        trial = _env_of(step, 1, prepare)()
        trial.reset(seed=0)
        with np.errstate(all="ignore"):
            return _env_of(step, len(trial.step(0)[0]), prepare)

    return make
