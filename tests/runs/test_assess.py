"""`assess`: varied plants, a loop's figures, and the page."""

import base64
import json
import re
import sys
import types
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

from tilecode_rl import PolicySearch, Sarsa, assess, compile_env
from tilecode_rl.cli.main import app
from tilecode_rl.envs.episodes import Steps
from tilecode_rl.runs.assessing import loops, performance
from tilecode_rl.runs.assessing.description import Tracked
from tilecode_rl.runs.assessing.page import Evidence
from tilecode_rl.tiling.spaces import FlatSpace


class Tank(gym.Env):
    """It observes a set point, a level that lags the action, and the weather."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Box(0.0, 10.0, (1,), np.float32)
    lag = 0.3

    def __init__(self):
        self.gain, self.colour, self.pump = 1.0, 1, types.SimpleNamespace(leak=0.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.level, self.n = self.np_random.uniform(3, 7), 5.0, 0
        return self.look(), {}

    def look(self):
        return np.array([self.target, self.level, self.np_random.normal(5, 1)])

    def step(self, action):
        self.level += self.lag * (self.gain * float(action[0]) - self.pump.leak - self.level)
        self.n += 1
        return self.look(), -abs(self.level - self.target), False, self.n >= 40, {}


def proportional(obs):
    return obs[0] + 0.5 * (obs[0] - obs[1])


class PI:
    def reset(self):
        self.sum = 5.0

    def __call__(self, obs):
        self.sum += 0.25 * (obs[0] - obs[1])
        return [self.sum + obs[0] - obs[1]]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.parts = set(), [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.parts).split())
        self.pictures = [
            ElementTree.fromstring(
                base64.b64decode(each.removeprefix("data:image/svg+xml;base64,"))
            )
            for each in self.addresses
        ]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.parts += [data] * (self.lasttag not in ("style", "title"))


@pytest.fixture
def page_of(tmp_path):
    def save(result):
        result.save(tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return save


@pytest.mark.parametrize(
    "wrap", [lambda env: env, gym.wrappers.RecordEpisodeStatistics, compile_env]
)
def test_vary_gives_the_returns_of_a_plant_made_so_and_restores_it(wrap):
    env, other = wrap(Tank()), Tank()
    options = {"baseline": PI(), "n_episodes": 6}
    result = assess(
        proportional, env, vary={"gain": [0.5, 2], "lag": 0.1, "pump.leak": [1]}, **options
    )
    assert [str(each) for each in result.variations] == [
        *("gain = 0.5", "gain = 2", "lag = 0.1", "pump.leak = 1")
    ]
    other.lag = 0.1
    expected, varied = assess(proportional, other, **options), result.variations[2].result
    np.testing.assert_array_equal(varied.returns, expected.returns)
    np.testing.assert_array_equal(varied.baseline_returns, expected.baseline_returns)
    np.testing.assert_array_equal(assess(proportional, env, **options).returns, result.returns)
    assert "lag" not in vars(env.unwrapped)
    assert result.notes == []
    assert "With gain = 0.5, the policy is worse than the baseline." in result.warnings


def test_vary_restores_after_an_error_and_names_the_value():
    def picky(obs):
        return [5.0 if obs[1] < 20 else None]

    with pytest.raises(ValueError, match=r"(?s)The policy returned.*with gain = 9"):
        assess(picky, env := Tank(), vary={"gain": [9]}, n_episodes=1)
    assert env.gain == 1


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"gian": [1]}, "no attribute 'gian' to vary. Did you mean 'gain'"),
        ({"level": [5.0, 1.0]}, "reset overwrites level"),
        ({"gain": ["high"]}, "value of gain must be a finite number"),
        ({"gain": []}, "no value"),
        ({"unwrapped": [1]}, "cannot set unwrapped"),
        (["gain"], "must map"),
    ],
)
def test_a_mistake_in_vary_is_refused_before_any_step(vary, cause):
    env = Tank()
    env.step = None
    with pytest.raises(ValueError, match=cause):
        assess(proportional, env, vary=vary)


def test_a_value_that_does_not_reach_the_plant_is_not_taken_for_robustness():
    class Fouling(Tank):
        def step(self, action):
            self.gain *= 0.999
            return super().step(action)

    assert "changed nothing" in str(assess(PI(), Tank(), vary={"colour": [2]}, n_episodes=1))
    assert "did not last" in str(assess(PI(), Fouling(), vary={"gain": [2]}, n_episodes=1))


def test_rounding_is_no_win_and_nan_keeps_no_limit(page_of):
    def finer(obs):
        return np.array([np.float32(4.0) + 1e-8])

    class Rich(Tank):
        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, float(action[0]), *rest

    class Broken(Tank):
        def step(self, action):
            self.level = np.nan if self.target > 5 else self.level
            return super().step(action)

    assert assess(finer, Rich(), baseline=lambda _: 4, n_episodes=6).beats_baseline is None
    result = assess(lambda _: 5, Broken(), limits={1: (0, 99)}, n_episodes=8)
    assert 0 < result.violation_share == np.isnan(result.returns).mean()
    assert "NaN" in page_of(result).text


def steps_of(observations, actions=None):
    seen = np.array(observations, float)
    return Steps(seen, np.array(actions, float), np.zeros(len(seen)), seen)


def test_travel_stops_offset_and_overshoot_are_those_worked_out_by_hand():
    episode = steps_of(np.zeros((4, 1)), [[0], [4], [12], [9]])
    effort = loops.effort([episode, episode], FlatSpace(Tank.action_space))
    assert np.ravel(effort).tolist() == [11, 3, 6, 0.25, 0.25]

    level = np.r_[0, 6, 12, 11, [10.5] * 16, 30, [10.5] * 9]  # A late load is no overshoot.
    for sign in 1, -1:
        episode = steps_of(sign * np.c_[level, np.full(30, 10)])
        for tracked in Tracked(0, 1), Tracked(0, None, 10 * sign):
            assert loops.following([episode], tracked)[1:] == pytest.approx((0.5, 0.2))


def test_set_points_are_found_whether_held_moving_or_zero_and_not_invented():
    class Moving(Tank):
        def step(self, action):
            self.target += 0.2 * np.cos(self.n / 8)
            return super().step(action)

    class Error(Tank):
        def look(self):
            return super().look() - [0, self.target, 0]

    def tracked(policy, env, **options):
        return Evidence(assess(policy, env, n_episodes=10, **options)).tracked

    assert tracked(PI(), Tank()) == tracked(PI(), Moving()) == [Tracked(1, 0)]
    assert tracked(lambda obs: obs[0], Error()) == [Tracked(1, None)]
    assert tracked(lambda obs: int(obs[2] + obs[3] > 0), "CartPole-v1") == []
    assert tracked(PI(), Tank(), track={"obs 2": 5}) == [Tracked(2, None, 5)]


class Recurrent:
    """The same PI, with its sum in Stable-Baselines3's state."""

    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        state = np.array([5.0]) if state is None else state
        state += 0.25 * (obs[0] - obs[1])
        return state + obs[0] - obs[1], state


@pytest.mark.parametrize("policy", [PI(), Recurrent()])
def test_gains_are_those_of_one_step_with_the_memory_held(policy):
    curves = Evidence(assess(policy, Tank(), n_episodes=3)).curves()
    np.testing.assert_allclose([x.gains for x in curves], np.outer([1.25, -1.25, 0], [1] * 3))
    assert [x.changes for x in curves] == [[]] * 3


def test_a_change_of_sign_is_found_beyond_the_states_met(page_of):
    def gives_up(obs):
        return obs[0] + abs(obs[1] - 7.5) / 10

    result = assess(gives_up, Tank(), n_episodes=10)
    ((place, is_known),) = Evidence(result).curves()[1].changes
    assert (place, is_known) == (pytest.approx(7.5, abs=0.1), False)
    assert f"{place:.4g}*" in page_of(result).text


def test_a_policy_that_cannot_be_asked_again_gets_no_gains(page_of):
    rng = np.random.default_rng(0)

    def strict(obs):
        return {True: 5.0}[obs[1] == 5]

    assert "did not repeat" in page_of(assess(lambda _: rng.random(), Tank(), n_episodes=1)).text
    assert "raised KeyError" in page_of(assess(strict, Tank(), n_episodes=1)).text


def test_the_page_stands_alone_opens_with_the_verdict_and_keeps_text_as_text(page_of):
    names = ["<script>alert(1)</script>", '$\\frac{$ "温度" & {{7*7}}\x07', "</style><b>"]
    agent = Sarsa(Tank(), low=0, high=10, seed=0).learn(400)
    options = {"names": names, "limits": {names[1]: (None, 5.5)}, "vary": {"gain": [0.7]}}
    result = assess(agent, Tank(), baseline=PI(), n_episodes=6, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        page = page_of(result)
    assert page.text.startswith(result.verdict)
    assert all(name in page.text for name in names)
    assert not page.tags & {"script", "b", "link"}
    assert f"at most {result.violation_bounds[1]:.1%}".replace(".0%", "%") in page.text
    assert f"gain = 0.7 (usually 1.0) {result.variations[0].result.returns.mean():.2f}" in page.text
    assert f"episode {result.returns.argmin() + 1}, the policy returns" in page.text
    assert names[1][:-1] in "".join(page.pictures[-1].itertext())
    assert "grey: untrained" in "".join(page.pictures[-1].itertext())


class Anything(gym.Env):
    def __init__(self, seen, done, length):
        self.observation_space, self.action_space, self.length = seen, done, length

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.n = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.n += 1
        return self.observation_space.sample(), 1.0, self.n >= self.length, False, {}


KEYED = spaces.Dict(mode=spaces.Discrete(3, start=1), flow=spaces.Box(0, 1, (2,)))


@pytest.mark.parametrize(
    ("seen", "done", "policy", "length", "shown"),
    [
        (KEYED, spaces.Discrete(4), lambda obs: obs["mode"], 1, "mode 2, 3"),
        (spaces.Discrete(5), spaces.MultiBinary(2), lambda obs: [obs > 2, 1], 3, "action 0 3"),
        (KEYED, KEYED, lambda obs: obs, 3, r"flow\[1\] flow\[1\] 1 "),
        (spaces.Box(0, 1, (20, 15)), spaces.Box(0, 9, ()), lambda x: 2 * x[9, 9], 2, "obs 144 2 "),
    ],
    ids=["one step", "flags", "dict actions", "wide"],
)
def test_any_spaces_get_a_page(page_of, seen, done, policy, length, shown):
    result = assess(policy, Anything(seen, done, length), baseline=policy, n_episodes=5)
    assert re.search(shown, page_of(result).text)


def test_a_masked_policy_is_asked_with_every_action_allowed(page_of):
    def last_allowed(obs, action_masks):
        return np.flatnonzero(action_masks)[-1]

    result = assess(last_allowed, gym.make("Taxi-v4", max_episode_steps=5), n_episodes=1)
    assert "Every action is taken to be allowed" in page_of(result).text


def test_a_stable_baselines3_model_gets_its_gains():
    model = pytest.importorskip("stable_baselines3").PPO("MlpPolicy", Tank(), seed=0, device="cpu")
    model.policy.action_net.bias.data[:] = 4
    model.policy.action_net.weight.data *= 100
    evidence = Evidence(assess(model, Tank(), n_episodes=1))
    response = evidence.responses[1]
    points = np.tile(evidence.state, (len(response.values), 1))
    points[:, 1] = response.values
    np.testing.assert_allclose(response.actions, model.predict(points, deterministic=True)[0], 1e-6)
    assert response.gains.all()


def test_of_episodes_too_long_to_keep_the_worst_is_kept_for_both(monkeypatch):
    monkeypatch.setattr(performance, "_KEPT_NUMBERS", 1)
    result = assess(lambda _: 3, Tank(), baseline=lambda _: 7, n_episodes=9)
    assert (
        result.record.steps.keys() == {0, result.returns.argmin()} <= result.baseline.steps.keys()
    )
    assert [len(each) for each in Evidence(result).sample.values()] == [1, 1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    module = types.ModuleType("own_tank")
    module.PI, module.proportional = PI, proportional
    monkeypatch.setitem(sys.modules, "own_tank", module)
    monkeypatch.setitem(gym.registry, "Tank-v0", gym.envs.registration.EnvSpec("Tank-v0", Tank))
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line)


def test_the_command_gives_what_the_function_does(run, tmp_path):
    line = "assess own_tank:PI --env Tank-v0 --baseline own_tank:proportional --episodes 6"
    flags = "--names SP,PV,air --limit PV=:6 --vary gain=0.5,2 --track PV=SP --out a/b.html --json"
    printed = json.loads(run(f"{line} {flags}").stdout)
    options = {"limits": {1: (None, 6)}, "vary": {"gain": [0.5, 2]}, "n_episodes": 6}
    expected = assess(PI(), Tank(), baseline=proportional, **options)
    assert printed.items() >= json.loads(json.dumps(expected.to_dict())).items()
    assert "PV, following SP" in Page(tmp_path / "a/b.html").text
    for mistake, cause in [
        (f"{line} --vary gain", "Cannot read --vary"),
        (f"{line} --track PV=SP", "A name in track"),
        (f"{line} --out log.csv", "End its name in .html"),
        ("assess own_tank:PI", "Name one with --env"),
    ]:
        refused = run(mistake)
        assert (refused.exit_code, cause in refused.stderr) == (2, True)


def test_a_saved_agents_names_limits_and_risk_are_the_defaults(run):
    agent = PolicySearch(Tank(), limits={1: (None, 1)}, risk=0.2)
    agent.names = ["SP", "PV", "air"]
    agent.save("agent.npz")
    printed = run("assess agent.npz --env Tank-v0 --episodes 5")
    assert "(PV ≤ 1) is broken in 100.0%" in printed.stdout
    assert "allowed is 20%" in printed.stderr
    assert not assess(agent.controller(), Tank(), limits={}, n_episodes=1).limits


def test_solve_leaves_a_page_that_is_cleared_with_the_run_but_spares_a_users(run, tmp_path):
    page, solving = tmp_path / "run/report.html", "solve Tank-v0 --steps 2000 --seed 0 --out run"
    verdict = json.loads(run(f"{solving} --limit 1=:99 --json").stdout)["verdict"]
    assert Page(page).text.startswith(verdict)
    assert "obs 1 ≤ 99" in run("assess run --env Tank-v0 --episodes 1").stdout
    assert (
        run("train MountainCar-v0 --steps 9 --eval-episodes 0 --out run --overwrite").exit_code == 0
    )
    assert not page.exists()
    page.write_text("mine")
    assert "left as it is" in run(f"{solving} --overwrite").stderr
    assert page.read_text() == "mine"
