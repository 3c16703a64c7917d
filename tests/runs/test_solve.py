import json
import logging
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from typer.testing import CliRunner

from tilecode_rl import evaluate, load, record, solve
from tilecode_rl.cli.main import app
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving import few_steps
from tilecode_rl.runs.solving.measuring import Measures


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
def told(caplog):
    caplog.set_level(logging.INFO, "tilecode_rl")
    return caplog


def solved(env, steps, seed=0, **options):
    return solve(env, seconds=None, total_timesteps=steps, seed=seed, **options)


def test_every_real_step_is_counted_and_a_seed_fixes_the_result(caplog):
    caplog.set_level(logging.INFO, "tilecode_rl")
    envs = [Watched(corridor()) for _ in range(2)]
    first, second = (solve(env, seconds=None, total_timesteps=10_000, seed=1) for env in envs)
    assert 8500 < first.num_timesteps < envs[0].steps <= 10_000
    assert np.array_equal(first.weights, second.weights)
    assert (score(first), first.env) == (-8, envs[0])
    assert "stepped from Python" in caplog.text
    assert "test_solve.py" in caplog.text


def test_a_race_is_the_same_on_any_number_of_cores_and_its_command_trains_the_winner(
    told, monkeypatch, tmp_path
):
    spec = gym.envs.registration.EnvSpec("Far-v0", Corridor, max_episode_steps=50)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    one, three = (solved(spec.id, 3_200_000, seed=2, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert np.array_equal(one.weights, three.weights)
    assert (one.backend, score(one)) == ("compiled", -8)
    assert type(one.env.unwrapped) is Corridor
    words = shlex.split(told.messages[-1].partition("again: tilecode-rl")[2])
    assert CliRunner().invoke(app, [*words, "--out", str(tmp_path)]).exit_code == 0
    assert np.array_equal(load(tmp_path).weights, one.weights)


def test_a_race_that_was_stopped_resumes_at_its_round_and_mutes_no_warning(
    told, tmp_path, monkeypatch
):
    monkeypatch.setattr("tilecode_rl.runs.solving.racing._FAR", np.inf)  # So no round is left out.
    filters = []

    class CtrlC(logging.Handler):
        def emit(self, record):
            filters.append(list(warnings.filters))
            if "Round 2" in record.getMessage():
                raise KeyboardInterrupt

    logger, handler = logging.getLogger("tilecode_rl"), CtrlC()
    logger.addHandler(handler)
    try:
        solved("MountainCar-v0", 3_200_000, tensorboard_log=tmp_path)
    finally:
        logger.removeHandler(handler)
    assert not any(each[0][:3] == ("ignore", None, Warning) for each in filters)
    taken = int(re.search(r"of the ([\d,]+) steps", told.text)[1].replace(",", ""))
    left = json.loads((tmp_path / "solve_1" / "run.json").read_text())["search"]["steps_left"]
    assert taken + left == 3_200_000
    line = f"solve MountainCar-v0 --out {tmp_path}/solve_1 --json --resume --steps 3200000"
    resumed = CliRunner().invoke(app, line)
    assert re.findall(r"Round (\d)", resumed.stderr) == list("234")
    assert json.loads(resumed.stdout)["mean_return"] > -130


def test_a_search_that_a_release_stopped_resumes_with_its_agent_and_what_was_left(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "released" / "stopped_solve", tmp_path / "a")
    result = CliRunner().invoke(app, f"solve MountainCar-v0 --out {folder} --resume --json")
    printed = json.loads(result.stdout)
    assert (printed["agent"], printed["seed"]) == ("Sarsa", 0)
    assert 44_000 < printed["agent_steps"] - 6634 < printed["steps"] <= 60_000 - 9803


def test_after_a_mismatch_the_real_environment_takes_over(monkeypatch):
    class Discount(gym.RewardWrapper):
        def reward(self, reward):
            return reward / 2

    class Retune(logging.Handler):
        def emit(self, record):
            if "Translated" in record.getMessage():
                monkeypatch.setattr(Discount, "reward", lambda self, reward: reward)

    logger = logging.getLogger("tilecode_rl")
    monkeypatch.setattr(logger, "handlers", [Retune()])
    level = logger.level
    logger.setLevel(logging.INFO)
    try:
        with pytest.warns(UserWarning, match="The search goes on"):
            agent = solved(Discount(corridor()), 120_000)
    finally:
        logger.setLevel(level)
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


class Day(gym.Env):
    """Pays for switching on at 1,020 minutes, and ends at `minutes` with either flag."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, minutes=1440, truncates=True):
        self.minutes, self.truncates = minutes, truncates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1), {}

    def step(self, action):
        self.t += 1
        over, reward = self.t >= self.minutes, float(action == (self.t > 1020))
        flags = over and not self.truncates, over and self.truncates
        return np.array([min(self.t / 1440, 1.0)]), reward, *flags, {}


@pytest.mark.filterwarnings("error:The environment has no time limit")
@pytest.mark.parametrize("truncates", [True, False])
@pytest.mark.parametrize("teacher", [None, lambda _: 0])
def test_an_environments_own_late_ending_is_found_and_kept(truncates, teacher):
    agent = solved(Day(truncates=truncates), 8000, demonstrations=teacher)
    assert set(agent.episode_lengths) == {1440}


def test_an_endless_task_is_cut_and_a_tiny_budget_is_told_of():
    with pytest.warns(UserWarning) as caught:
        agent = solved(Day(minutes=np.inf), 3000)
    assert agent.episode_lengths.tolist() == [1000, 1000]
    limit, tiny, unscored = (str(warning.message) for warning in caught)
    assert "cut at 1,000 steps" in limit
    assert "too few" in tiny
    assert "Too few episodes were played to tell" in unscored


def test_quick_episodes_are_not_given_as_the_score_when_a_long_one_was_stopped(told):
    class EveryFifthIsStuck(Day):
        def reset(self, *, seed=None, options=None):
            seen = super().reset(seed=seed)
            self.minutes = 1000 if self.np_random.random() < 0.2 else 10
            return seen

    with pytest.warns(UserWarning, match="Too few episodes"):
        agent = solved(gym.wrappers.TimeLimit(EveryFifthIsStuck(), 1000), 5000, seed=1)
    assert re.search(r"[1-9] episode\(s\) ended, and another was still running after 2", told.text)
    assert agent.assessment is None
    assert "Mean return" not in told.text


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (lambda: gym.make("Pendulum-v1"), ""),
        (lambda: gym.make("Pendulum-v1", max_episode_steps=50), " --max-episode-steps 50"),
        (lambda: gym.make("Pendulum-v1", g=2.0), None),
        (lambda: gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -1, 0), None),
    ],
)
@pytest.mark.filterwarnings("ignore:The budget left")
def test_a_command_is_printed_only_if_it_names_the_same_task(told, make, flags):
    solved(make(), 100)
    command = told.messages[-1].partition("again: ")[2]
    same = "tilecode-rl train Pendulum-v1 --steps 90 --agent replay-q-learning --seed 0"
    assert command == ("" if flags is None else same + flags)


def test_time_lost_to_compiling_is_made_up(caplog):
    def compile_slowly(steps, action):
        if steps == 1:
            with global_compiler_lock:
                time.sleep(3)

    caplog.set_level(logging.INFO, "tilecode_rl")
    with warnings.catch_warnings(action="ignore"):
        solve(Watched(corridor(), compile_slowly), seconds=3, seed=0)
    assert "goes past its time" in caplog.text


class Panel(gym.Env):
    """Two switches of three positions, of which one each is forbidden."""

    action_space = gym.spaces.MultiDiscrete([3, 3])
    observation_space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(6))

    def look(self):
        return {"action_mask": np.array([1, 1, 0, 0, 1, 1], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        assert action[0] != 2 and action[1] != 0
        return self.look(), float(action.sum()), self.np_random.random() < 0.1, False, {}


def test_no_masked_action_is_taken_in_probes_training_or_scoring(told):
    env = Panel()
    env.action_masks = lambda: env.look()["action_mask"]
    assert solved(env, 4000).uses_action_masks
    assert "Mean return" in told.text


@pytest.mark.parametrize("has_env", [True, False])
def test_a_log_alone_is_learned_from_with_no_step(tmp_path, has_env):
    rng, env = np.random.default_rng(0), Watched(corridor())
    record(lambda _: int(rng.random() < 0.6), corridor(), tmp_path / "log.csv", n_episodes=100)
    log = {"demonstrations": tmp_path / "log.csv", "total_timesteps": 0}
    agent = solve(env if has_env else None, **log, seed=0)
    assert (env.steps, score(agent)) == (0, -8)


def test_an_environment_that_might_be_a_machine_is_stepped_in_this_process_alone(tmp_path):
    home, children = os.getpid(), []

    def command(steps, action):
        (tmp_path / str(os.getpid())).touch()
        children.append(multiprocessing.active_children())
        if steps == 500:
            raise KeyboardInterrupt

    before = set(multiprocessing.active_children())
    solve(Watched(corridor(), command), seconds=600, seed=0, n_jobs=4)
    assert [file.name for file in tmp_path.iterdir()] == [str(home)]
    assert set(children[-1]) <= before


def test_other_cores_train_on_gymnasiums_own_simulators_and_fresh_episodes_choose(
    told, monkeypatch
):
    monkeypatch.setattr(few_steps, "PARALLEL_SECONDS", 1)
    solve(gym.make("FrozenLake-v1", render_mode="ansi"), seconds=4.9, seed=0, n_jobs=2)
    assert re.search(r"fresh episodes?: \w+ \S+, \w+ \S+|not done in time", told.text)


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
    measures = Measures([0], [1], [], [9], best, -5, gain, terminates, 200)
    assert measures.optimistic_value(0.99) == value
