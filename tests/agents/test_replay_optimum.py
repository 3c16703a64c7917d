"""With no options, replay seeks the best expected return. Dynamic programming says what that is."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from scipy.sparse import csgraph

from tilecode_rl import ActorCritic, Demonstrations, ReplayQLearning, evaluate
from tilecode_rl._numba.jit import in_python
from tilecode_rl.agents.replay.guide import distance, fitted_guide

SEEDS = range(3)


class Table(gym.Env):
    """A random problem that starts in state 0 and lasts `length` steps. Tests edit its arrays."""

    def __init__(self, seed, n_states=8, n_actions=3, length=30, ending="truncated", clock=False):
        rng, shape = np.random.default_rng(seed), (n_states, n_actions)
        self.moves = rng.dirichlet(np.full(n_states, 0.15), shape)
        self.pay, self.risk, self.crash = rng.normal(size=shape), np.zeros(shape), 0.0
        self.last_pay, self.offset, self.scale, self.noise = np.zeros(n_states), 0.0, 1.0, 0.0
        self.length, self.ending, self.clock = length, ending, clock
        self.observation_space = MultiDiscrete([n_states, length + 1])
        self.action_space = Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.t, self.sums = 0, 0, self.moves.cumsum(axis=2)[..., :-1]
        return np.array([0, 0]), {}

    def step(self, action):
        at, (move, luck) = (self.state, action), self.np_random.random(2)
        reward = self.pay[at] + self.crash * (luck < self.risk[at])
        reward += self.noise * self.np_random.normal()
        self.state, self.t = self.sums[at].searchsorted(move), self.t + 1
        over = self.t == self.length
        reward = self.scale * (reward + over * self.last_pay[self.state]) + self.offset
        flags = (over and self.ending == name for name in ("terminated", "truncated"))
        return np.array([self.state, self.t * self.clock]), reward, *flags, {}

    def worth(self, choose):
        """The expected return, where `choose(q, t)` gives each state's value at step t."""
        values = self.last_pay
        for t in reversed(range(self.length)):
            values = choose(self.pay + self.risk * self.crash + self.moves @ values, t)
        return values[0]

    def worth_of(self, agent):
        states = np.arange(len(self.pay))

        def choose(q, t):
            return q[states, agent.predict(np.c_[states, states * 0 + t * self.clock])[0]]

        return self.worth(choose)

    def score(self, agent):
        """0 for random play, and 1 for the best."""
        random, best = self.worth(lambda q, _: q.mean(1)), self.worth(lambda q, _: q.max(1))
        return (self.worth_of(agent) - random) / (best - random)

    def learned(self, steps):
        return ReplayQLearning(self, seed=0, backend="gymnasium").learn(steps)

    def log(self, chances, steps):
        """Steps of a controller that has these chances (state, action)."""
        rng, rows, obs = np.random.default_rng(0), [], self.reset(seed=0)[0]
        for draw in rng.random(steps):
            action = chances[obs[0]].cumsum()[:-1].searchsorted(draw)
            after, reward, *ending, _ = self.step(action)
            rows.append((obs, action, reward, after, *ending))
            obs = self.reset()[0] if any(ending) else after
        seen, done, *outcomes = map(np.array, zip(*rows, strict=True))
        names = "rewards", "next_observations", "terminated", "truncated"
        return Demonstrations(seen * 1.0, done, **dict(zip(names, outcomes, strict=True)))


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
@pytest.mark.parametrize(
    ("seed", "offset", "scale"), [(0, 0, 1), (1, 1e5, 1), (2, -1e5, 1), (3, -30, 1e-6), (4, 5, 1e9)]
)
def test_offset_scale_and_the_flag_of_an_unseen_clock_do_not_matter(seed, offset, scale, ending):
    env = Table(seed, ending=ending)
    env.offset, env.scale = offset, scale
    assert env.score(env.learned(8000)) > 0.85


@pytest.mark.parametrize(("seed", "offset"), [(0, 1e5), (1, -1e5), (2, 6)])
def test_nor_do_they_to_an_actor_critic(seed, offset):
    env = Table(seed, ending="terminated")
    env.offset, agent = offset, ActorCritic(env, seed=0, backend="gymnasium")
    assert env.score(agent.learn(20_000)) > 0.85
    assert agent.value([0, 0]) / 100 == pytest.approx(offset, abs=2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("crash", [-2000, 2000])
def test_a_rare_reward_counts_by_its_expectation(seed, crash):
    env = Table(seed, n_states=4)
    env.risk[range(4), np.argmin(env.pay * crash, axis=1)], env.crash = 0.01, crash
    agent = env.learned(40_000)
    assert np.all((env.risk[range(4), agent.predict(np.c_[:4, [0] * 4])[0]] > 0) == (crash > 0))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_a_late_reward_counts_in_full(seed, ending):
    """The first action chooses for good between pay on each step, and a quarter more at the end."""
    env = Table(seed, n_states=3, n_actions=2, length=20 * (1 + seed), ending=ending, clock=True)
    env.moves[:] = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    env.pay[:], env.last_pay[2] = [[0], [1], [0]], 1.25 * env.length
    assert env.score(env.learned(20_000)) == pytest.approx(1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lone_outlier_is_not_chased(seed):
    env = Table(seed)
    log = env.log(np.full((8, 3), 1 / 3), 6000)
    log.rewards[np.argmin(log.rewards)] = 9999
    assert env.score(ReplayQLearning(env, seed=0).learn_from(log)) > 0.9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("straying", "noise"), [(0, 0), (0, 3), (0.03, 0), (0.1, 5), (1, 1)])
def test_a_log_is_never_made_clearly_worse(seed, straying, noise):
    env = Table(seed, n_states=20)
    env.offset, env.noise = 50.0 * (seed - 1), noise
    chances = np.eye(3)[env.pay.argmax(axis=1)] * (1 - straying) + straying / 3
    logged = env.worth(lambda q, _: (q * chances).sum(axis=1))
    learned = env.worth_of(ReplayQLearning(env, seed=0).learn_from(env.log(chances, 5000)))
    assert learned > logged + (10 if straying == 1 else -1)


class Game(gym.Env):
    """The observation is noise. An action earns `pay[action]`, give or take `noise[action]`."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, pay, noise):
        self.pay, self.noise = pay, noise
        self.action_space = MultiDiscrete(pay.shape, start=[4] * pay.ndim)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(size=3), {}

    def step(self, action):
        at, draws = tuple(action - 4), self.np_random.normal(size=4)
        return draws[:3], self.pay[at] + self.noise[at] * draws[3], False, False, {}

    def share_of_best(self, seed, steps):
        agent = ReplayQLearning(self, seed=seed, max_episode_steps=50, backend="gymnasium")
        actions = agent.learn(steps).predict(np.random.default_rng(0).normal(size=(500, 3)))[0]
        return np.mean(self.pay[tuple(actions.T - 4)] == self.pay.max())


@pytest.mark.parametrize("seed", SEEDS)
def test_choices_that_pay_only_together_are_found(seed):
    pay = np.random.default_rng(seed).random((3, 2, 3))
    pay[seed], pay[:, 0], pay[seed, 0, 1] = -5, -5, 2
    assert Game(pay, 0 * pay).share_of_best(seed, 8000) > 0.8


@pytest.mark.parametrize("seed", SEEDS)
def test_noise_is_not_taken_for_profit(seed):
    risky = np.arange(3) != seed
    assert Game(-0.1 * risky, 1.0 * risky).share_of_best(seed, 20_000) > 0.9


class Maze(gym.Env):
    """A random maze with a few loops. Each step costs 1, until the far corner."""

    action_space = Discrete(4)

    def __init__(self, size, seed):
        self.observation_space = Box(0, size - 1, (2,), np.float32)
        rng, self.free, path = np.random.default_rng(seed), np.zeros((size, size), bool), [(1, 1)]
        self.free[1, 1], self.goal = True, (size - 2, size - 2)
        while path:
            x, y = path[-1]
            ways = [(x + 2, y), (x - 2, y), (x, y + 2), (x, y - 2)]
            if ways := [w for w in ways if min(w) > 0 and max(w) < size and not self.free[w]]:
                path.append(way := ways[rng.integers(len(ways))])
                self.free[way] = self.free[(x + way[0]) // 2, (y + way[1]) // 2] = True
            else:
                path.pop()

    def reset(self, *, seed=None, options=None):
        self.at = 1, 1
        return np.float32(self.at), {}

    def step(self, action):
        (x, y), (dx, dy) = self.at, ((1, 0), (-1, 0), (0, 1), (0, -1))[action]
        self.at = (x + dx, y + dy) if self.free[x + dx, y + dy] else self.at
        return np.float32(self.at), -1.0, self.at == self.goal, False, {}

    def shortest(self):
        cells = np.argwhere(self.free)
        return csgraph.shortest_path(np.abs(cells[:, None] - cells).sum(2) == 1, indices=0)[-1]


def test_it_searches_a_maze_that_random_play_does_not_get_through():
    env = gym.wrappers.TimeLimit(maze := Maze(21, 0), 500)
    agent = ReplayQLearning(env, seed=0, backend="gymnasium").learn(30_000)
    assert evaluate(agent, env, n_episodes=1)[0] == -maze.shortest()


def test_the_way_that_was_found_is_not_given_up_for_unseen_dead_ends():
    env = gym.wrappers.TimeLimit(Maze(51, 3), 2000)
    agent = ReplayQLearning(env, seed=3, backend="gymnasium").learn(40_000)
    scored = gym.wrappers.TimeLimit(maze := Maze(51, 3), 2000)
    returns = [evaluate(agent.learn(40_000), scored, n_episodes=1)[0] for _ in range(3)]
    assert returns == [-maze.shortest()] * 3


def test_a_cost_of_effort_does_not_end_the_search_for_a_goal():
    task = "MountainCarContinuous-v0"  # With this seed, the random first steps miss the goal.
    agent = ReplayQLearning(task, seed=26).learn(12_000)
    assert agent.episode_lengths[0] == 999
    assert evaluate(agent, task, n_episodes=3).min() > 90


class Band(gym.Env):
    """A level that the action moves. It pays only near a set point, which each episode draws."""

    observation_space, action_space = Box(-np.inf, np.inf, (3,), np.float64), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.target = self.np_random.uniform(-3, 3, 2)
        return np.array([self.level, self.target, 7.0]), {}

    def step(self, action):
        self.level = np.clip(self.level + 0.1 * action[0], -4, 4)
        pay = float(abs(self.level - self.target) < 0.2)
        return np.array([self.level, self.target, 7.0]), pay, False, False, {}


def test_a_zone_that_pays_is_found_wherever_its_set_point_lies():
    env = gym.wrappers.TimeLimit(Band(), 100)
    agent = ReplayQLearning(env, seed=0, backend="gymnasium").learn(1100)
    assert agent._stats["charge"] > 0
    assert evaluate(agent.learn(7000), env, n_episodes=20).mean() > 65  # Full speed earns about 80.
    assert agent._stats["charge"] == 0  # Rewards are common now.


def test_a_guide_measures_only_what_sets_the_zone_apart():
    points = np.random.default_rng(0).uniform(-3, 3, (400, 3)).repeat(5, axis=0)
    points[:, 2] = 7
    rewards = 1.0 * (np.abs(points[:, 0] - points[:, 1] - 1) < 0.2)
    guide = fitted_guide(points, rewards)
    gaps = [in_python(distance)(guide, np.array([x, -2, 7])) for x in (-1, 0, 1, 2, 40)]
    assert gaps[0] < 0.1 and np.all(np.diff(gaps) > 0.1) and gaps[-1] == 1
    assert in_python(distance)(guide, np.array([3, 2, 7])) < 0.1
    anywhere = np.random.default_rng(1).permutation(rewards[::5]).repeat(5)
    assert fitted_guide(points, anywhere) is None
    assert fitted_guide(points[::5], rewards[::5]) is None  # No reward is followed by another.
    first_visit = rewards * (rewards.cumsum() <= 5)
    assert np.count_nonzero(fitted_guide(points, first_visit)[:, :3], axis=1).max() == 1
    rare_flag = 1.0 * (np.arange(2000) % 100 == 50)[:, None]
    assert fitted_guide(rare_flag, 1.0 * (np.arange(2000) % 100 < 10)) is None


def test_the_guide_ends_so_that_only_rewards_decide(monkeypatch):
    monkeypatch.setattr("tilecode_rl.agents.replay.survey._GUIDED_STEPS", 3000)
    env = gym.wrappers.TimeLimit(Band(), 100)
    agent = ReplayQLearning(env, seed=0, n_tilings=32, alpha=1e-9, backend="gymnasium")
    assert agent.learn(2000)._stats["charge"] > 0
    assert agent.learn(2000)._stats["charge"] == 0


def test_a_good_controllers_steps_do_not_spoil_what_is_learned():
    def swing_up(obs):
        if obs[0] > 0.85:
            return -10 * np.arctan2(obs[1], obs[0]) - 2 * obs[2]
        return (7.5 * (1 - obs[0]) - obs[2] ** 2 / 4) * np.sign(obs[2])

    agent, env = ReplayQLearning("Pendulum-v1", seed=0).learn(2160), gym.make("Pendulum-v1")
    for seed, noises in enumerate(np.random.default_rng(0).uniform(-0.3, 0.3, (14, 200, 1))):
        obs, _ = env.reset(seed=seed)
        for noise in noises:
            action = np.clip(np.clip(swing_up(obs), -2, 2) + noise, -2, 2)
            following, reward, *ending, _ = env.step(action)
            agent.update(obs, action, reward, following, *ending)
            obs = following
    assert evaluate(agent.learn(2000), env, n_episodes=10).mean() > -300
