"""`solve` beside the user's own controller, within limits, and with a verdict."""

import json
import logging
import random
import signal
import sys
import types
import warnings
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats
from typer.testing import CliRunner

from tilecode_rl import PolicySearch, assess, evaluate, export, load, solve, sweep
from tilecode_rl.cli.main import app
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.simulated_play import SimulatedPlay
from tilecode_rl.envs.simulators.simulator import MismatchError
from tilecode_rl.runs.assessing.performance import record_episodes
from tilecode_rl.runs.assessing.statistics import interval, is_better, share_bounds
from tilecode_rl.runs.solving import preparing, racing
from tilecode_rl.runs.solving import solve as solving

FREE = spaces.Box(-np.inf, np.inf, (2,), np.float64)


class Loop(gym.Env):
    """A lag behind a delay, with a load that only integral action removes."""

    observation_space, action_space = FREE, spaces.Box(0.0, 10.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.load = self.np_random.uniform(4, 6), self.np_random.uniform(-2, 2)
        self.level, self.pipe, self.n = 5.0, deque([5.0] * 2, maxlen=2), 0
        return np.array([self.target, self.level]), {}

    def step(self, action):
        self.level += 0.4 * (self.pipe[0] + self.load - self.level)
        self.pipe.append(float(action[0]))
        self.n += 1
        reward = -abs(self.level - self.target)
        return np.array([self.target, self.level]), reward, False, self.n >= 100, {}


class Greedy(Loop):
    """Pays for a high level."""

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, self.level, *rest


class Rig(gym.Wrapper):
    """Keeps every command. Its call of the system rules out a translation."""

    def __init__(self, env):
        super().__init__(env)
        self.commands = []

    def step(self, action):
        signal.getsignal(signal.SIGINT)
        self.commands.append(float(action[0]))
        return self.env.step(action)


class PI:
    def __init__(self, speed=0.02):
        self.speed, self.sum = speed, 5.0

    def reset(self):
        self.sum = 5.0

    def __call__(self, obs):
        self.sum += self.speed * (obs[0] - obs[1])
        return np.array([self.sum + 0.2 * (obs[0] - obs[1])])


@pytest.fixture
def laws_alone(monkeypatch):
    """Leave the TD learners out of the race, where they would only take time."""
    monkeypatch.setattr(racing, "needs_law", lambda _: True)


def solved(env, steps, **options):
    """The agent, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent = solve(env, seconds=None, total_timesteps=steps, seed=0, **options)
    return agent, "\n".join(str(each.message) for each in caught)


def test_the_command_beats_a_pi_says_so_and_leaves_an_agent_that_exports(
    tmp_path, monkeypatch, laws_alone
):
    plant = types.ModuleType("own_plant")
    plant.PI = PI
    monkeypatch.setitem(sys.modules, "own_plant", plant)
    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", Loop))
    line = f"solve Own-v0 --out {tmp_path} --json --steps 3.9e6 --seed 0"
    goal = "--memory --baseline own_plant:PI --names SP,PV --limit PV=:9"
    result = CliRunner().invoke(app, f"{line} {goal}")
    printed, agent = json.loads(result.stdout), load(tmp_path)
    assert (printed["agent"], printed["memory"], printed["warnings"]) == ("PolicySearch", True, [])
    assert (printed["beats_baseline"], printed["violation_share"]) == (True, 0)
    means = [printed[f"{x}_return"] for x in ("mean", "baseline", "constant", "random")]
    assert means[0] > 0.3 * means[1] > 0.3 * means[2] > 0.3 * means[3]
    low, high = printed["interval"]
    assert 2 * low - high < evaluate(agent, Loop(), n_episodes=400).mean() < 2 * high - low
    assert "1 more of PV gives" in CliRunner().invoke(app, f"explain {tmp_path} 5,5").stdout
    header = export(agent, tmp_path / "loop.h").path.read_text()
    assert "observation[1]: PV" in header
    assert "loop_reset" in header
    assert CliRunner().invoke(app, f"plot {tmp_path} --env Own-v0").exit_code == 0
    assert "contradicts" in CliRunner().invoke(app, f"{line} --resume --limit PV=:8").stderr
    assert json.loads(CliRunner().invoke(app, f"{line} --resume --steps 2e5").stdout)["memory"]


def test_without_memory_it_says_that_memory_would_pay(laws_alone):
    agent, warned = solved(Loop(), 3_900_000)
    assert agent.predict([5.0, 5.0])[1] is None
    assert "Pass memory=True" in warned
    assert "Pass memory=True" in str(agent.assessment)


def test_where_memory_does_not_pay_none_is_returned_and_limits_are_kept(laws_alone):
    class Seen(Greedy):
        def step(self, action):
            self.pipe[0], self.load = float(action[0]), 0.0
            return super().step(action)

    agent, warned = solved(Seen(), 3_900_000, memory=True, limits={1: (None, 6.5)})
    assert (type(agent), agent.model.state_size) == (PolicySearch, 0)
    assert agent.assessment.violation_share <= 0.01
    assert 640 < agent.assessment.returns.mean() <= 650
    assert "breaks a limit" not in warned


def test_limits_that_nothing_keeps_get_a_warning_with_the_share():
    agent, warned = solved(Rig(Loop()), 2500, limits={0: (None, 3)})
    assert agent.assessment.violation_share == 1
    assert "breaks a limit in 100.0% of" in warned


def test_a_real_plant_with_a_controller_gets_no_random_or_constant_action(caplog):
    caplog.set_level(logging.INFO, "tilecode_rl")
    agent, _ = solved(rig := Rig(Loop()), 12_000, baseline=PI(0.1), memory=True)
    episodes = np.reshape(rig.commands[:800], (-1, 100))
    assert len(rig.commands) <= 12_000
    assert np.abs(np.diff(episodes)).max() < 1  # These are the PI's own.
    assert "andom play" not in caplog.text
    assert "constant" not in caplog.text
    result = agent.assessment
    assert len(result.returns) == len(result.baseline_returns) >= 5
    assert result.returns.mean() > 1.1 * result.baseline_returns.mean()


@pytest.mark.parametrize("seed", [1, 2])
def test_with_very_few_steps_the_result_is_no_worse_than_a_pi_that_was_shown(seed):
    options = {"baseline": PI(0.1), "memory": True, "seconds": None, "total_timesteps": 3000}
    with warnings.catch_warnings(action="ignore"):
        agent = solve(Rig(Loop()), seed=seed, **options)
    result = assess(agent, Loop(), baseline=PI(0.1), n_episodes=30)
    assert result.returns.mean() > 1.15 * result.baseline_returns.mean()


def test_a_result_that_does_not_beat_the_baseline_is_a_warning():
    class Secret(Loop):
        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, -abs(float(action[0]) - self.n % 7), *rest

    class Knows:
        def reset(self):
            self.n = 0

        def __call__(self, _):
            self.n += 1
            return self.n % 7

    agent, warned = solved(Rig(Secret()), 8000, baseline=Knows())
    assert agent.assessment.beats_baseline is False
    assert "does not beat the baseline, and is worse" in warned


def test_a_tie_with_a_constant_is_a_warning_even_if_no_grid_has_that_constant(laws_alone):
    class Steady(Loop):
        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, -abs(float(action[0]) - 3.21), *rest

    _, warned = solved(Steady(), 3_500_000)
    assert "does not beat the best constant action" in warned
    assert "random play" not in warned


def test_a_translation_that_outlasts_its_share_of_the_time_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr(preparing, "_TRANSLATING_SHARE", 1e-9)
    monkeypatch.setattr(solving, "_train", lambda search: search.replay_agent())
    with warnings.catch_warnings(action="ignore"):
        agent = solve(Loop(), seconds=600, total_timesteps=10_000, seed=0)
    assert agent.backend == "gymnasium"
    assert "too much of the time" in caplog.text


def test_a_small_gain_on_a_plant_with_no_noise_is_no_case_for_memory(laws_alone):
    class Same(Loop):
        def reset(self, *, seed=None, options=None):
            self.level, self.n = 0.0, 0
            return np.zeros(2), {}

        def step(self, action):
            self.level, self.n = self.level + 0.1 * (float(action[0]) - self.level), self.n + 1
            cost = (self.level - 3) ** 2 + 0.1 * float(action[0]) ** 2
            return np.array([0, self.level]), -cost, False, self.n >= 50, {}

    assert solved(Same(), 3_500_000)[1] == ""


@pytest.mark.parametrize("steps", [200_000, 3_500_000])
def test_actions_with_no_bounds_are_left_to_policy_search(steps):
    env = Loop()
    env.action_space = spaces.Box(0.0, np.inf, (1,))
    agent, _ = solved(env, steps)
    assert type(agent) is PolicySearch
    assert "beats the best constant action and random play" in agent.assessment.verdict


def test_a_plant_that_overflows_under_random_play_gets_a_law_and_a_verdict():
    class Runaway(Loop):
        def step(self, action):
            self.level, self.n = 3 * (self.level - 5) + float(action[0]), self.n + 1
            self.level += 0.01 * self.np_random.normal()
            return np.array([5, self.level]), -((self.level - 5) ** 2), False, self.n >= 400, {}

    agent, _ = solved(Runaway(), 3_500_000)
    assert agent.assessment.returns.mean() > -1
    assert not agent.assessment.others


def test_a_baseline_may_leave_its_bounds_to_the_plant_and_have_a_bare_predict():
    class Strong:
        def predict(self, obs):
            return 5 + 9 * (obs[:1] - obs[1:])

    agent, _ = solved(Rig(Loop()), 3000, baseline=Strong())
    assert len(agent.assessment.baseline_returns) > 0


def test_after_a_wrong_translation_the_plant_still_gets_no_random_action(monkeypatch):
    def differ(_):
        raise MismatchError("It differs.")

    monkeypatch.setattr(SimulatedPlay, "check", differ)
    monkeypatch.setattr(solving, "MANY_STEPS", 0)
    monkeypatch.setattr(
        solving, "learn_from_few_steps", lambda search, _: seen.append(search.replay)
    )
    seen = []
    assert "It differs" in solved(Loop(), 20_000, baseline=PI())[1]
    assert seen == [None]  # So one is made, from the baseline's episodes.


def test_a_resumed_search_remembers_that_the_plant_has_a_controller(tmp_path, monkeypatch):
    plant = types.ModuleType("own_plant")
    plant.PI = PI
    monkeypatch.setitem(sys.modules, "own_plant", plant)
    spec = gym.envs.registration.EnvSpec("Own-v0", lambda: Rig(Loop()), max_episode_steps=20)
    monkeypatch.setitem(gym.registry, "Own-v0", spec)
    line = f"solve Own-v0 --out {tmp_path} --json --steps 1000 --seed 0"
    CliRunner().invoke(app, f"{line} --baseline own_plant:PI")
    printed = json.loads(CliRunner().invoke(app, f"{line} --resume").stdout)
    assert printed["n_episodes"] > 0
    assert (printed["constant_return"], printed["random_return"]) == (None, None)


def test_overtime_is_charged_to_the_budget_and_ends_with_its_steps():
    budget = Budget(1e-9, 10)
    (extra := budget.overtime(60)).spend(4)
    assert (budget.lasts(), extra.lasts(), budget.steps_left, extra.steps_left) == (
        False,
        True,
        6,
        6,
    )
    budget.interrupt()
    assert not extra.lasts()


def test_a_plant_that_draws_from_the_global_generators_gives_both_the_same_starts():
    class Careless(Loop):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=0)
            self.target, self.load = np.random.uniform(4, 6), random.uniform(-2, 2)  # noqa: NPY002
            return np.array([self.target, self.level]), {}

    result = assess(PI(), Careless(), baseline=PI(), n_episodes=5)
    np.testing.assert_allclose(result.returns, result.baseline_returns, rtol=1e-5)
    assert len(set(result.returns)) == 5
    before = random.getstate()
    record_episodes(PI(), Careless(), 1, 0)
    assert random.getstate() == before


class Walk(Loop):
    """Ends at either edge. `cost` is that of a step, from the level."""

    def __init__(self, cost):
        self.cost = cost

    def step(self, action):
        seen, _, _, truncated, info = super().step(action)
        return seen, -self.cost(self.level), not 2.5 < self.level < 7.5, truncated, info


@pytest.mark.parametrize(
    ("cost", "warns"),
    [(lambda x: 1 + (x - 5) ** 2, True), (lambda x: 1, False), (lambda x: max(7.5 - x, 0), False)],
    ids=["failure", "goal", "goal at a distance"],
)
def test_failing_early_is_told_from_reaching_a_goal(cost, warns):
    result = assess(lambda _: [10.0], gym.wrappers.TimeLimit(Walk(cost), 100), n_episodes=20)
    assert ("failing early pays" in str(result)) == warns


def test_an_ending_by_the_plants_own_clock_is_no_failure():
    class Shift(Loop):
        def step(self, action):
            seen, reward, _, is_over, info = super().step(action)
            return seen, reward - self.n, is_over, False, info

    result = assess(PI(), gym.wrappers.TimeLimit(Shift(), 1000), n_episodes=10)
    assert result.warnings == []


def raises(_):
    raise KeyError("gain")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"limits": {"T": (None, 3)}}, "'T', which is not an observation"),
        ({"limits": {"T": (None, 3)}, "names": ["SP", "PV"]}, "SP, PV"),
        ({"names": ["SP"]}, r"1 name\(s\) for 2"),
        ({"baseline": raises}, r"baseline raised KeyError\('gain'\)"),
        ({"baseline": lambda obs: obs}, r"shape \(2,\)"),
        ({"baseline": lambda _: np.nan}, "no action"),
        ({"baseline": lambda _: None}, "no action"),
        ({"baseline": 3}, "not a policy"),
        ({"baseline": "math:nothing"}, "has no nothing"),
        ({"risk": -1}, "risk"),
    ],
)
def test_a_mistake_is_refused_before_any_step(arguments, cause):
    for function, policy in (solve, ()), (assess, (PI(),)):
        with pytest.raises(ValueError, match=cause):
            function(*policy, rig := Rig(Loop()), **arguments)
        assert rig.commands == []


def test_assess_plays_both_from_the_same_starts():
    limits = {"PV": (None, 5.5)}
    result = assess(
        PI(0.1), Loop(), baseline=PI(), limits=limits, names=["SP", "PV"], n_episodes=40
    )
    swapped = assess(PI(), Loop(), baseline=PI(0.1), n_episodes=40)
    np.testing.assert_allclose(result.returns, swapped.baseline_returns, rtol=1e-5)
    assert (result.beats_baseline, swapped.beats_baseline) == (True, False)
    assert assess(PI(), Loop(), baseline=PI(), n_episodes=40).beats_baseline is None
    passed = [steps.next_observations[:, 1].max() > 5.5 for steps in result.record.steps.values()]
    assert 0 < result.violation_share == np.mean(passed) < 1
    assert "PV ≤ 5.5" in str(result)
    assert "too few" in str(assess(PI(0.1), Loop(), baseline=PI(), n_episodes=3))


def test_intervals_are_scipys_and_equal_policies_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    values = rng.normal(size=12)
    assert interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    exact = stats.binomtest(3, 200).proportion_ci(0.9)
    assert share_bounds(3, 200) == pytest.approx(exact)
    assert share_bounds(0, 200) == pytest.approx((0, 1 - 0.05 ** (1 / 200)))
    told = [is_better(*rng.exponential(size=(2, 30))) is True for _ in range(1000)]
    assert 0.005 < np.mean(told) < 0.045
    assert is_better(1e7 + values + 0.5, 1e7 + values)
    assert is_better(np.full(9, 1 + 1e-7), np.ones(9)) is None


def test_a_policy_search_is_swept_like_any_agent():
    grid = {"memory": [False, True]}
    runs = sweep("CartPole-v1", grid, agent="policy-search", seeds=2, total_timesteps=150_000)
    assert len(runs) == 4
    assert runs["mean_return"].min() > 400
