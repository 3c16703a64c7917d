"""A loop's hot copy against the loop itself."""

import subprocess
import sys
from collections import namedtuple

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import CompiledEnv, QLearning, Sarsa, compile_env
from tilecode_rl._numba import hot
from tilecode_rl._numba.jit import derived_kernel, kernel
from tilecode_rl._numba.packed import Packed
from tilecode_rl.envs.simulators.simulator import MismatchError

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))
Pair = namedtuple("Pair", "first second")  # A cached kernel must find the same class again.


@pytest.fixture
def cold_then_hot(monkeypatch):
    """Call a function twice: with no hot copy, and with one from a loop's second chunk on."""

    def off_disk(function, signature, key, from_disk):
        return derived_kernel(function, signature, None, from_disk)

    def both(work):
        monkeypatch.setattr(hot, "derived_kernel", off_disk)
        monkeypatch.setattr(hot, "_hot", {})
        monkeypatch.setattr(hot, "HOT_STEPS", 2**62)
        cold = work()
        monkeypatch.setattr(hot, "HOT_STEPS", 0)
        result = cold, work()
        assert any(hot._hot.values())
        return result

    return both


@pytest.mark.parametrize(
    ("kind", "env", "options"),
    [
        (Sarsa, "CartPole-v1", {"lam": 0.9, "n_tilings": 6, "hash_size": 200}),
        (Sarsa, "Pendulum-v1", {"n_steps": 3}),
        (QLearning, TAXI, {"action_masks": True, "backend": "compiled"}),
    ],
)
def test_it_learns_the_same_weights(cold_then_hot, kind, env, options):
    cold, heated = cold_then_hot(lambda: kind(env, seed=0, **options).learn(9).learn(9000))
    np.testing.assert_array_equal(heated.weights, cold.weights)
    np.testing.assert_array_equal(heated.episode_returns, cold.episode_returns)


class Drift(gym.Env):
    observation_space = gym.spaces.Box(-50, 50, (1,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (2,))
    fails_at = np.inf

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.normal(), 0
        return np.array([self.x]), {}

    def step(self, action):
        self.x += 0.3 * float(action[0] - action[1]) + self.np_random.normal()
        self.t += 1
        if self.t == self.fails_at:
            raise RuntimeError("worn out")
        return np.array([self.x]), -(self.x**2), False, False, {}


def counter():
    def step(count, action, rng):
        return count + 1, np.zeros(3000)[int(count)], False

    spaces = {"observation_space": Drift.observation_space, "action_space": gym.spaces.Discrete(2)}
    return CompiledEnv(lambda rng: 0.0, step, **spaces)


def worn():
    (env := Drift()).fails_at = 3001
    return compile_env(env)


@pytest.mark.parametrize(
    ("make", "error", "message"), [(counter, IndexError, "bounds"), (worn, MismatchError, "worn")]
)
def test_a_simulators_error_passes_through_it_and_no_step_is_lost(
    cold_then_hot, make, error, message
):
    def train():
        agent = Sarsa(make(), preset=None, seed=0, low=-3000, high=3000).learn(1)
        with pytest.raises(error, match=message):
            agent.learn(5000)
        return agent

    cold, heated = cold_then_hot(train)
    assert heated.num_timesteps == cold.num_timesteps >= 2999
    np.testing.assert_array_equal(heated.weights, cold.weights)


def test_overlapping_arrays_still_overlap(cold_then_hot):
    @kernel
    def feed(left, right, count):
        for _ in range(count):
            left.second[0] += left.first[1]
            right.first[0] += left.second[0]
            left.first[0] += right.second[0]
        return 0

    def run():
        row = np.arange(1.0, 4.0)
        loop = hot.Loop(feed, [Packed(Pair(row, row[1:])), Packed(Pair(row[1:], row[1:]))], 1)
        loop.count(0)
        loop(5)
        return row.tolist()

    assert cold_then_hot(run) == ([2729.0, 2048.0, 3.0],) * 2


def test_a_later_process_finds_it_on_disk_from_its_first_step():
    program = """
import sys
from tilecode_rl import Sarsa
from tilecode_rl._numba import hot
hot.HOT_STEPS = int(sys.argv[1])
agent = Sarsa("MountainCar-v0", preset=None, n_tilings=3, seed=0).learn(5000)
print(all(hot._hot.values()), agent.weights.sum())
"""
    commands = ([sys.executable, "-c", program, steps] for steps in ("0", "1000000"))
    first, second = (subprocess.check_output(command) for command in commands)
    assert first == second and first.startswith(b"True")
