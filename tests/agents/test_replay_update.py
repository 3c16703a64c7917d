"""The replayed update, against its equations in float64, read from what a saved file holds."""

import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from tilecode_rl import Demonstrations, ReplayQLearning, TileCoder
from tilecode_rl._numba.jit import kernel
from tilecode_rl.agents.replay.devices import Devices
from tilecode_rl.agents.replay.survey import UsualStep
from tilecode_rl.agents.replay.update import sweep
from tilecode_rl.storage import read_model

OWN, LOGGED, IMITATED, LAST, TERMINAL = range(5)
ALPHA, GAMMA, LAM, DEVICES = 0.2, 0.9, 0.6, Devices()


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
            0.8 * self.x + self.np_random.normal(0.1 * np.sin(np.sum(action)), 0.5, 3),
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
            chosen = own[int(a)]
            rival = self.greedy(row, own[own != chosen], step) if step.has_log else chosen
            if row[chosen] < row[rival] + 0.02:
                change[[chosen, rival]] += np.array([1, -1]) * step.pull
            if step.has_log and row[chosen] >= row[rival]:
                change[0] += share
            else:
                change[own] += share * self.likeness(int(a), len(own))
        return change

    def likeness(self, choice, count):
        return np.arange(count) == choice

    def bonus_columns(self, actions):
        return [own[actions[:, d].astype(int)] for d, own in enumerate(self.columns)]


class Combinations(Choices):
    """Of three choices and two. Others learn a quarter of the error, by the choices they share."""

    def likeness(self, choice, count):
        each = np.arange(count)
        return (
            (each == choice) * 3 / 4 + (each // 2 == choice // 2) / 8 + (each % 2 == choice % 2) / 8
        )


class Parabolas:
    """A = slope w + curve w² around μ, and an advantage of its own at each limit."""

    def bonus_columns(self, actions):
        return [np.zeros(len(actions), int)]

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
            cacla = distance * step.nearing * (limit is None)
            pulls = (
                DEVICES.climbing * (gradient - 2 * overshoot) + cacla + step.imitation * distance
            )
            move = step.actor_alpha * pulls / (1 + step.imitation)
            change[at : at + 3] = share * w / 2 + 6 * min(curve, 0) * move, share * w**2 / 2, move
            change[at : at + 2] -= DEVICES.flattening * step.alpha * np.array([slope, curve])
            if limit is not None:
                change[at + 3 + limit] += share
            elif step.edge <= 1:  # μ's own advantage is a part of V, so the limits lose it.
                change[[0, at + 3, at + 4]] += share, -share, -share
        return change


def slow_sweep(saved, heads, first, last):
    """G ← R + γ [λG + (1 − λ) max Q(S′, ·)], backward, with shortfalls held as logarithms."""
    arrays, stats = saved.arrays, SimpleNamespace(**saved.header["state"])
    table, points = arrays["table_online"].astype(float), arrays["state_points"]
    inputs, kinds = np.hstack([points, points @ arrays["mixing"]]), arrays["state_kinds"]
    tiles = TileCoder.from_dict(saved.header["coder"]).indices(inputs)
    visits, own_actions = np.zeros_like(table), arrays["state_actions"][kinds == OWN]
    for column in (counted := heads.bonus_columns(own_actions)):
        np.add.at(visits, (tiles[kinds == OWN, :16], column[:, None]), 1)
    is_box, alpha = isinstance(heads, Parabolas), ALPHA * stats.pace
    ends = np.array([min(stats.least - stats.charge, 0), max(stats.most, 0)])
    lowest, highest = (ends - stats.origin) / (1 - GAMMA) / stats.unit + [0, 2 * stats.bonus]
    weight, error_size, later = stats.imitation_weight, stats.error_size, 0

    def value_of(log_value):
        return log_value if log_value > 0 else -math.expm1(-log_value)

    for t in range(last, first - 1, -1):
        kind, row = kinds[t], table[tiles[t]].sum(axis=0)
        step = SimpleNamespace(
            action=arrays["state_actions"][t].astype(float),
            allowed=arrays["state_allowed"][t],
            edge=math.inf if weight >= 0.1 else 1 if kind == OWN else 0.7,
            alpha=alpha,
            has_log=weight > 0,
            imitation=0 if kind == OWN else weight,
            actor_alpha=0.02
            * ALPHA
            * stats.pace**0.5
            * ((stats.seen / 5000) ** 2 if weight else 1),
        )
        if weight and kind == OWN:
            grown = stats.log_spread + (stats.seen - stats.logged_at) / 100_000
            step.actor_alpha *= min(grown, stats.caution) ** 2
        best, taken, shortfall = heads.values(row, step)
        novelty = np.mean(
            1 / (1 + (10 if is_box else 100) * visits[tiles[t, :16]].clip(is_box)), axis=0
        )
        bonuses = stats.bonus * novelty * ((np.arange(len(row)) == 0) == is_box) / len(counted)
        value, hoped = (
            np.clip(value_of(x), lowest, highest)
            for x in (best, heads.values(row + bonuses, step)[0])
        )
        if kind >= LAST or t == last:
            is_timed = t >= stats.clock > 0 and kinds[t - stats.clock : t].max() < IMITATED
            is_over = kind == TERMINAL and not is_timed
            later = -stats.origin / (1 - GAMMA) / stats.unit if is_over else hoped
            continue
        goal, error = value, 0
        if kind != IMITATED:
            far = np.linalg.norm(arrays["state_floats"] @ [*points[t + 1], -1])
            reward = arrays["state_rewards"][t] - stats.charge * min(far, 1)
            goal = (reward - stats.origin) / stats.unit + GAMMA * later
            taken += DEVICES.gap * shortfall
            moved = (1 - alpha) * value_of(taken) + alpha * goal
            error = ((moved if moved > 0 else -math.log1p(-moved)) - taken) / alpha
            error_size += (abs(error) - error_size) / 1000
        share, step.error_size = alpha * error / (1 + len(step.action)), error_size
        step.pull = alpha * step.imitation * error_size
        step.nearing = DEVICES.nearing * stats.pace * (goal > value)
        change = heads.change(row, step, share)
        change[0] += share
        table[tiles[t]] += change / tiles.shape[1]
        later = hoped + (LAM if kind == OWN else LAM / 2) * (goal - value)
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
        (MultiDiscrete([3, 2]), Combinations([6]), 16, True, None),
        (MultiDiscrete([12, 11]), Choices([12, 11]), 20, False, None),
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
    stats = agent.learn(300)._stats
    agent.save(tmp_path / "a.npz")  # The running batch has ended now.
    stats["pace"], stats["bonus"] = 0.5, 0.0 if narrowing else 0.3
    stats["charge"] = 0.4
    agent._engine.learner.state.guide[:] = np.random.default_rng(0).normal(0, 0.3, (4, 4))
    for first in range(0, 280, 40):
        agent.save(tmp_path / "a.npz")
        saved = read_model(tmp_path / "a.npz")
        before, expected = saved.arrays["table_online"], slow_sweep(saved, heads, first, first + 40)
        run_sweep(agent._engine.packed, first, first + 40)
        found = agent._engine.tables.matrix("online")
        assert np.abs(found - expected).max() < 1e-4 * np.abs(expected - before).max()


@pytest.mark.parametrize(
    ("task", "options", "steps", "expected"),
    [
        ("Pendulum-v1", {}, 1001, 0.99),
        ("Pendulum-v1", {"gamma": 0.999}, 1001, 0.999),
        ("Pendulum-v1", {"max_episode_steps": 40}, 1001, 0.95),
        ("MountainCar-v0", {}, 16_001, 1 - 1 / 160),  # No reward stands out, so it looks far.
    ],
)
def test_the_horizon_grows_with_experience_unless_gamma_is_given(task, options, steps, expected):
    agent = ReplayQLearning(task, n_tilings=1, replay_ratio=0, seed=0, **options).learn(steps)
    obs = agent.env.reset(seed=0)[0]
    action, value = agent.predict(obs)[0], agent.value(obs)
    assert 1 + agent.update(obs, action, 0.0, obs, False, False) / value == pytest.approx(expected)


def test_a_smaller_unit_does_not_blow_up_the_gaps_between_actions():
    agent = ReplayQLearning("Pendulum-v1", n_tilings=8, seed=0).learn(1200)
    rule, learner = agent._rule, agent._engine.learner
    rule.replayer.wait(learner)
    agent._stats["unit"] *= 1000  # So the survey finds one that is a thousand times smaller.
    sums = np.zeros((agent._stats["rows"], 8), np.float32)
    sums[:, 4:6] = -5  # Both limits are far worse than μ.
    rule._surveyed(learner, sums, 0)
    assert sums[:, 4:6].min() >= -5 - np.log(1000)


@pytest.mark.parametrize(("old", "new"), [(0.99, 0.995), (0.995, 0.99)])
@pytest.mark.parametrize("best", [0.0, 7.0])
def test_a_new_discount_keeps_the_value_of_a_state_at_its_set_point(old, new, best):
    usual, transient = UsualStep(reward=best - 1), 30
    values = np.array([best / (1 - old), usual.value(old), usual.value(old) - transient])
    expected = [best / (1 - new), usual.value(new), usual.value(new) - transient]
    assert usual.rediscounted(values, best, old, new) == pytest.approx(expected)
    between = usual.rediscounted(np.linspace(values[0], values[1], 50), best, old, new)
    assert np.all(np.diff(between) < 0)


def test_a_new_unit_stretches_a_gap_between_choices_whatever_their_share_of_the_value():
    agent = ReplayQLearning("CartPole-v1", n_tilings=8, seed=0).learn(1200)
    rule, learner = agent._rule, agent._engine.learner
    rule.replayer.wait(learner)
    agent._stats["unit"] *= 10
    sums = np.zeros((agent._stats["rows"], 8), np.float32)
    sums[:2, :3] = [[-0.02, 0, -0.1], [-1.02, 1, 0.9]]  # The same two Q values.
    rule._surveyed(learner, sums, 0)
    first, second = sums[:2, :1] + sums[:2, 1:3]
    assert first == pytest.approx(second, abs=1e-5) and first[0] - first[1] > 0.3
