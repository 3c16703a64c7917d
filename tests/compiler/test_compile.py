"""`compile_env` as agents use it."""

import contextlib
import copy
import pickle
import random
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import MountainCarEnv

from tilecode_rl import Sarsa, compile_env, evaluate, load
from tilecode_rl.compiler.objects import is_library
from tilecode_rl.compiler.values import loops
from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.envs.world import World

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))
PRIZE = 1.0


class Corridor(gym.Env):
    """Random actions do not reach its end. It keeps a count across episodes."""

    observation_space = gym.spaces.Box(0.0, 40.0, (1,))
    action_space = gym.spaces.Discrete(4)

    def __init__(self):
        self.episodes, self.history = 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.episodes = 0, 0, self.episodes + 1
        return np.array([self.x], np.float32), {}

    def step(self, action):
        self.x, self.t = self.x + 1 if action == 1 else max(self.x - 1, 0), self.t + 1
        self.history.append(self.x)
        reward = 1.0 if action == 1 else -2.0
        if self.x == 40:
            print("arrived")
            reward = self.prize()
        return np.array([self.x], np.float32), reward, self.x == 40, self.t == 100, {}

    def prize(self):
        return PRIZE


class Noisy(Corridor):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.normal() + random.randint(0, 1), *rest  # noqa: NPY002


class Breaks(Corridor):
    def prize(self):
        return 1 / (self.x - 40)


class Dial(Corridor):
    """It keeps an index, a mode and a list, and loops for as long as its angle says."""

    def reset(self, *, seed=None, options=None):
        self.angle, self.mode, self.marks = 0.0, None, [1]
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.angle += self.marks[self.x % len(self.marks)] + (self.mode == "fast")
        while abs(self.angle) > 3:
            self.angle -= 6 * np.sign(self.angle)
        self.mode = ("fast", "slow", None, 2)[action]
        self.marks.append(action)
        return observation, reward + self.angle, *rest


def heavier_car():
    car = type("Heavier", (MountainCarEnv,), {})()
    car.gravity = 0.003
    return wrappers.TransformReward(wrappers.TimeLimit(car, 200), lambda reward: reward / 2)


def stacked_pendulum():
    env = wrappers.RecordEpisodeStatistics(wrappers.ClipReward(gym.make("Pendulum-v1"), -5, 0))
    return wrappers.FrameStackObservation(wrappers.TimeAwareObservation(env), 2)


@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        "MountainCarContinuous-v0",
        "FrozenLake-v1",
        "CliffWalking-v1",
        "Blackjack-v1",
        TAXI,
    ],
)
def test_gymnasium_environments_translate_bit_for_bit(name, play_both):
    assert play_both(lambda: gym.make(name)) == 150


def test_wrappers_and_chaotic_systems_translate(play_both):
    assert play_both(stacked_pendulum, steps=250, tolerance=1e-6) == 250
    assert play_both(lambda: gym.make("Acrobot-v1"), steps=50, tolerance=1e-6) == 50


def test_both_loops_learn_the_same_weights():
    fast = compile_env(heavier_car())
    agents = [Sarsa(env, seed=0).learn(3000) for env in (fast, heavier_car())]
    assert [agent.backend for agent in agents] == ["compiled", "gymnasium"]
    assert np.array_equal(agents[0].weights, agents[1].weights)
    assert find_simulator(fast).time_limit == 200


def test_what_is_compiled_already_comes_back():
    stock, fast = gym.make("MountainCar-v0"), compile_env(Corridor())
    assert compile_env(stock) is stock
    assert compile_env(fast) is fast


def test_training_is_quiet_and_python_steps_a_real_copy(capsys):
    env = Corridor()
    fast = compile_env(env)
    agent = Sarsa(fast, seed=0, gamma=0.5).learn(20_000)
    assert capsys.readouterr().out == ""
    assert evaluate(agent, fast, n_episodes=1).tolist() == [40]
    assert capsys.readouterr().out == "arrived\n"
    assert env.history == []
    assert fast.dropped == ("info", "history that nothing reads", "prints")


def test_what_is_dropped_is_said_once(caplog):
    cls = type("Chatty", (Corridor,), {})
    Sarsa(cls(), backend="compiled")
    compile_env(cls())
    assert caplog.messages == [
        "Compiling Chatty drops these from training: info, history that nothing reads, prints. "
        "Scoring uses the real environment."
    ]


def test_global_draws_follow_the_agents_seed_and_leave_the_global_streams():
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    fast = compile_env(Noisy())
    first, again, other = (Sarsa(fast, seed=seed).learn(3000).weights for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert "the global random stream" in fast.dropped


def test_a_mismatch_in_a_rare_branch_stops_training_and_shows_the_transition(monkeypatch):
    agent = Sarsa(compile_env(Corridor()), seed=0, gamma=0.5)
    monkeypatch.setitem(globals(), "PRIZE", 7.0)
    with pytest.raises(MismatchError, match=r"step\(1\).*'x': 39.*reward is really 7.0, but 1.0"):
        agent.learn(50_000)
    assert agent.predict(np.array([20.0]))[0] == 1


def test_an_error_during_training_names_its_line():
    with pytest.raises(MismatchError, match=r"1 / \(self.x - 40\).*line \d+.*ZeroDivisionError"):
        Sarsa(compile_env(Breaks()), seed=0, gamma=0.5).learn(50_000)


def test_copies_share_the_simulator_and_threads_do_not_interfere():
    fast = compile_env(Noisy())
    copies = [fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))]
    assert all(find_simulator(each).act is find_simulator(fast).act for each in copies)
    with ThreadPoolExecutor(3) as pool:
        weights = list(pool.map(lambda env: Sarsa(env, seed=0).learn(50_000).weights, copies))
    assert all(np.array_equal(each, weights[0]) for each in weights)


def test_a_saved_agent_resumes_mid_episode(tmp_path):
    agent = Sarsa(compile_env(Noisy()), seed=0).learn(1015)
    agent.save(tmp_path / "agent.npz")
    resumed = load(tmp_path / "agent.npz", env=compile_env(Noisy())).learn(1000)
    assert np.array_equal(resumed.weights, agent.learn(1000).weights)


@pytest.mark.parametrize("number", [np.nan, -np.inf, 1e300, -1.0, 5000.0])
def test_a_damaged_state_runs_or_is_a_value_error(number, tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "MOST_TURNS", 10_000)
    fast, file = compile_env(Dial()), tmp_path / "agent.npz"
    Sarsa(fast, seed=0).learn(15).save(file)
    with np.load(file) as opened:
        arrays = dict(opened)
    state = arrays["simulator_state"]
    for first in (1, 3, find_simulator(fast).check.machine.journal.state_size):
        damaged = np.where(np.arange(len(state)) < first, state, number)
        np.savez(file, **arrays | {"simulator_state": damaged})
        with contextlib.suppress(ValueError):
            assert load(file, env=fast).learn(50).num_timesteps == 65


def test_masks_follow_the_observation():
    fast = compile_env(TAXI)
    assert (find_simulator(fast).mask_size, fast.spec.id) == (6, TAXI)
    agents = [Sarsa(env, seed=0, action_masks=True).learn(2000) for env in (fast, TAXI)]
    assert np.array_equal(agents[0].weights, agents[1].weights)


def test_a_wrapper_that_reads_the_environment_by_a_closure_follows_the_copy(play_both):
    def make():
        inner = Corridor()
        return wrappers.TransformReward(inner, lambda reward: reward + inner.x)

    assert play_both(make) == 150


class Masked(gym.Env):
    observation_space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(3))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return {"action_mask": np.array([1, 0, 1], np.int8)}, {}

    def step(self, action):
        return self.reset()[0], float(action == 1), True, False, {}


class TwiceMasked(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.MultiDiscrete([2, 3])

    def action_masks(self):
        return np.array([0, 1]), np.array([1, 0, 1])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action[0] == 0 or action[1] == 1), True, False, {}


@pytest.mark.parametrize("cls", [Masked, TwiceMasked])
def test_masks_in_an_observation_or_of_several_dimensions_are_obeyed(cls):
    agent = Sarsa(compile_env(cls()), seed=0, action_masks=True).learn(300)
    assert agent.backend == "compiled" and not agent.episode_returns.any()


@pytest.mark.parametrize("has_uint32", [False, True])
def test_the_journal_rewinds_a_generator_exactly(has_uint32):
    simulator, rng = compile_env(Noisy()).simulator, np.random.default_rng(3)
    rng.integers(10, size=int(has_uint32), dtype=np.uint32)
    before, state = rng.bit_generator.state, simulator.new_state()
    state[: len(simulator.episode_start())] = simulator.episode_start()
    World(simulator, np.zeros(1), np.zeros((1, 1)), rng, state).reset()
    rewound = np.random.default_rng(0)
    simulator.check.machine.journal.latest(state).rewind(rewound)
    assert rewound.bit_generator.state == before


def test_a_standard_library_behind_a_link_is_not_the_users(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(sysconfig.get_path("stdlib"))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / "link"))
    assert is_library.__wrapped__("random") and is_library.__wrapped__("math")
    monkeypatch.setattr(random, "__file__", str(tmp_path / "random.py"))
    assert not is_library.__wrapped__("random")
