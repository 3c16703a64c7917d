"""Each update rule against the textbook's equations, written densely in NumPy."""

import numpy as np
import pytest

from tilecode_rl import (
    DifferentialSarsa,
    ExpectedSarsa,
    MonteCarloPrediction,
    QLearning,
    Sarsa,
    TDPrediction,
)

ALPHA, GAMMA, EPSILON = 0.3, 0.9, 0.2
TILING = {"n_tilings": 6, "n_tiles": 3}


def make(kind, env, **options):
    rule = {"alpha": ALPHA, "gamma": GAMMA, "epsilon": EPSILON, "trace_cutoff": 0.0}
    if kind is DifferentialSarsa:
        rule = {"alpha": ALPHA}
    return kind(env, preset=None, seed=0, **TILING | rule | options)


def replay(agent, episodes):
    errors = [agent.update(*step) for episode in episodes for step in episode]
    return agent.weights.copy(), errors


def features(agent, obs, action):
    x = np.zeros(agent.weights.shape)
    x[agent.coder.indices(obs), action] = 1
    return x


def worth(kind, q, action):
    expected = (1 - EPSILON) * q.max() + EPSILON * q.mean()
    return {QLearning: q.max(), ExpectedSarsa: expected}.get(kind, q[action])


def with_traces(agent, episodes, lam, trace, cutoff=0.0):
    w, eta, errors = agent.weights.copy(), ALPHA / agent.coder.n_active, []
    for episode in episodes:
        z, old = np.zeros_like(w), 0.0
        for obs, action, reward, next_obs, terminated, _, next_action in episode:
            x, q = features(agent, obs, action), w[agent.coder.indices(next_obs)].sum(axis=0)
            now, then = (w * x).sum(), 0.0 if terminated else worth(type(agent), q, next_action)
            errors.append(delta := reward + GAMMA * then - now)
            if trace == "dutch":
                z += (1 - eta * (z * x).sum()) * x
                w += eta * (delta + now - old) * z - eta * (now - old) * x
                old = then
            else:
                if trace == "clearing":
                    z[agent.coder.indices(obs)] = 0
                z = z + x if trace == "accumulating" else np.maximum(z, x)
                w += eta * delta * z
            z *= GAMMA * lam
            z[abs(z) < cutoff] = 0
            if type(agent) is QLearning and q[next_action] < q.max():
                z[:] = 0
    return w, errors


def with_n_steps(agent, episodes, n):
    w, eta = agent.weights.copy(), ALPHA / agent.coder.n_active
    for episode in episodes:
        for tau, (obs, action, *_) in enumerate(episode):
            ahead = episode[tau : tau + n]
            target = sum(GAMMA**i * step[2] for i, step in enumerate(ahead))
            *_, last_obs, terminated, _, last_action = ahead[-1]
            if not terminated:
                q = w[agent.coder.indices(last_obs)].sum(axis=0)
                target += GAMMA ** len(ahead) * worth(type(agent), q, last_action)
            x = features(agent, obs, action)
            w += eta * (target - (w * x).sum()) * x
    return w


@pytest.mark.parametrize("lam", [0.0, 0.8])
@pytest.mark.parametrize("trace", ["replacing", "clearing", "accumulating"])
@pytest.mark.parametrize("kind", [Sarsa, QLearning, ExpectedSarsa])
def test_one_step_and_trace_updates_follow_the_equations(drift, episodes, kind, trace, lam):
    agent = make(kind, drift(), lam=lam, trace=trace, initial_value=2.0)
    weights, errors = with_traces(agent, episodes(), lam, trace)
    found = replay(agent, episodes())
    np.testing.assert_allclose(found[0], weights, atol=1e-12)
    np.testing.assert_allclose(found[1], errors, atol=1e-12)


@pytest.mark.parametrize("n_actions", [1, 2, 4, 5, 9])
@pytest.mark.parametrize("options", [{}, {"lam": 0.7}, {"lam": 0.7, "hash_size": 40}])
def test_any_number_of_actions_and_a_hashed_table(drift, episodes, n_actions, options):
    agent, data = make(QLearning, drift(n_actions), **options), episodes(40, n_actions)
    expected = with_traces(agent, data, options.get("lam", 0), "replacing")[0]
    np.testing.assert_allclose(replay(agent, data)[0], expected, atol=1e-12)


@pytest.mark.parametrize("trace", ["replacing", "accumulating", "dutch"])
@pytest.mark.parametrize("cutoff", [0.0, 0.1])
def test_traces_below_the_cutoff_are_dropped(drift, episodes, trace, cutoff):
    agent = make(Sarsa, drift(), lam=0.8, trace=trace, trace_cutoff=cutoff)
    expected = with_traces(agent, episodes(), 0.8, trace, cutoff)[0]
    np.testing.assert_allclose(replay(agent, episodes())[0], expected, atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 5, 1000])
@pytest.mark.parametrize("kind", [Sarsa, ExpectedSarsa])
def test_n_step_updates_follow_the_equations(drift, episodes, kind, n):
    agent = make(kind, drift(), n_steps=n)
    expected = with_n_steps(agent, episodes(), n)
    np.testing.assert_allclose(replay(agent, episodes())[0], expected, atol=1e-12)


def test_differential_sarsa_follows_the_equations(drift, episodes):
    agent = make(DifferentialSarsa, drift(), beta=0.05)
    w, average = agent.weights.copy(), 0.0
    for episode in episodes():
        for obs, action, reward, next_obs, terminated, _, next_action in episode:
            x = features(agent, obs, action)
            then = 0 if terminated else (w * features(agent, next_obs, next_action)).sum()
            delta = reward - average + then - (w * x).sum()
            average += 0.05 * delta
            w += ALPHA / 6 * delta * x
    np.testing.assert_allclose(replay(agent, episodes())[0], w, atol=1e-12)
    assert agent.average_reward == pytest.approx(average)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((Sarsa, {"lam": 0.5, "gamma": 0}), (Sarsa, {"gamma": 0})),
        ((Sarsa, {"lam": 1e-30, "trace": "dutch"}), (Sarsa, {})),
        ((Sarsa, {"lam": 1e-30, "trace": "clearing"}), (Sarsa, {})),
        ((QLearning, {"lam": 1e-30}), (QLearning, {})),
        ((ExpectedSarsa, {"epsilon": 0}), (QLearning, {})),
        ((DifferentialSarsa, {"beta": 0}), (Sarsa, {"gamma": 1})),
    ],
)
def test_one_rule_reduces_to_another(drift, episodes, one, other):
    first, second = (replay(make(k, drift(), **o), episodes())[0] for k, o in (one, other))
    assert first.any()
    np.testing.assert_allclose(first, second, atol=1e-12)


def test_watkins_with_only_greedy_actions_is_sarsa_lambda():
    options = {"preset": None, "epsilon": 0, "lam": 0.9, "seed": 1}
    agents = [kind("MountainCar-v0", **options).learn(5000) for kind in (QLearning, Sarsa)]
    np.testing.assert_array_equal(agents[0].weights, agents[1].weights)


def test_true_online_equals_the_online_lambda_return_algorithm(drift, episodes):
    lam, episode = 0.7, max((e for e in episodes() if e[-1][4]), key=len)
    agent = make(Sarsa, drift(), lam=lam, trace="dutch", initial_value=1.0)
    xs = [features(agent, step[0], step[1]) for step in episode]
    finals = [agent.weights.copy()]  # The weights at the end of each horizon.

    def n_step(t, n):
        rewards = sum(GAMMA**i * episode[t + i][2] for i in range(n))
        ended = t + n == len(episode)
        return rewards + (0 if ended else GAMMA**n * (finals[t + n - 1] * xs[t + n]).sum())

    for h in range(1, len(episode) + 1):
        w = finals[0].copy()
        for t in range(h):
            target = lam ** (h - t - 1) * n_step(t, h - t)
            target += (1 - lam) * sum(lam ** (n - 1) * n_step(t, n) for n in range(1, h - t))
            w += ALPHA / 6 * (target - (w * xs[t]).sum()) * xs[t]
        finals.append(w)
    np.testing.assert_allclose(replay(agent, [episode])[0], finals[-1], atol=1e-12)


def test_true_online_at_lambda_one_ends_episodes_as_monte_carlo(drift, episodes):
    ended = [episode for episode in episodes() if episode[-1][4]]
    online = replay(make(Sarsa, drift(), lam=1, trace="dutch"), ended)[0]
    np.testing.assert_allclose(online, replay(make(Sarsa, drift(), n_steps=99), ended)[0], 0, 1e-12)


def test_one_tile_a_state_is_tabular():
    agent = QLearning("FrozenLake-v1", preset=None, alpha=0.5, gamma=0.9)
    table, rng = np.zeros((16, 4)), np.random.default_rng(0)
    for state, action, after in rng.integers(0, [16, 4, 16], (500, 3)):
        table[state, action] += 0.5 * (state % 3 + 0.9 * table[after].max() - table[state, action])
        agent.update(state, action, state % 3, after, False, False)
    np.testing.assert_allclose(agent.q_values(np.arange(16)), table, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TDPrediction, {}),
        (TDPrediction, {"lam": 0.8}),
        (TDPrediction, {"lam": 0.8, "trace": "dutch"}),
        (TDPrediction, {"n_steps": 1000}),
        (MonteCarloPrediction, {}),
    ],
)
def test_prediction_follows_the_equations(drift, kind, options):
    env = drift()
    rule = {"alpha": ALPHA, "gamma": GAMMA} | ({"trace_cutoff": 0} if "lam" in options else {})
    predictor = kind(env, seed=0, **TILING, **rule, **options).learn(episodes=20)
    assert {step[1] for step in env.log} == {0, 1, 2}
    data = [[]]
    for obs, _, reward, next_obs, terminated, truncated in env.log:
        data[-1].append((obs, 0, reward, next_obs, terminated, truncated, 0))
        data += [[]] * (terminated or truncated)
    blank = make(Sarsa, drift(1))
    if kind is MonteCarloPrediction or "n_steps" in options:
        expected = with_n_steps(blank, data, 1000)
    else:
        trace = options.get("trace", "accumulating")
        expected = with_traces(blank, data, options.get("lam", 0), trace)[0]
    np.testing.assert_allclose(predictor.weights, expected, atol=1e-12)
    point = env.log[0][0]
    assert predictor.value(point) == pytest.approx(expected[blank.coder.indices(point)].sum())


def test_one_update_removes_alpha_of_the_error_whatever_the_tilings(drift):
    agent = Sarsa(drift(), preset=None, alpha=0.5, n_tilings=32)
    assert agent.update([0.2, 0.2], 1, 8.0, [0.9, 0.9], True, False) == 8.0
    assert agent.q_values([0.2, 0.2]).tolist() == [0.0, 4.0, 0.0]


@pytest.mark.parametrize(
    ("terminated", "truncated", "error"), [(False, True, 1), (True, False, -4), (True, True, -4)]
)
def test_truncation_bootstraps_but_termination_does_not(drift, terminated, truncated, error):
    agent = QLearning(drift(), preset=None, initial_value=5.0)
    assert agent.update([0.2, 0.2], 1, 1.0, [0.9, 0.9], terminated, truncated) == error


@pytest.mark.parametrize("options", [{"lam": 0.9}, {"n_steps": 3}])
@pytest.mark.parametrize(
    ("middle", "truncated"), [([0.5, 0.5], True), ([0.5, 0.1], False)], ids=["cut", "unrelated"]
)
def test_credit_stays_inside_a_trajectory(drift, options, middle, truncated):
    agent = Sarsa(drift(), preset=None, **options)
    agent.update([0.1, 0.1], 0, 0.0, middle, False, truncated, 0)
    agent.update([0.5, 0.5], 0, 1.0, [0.9, 0.9], True, False)
    assert agent.q_values([0.5, 0.5])[0] > 0
    assert not agent.q_values([0.1, 0.1]).any()
