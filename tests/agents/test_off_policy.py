import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import DivergenceError, Sarsa, TDPrediction, TileCoder, load

CODER = TileCoder([0, 0], [1, 1], n_tilings=4, n_tiles=3)
ROOT = Path(__file__).parent.parent.parent


def target(obs):
    return [0.0, 1 - obs[0], obs[0]]


def behaviour(obs):
    return [0.2, 0.3, 0.5]


class Coin(gym.Env):
    """Three steps, each of which pays the action. The second forbids action 2, if asked."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {"action_mask": [1, 1, 1]}

    def step(self, action):
        assert action in self.action_space
        self.state += 1
        info = {"action_mask": [1, 1, int(self.state != 1)]}
        return self.state, float(action), self.state == 3, False, info


def reference(episodes, alpha, gamma, lam, beta):
    """The equations, on dense vectors. `beta=None` is plain importance sampling."""
    w, h, eta = np.zeros(CODER.n_features), np.zeros(CODER.n_features), alpha / CODER.n_active
    for episode in episodes:
        z = np.zeros(CODER.n_features)
        for obs, action, reward, next_obs, terminated, *_ in episode:
            x, after = CODER.encode([obs, next_obs]).astype(float)
            after *= not terminated
            delta = reward + gamma * w @ after - w @ x
            z = target(obs)[action] / behaviour(obs)[action] * (gamma * lam * z + x)
            w = w + eta * (delta * z - gamma * (1 - lam) * (z @ h) * after)
            if beta is not None:
                h = h + eta * (delta * z - (h @ x) * x - beta * h)
    return w


# At 39.99 the scale of h underflows and is folded back, and at 40 it is 0 at once.
@pytest.mark.parametrize("beta", [None, 0.0, 1.0, 39.99, 40.0])
@pytest.mark.parametrize("lam", [0.0, 0.8])
def test_the_rules_match_the_dense_equations(drift, episodes, lam, beta):
    rule = {} if beta is None else {"correction": "tdrc", "regularisation": beta}
    options = {"alpha": 0.1, "gamma": 0.9, "lam": lam, "trace_cutoff": 0, "coder": CODER}
    agent = TDPrediction(drift(), behaviour, target_policy=target, **rule, **options)
    for episode in (played := episodes(30)):
        for step in episode:
            agent.update(*step[:6])
    expected = reference(played, 0.1, 0.9, lam, beta)
    np.testing.assert_allclose(agent.weights[:, 0], expected, rtol=1e-9, atol=1e-12)


def test_learning_equals_updating_from_its_log_and_a_file_resumes_it(drift, tmp_path):
    options = {"target_policy": target, "correction": "tdrc", "lam": 0.7, "coder": CODER}
    env = drift()
    live = TDPrediction(env, behaviour, seed=0, **options).learn(90).learn(110)
    assert np.bincount([step[1] for step in env.log]) / 200 == pytest.approx(behaviour(0), abs=0.1)
    logged = TDPrediction(drift(), **options)
    for count, step in enumerate(env.log):
        logged.update(*step, behaviour_probability=behaviour(0)[step[1]])
        if count == 100:
            logged.save(tmp_path / "values.npz")
            logged = load(tmp_path / "values.npz")
            with pytest.raises(ValueError, match="set_target_policy"):
                logged.update(*step)
            logged.set_target_policy(target)
        if count == 150:
            logged = pickle.loads(pickle.dumps(logged))
    np.testing.assert_allclose(logged.weights, live.weights, rtol=1e-12)
    assert logged.num_timesteps == 0


def test_with_equal_policies_importance_sampling_is_td(drift, episodes):
    plain = TDPrediction(drift(), lam=0.8, coder=CODER)
    weighted = TDPrediction(drift(), behaviour, target_policy=behaviour, lam=0.8, coder=CODER)
    for episode in episodes():
        for step in episode:
            assert weighted.update(*step[:6]) == pytest.approx(plain.update(*step[:6]))
    np.testing.assert_allclose(weighted.weights, plain.weights)
    assert plain.weights.any()


@pytest.mark.parametrize("correction", ["importance", "tdrc"])
@pytest.mark.parametrize(
    ("policy", "values"), [(lambda _: 2, [6, 4, 2]), (lambda _: [0.5, 0.5, 0], [1.5, 1, 0.5])]
)
def test_it_learns_the_targets_values_and_not_the_behaviours(correction, policy, values):
    agent = TDPrediction(Coin(), target_policy=policy, correction=correction, alpha=0.02, seed=0)
    assert agent.learn(3000).value([0, 1, 2]) == pytest.approx(values, abs=0.25)
    act = agent.valued_policy()
    assert np.mean([act(2) for _ in range(200)]) == pytest.approx(values[2], abs=0.1)


def test_an_agent_is_a_target_and_probabilities_are_a_policy():
    greedy = Sarsa(Coin(), initial_value=10, seed=0).learn(2000)
    agent = TDPrediction(Coin(), target_policy=greedy, seed=0).learn(900)
    assert agent.value(0) == pytest.approx(6, abs=0.05)
    agent = TDPrediction(Coin(), behaviour, alpha=0.02, seed=0).learn(3000)
    assert agent.value(0) == pytest.approx(3.9, abs=0.3)


def test_both_policies_obey_masks():
    agent = TDPrediction(
        Coin(), target_policy=lambda _: [0, 0.1, 0.9], action_masks=True, alpha=0.02, seed=0
    )
    assert agent.learn(3000).value([0, 1, 2]) == pytest.approx([4.8, 2.9, 1.9], abs=0.25)


def test_on_tiles_importance_sampling_diverges_and_tdrc_converges(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    from off_policy import errors, predictor

    with pytest.raises(DivergenceError):
        predictor("importance", 0.1, seed=0).learn(60_000)
    early, late = errors(predictor("tdrc", 0.1, seed=0), [1000, 30_000])
    assert late < early / 10


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (lambda _: 1, {}, "must know how likely"),
        (lambda _: [0.5, 0.5, 0.0], {}, "never takes"),
        (lambda _: [0.5, 0.2, 0.1], {}, "sum to 1"),
        (lambda _: [np.nan, 0.5, 0.5], {}, "sum to 1"),
        (None, {"target_policy": lambda _: 7}, "not one of this agent's"),
        (None, {"target_policy": lambda _: [0.5, 0.5]}, "not one of this agent's"),
        (None, {"target_policy": 3}, "not a policy"),
        (None, {"n_steps": 3}, "accumulating traces alone"),
        (None, {"lam": 0.5, "trace": "dutch"}, "accumulating traces alone"),
        (None, {"regularisation": 0.5}, "Only TDRC"),
        (None, {"correction": "gtd"}, "one of"),
        (None, {"backend": "compiled"}, "cannot run"),
    ],
)
def test_what_cannot_be_learned_is_refused(policy, options, message):
    env = "MountainCar-v0"
    with pytest.raises(ValueError, match=message):
        TDPrediction(env, policy, **{"target_policy": lambda _: 2} | options).learn(5)


def test_a_bad_logged_step_changes_nothing(drift):
    agent = TDPrediction(drift(), target_policy=target, correction="tdrc", lam=0.5, coder=CODER)
    agent.update([0.1, 0.2], 1, 1.0, [0.3, 0.4], False, False)
    twin, step = copy.deepcopy(agent), ([0.3, 0.4], 2, 1.0, [0.5, 0.5], False, False)
    with pytest.raises(ValueError, match="behaviour_probability"):
        agent.update(*step, behaviour_probability=0)
    with pytest.raises(ValueError, match="NaN"):
        agent.update([0.3, 0.4], 1, 1.0, [np.nan, 0.5], False, False)
    assert agent.update(*step) == twin.update(*step)
    np.testing.assert_array_equal(agent.weights, twin.weights)


def test_a_saved_file_of_format_2_learns_on():
    agent = load(ROOT / "tests" / "data" / "format_2" / "TDPrediction_tdrc.npz")
    assert agent.value([-0.5, 0]) == pytest.approx(-4.344630621404272)
    agent.set_target_policy(lambda _: 2)
    agent.update([-0.5, 0], 2, -1, [-0.49, 0.01], False, False)
    assert agent.value([-0.5, 0]) == pytest.approx(-4.491812799145217)
