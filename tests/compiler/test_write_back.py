"""What outlives an episode reaches the user's environment, and independent episodes forget it."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from tilecode_rl import compile_env
from tilecode_rl.envs.world import World


class Pump(gym.Env):
    """It counts its steps, and leaves its last action behind. Neither changes any result."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.total_steps, self.last_action = 0, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.t = self.np_random.uniform(10, 20), 0
        return np.array([self.level]), {}

    def step(self, action):
        self.level += self.gain() * action - 0.5
        self.t, self.total_steps, self.last_action = self.t + 1, self.total_steps + 1, action
        return np.array([self.level]), -abs(self.level - 15), False, self.t == 10, {}

    def gain(self):
        return 1.0


class Wearing(Pump):
    def __init__(self):
        super().__init__()
        self.wear, self.parts, self.has_begun = np.zeros(2), {"seal": [1.0]}, False
        self.first_wear = self.wear[:1]

    def gain(self):
        if not self.has_begun:
            self.has_begun, self.began = True, time.time()
        self.age = time.time() - self.began
        self.wear += [0.001, 0.002]
        self.parts["seal"][0] *= 0.999
        return self.parts["seal"][0] - self.first_wear[0]


class Curriculum(Pump):
    def gain(self):
        return 1.0 if self.total_steps < 1_000_000 else 0.5


def normalised():
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(Pump()))


def _episode(world):
    world.reset()
    return sum(world.act()[0] for _ in range(10))


def new_world(simulator, seed=0):
    return World(simulator, np.zeros(1), np.ones((1, 1)), seed)


def simulate(fast, episodes):
    simulator = fast.simulator
    world = new_world(simulator)
    for _ in range(episodes):
        _episode(world)
    world.check()
    simulator.write_back(world.state)
    return world.state


def really_play(env, episodes):
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode else 0)
        for _ in range(10):
            observation, reward, *_ = env.step(1)
    return [*observation, reward]


@pytest.mark.parametrize("make", [normalised, Wearing])
def test_the_users_environment_ends_as_if_it_had_been_stepped(make):
    env, stepped = make(), make()
    fast = compile_env(env)
    for _ in range(2):  # The second state goes on from the first.
        simulate(fast, 20)
        really_play(stepped, 20)
    assert fast.follows(env)
    assert env.unwrapped.total_steps == 400
    copies = [copy.deepcopy(fast)]
    if make is normalised:  # Pickling would part an array from its view.
        copies.append(pickle.loads(pickle.dumps(fast)))
    expected = really_play(stepped, 1)
    for each in (env, fast, *copies):
        assert really_play(each, 1) == pytest.approx(expected, rel=1e-5)
    assert not fast.follows(env)


def test_a_deep_copy_keeps_its_training_until_it_is_handed_over():
    env = Wearing()
    wear, generator, fast = env.wear, env.np_random, compile_env(env)
    rival, winner = copy.deepcopy(fast), copy.deepcopy(fast)
    simulate(winner, 3)
    simulate(rival, 5)
    assert [each.total_steps for each in (env, rival.original, winner.original)] == [0, 50, 30]
    fast.write_back(winner.new_state())
    assert env.total_steps == 30 and env.first_wear[0] == pytest.approx(0.03)
    assert env.wear is wear and env.np_random is generator


def test_writing_back_hides_no_change_of_the_users():
    env = Pump()
    fast = compile_env(env)
    state = simulate(fast, 1)
    env.total_steps = 0
    fast.write_back(state)
    assert env.total_steps == 0
    simulate(fast, 1)
    assert not fast.follows(env)


@pytest.mark.parametrize(
    ("make", "expected"), [(Pump, False), (Wearing, True), (Curriculum, True), (normalised, True)]
)
def test_only_state_that_changes_results_carries_over(make, expected):
    assert compile_env(make()).simulator.carries_over is expected


def test_threads_play_independent_episodes():
    env = Wearing()
    simulator = compile_env(env).simulator
    start = simulator.episode_start()

    def returns(seeds):
        world, found = new_world(simulator), {}
        for seed in seeds:
            world.state[: len(start)] = start
            world.rng.bit_generator.state = np.random.PCG64(seed).state
            found[seed] = _episode(world)
            world.check()
        return found

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(returns, [range(50), range(49, -1, -1), range(50)]))
    assert results[0] == results[1] == results[2]
    assert len(set(results[0].values())) > 40 and env.total_steps == 0


def test_a_state_that_was_saved_in_format_2_still_fits():
    found = [compile_env(make()).episode_start()[0] for make in (normalised, Wearing)]
    assert found == [-131899852985424.0, -80607317428821.0]


def test_gymnasiums_wrappers_go_on_from_a_state_written_back():
    def make():
        env = wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(Wearing()))
        return wrappers.DelayObservation(env, 2)

    env, stepped = make(), make()
    simulate(compile_env(env), 5)
    really_play(stepped, 5)
    assert env.env.episode_count == 5
    assert really_play(env, 2) == pytest.approx(really_play(stepped, 2), rel=1e-5)


class Noting(Pump):
    def __init__(self):
        super().__init__()
        self.notes = []

    def reset(self, *, seed=None, options=None):
        self.notes[:] = [self.total_steps, f"after {self.total_steps} steps"]
        return super().reset(seed=seed)


def test_a_list_keeps_the_type_of_an_item_that_is_not_modelled():
    env = Noting()
    simulate(compile_env(env), 3)
    assert env.notes[0] == 20 and isinstance(env.notes[1], str)
