import json
import logging
import re
import shlex
import signal
import sys
import time
import warnings

import gymnasium as gym
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from typer.testing import CliRunner

from tilecode_rl import Sarsa, evaluate, load, record, solve
from tilecode_rl.cli.main import app
from tilecode_rl.compiler.verifying import Verifier
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.runs.solving import frugal, racing, running
from tilecode_rl.runs.solving.survey import Survey


class Corridor(gym.Env):
    """Eight steps to the right, in large units and a space with no bounds."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([1e6 + self.x]), {}

    def step(self, action):
        self.x = max(self.x + (125 if action else -125), 0.0)
        return np.array([1e6 + self.x]), -1.0, self.x >= 1000, False, {}


class Watched(gym.Wrapper):
    """Calls a function at each step, which rules out a translation."""

    def __init__(self, env, on_step=None):
        super().__init__(env)
        self.steps, self.on_step = 0, on_step

    def step(self, action):
        self.steps += 1
        signal.getsignal(signal.SIGINT)
        if self.on_step:
            self.on_step(self.steps, action)
        return self.env.step(action)


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 50)


def score(agent):
    return evaluate(agent, corridor(), n_episodes=1)[0]


@pytest.fixture
def small_race(monkeypatch):
    monkeypatch.setattr(running, "MANY_STEPS", 50_000)


def test_every_real_step_is_counted_and_a_seed_fixes_the_result(caplog):
    caplog.set_level(logging.INFO, "tilecode_rl")
    envs = [Watched(corridor()) for _ in range(2)]
    first, second = (solve(env, seconds=None, total_timesteps=10_000, seed=1) for env in envs)
    assert 9000 < first.num_timesteps < envs[0].steps <= 10_000
    assert np.array_equal(first.weights, second.weights)
    assert (score(first), first.env) == (-8, envs[0])
    assert "stepped from Python" in caplog.text
    assert "test_solve.py" in caplog.text


def test_a_race_is_the_same_on_any_number_of_cores_and_its_command_trains_the_winner(
    small_race, caplog, monkeypatch, tmp_path
):
    caplog.set_level(logging.INFO, "tilecode_rl")
    spec = gym.envs.registration.EnvSpec("Far-v0", Corridor, max_episode_steps=50)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr(racing, "_REPLAY_COST", 1000)
    budget = {"seconds": None, "total_timesteps": 200_000, "seed": 2}
    one, three = (solve(spec.id, **budget, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert np.array_equal(one.weights, three.weights)
    assert (type(one), one.backend, score(one)) == (Sarsa, "compiled", -8)
    assert type(one.env.unwrapped) is Corridor
    words = shlex.split(caplog.messages[-1].partition("again: tilecode-rl")[2])
    assert CliRunner().invoke(app, [*words, "--out", str(tmp_path)]).exit_code == 0
    assert np.array_equal(load(tmp_path).weights, one.weights)


def test_a_race_that_was_stopped_resumes_at_its_round(small_race, monkeypatch, tmp_path):
    def stop_in_round_three(self, entrants):
        if self._number == 2:
            raise KeyboardInterrupt
        run(self, entrants)

    run, line = racing._Round.run, f"solve MountainCar-v0 --seed 0 --out {tmp_path} --json"
    with monkeypatch.context() as patch:
        patch.setattr(racing._Round, "run", stop_in_round_three)
        first = CliRunner().invoke(app, f"{line} --steps 600000")
    second = CliRunner().invoke(app, f"{line} --resume")
    assert (first.exit_code, second.exit_code) == (130, 0)
    assert re.findall(r"Round (\d)", first.stderr + second.stderr) == list("1234")
    before, after = (json.loads(result.stdout) for result in (first, second))
    assert before["steps"] + after["steps"] <= 600_000
    assert after["mean_return"] > -130


def test_after_a_mismatch_the_real_environment_takes_over(small_race, monkeypatch):
    def differ(self, world):
        raise MismatchError("They differ.")

    monkeypatch.setattr(Verifier, "__call__", differ)
    with pytest.warns(UserWarning, match="They differ. The search goes on"):
        agent = solve(corridor(), seconds=None, total_timesteps=20_000, seed=0)
    assert (agent.backend, score(agent)) == ("gymnasium", -8)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_and_a_bug_in_the_environment_lose_nothing(error):
    def stop(steps, action):
        if steps == 4000:
            raise error

    try:
        agent = solve(Watched(corridor(), stop), seconds=1e6, seed=0, n_jobs=1)
        assert error is KeyboardInterrupt
    except ZeroDivisionError as raised:
        agent = raised.best_agent
    assert (agent.num_timesteps, score(agent)) == (3999, -8)


def test_no_time_limit_and_a_tiny_budget_are_told_of():
    with pytest.warns(UserWarning) as caught:
        agent = solve(Corridor(), total_timesteps=40, seed=0)
    assert agent.env.get_wrapper_attr("_max_episode_steps") == 1000
    limit, tiny = (str(warning.message) for warning in caught)
    assert "cut at 1,000 steps" in limit
    assert "too few" in tiny


def test_time_lost_to_compiling_is_made_up(caplog):
    def compile_slowly(steps, action):
        if steps == 1:
            with global_compiler_lock:
                time.sleep(3)

    caplog.set_level(logging.INFO, "tilecode_rl")
    with warnings.catch_warnings(action="ignore"):
        solve(Watched(corridor(), compile_slowly), seconds=3, seed=0)
    assert "goes past its time" in caplog.text


def test_no_masked_action_is_taken():
    taken = set()
    env = Watched(corridor(), lambda _, action: taken.add(int(action)))
    env.action_masks = lambda: [False, True]
    solve(env, seconds=None, total_timesteps=4000, seed=0)
    assert taken == {1}


@pytest.mark.parametrize("has_env", [True, False])
def test_a_log_alone_is_learned_from_with_no_step(tmp_path, has_env):
    rng, env = np.random.default_rng(0), Watched(corridor())
    record(lambda _: int(rng.random() < 0.6), corridor(), tmp_path / "log.csv", n_episodes=100)
    log = {"demonstrations": tmp_path / "log.csv", "total_timesteps": 0}
    agent = solve(env if has_env else None, **log, seed=0)
    assert (env.steps, score(agent)) == (0, -8)


def test_other_cores_train_rivals_and_fresh_episodes_choose(monkeypatch, caplog):
    def until_the_rival_is_in(search, trial, budget, leads):
        trial.train(budget.part(steps=10))

    def quick_rival(env, name, options, end, path):
        gym_env = frugal.cloudpickle.loads(env)
        frugal.agent_class(name)(gym_env, **options).learn(4000).save(path)

    monkeypatch.setattr(frugal.Search, "train", until_the_rival_is_in)
    monkeypatch.setattr(frugal, "_train_rival", quick_rival)
    frugal.cloudpickle.register_pickle_by_value(module := sys.modules[__name__])
    try:
        agent = solve(Watched(corridor()), seconds=600, seed=0, n_jobs=2)
    finally:
        frugal.cloudpickle.unregister_pickle_by_value(module)
    assert (agent.num_timesteps, score(agent)) == (4000, -8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seconds": None}, "never end"),
        ({"seconds": 0}, "more than 0"),
        ({"total_timesteps": 0}, "demonstrations"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_budget_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        solve("CartPole-v1", **arguments)


def test_a_part_of_a_budget_charges_the_whole_and_ends_with_it():
    whole = Budget(None, 100)
    part = whole.share(0.3)
    part.spend(30)
    assert (part.lasts(), whole.steps_left, whole.part(steps=500).steps) == (False, 70, 70)
    other = whole.part()
    whole.interrupt()
    assert not other.lasts()


@pytest.mark.parametrize(
    ("best", "gain", "terminates", "value"),
    [
        (1, 500, True, 100),
        (100, 100, True, 100),
        (-1, 0, True, 0),
        (-4, 0, False, -300),
        (-5, 0, False, 0),
    ],
)
def test_first_values_are_the_most_that_a_state_could_be_worth(best, gain, terminates, value):
    survey = Survey([0], [1], [], [9], best, -5, gain, terminates, 200)
    assert survey.optimistic_value(0.99) == value
