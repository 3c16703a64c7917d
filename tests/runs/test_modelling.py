"""`solve` with few real steps, which it fits a model to."""

from types import SimpleNamespace
from unittest import mock

import gymnasium as gym
import numba
import numpy as np
import pytest
from numba.core import event
from numba.core.dispatcher import Dispatcher

from tilecode_rl import PolicySearch, ReplayQLearning, evaluate, solve
from tilecode_rl.runs.pool import worker_processes
from tilecode_rl.runs.solving import rehearsal
from tilecode_rl.runs.solving.goal import Goal
from tilecode_rl.tiling.kernel import fill_indices


class Delayed(gym.Env):
    """A level with dead time. It records its steps, and fails if the level strays."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, action_space=None, is_noise=False):
        self.action_space = action_space or gym.spaces.Box(-3.0, 5.0, (1,), np.float32)
        self.is_noise, self.steps = is_noise, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen, self.pipe, self.n = np.array([self.np_random.uniform(-1, 2), 0.0]), [0.0] * 3, 0
        return self.seen, {}

    def step(self, action):
        self.pipe.append(float(np.sum(action)))
        before, (target, level), self.n = self.seen, self.seen, self.n + 1
        level += 0.15 * (self.pipe.pop(0) - level) + 0.01 * self.np_random.normal()
        self.seen = np.array([target, level])
        reward = self.np_random.normal() if self.is_noise else -abs(target - level)
        self.steps.append([*before, *np.ravel(action), reward, *self.seen])
        return self.seen, reward, bool(level > 2.9 and self.is_noise), self.n == 60, {}


@pytest.mark.parametrize(
    "space", [None, gym.spaces.Discrete(4, start=2), gym.spaces.MultiDiscrete([3, 4])]
)
def test_a_replay_learner_gives_back_its_own_steps(space):
    env = Delayed(space, is_noise=True)
    played = ReplayQLearning(env, seed=0).learn(1500).own_steps()
    real = np.array(env.steps)
    real[real[:, -1] > 2.9, -2:] = np.nan
    assert np.allclose(np.column_stack(played.steps), real, atol=1e-6, equal_nan=True)
    assert np.array_equal(played.endings == 0, np.isnan(real[played.lengths.cumsum() - 1, -1]))


@pytest.mark.filterwarnings("ignore")
def test_a_law_from_a_model_wins_within_the_real_steps():
    env = Delayed()
    agent = solve(env, memory=True, seconds=None, total_timesteps=2400, seed=0, n_jobs=1)
    assert type(agent) is PolicySearch and agent.num_timesteps < len(env.steps) <= 2400
    assert evaluate(agent, env, n_episodes=10).mean() > -6  # No action at all costs 50.


class Drive(gym.Env):
    """A current that most actions trip at once, and a reference that wanders."""

    observation_space = gym.spaces.Tuple([gym.spaces.Box(-9, 9, (1,), np.float64)] * 2)
    action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.current, self.aim, self.n = 0.0, self.np_random.uniform(-0.4, 0.4), 0
        return (np.zeros(1), np.array([self.aim])), {}

    def step(self, action):
        self.current, self.n = 0.9 * self.current + 2 * (action[0] - 0.3), self.n + 1
        trips, reward = abs(self.current) > 1, -abs(self.current - self.aim)
        self.aim = 0.95 * self.aim + 0.05 * self.np_random.normal()
        seen = np.array([self.current]), np.array([self.aim])
        return seen, -5.0 if trips else reward, trips, self.n == 60, {}


@pytest.mark.filterwarnings("ignore")
def test_a_plant_that_trips_at_once_is_held_and_follows_its_reference():
    env = Drive()
    agent = solve(env, seconds=None, total_timesteps=4000, seed=0, n_jobs=1)
    assert evaluate(agent, env, n_episodes=10).mean() > -1  # No current at all costs 8.


@pytest.mark.filterwarnings("ignore")
def test_where_no_linear_law_will_do_replay_gets_most_of_the_steps():
    agent = solve("Pendulum-v1", seconds=None, total_timesteps=8000, seed=0)
    assert type(agent) is ReplayQLearning and agent.num_timesteps > 5500
    assert evaluate(agent, "Pendulum-v1", n_episodes=20).mean() > -300


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_predicts_poorly_costs_no_step():
    env = Delayed(is_noise=True)
    agent = solve(env, seconds=None, total_timesteps=4000, seed=0)
    assert type(agent) is ReplayQLearning and agent.num_timesteps > 3400


@pytest.mark.filterwarnings("ignore")
def test_a_rehearsal_loads_each_kernel_that_a_search_in_a_model_then_needs(monkeypatch):
    env, needed, original = Delayed(), set(), Dispatcher.compile

    def watched(dispatcher, signature):
        needed.add((dispatcher.py_func.__qualname__, str(signature)))
        return original(dispatcher, signature)

    def of_models():
        return {each for each in needed if "_loop_for" in each[0] or "_run_for" in each[0]}

    monkeypatch.setattr(Dispatcher, "compile", watched)
    rehearsal.rehearse(env.observation_space, env.action_space, False)
    rehearsed = of_models()
    needed.clear()
    solve(env, seconds=None, total_timesteps=2400, seed=0, n_jobs=1)
    assert any("_loop_for" in name for name, _ in needed) and of_models() <= rehearsed


@pytest.mark.parametrize(("n_jobs", "is_ours", "count"), [(2, 1, 1), (1, 1, 0), (2, 0, 0)])
def test_only_a_missing_kernel_and_a_spare_core_begin_a_rehearsal(n_jobs, is_ours, count):
    search = SimpleNamespace(task=SimpleNamespace(real=Delayed()), goal=Goal(), n_jobs=n_jobs)
    compiled = {"dispatcher": fill_indices if is_ours else numba.njit(lambda: 0)}
    with mock.patch.object(rehearsal, "worker_processes") as workers:
        with rehearsal.rehearsing(search):
            assert not workers.called
            for _ in range(2):
                event.start_event("numba:compile", compiled)
        assert workers.call_count == workers.return_value.__exit__.call_count == count


def test_a_rehearsal_runs_in_another_process():
    with worker_processes(1) as worker:
        job = worker.submit(rehearsal.rehearse, Drive.observation_space, Drive.action_space, False)
        assert job.exception() is None


@pytest.mark.parametrize("is_daemon", [False, True])
def test_a_first_run_goes_on_where_no_process_can_be_started(is_daemon):
    search = SimpleNamespace(task=SimpleNamespace(real=Delayed()), goal=Goal(), n_jobs=2)
    with (
        mock.patch.object(rehearsal, "worker_processes", side_effect=OSError) as workers,
        mock.patch("tilecode_rl.runs.pool.current_process", lambda: mock.Mock(daemon=is_daemon)),
        rehearsal.rehearsing(search),
    ):
        event.start_event("numba:compile", {"dispatcher": fill_indices})
    assert workers.called != is_daemon
