"""A user's rule is a full agent, and its mistakes are Python's errors."""

import copy
from pathlib import Path

import numba
import numpy as np
import pytest

from tilecode_rl import CMAC, RuleAgent, Sarsa, TileCoder, UpdateRule, load, sweep

CAR = "MountainCar-v0"


def next_value(step):
    return step.next_values[step.next_action]


def counting_sarsa(tables, step, options):
    error = (step.reward - step.value) + options.gamma * next_value(step)
    for tile in step.tiles:
        tables.weights[tile + int(options.shift), step.action] += (
            step.alpha / len(step.tiles) * error
        )
        tables.visits[tile, step.action] += 1
    return error


def count_episode(tables, options):
    tables.ended[0] += 1


RULE = UpdateRule(
    counting_sarsa, arrays=["visits"], scalars=["ended"], options={"shift": 0}, end=count_episode
)


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_sarsa_written_by_a_user_is_sarsa(backend):
    agent = RuleAgent("CartPole-v1", RULE, preset=None, seed=1, backend=backend).learn(2000)
    built_in = Sarsa("CartPole-v1", preset=None, seed=1).learn(2000)
    np.testing.assert_array_equal(agent.weights, built_in.weights)
    assert agent.tables.visits.sum() == 2000 * agent.coder.n_active
    assert agent.tables.ended[0] == len(built_in.episode_returns)


def test_it_resumes_with_its_tables_once_it_is_handed_the_rule(tmp_path):
    whole = RuleAgent(CAR, RULE, preset=None, seed=1).learn(450)
    whole.save(path := tmp_path / "a.npz")
    assert load(path).predict([-0.5, 0]) == whole.predict([-0.5, 0])
    with pytest.raises(ValueError, match="rule="):
        load(path).learn(1)
    with pytest.raises(ValueError, match="differ"):
        load(path, rule=UpdateRule(counting_sarsa))
    twins = load(path, rule=RULE).learn(550), copy.deepcopy(whole).learn(550)
    for twin in twins:
        for found, expected in zip(twin.tables, whole.learn(1000 - whole.num_timesteps).tables):  # noqa: B905
            np.testing.assert_array_equal(found, expected)


def test_a_file_of_format_2_resumes_with_its_tables():
    agent = load(Path(__file__).parent.parent / "data" / "format_2" / "RuleAgent.npz", rule=RULE)
    assert (agent.learn(50).tables.visits.sum(), agent.tables.ended[0]) == (2 * 500, 2)


def test_its_options_can_be_swept():
    grid = {"shift": [0], "alpha": [0.1, 0.5]}
    frame = sweep(CAR, grid, agent=RuleAgent, rule=RULE, seeds=1, total_timesteps=400, n_jobs=1)
    assert frame["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_an_index_out_of_range_raises(backend):
    agent = RuleAgent(CAR, RULE, shift=10**9, backend=backend)
    with pytest.raises(IndexError):
        agent.learn(10)
    agent.set_options(shift=0)
    assert agent.learn(10).num_timesteps == 10


@numba.njit
def unchecked_helper(values):
    return values[10**9]


def test_a_helper_that_was_compiled_without_checks_gets_them():
    rule = UpdateRule(lambda tables, step, options: unchecked_helper(step.next_values))
    with pytest.raises(IndexError):
        RuleAgent(CAR, rule).learn(10)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: UpdateRule(lambda t, s, o: t.weights[s.tiles, 0].sum()), "indexes with an array"),
        (lambda: UpdateRule(lambda t, s, o: t.weights.flat[10**9]), "flat"),
        (lambda: UpdateRule(lambda t, s, o: s.rewards), "rewards"),
        (lambda: UpdateRule(lambda t, s, o: None), "TD error"),
        (lambda: UpdateRule(lambda t, s: 0.0), "arguments"),
        (lambda: UpdateRule(counting_sarsa, arrays=["weights"]), "taken"),
        (lambda: UpdateRule(counting_sarsa, options={"alpha": 1}), "taken"),
        (lambda: counting_sarsa, "UpdateRule"),
    ],
)
def test_a_faulty_rule_is_refused_before_it_runs(make, message):
    with pytest.raises(ValueError, match=message):
        RuleAgent(CAR, make())


def test_an_override_that_learn_would_bypass_is_refused():
    class Doubled(Sarsa):
        def step(self, obs, reward, terminated, truncated):
            return super().step(obs, 2 * reward, terminated, truncated)

    with pytest.raises(ValueError, match=r"bypass Doubled\.step"):
        Doubled(CAR).learn(1)


def test_a_numba_function_can_call_a_coder_and_a_cmac():
    coder = TileCoder([0, 0], [1, 1], n_tilings=6, hash_size=100)
    values, twin = CMAC(coder, n_outputs=5), CMAC(coder, n_outputs=5)

    @numba.njit
    def teach(cmac, point, output):
        cmac.update(point, 4.0, alpha=0.5, output=output)
        return coder.indices(point), cmac.value((0.3, 0.35)), coder.n_features

    point = np.array([0.3, 0.3], np.float32)
    tiles, nearby, n_features = teach(values, point, 4)
    twin.update(point, 4.0, alpha=0.5, output=4)
    assert (tiles.tolist(), n_features) == (coder.indices(point).tolist(), coder.n_features)
    assert nearby.tolist() == twin.value([0.3, 0.35]).tolist() != [0] * 5
    teach(copy.deepcopy(values), point, 0)
    for bad in [(point, 5), (point[:1], 0), (point * np.nan, 0)]:
        with pytest.raises(ValueError, match=r"output|point"):
            teach(values, *bad)
    np.testing.assert_array_equal(values.weights, twin.weights)


def test_rules_that_differ_in_an_outside_value_have_different_names():
    def make(rate):
        return UpdateRule(lambda tables, step, options: rate * step.reward)

    assert repr(make(0.1)) == repr(make(0.1)) != repr(make(0.5))
