import copy
import math
import os
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tilecode_rl import Demonstrations, PolicySearch, evaluate, load
from tilecode_rl.agents.search.directions import Directions
from tilecode_rl.agents.search.evolution import Strategy
from tilecode_rl.agents.search.imitation import imitations
from tilecode_rl.agents.search.law import (
    constant_law,
    softened,
    tile_strengths,
    with_memory,
    with_tiles,
)
from tilecode_rl.envs.play import play
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.storage import read_model, write_model


def free(width):
    return spaces.Box(-np.inf, np.inf, (width,), np.float64)


class Loop(gym.Env):
    """A lag behind a delay, in large units, with a load that only integral action removes."""

    observation_space, action_space = free(2), spaces.Box(0.0, 10.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.load = self.np_random.uniform(4, 6), self.np_random.uniform(-2, 2)
        self.level, self.pipe, self.n = 5.0, deque([5.0] * 2, maxlen=2), 0
        return np.array([1000 + self.target, 1000 + self.level]), {}

    def step(self, action):
        self.level += 0.4 * (self.pipe[0] + self.load - self.level)
        self.pipe.append(float(action[0]))
        self.n += 1
        seen = np.array([1000 + self.target, 1000 + self.level])
        return seen, -abs(self.level - self.target), False, self.n >= 40, {}


class PI:
    def reset(self):
        self.sum = 5.0

    def __call__(self, obs):
        self.sum += 0.05 * (obs[0] - obs[1])
        return np.float32([self.sum + 0.2 * (obs[0] - obs[1])])


class Match(gym.Env):
    """Pays for the action that `wanted` gives for a random point."""

    observation_space = free(3)

    def __init__(self, action_space, wanted):
        self.action_space, self.wanted = action_space, wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.n = self.np_random.uniform(-1, 1, 3), 0
        return self.x, {}

    def step(self, action):
        reward = -float(np.minimum(np.abs(action - self.wanted(self.x)), 1.0).mean())
        self.x, self.n = self.np_random.uniform(-1, 1, 3), self.n + 1
        return self.x, reward, self.n >= 10, False, {}


def score(policy, env, episodes=30):
    return evaluate(policy, env, n_episodes=episodes).mean()


@pytest.fixture(scope="module")
def trained():
    return PolicySearch(Loop(), memory=True, seed=0, names=["target", "level"]).learn(1_500_000)


def test_memory_removes_an_offset_that_no_law_without_it_can(trained):
    plain = PolicySearch(Loop(), seed=0).learn(1_000_000)
    assert trained.backend == "compiled"
    assert score(trained, Loop()) > 0.5 * max(score(plain, Loop()), score(PI(), Loop()))
    steps = play(trained, Loop(), n_episodes=5, keep_steps=True).steps.next_observations[39::40]
    assert np.abs(steps[:, 0] - steps[:, 1]).max() < 0.03


def test_an_agent_with_memory_never_restarts_in_silence(trained):
    for agent in trained, PolicySearch(Loop(), memory=True, backend="gymnasium"):
        with pytest.raises(ValueError, match=r"agent\.controller\(\)"):
            agent.predict([1005.0, 1004.0])
        with pytest.raises(ValueError, match="state has shape"):
            agent.predict([1005.0, 1004.0], state=np.zeros(1))
        act, state = agent.controller(), None
        for t, obs in enumerate([[1005.0, 1004.0], [1005.0, 1004.5], [1005.0, 1005.2]]):
            action, state = agent.predict(obs, state=state, episode_start=np.array([t == 0]))
            assert action == act(obs)


def test_explain_gives_named_gains_and_says_when_a_state_is_unfamiliar(trained):
    *earlier, obs = play(trained, Loop(), n_episodes=1, keep_steps=True).steps.observations
    state = None
    for t, seen in enumerate(earlier):
        _, state = trained.predict(seen, state=state, episode_start=np.array([t == 0]))
    why, nudge = trained.explain(obs, state=state), np.array([0, 0.002])
    moved = np.subtract(*(trained.predict(obs + s * nudge, state=state)[0] for s in (1, -1)))
    assert why.gains[1] == pytest.approx(moved / 0.004, rel=0.02)
    assert f"1 more of level gives {-why.gains[1, 0]:.3g} less" in str(why)
    far = trained.explain([1005.0, 1050.0])
    assert (why.familiar, far.familiar) == (True, False)
    assert "unfamiliar: level is 1050" in str(far)
    assert "at its limit" in str(far)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_calls_callbacks_saves_and_cores_change_nothing(backend, tmp_path):
    total = 400_000 if backend == "compiled" else 21_000
    options = {"memory": True, "limits": {1: (None, 1006.5)}, "seed": 3}
    whole = PolicySearch(Loop(), **options, n_jobs=1).learn(total)
    pieces = PolicySearch(Loop(), **options, backend=backend, n_jobs=3)
    for steps in np.diff([0, 7, 333, total // 3 + 1, total // 2 + 13, total]):
        pieces.learn(steps, callback=lambda agent: None, callback_steps=total // 11)
        pieces.save(tmp_path / "agent.npz")
        pieces = load(tmp_path / "agent.npz", pieces.env)
        pieces.n_jobs = 3
    assert (whole.num_timesteps, pieces.num_timesteps, pieces.backend) == (total, total, backend)
    assert whole.weights.any()
    np.testing.assert_array_equal(pieces.weights, whole.weights)
    np.testing.assert_array_equal(pieces.episode_returns, whole.episode_returns)


def test_a_real_environment_takes_just_the_steps_asked_for():
    class Counted(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            return self.env.step(action)

    agent = PolicySearch(env := Counted(Loop()), backend="gymnasium", seed=0).learn(1010)
    assert (env.steps, len(agent.episode_returns)) == (1010, 25)
    assert len(agent.learn(episodes=3).episode_returns) == 28


@pytest.mark.parametrize(
    ("space", "wanted"),
    [
        (spaces.Discrete(3, start=4), lambda x: 4 + np.argmax(x)),
        (spaces.Discrete(9), lambda x: np.rint(4 + 3 * x[0] - x[1])),
        (spaces.MultiBinary(2), lambda x: 1.0 * (x[:2] > x[2])),
        (spaces.MultiDiscrete([2, 5]), lambda x: np.rint(np.array([0.5, 2]) * (1 + x[:2]))),
        (spaces.Box(-np.inf, np.inf, (2,)), lambda x: 0.3 + x[:2] - x[2]),
        (spaces.Box(-3, 3, (1,), np.int64), lambda x: np.rint(3 * x[:1])),
    ],
    ids=["unordered", "ordered", "binary", "several", "unbounded", "whole"],
)
def test_every_action_space_is_learned(space, wanted):
    env = Match(space, wanted)
    agent = PolicySearch(env, seed=1).learn(400_000)
    assert agent.predict(np.zeros(3))[0] in space
    assert score(agent, env) > -1.2  # No constant earns more than -4.


def test_tiles_learn_what_is_not_linear_and_fade_to_the_linear_law_far_away():
    env = Match(spaces.Box(-9.0, 9.0, (1,)), lambda x: x[1:2] + abs(x[0]))
    agent = PolicySearch(env, seed=0).learn(600_000)
    assert score(agent, env) > -0.5  # A line gets -2.5.
    assert not agent.explain([300.0, 600.0, -400.0]).contributions.any()
    assert agent.explain([3.0, 6.0, -4.0]).gains[1] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_no_masked_action_is_taken(backend):
    class Guarded(Match):
        def action_masks(self):
            return np.array([True, self.x[0] > 0, True])

        def step(self, action):
            _, reward, ended, _, _ = (
                super().step(action) if self.action_masks()[action] else self.no()
            )
            return self.x, reward, ended, False, {}

        def no(self):
            return self.x, -1e6, True, False, {}

    env = Guarded(spaces.Discrete(3), lambda x: 1)
    agent = PolicySearch(env, action_masks=True, backend=backend, seed=0).learn(5000)
    assert agent.episode_returns.min() >= -10
    with pytest.warns(UserWarning, match="action masks"):
        assert PolicySearch(env, backend=backend, seed=0).learn(500).episode_returns.min() < -1e5


def test_limits_are_kept_at_the_risk_asked_for_and_no_more_is_given_up():
    class Push(gym.Env):
        """The action is the reward, and a standard normal beyond it is observed."""

        observation_space, action_space = free(1), spaces.Box(-10.0, 10.0, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.zeros(1), {}

        def step(self, action):
            return (
                np.array([action[0] + self.np_random.normal()]),
                float(action[0]),
                True,
                False,
                {},
            )

    for risk, quantile in (0.01, 2.33), (0.2, 0.84):
        options = {"limits": {"heat": (None, 5)}, "risk": risk, "names": ["heat"]}
        action = PolicySearch(Push(), **options, seed=0).learn(60_000).predict([0.0])[0][0]
        assert 5 - quantile - 0.9 < action < 5 - quantile + 0.05


def test_failing_at_once_is_not_where_the_search_stays():
    class Ledge(gym.Env):
        """Unstable. Until a law holds it, each step that it lasts only adds to the cost."""

        observation_space, action_space = free(1), spaces.Box(-4.0, 4.0, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x, self.n = self.np_random.uniform(-0.5, 0.5), 0
            return np.array([self.x]), {}

        def step(self, action):
            self.x, self.n = 2.5 * self.x + 1.0 + float(action[0]), self.n + 1
            fell = abs(self.x) > 1
            return np.array([self.x]), -100.0 if fell else -1.0, fell, self.n >= 50, {}

    assert score(PolicySearch(Ledge(), seed=0).learn(200_000), Ledge()) == -50


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_a_law_that_overflows_the_plant_loses_only_its_episode(backend):
    class Fragile(Match):
        def step(self, action):
            self.heat = math.exp(1000 * float(action[0]))
            return super().step(action)

    env = Fragile(spaces.Box(-1.0, 1.0, (1,)), lambda x: -0.5)
    agent = PolicySearch(env, backend=backend, seed=0).learn(12_000)
    assert agent.episode_returns.min() == -1e100
    assert score(agent, env) > -2


class Runaway(gym.Env):
    """Unstable, and nothing ends an episode that gets away."""

    observation_space, action_space = free(1), spaces.Box(-5.0, 5.0, (1,))

    def __init__(self, steps):
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.n = self.np_random.uniform(-1, 1), 0
        return np.array([self.x]), {}

    def step(self, action):
        self.x, self.n = 2 * self.x + float(action[0]), self.n + 1
        return np.array([self.x]), -(self.x**2), False, self.n >= self.steps, {}


@pytest.mark.parametrize(
    ("backend", "steps"), [("compiled", 60), ("compiled", 600), ("gymnasium", 600)]
)
def test_a_plant_that_runs_away_or_overflows_is_brought_to_rest(backend, steps):
    agent = PolicySearch(Runaway(steps), backend=backend, seed=0).learn(60_000)
    assert agent.met_instability
    assert score(agent, Runaway(60)) > -100  # One episode that got away would cost 1e30.


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_a_fault_of_the_environment_is_not_taken_for_a_runaway(backend):
    class Faulty(Loop):
        def step(self, action):
            if self.n == 35:
                raise ValueError("a fault of its own")
            return super().step(action)

    with pytest.raises(ValueError, match="a fault of its own"):
        PolicySearch(Faulty(), backend=backend, seed=0).learn(1000)


def test_an_action_with_one_value_keeps_it():
    space = spaces.Box(np.float32([0, 1]), np.float32([10, 1]))
    law = constant_law(free(1), space, False, True)
    assert law.with_parameters(np.full(4, 9.0)).outputs(np.ones(1)).tolist() == [10, 1]


def test_an_unbounded_action_is_searched_at_the_size_that_it_has_reached():
    law = constant_law(free(1), spaces.Box(0.0, np.inf, (1,)), False, True)
    directions = Directions(law.with_parameters(np.array([0.0, 5000.0])), np.zeros((9, 1)))
    assert directions.parameters(np.ones((1, 1))).tolist() == [[0, 10_000]]


def test_a_wrappers_statistics_reach_the_users_environment():
    env = gym.wrappers.NormalizeObservation(Loop())
    agent = PolicySearch(env, seed=0).learn(200_000)
    assert env.obs_rms.mean == pytest.approx([1005, 1005], abs=0.5)
    assert score(agent, env) > -30  # Half power gets -45.


def test_a_pi_is_imitated_exactly_and_then_beaten():
    agent = PolicySearch(Loop(), memory=True, seed=0).learn_from(PI())
    assert score(agent, Loop()) == pytest.approx(score(PI(), Loop()), rel=0.02)
    assert score(agent.learn(300_000), Loop()) > 0.6 * score(PI(), Loop())


def test_on_a_real_plant_a_search_from_a_controller_stays_near_it():
    agent = PolicySearch(Loop(), memory=True, backend="gymnasium", seed=0).learn_from(PI())
    for each in agent.learn(6000), agent.variant(memory=True).learn(2000):
        assert np.median(each.episode_returns[-50:]) > 1.8 * score(PI(), Loop())  # Else 2.4.


def test_a_logs_columns_are_matched_to_a_dicts_keys_by_name():
    keyed = spaces.Dict(level=free(1), target=free(1))
    env = gym.wrappers.TransformObservation(
        Loop(), lambda x: {"level": x[1:], "target": x[:1]}, keyed
    )
    seen = np.random.default_rng(0).uniform(1, 9, (50, 2))
    log = Demonstrations(seen, seen[:, 0], observation_names=("target", "level"))
    agent = PolicySearch(env, backend="gymnasium").learn_from(log)
    assert agent.predict({"level": [2.0], "target": [7.0]})[0] == pytest.approx(7, abs=1e-3)


@pytest.mark.parametrize("count", [2, 4])
def test_a_rule_is_imitated_where_it_seldom_acts_and_a_choice_it_never_makes_is_not_made(count):
    points = np.random.default_rng(0).uniform(0, 50, (2000, 1))
    like, starts = constant_law(free(1), spaces.Discrete(count), False, True), np.arange(2000) == 0
    best = imitations(like, False, points, (count - 1.0) * (points > 48), starts)[0].law
    assert best.outputs(np.array([[0], [47.5], [48.5]])).ravel().tolist() == [0, 0, count - 1]


def test_unordered_choices_are_imitated_by_a_score_for_each():
    points = np.random.default_rng(0).normal(size=(2000, 4))
    like, starts = constant_law(free(4), spaces.Discrete(4), False, True), np.arange(2000) == 0
    best = imitations(like, False, points, 1.0 * points.argmax(axis=1)[:, None], starts)[0].law
    assert np.mean(best.outputs(points)[:, 0] == points.argmax(axis=1)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_adding_memory_and_tiles_in_any_order_changes_no_action(seed):
    rng = np.random.default_rng(seed)
    points, law = rng.normal(size=(300, 3)), constant_law(free(3), free(2), False, True)

    def run(law):
        act = ModelPolicy(law).controller()
        return map(np.array, zip(*((act(x), law.latest_inputs()) for x in points), strict=True))

    for addition in [[1, 0, 2, 3], [0, 2, 3], [3, 0]][seed]:
        law = law.with_parameters(0.02 * rng.normal(size=len(law.parameters)))
        before, inputs = run(law)
        size = len(law.parameters)
        law = (
            with_memory(law, addition, rng.normal(size=3), rng.normal(size=2))
            if addition
            else with_tiles(law, inputs)[0]
        )
        assert len(law.parameters) > size
        np.testing.assert_allclose(next(run(law)), before, atol=1e-12)


def test_a_unit_step_in_any_direction_moves_the_sums_by_at_most_one_and_most_by_about_one():
    rng = np.random.default_rng(0)
    points = 1e4 + rng.normal(size=(3000, 3)) @ [[100, 1, 0], [0, 0.5, 0], [0, 0, 1e-3]]
    law = constant_law(free(3), spaces.Box(-1.0, 1.0, (1,)), False, True)
    law, inputs = with_tiles(law.with_parameters(np.array([0.01, -1, 0, 0])), points)
    directions = Directions(law, inputs)
    moved = directions.parameters(np.eye(directions.size))
    changes = np.array([law.with_parameters(x).sums(points) - law.sums(points) for x in moved])[
        ..., 0
    ]
    products = changes @ changes.T / len(points)
    assert np.abs(products - np.diag(np.diag(products))).max() < 0.05
    assert np.diag(products).max() < 1.001
    assert np.median(np.diag(products)) > 0.6
    weights = rng.normal(size=(len(law.tables[0].weights), 1))
    tiled = law.with_parameters(np.concatenate([law.parameters[: -len(weights)], weights[:, 0]]))
    expected = tile_strengths(law, inputs) @ weights
    np.testing.assert_allclose(tiled.sums(points) - law.sums(points), expected, atol=1e-6)


@pytest.mark.parametrize(("size", "is_slanted"), [(1, False), (8, True), (70, False)])
def test_the_strategy_learns_the_shape_of_a_narrow_valley(size, is_slanted):
    rng, strategy = np.random.default_rng(0), Strategy(size, 0.5)
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0] if is_slanted else np.eye(size)
    for _ in range(60 + 25 * size):
        misses = (strategy.ask(rng) - 1) @ turn * np.geomspace(1, 1000, size)
        strategy.tell(-(misses**2).sum(axis=1))
    assert np.abs(strategy.mean - 1).max() < 1e-4


def test_a_saturated_law_is_softened_about_its_switching_line():
    points = np.random.default_rng(0).normal(size=(500, 1))
    law = constant_law(free(1), spaces.Box(0.0, 8.0, (1,)), False, True)
    hard = law.with_parameters(np.array([900.0, 300.0]))
    soft = softened(hard, points, 1.0)
    assert np.median(np.abs(soft.sums(points))) == pytest.approx(1)
    assert soft.outputs(np.array([-1 / 3])) == pytest.approx(4)
    assert softened(soft, points, 3.0) is soft


def test_a_variant_keeps_the_law_if_it_can_run_it(trained):
    without, again = trained.variant(memory=False), copy.copy(trained).variant(memory=True)
    assert (without.model.state_size, without.weights.any()) == (0, False)
    np.testing.assert_array_equal(again.weights, trained.weights)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limits": {"T": (0, 1)}}, "'T', which is not an observation"),
        ({"limits": {2: (0, 1)}}, "position from 0 to 1"),
        ({"limits": {0: (2, 1)}}, "Swap"),
        ({"limits": {0: 5}}, r"\(low, high\)"),
        ({"limits": {0: (None, math.nan)}}, "finite"),
        ({"risk": 2}, "risk"),
        ({"names": ["a"]}, r"1 name\(s\) for 2"),
        ({"names": ["a", "a"]}, "Two observations"),
        ({"memory": "yes"}, "True or False"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"gamma": 0.9}, "gamma"),
    ],
)
def test_a_mistake_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        PolicySearch(Loop(), backend="gymnasium", **options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.header["search"]["lineages"][0].update(episodes=10**9),
        lambda saved: saved.header["search"].update(shapes=[[10**12]]),
        lambda saved: saved.header["search"].update(lineages=[None, None]),
        lambda saved: saved.header["best"].update(stages=[]),
        lambda saved: saved.header["settings"].update(limits=[[7, None, 1]]),
    ],
)
def test_a_damaged_search_is_refused(trained, tmp_path, damage):
    trained.save(path := tmp_path / "agent.npz")
    damage(saved := read_model(path))
    write_model(path, saved)
    with pytest.raises(ValueError, match="not a valid PolicySearch"):
        load(path)


def test_a_stage_that_another_release_began_starts_again(trained, tmp_path):
    trained.save(path := tmp_path / "agent.npz")
    (saved := read_model(path)).header["search"]["shapes"][0].reverse()
    write_model(path, saved)
    assert score(load(path, Loop()).learn(50_000), Loop()) >= 1.05 * score(trained, Loop())


def test_a_search_begun_in_python_goes_on_in_a_simulator():
    class Opaque(gym.Wrapper):
        def step(self, action):
            os.getpid()  # This cannot be translated.
            return self.env.step(action)

    agent = PolicySearch(Opaque(gym.make("CartPole-v1")), seed=0).learn(1500)
    assert agent.backend == "gymnasium"
    agent.set_env("CartPole-v1")
    assert (agent.learn(20_000).backend, agent.num_timesteps) == ("compiled", 21_500)


def test_outcomes_of_another_method_are_not_credited_to_todays_candidates(tmp_path):
    PolicySearch("CartPole-v1", seed=0).learn(20_000).save(tmp_path / "a.npz")
    saved = read_model(tmp_path / "a.npz")
    assert saved.header["search"].pop("method") and saved.header["search"]["outcomes"]
    write_model(tmp_path / "a.npz", saved)
    load(tmp_path / "a.npz").save(tmp_path / "a.npz")
    assert read_model(tmp_path / "a.npz").header["search"]["outcomes"] == 0
