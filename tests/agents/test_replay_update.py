"""The replayed update, against the same equations in plain NumPy."""

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import ReplayQLearning
from tilecode_rl._numba.jit import jit
from tilecode_rl._numba.packed import Packed
from tilecode_rl.agents.replay.buffer import LAST, TERMINAL
from tilecode_rl.agents.replay.update import ACTOR_STEP, GAP, current_gamma, sweep

run_sweep = jit(lambda state, first, last: sweep(state, first, last))


def slow_sweep(state, heads, alpha, gamma, lam):
    buffer, counters = state.buffer, state.counters[0]
    table, unit = state.table.reshape(-1, heads.width).astype(float), counters["unit"]
    lowest = (counters["least_reward"] / (1 - gamma) + counters["least_final"]) / unit
    highest = (counters["most_reward"] / (1 - gamma) + counters["most_final"]) / unit
    size, following = counters["error_size"], 0.0
    for row in reversed(range(counters["rows"])):
        active, action = buffer.starts[row] // heads.width, buffer.actions[row]
        sums, step = table[active].sum(axis=0), alpha / len(active)
        best, taken = heads.best(sums), heads.taken(sums, action)
        value = np.clip(best if best > 0 else 1 - np.exp(-best), lowest, highest)
        if buffer.kinds[row] in (LAST, TERMINAL):
            following = value * (buffer.kinds[row] == LAST)
            continue
        target = buffer.rewards[row] / unit + gamma * following
        held = target if target > 0 else -np.log(1 - target)
        within = heads.continuous and abs(action[0]) < 1
        error = held - taken - GAP * (best - (sums[0] if within else taken))
        size += 1e-3 * (abs(error) - size)
        table[active, 0] += (share := step * error / 2)
        if heads.continuous:
            slope, curve, mean = sums[1:4]
            inside = np.clip(mean, -1, 1)
            w = np.sin(np.arctan(3 * (action[0] - inside))) * within
            climb = np.clip(slope / (0.7 * size + 2 * abs(curve)), -1, 1) - 2 * (mean - inside)
            move = step * ACTOR_STEP * (climb + (held > best and within) * 1.5 * (action[0] - mean))
            table[active, 1:4] += share * w / 2 + 6 * min(curve, 0) * move, share * w**2 / 2, move
            if within:
                table[active[:, None], [0, 4, 5]] += share, -share, -share
            else:
                table[active, 4 if action[0] < 0 else 5] += share
        else:
            table[active, 1 + int(action[0])] += share
        following = value + lam * (target - value)
    return table.ravel()


@pytest.mark.parametrize("n_tilings", [1, 7, 16])
@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
def test_a_sweep_follows_its_equations(task, n_tilings):
    options = {"alpha": 0.2, "gamma": 0.9, "lam": 0.6}
    env = gym.make(task, max_episode_steps=30)
    agent = ReplayQLearning(env, n_tilings=n_tilings, seed=0, **options).learn(300)
    state = agent._state
    before, expected = state.table.copy(), slow_sweep(state, agent._rule.heads, **options)
    run_sweep(Packed(state), 0, int(state.counters[0]["rows"]) - 1)
    assert np.abs(state.table - expected).max() < 1e-2 * np.abs(expected - before).max()


def test_the_horizon_grows_with_experience_unless_gamma_is_given():
    def discounts(agent):
        found = []
        for seen in (0, 33_000, 66_000, 10**6):
            agent._state.counters["seen"] = seen
            found.append(current_gamma(agent._state))
        return found

    assert discounts(ReplayQLearning("CartPole-v1")) == pytest.approx([0.99, 0.99, 0.995, 0.996])
    assert discounts(ReplayQLearning("CartPole-v1", gamma=0.999)) == [0.999] * 4
    assert discounts(ReplayQLearning("CartPole-v1", max_episode_steps=40)) == [0.95] * 4
