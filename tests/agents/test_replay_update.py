"""The replayed update, against its equations in float64, read from what a saved file holds."""

import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from tilecode_rl import Demonstrations, ReplayQLearning, TileCoder
from tilecode_rl._numba.jit import kernel
from tilecode_rl.agents.replay.update import sweep
from tilecode_rl.storage import read_model

OWN, LOGGED, IMITATED, LAST, TERMINAL = range(5)
ALPHA, GAMMA, LAM = 0.2, 0.9, 0.6


@kernel
def run_sweep(learner, first, last):
    sweep(learner, ALPHA, first, last)


class Wander(gym.Env):
    """Rewards of both signs, both kinds of ending, and perhaps masks."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, action_space):
        self.action_space = action_space

    def action_masks(self):
        return np.array([1, self.x[0] > 0, self.x[1] > 0, self.x[2] > 0, 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.normal(size=3), 0
        return self.x, {}

    def step(self, action):
        self.x, self.t = (
            0.8 * self.x + self.np_random.normal(0.1 * np.sum(action), 0.5, 3),
            self.t + 1,
        )
        return self.x, self.x[1] - self.x[0] ** 2, self.x[2] > 1.5, self.t == 15, {}


class Choices:
    """Q = V + Σ A(choice), with a column for each choice."""

    def __init__(self, counts):
        self.columns = np.split(1 + np.arange(sum(counts)), np.cumsum(counts)[:-1])

    def values(self, row, step):
        """The greedy action's Q, the taken one's, and the latter's shortfall."""
        best = sum(row[self.greedy(row, own, step)] for own in self.columns)
        taken = sum(row[own[int(a)]] for own, a in zip(self.columns, step.action, strict=True))
        return row[0] + best, row[0] + taken, best - taken

    def greedy(self, row, own, step):
        return max((c for c in own if not step.allowed.size or step.allowed[c]), key=row.item)

    def change(self, row, step, share):
        change = np.zeros_like(row)
        for own, a in zip(self.columns, step.action, strict=True):
            pull = ALPHA * step.imitation * step.error_size
            change[own[int(a)]] += share + pull
            change[self.greedy(row, own, step)] -= pull
        return change


class Parabolas:
    """A = slope w + curve w² around μ, and an advantage of its own at each limit."""

    def dimensions(self, row, step):
        for d, action in enumerate(step.action):
            slope, curve, mean, low, high = row[1 + 5 * d : 6 + 5 * d]
            limit = None if abs(action) < step.edge else int(action > 0)
            w = 0 if limit is not None else math.sin(math.atan(3 * (action - np.clip(mean, -1, 1))))
            yield 1 + 5 * d, action, slope, curve, mean, (low, high), limit, w

    def values(self, row, step):
        best, taken, shortfall = row[0], row[0], 0
        for _, _, slope, curve, _, limits, limit, w in self.dimensions(row, step):
            gain, own = max(0, *limits), 0 if limit is None else limits[limit]
            best, taken = best + gain, taken + slope * w + curve * w**2 + own
            shortfall += gain - own
        return best, taken, shortfall

    def change(self, row, step, share):
        change = np.zeros_like(row)
        for at, action, slope, curve, mean, _, limit, w in self.dimensions(row, step):
            overshoot, distance = mean - np.clip(mean, -1, 1), 3 * (action - mean)
            gradient = np.clip(slope / (0.7 * step.error_size + 2 * abs(curve)), -1, 1)
            cacla = distance / 2 if step.did_better and limit is None else 0
            pulls = gradient - 2 * overshoot + cacla + step.imitation * distance
            move = step.actor_alpha * pulls / (1 + step.imitation)
            change[at : at + 3] = share * w / 2 + 6 * min(curve, 0) * move, share * w**2 / 2, move
            if limit is not None:
                change[at + 3 + limit] += share
            elif step.edge <= 1:  # μ's own advantage is a part of V, so the limits lose it.
                change[[0, at + 3, at + 4]] += share, -share, -share
        return change


def slow_sweep(saved, heads, first, last):
    """G ← R + γ [λG + (1 − λ) max Q(S′, ·)], backward, on values whose costs are logarithms."""
    arrays, stats = saved.arrays, SimpleNamespace(**saved.header["state"])
    table, points = arrays["table_online"].astype(float), arrays["state_points"]
    inputs = np.hstack([points, points @ arrays["mixing"]])
    tiles = TileCoder.from_dict(saved.header["coder"]).indices(inputs)
    lowest = (stats.least_reward / (1 - GAMMA) + stats.least_final) / stats.unit
    highest = (stats.most_reward / (1 - GAMMA) + stats.most_final) / stats.unit
    weight, error_size, later = stats.imitation_weight, stats.error_size, 0
    for t in range(last, first - 1, -1):
        kind, row = arrays["state_kinds"][t], table[tiles[t]].sum(axis=0)
        step = SimpleNamespace(
            action=arrays["state_actions"][t].astype(float),
            allowed=arrays["state_allowed"][t],
            edge=math.inf if weight >= 0.1 else 1 if kind == OWN else 0.7,
            imitation=0 if kind == OWN else weight,
            actor_alpha=0.02 * ALPHA * ((stats.seen / 5000) ** 2 if weight else 1),
        )
        best, taken, shortfall = heads.values(row, step)
        value = np.clip(best if best > 0 else -math.expm1(-best), lowest, highest)
        if kind >= LAST or t == last:
            later = 0 if kind == TERMINAL else value
            continue
        goal, error, step.did_better = value, 0, False
        if kind != IMITATED:
            goal = arrays["state_rewards"][t] / stats.unit + GAMMA * later
            log_goal = goal if goal > 0 else -math.log1p(-goal)
            error, step.did_better = log_goal - 0.4 * shortfall - taken, log_goal > best
            error_size += (abs(error) - error_size) / 1000
        share, step.error_size = ALPHA * error / (1 + len(step.action)), error_size
        change = heads.change(row, step, share)
        change[0] += share
        table[tiles[t]] += change / tiles.shape[1]
        lam = LAM if kind == OWN else LAM / 2
        later = lam * goal + (1 - lam) * value
    return table


def log_of(env, narrowing):
    env.action_space.seed(0)
    obs, rows = env.reset(seed=0)[0], []
    for _ in range(150):
        action = env.action_space.sample() * narrowing
        after, reward, *ending, _ = env.step(action)
        rows.append((obs, action, reward, after * (np.nan if len(rows) % 9 == 8 else 1), *ending))
        obs = env.reset()[0] if any(ending) else after
    seen, done, *outcomes = map(np.array, zip(*rows, strict=True))
    names = "rewards", "next_observations", "terminated", "truncated"
    return Demonstrations(seen, done, **dict(zip(names, outcomes, strict=True)))


@pytest.mark.parametrize(
    ("space", "heads", "n_tilings", "masks", "narrowing"),
    [
        (Discrete(3), Choices([3]), 1, False, None),
        (Discrete(9), Choices([9]), 7, False, 1),
        (MultiDiscrete([3, 2]), Choices([3, 2]), 16, True, None),
        (Box(-1, 1, (1,)), Parabolas(), 7, False, None),
        (Box(-1, 1, (2,)), Parabolas(), 16, False, 1),
        (Box(-1, 1, (2,)), Parabolas(), 16, False, 0.2),
    ],
)
def test_a_sweep_follows_its_equations(space, heads, n_tilings, masks, narrowing, tmp_path):
    options = {"gamma": GAMMA, "lam": LAM, "n_tilings": n_tilings, "action_masks": masks}
    agent = ReplayQLearning(Wander(space), seed=0, **options)
    if narrowing:
        agent.learn_from(log_of(Wander(space), narrowing))
    agent.learn(300)
    for first in range(0, 280, 40):
        agent.save(tmp_path / "a.npz")
        saved = read_model(tmp_path / "a.npz")
        before, expected = saved.arrays["table_online"], slow_sweep(saved, heads, first, first + 40)
        run_sweep(agent._engine.packed, first, first + 40)
        found = agent._engine.tables.matrix("online")
        assert np.abs(found - expected).max() < 2e-5 * np.abs(expected - before).max()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.99, 0.99, 0.995, 0.996]),
        ({"gamma": 0.999}, [0.999] * 4),
        ({"max_episode_steps": 40}, [0.95] * 4),
    ],
)
def test_the_horizon_grows_with_experience_unless_gamma_is_given(options, expected):
    found = []
    for seen in (0, 33_000, 66_000, 10**6):
        agent = ReplayQLearning("CartPole-v1", n_tilings=1, **options)
        stats = agent._engine.learner.state.stats
        stats["seen"], stats["fit_at"], stats["unit"] = seen, 10**7, 1
        agent.weights[:, 0] = 1  # Every value is 1, so δ = γ − 1.
        found.append(1 + agent.update(np.zeros(4), 0, 0.0, np.zeros(4), False, False))
    assert found == pytest.approx(expected)
