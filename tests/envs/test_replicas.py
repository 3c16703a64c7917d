import subprocess
import sys

import gymnasium as gym
import numba
import numpy as np
import pytest

from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.simulators.intrinsics import square
from tilecode_rl.envs.world import World


def push_with_the_motion(velocity, low, high):
    return lambda observation, rng: high if observation[velocity] > 0 else low


def torque(limit):
    """Mostly pump energy in, with sizes on both sides of the action's bounds."""

    def policy(observation, rng):
        size = rng.uniform(-0.3, 1.5) * limit
        return np.array([size if observation[-1] > 0 else -size], dtype=np.float32)

    return policy


def world_of(env, seed=0):
    return World(find_simulator(env), np.zeros(env.observation_space.shape), np.zeros((1, 1)), seed)


def run_beside_gymnasium(env_id, policy, episodes, **options):
    """Assert equal states, observations, rewards and endings. Return what was seen."""
    env = gym.make(env_id, **options)
    world, choices = world_of(env, 7), np.random.default_rng(1)
    state, row = world.state, world.observation
    seen, terminations = [], 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode else 7)
        world.reset()
        # NumPy's float32 sine gives Acrobot's first observation.
        assert np.allclose(row, observation, rtol=2e-7 if "Acrobot" in env_id else 0, atol=0)
        terminated = truncated = False
        while not (terminated or truncated):
            real_state = np.array(env.unwrapped.state, dtype=float).tolist()
            assert state[: len(real_state)].tolist() == real_state
            action = policy(observation, choices)
            observation, reward, terminated, truncated, _ = env.step(action)
            world.actions[0] = action
            assert world.act() == (reward, terminated, False)
            assert row.tolist() == observation.tolist()
            seen.append(observation)
        terminations += terminated
    return np.array(seen), terminations


def test_mountain_car_matches_to_the_wall_and_the_goal():
    seen, terminations = run_beside_gymnasium("MountainCar-v0", push_with_the_motion(1, 0, 2), 20)
    assert terminations == 20
    assert seen[:, 0].min() == np.float32(-1.2)


def test_continuous_mountain_car_matches_to_the_wall_and_the_goal():
    seen, terminations = run_beside_gymnasium("MountainCarContinuous-v0", torque(1), 60)
    assert terminations == 60
    assert seen[:, 0].min() == np.float32(-1.2)


def test_cart_pole_matches_until_the_cart_leaves_the_track():
    def drift(observation, rng):
        return int(observation[2] + 0.3 * observation[3] > rng.normal(0, 0.05))

    seen, _ = run_beside_gymnasium("CartPole-v1", drift, 15)
    assert np.abs(seen[:, 0]).max() > 2.4


def test_acrobot_matches_through_wrapped_angles_to_the_goal():
    seen, terminations = run_beside_gymnasium("Acrobot-v1", push_with_the_motion(5, 0, 2), 40)
    assert terminations > 30
    assert seen[:, 2].min() < -0.999


def test_acrobot_matches_at_its_speed_limits():
    env, rng = gym.make("Acrobot-v1"), np.random.default_rng(0)
    env.reset(seed=0)
    world, fastest = world_of(env), np.zeros(2)
    state, world.actions[0] = world.state, 2
    for motion in rng.uniform(-1, 1, (200, 4)) * np.pi * [1, 1, 4, 9]:
        env.unwrapped.state = motion
        state[:] = np.r_[motion, [f(angle) for angle in motion[:2] for f in (np.cos, np.sin)]]
        _, reward, terminated, _, _ = env.step(2)
        assert world.act() == (reward, terminated, False)
        assert state[:4].tolist() == env.unwrapped.state.tolist()
        fastest = np.maximum(fastest, np.abs(state[2:4]))
    assert fastest.tolist() == [4 * np.pi, 9 * np.pi]


def test_acrobot_does_not_wrap_a_damaged_angle_for_ever():
    world = world_of(gym.make("Acrobot-v1"))
    world.state[0] = 1e17
    world.act()
    assert world.state[0] == 1e17


def test_pendulum_matches_at_its_speed_limit():
    seen, _ = run_beside_gymnasium("Pendulum-v1", torque(2), 40)
    assert np.abs(seen[:, 2]).max() == 8


@pytest.mark.parametrize(
    "env_id",
    ["MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0"],
)
def test_replicas_match_under_random_actions(env_id):
    space = gym.make(env_id).action_space
    space.seed(0)
    seen, _ = run_beside_gymnasium(env_id, lambda observation, rng: space.sample(), 3)
    assert len(seen) > 20


def test_square_is_pow_where_a_product_is_not():
    values = np.random.default_rng(0).normal(0, 5, 500_000)
    expected = np.array([value**2 for value in values.tolist()])
    squares = numba.njit(lambda xs: [square(x) for x in xs])(values)
    assert squares == expected.tolist()


def test_a_second_process_compiles_nothing_and_loads_one_replica():
    find_simulator(gym.make("MountainCar-v0"))
    program = """
import sys, gymnasium as gym
from numba.core import event
from tilecode_rl.envs.recognition import find_simulator
with event.install_recorder("numba:compile") as compilations:
    assert find_simulator(gym.make("MountainCar-v0"))
assert not compilations.buffer
assert "tilecode_rl.envs.simulators.acrobot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
