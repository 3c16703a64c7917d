import copy
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tilecode_rl
from tilecode_rl import ActorCritic, DivergenceError, TileCoder, evaluate

CODER = TileCoder([0, 0], [1, 1], n_tilings=4, n_tiles=3)
FREE = spaces.Box(-np.inf, np.inf, (2,), np.float64)
SAVED = Path(__file__).parent.parent / "data" / "format_2"


class Task(gym.Env):
    """Random states, and a reward that is any function of the state and the action."""

    def __init__(self, action_space, reward=lambda *_: 0.0, length=1, mask=None):
        self.observation_space = spaces.Box(0.0, 1.0, (2,), np.float64)
        self.action_space, self.reward, self.length, self.mask = action_space, reward, length, mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._next()

    def step(self, action):
        assert action in self.action_space
        assert self.mask is None or self.mask(self.state)[action]
        reward, self.steps = self.reward(self.state, action), self.steps + 1
        state, info = self._next()
        return state, reward, self.steps == self.length, False, info

    def _next(self):
        self.state = self.np_random.random(2)
        return self.state, {"action_mask": self.mask(self.state)} if self.mask else {}


class Reference:
    """The rule, on dense features, with the policy's gradient written out."""

    def __init__(self, width, is_gaussian, **options):
        self.weights = np.zeros((CODER.n_features, width + 2))
        self.is_gaussian, self.options, self.sizes = is_gaussian, options, []

    def outputs(self, obs):
        return CODER.encode(obs).astype(float) @ self.weights

    def value(self, outputs):
        return outputs[-2] * abs(outputs[-2])

    def sweep(self, rollout, last_value, steps):
        gamma, lam = self.options["gamma"], self.options["lam"]
        slowing = (1 + steps / self.options["decay_steps"]) ** -0.25
        then = [self.value(outputs) for _, outputs, _, _ in rollout] + [last_value]
        errors = [r + gamma * then[t + 1] - then[t] for t, (*_, r) in enumerate(rollout)]
        goal = following = last_value
        for t in reversed(range(len(rollout))):
            obs, acted_on, action, reward = rollout[t]
            now = self.outputs(obs)
            goal = reward + gamma * (lam * goal + (1 - lam) * following)
            following = self.value(now) + self.options["alpha"] * slowing * (goal - self.value(now))
            advantage = sum((gamma * lam) ** k * error for k, error in enumerate(errors[t:]))
            size = 0.95 * now[-1] ** 2 + 0.05 * abs(advantage)
            self.sizes.append(abs(advantage) / size**0.5)
            advantage = np.clip(advantage / size**0.5 / np.mean(self.sizes), -5, 5)
            if self.is_gaussian:
                near = [rollout[k][1] for k in (t - 1, t + 1) if 0 <= k < len(rollout)]
                pull = sum(np.clip(other - acted_on, -0.03, 0.03)[:-2] for other in near)
                gradient = advantage * (action - acted_on[:-2]) + self.options["smoothness"] * pull
            else:
                chances = np.exp(acted_on[:-2]) / np.exp(acted_on[:-2]).sum()
                gradient = advantage * (np.eye(len(chances))[action] - chances) - 0.005 * now[:-2]
            actor = now[:-2] + self.options["actor_alpha"] * slowing**2 * gradient
            wanted = [*actor, np.sign(following) * abs(following) ** 0.5, size**0.5]
            self.weights[CODER.indices(obs)] += (wanted - now) / CODER.n_active


@pytest.mark.parametrize("space", [FREE, spaces.Discrete(3)], ids=["gaussian", "softmax"])
def test_the_rule_matches_a_slow_reference(space):
    options = {"alpha": 0.4, "actor_alpha": 0.1, "gamma": 0.9, "lam": 0.7, "smoothness": 2.0}
    agent = ActorCritic(Task(space), coder=CODER, seed=0, decay_steps=100, **options)
    reference = Reference(agent.weights.shape[1] - 2, space is FREE, decay_steps=100, **options)
    rng = np.random.default_rng(0)
    for length, terminates in [(5, True), (150, False), (64, True), (1, False), (30, True)]:
        obs, rollout = rng.random(2), []
        action, outputs = agent.start(obs), reference.outputs(obs)
        for t in range(1, length + 1):
            rollout.append((obs, outputs, action, reward := rng.normal() + obs[0]))
            obs, over = rng.random(2), t == length
            action = agent.step(obs, reward, over and terminates, over and not terminates)
            outputs = reference.outputs(obs)
            if over or len(rollout) == 64:
                last = 0.0 if over and terminates else reference.value(outputs)
                reference.sweep(rollout, last, agent.num_timesteps - 1)
                rollout = []
        np.testing.assert_allclose(agent.weights, reference.weights, rtol=1e-7, atol=1e-9)
    assert np.abs(agent.weights).max(axis=0).min() > 0.01


@pytest.mark.parametrize("mask", [None, [1, 0, 1, 1], "gaussian"])
def test_the_actor_moves_along_the_finite_difference_gradient_of_ln_pi(mask):
    is_gaussian, sigma, obs = mask == "gaussian", 0.5, np.array([0.3, 0.6])
    space, mask = (FREE, None) if is_gaussian else (spaces.Discrete(4), mask)
    options = {"sigma": sigma, "actor_alpha": 1.0, "action_masks": mask is not None}
    agent = ActorCritic(Task(space), coder=CODER, seed=1, **options)
    actor = agent.weights[:, :-2]
    actor[:] = np.random.default_rng(0).normal(0, 0.3, actor.shape)
    action = agent.start(obs, action_masks=mask)

    def ln_pi():
        why = agent.explain(obs, action_masks=mask)
        if is_gaussian:
            return -((action - why.means) ** 2).sum() / (2 * sigma**2)
        return math.log(why.probabilities[action])

    gradient = np.zeros(actor.shape)
    for tile in CODER.indices(obs):
        for column in range(actor.shape[1]):
            actor[tile, column] += 1e-6
            above = ln_pi()
            actor[tile, column] -= 2e-6
            gradient[tile, column] = (above - ln_pi()) / 2e-6
            actor[tile, column] += 1e-6
    # A first advantage is 1 or -1, once divided by its usual size. What is the same for both
    # is not the gradient's doing.
    twin = copy.deepcopy(agent)
    agent.step(obs, 3.0, True, False)
    twin.step(obs, -3.0, True, False)
    moved = (agent.weights - twin.weights)[:, :-2] / 2 * CODER.n_active
    np.testing.assert_allclose(moved, gradient * (sigma**2 if is_gaussian else 1), atol=1e-7)
    assert np.abs(moved).max() > 0.05


def test_actions_are_drawn_with_the_policys_chances_and_deviation():
    obs = np.array([0.3, 0.6])
    agent = ActorCritic(Task(spaces.Discrete(3)), coder=CODER, seed=0)
    agent.weights[:, :3] = np.log([0.2, 0.7, 0.1]) / CODER.n_active
    drawn = [agent.start(obs) for _ in range(4000)]
    for actions in (drawn, agent.predict(np.tile(obs, (4000, 1)), deterministic=False)[0]):
        np.testing.assert_allclose(np.bincount(actions) / 4000, [0.2, 0.7, 0.1], atol=0.025)
    agent = ActorCritic(Task(spaces.Box(0, 200, (1,))), coder=CODER, sigma=0.1, seed=0)
    drawn = [agent.start(obs) for _ in range(4000)]
    for actions in (drawn, agent.predict(np.tile(obs, (4000, 1)), deterministic=False)[0]):
        assert (np.mean(actions), np.std(actions)) == pytest.approx((100, 10), abs=0.7)


def test_it_prefers_the_higher_mean_though_the_reward_is_rare():
    rng = np.random.default_rng(0)
    env = Task(spaces.Discrete(2), lambda _, action: 10.0 * (rng.random() < 0.2) if action else 1.0)
    agent = ActorCritic(env, n_tilings=1, n_tiles=1, alpha=0.01, actor_alpha=0.05, seed=0)
    agent.learn(6000)
    assert agent.predict([0.5, 0.5])[0] == 1
    assert agent.value([0.5, 0.5]) == pytest.approx(2.0, abs=0.6)


def test_a_wide_box_learns_each_dimension_in_its_own_units():
    low = np.array([[0, -1e-3, 5], [-500, 7, 1]], np.float32)
    high = np.array([[12, 1e-3, 6], [100, 7, 3]], np.float32)

    def miss(obs, action):
        return ((action - low - obs[0] * (high - low)) / np.maximum(high - low, 1e-9)) ** 2

    env = Task(spaces.Box(low, high), lambda *step: -miss(*step).sum())
    agent = ActorCritic(env, n_tilings=8, sigma=0.4, seed=0).learn(9000)
    points = np.random.default_rng(0).random((50, 2))
    actions = agent.predict(points)[0]
    assert actions.shape == (50, 2, 3) and all(action in env.action_space for action in actions)
    assert np.mean(list(map(miss, points, actions)), axis=0).max() < 0.02  # The middle gets 0.083.
    table, why = agent.model, agent.explain(points[0])
    np.testing.assert_allclose(table.outputs(points), actions.reshape(50, 6), rtol=1e-6)
    np.testing.assert_allclose(why.contributions.sum(axis=0), why.means)
    np.testing.assert_allclose(why.means.clip(low.ravel(), high.ravel()), actions[0].ravel(), 1e-6)


def test_a_mean_that_is_paid_to_pass_its_bound_stays_near_it():
    agent = ActorCritic(Task(spaces.Box(-1, 1, (1,)), lambda _, a: a[0]), coder=CODER, seed=0)
    assert 1.0 < agent.learn(5000).explain([0.5, 0.5]).means[0] < 2.0


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Discrete(3, start=-1), 1),
        (spaces.MultiDiscrete([2, 3]), [1, 2]),
        (spaces.MultiBinary(3), [1, 1, 1]),
        (spaces.Box(0, 4, (1,), np.int64), [4]),
    ],
    ids=str,
)
def test_whole_number_actions_get_the_softmax(space, best):
    agent = ActorCritic(Task(space, lambda _, action: np.sum(action)), seed=0).learn(900)
    assert agent.predict([0.5, 0.5])[0].tolist() == best
    assert agent.model.outputs(np.array([0.5, 0.5])).tolist() == np.ravel(best).tolist()


def test_masked_actions_are_never_taken():
    def mask(obs):
        return np.array([obs[0] < 0.5, True, obs[0] >= 0.5, False])

    env = Task(spaces.Discrete(4), lambda _, action: float(action != 1), 5, mask)
    agent = ActorCritic(env, action_masks=True, seed=0).learn(3000)
    assert evaluate(agent, env, n_episodes=10).mean() == 5
    points = np.full((200, 2), 0.9)
    assert set(agent.predict(points, deterministic=False, action_masks=[0, 1, 0, 1])[0]) <= {1, 3}
    with pytest.raises(ValueError, match="Box of actions has no mask"):
        ActorCritic(Task(FREE), action_masks=True)


def test_units_do_not_matter():
    """Powers of four leave every rounding as it was, so the runs agree to the last bit."""

    def actions(seen, done, paid):
        env = gym.make("MountainCarContinuous-v0")
        space = spaces.Box(-np.inf, np.inf, (2,))
        env = gym.wrappers.TransformObservation(env, lambda x: x * np.float32(seen), space)
        env = gym.wrappers.TransformAction(env, lambda a: a / done, spaces.Box(-done, done, (1,)))
        env = gym.wrappers.TransformReward(env, lambda reward: reward * paid)
        agent = ActorCritic(env, seed=0).learn(4500)
        points = np.random.default_rng(0).uniform([-0.7, -0.02], [-0.3, 0.02], (20, 2))
        return agent.predict(points * seen)[0] / done

    plain = actions([1, 1], 1, 1)
    np.testing.assert_array_equal(plain, actions([4**6, 4**-5], 4**4, 4.0**-12))
    assert plain.std() > 0


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_loops_splits_and_saves_all_give_the_same_agent(env, tmp_path):
    whole = ActorCritic(env, seed=3).learn(4300)
    assert (whole.backend, whole.num_timesteps) == ("compiled", 4300)
    split = ActorCritic(env, seed=3)
    for steps in (1, 700, 299, 1, 2999, 77, 223):  # Before, at and after the fits.
        split.learn(steps).save(tmp_path / "agent.npz")
        split = tilecode_rl.load(tmp_path / "agent.npz")
    stepped = ActorCritic(env, seed=3, backend="gymnasium").learn(1000).learn(3300)
    for other in (split, stepped):
        assert other.coder == whole.coder
        np.testing.assert_array_equal(other.weights, whole.weights)
        np.testing.assert_array_equal(other.episode_returns, whole.episode_returns)


def test_new_tiles_keep_the_policy_and_the_values():
    agent = ActorCritic("Pendulum-v1", seed=0).learn(64_000)
    angles, speeds = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 300))
    points = np.column_stack([np.cos(angles), np.sin(angles), speeds])
    coder, before = agent.coder, (agent.predict(points)[0].ravel(), agent.value(points))
    agent.learn(1)
    assert agent.coder != coder
    for old, new in zip(
        before, (agent.predict(points)[0].ravel(), agent.value(points)), strict=True
    ):
        assert np.corrcoef(old, new)[0, 1] > 0.8


def test_tiling_options_fix_the_tiles_but_a_count_of_tilings_does_not():
    fixed = ActorCritic("Pendulum-v1", n_tiles=5, seed=0)
    assert fixed.coder is fixed.learn(1100).coder
    assert ActorCritic("Pendulum-v1", n_tilings=8, seed=0).learn(1100).coder.n_active == 8


@pytest.mark.parametrize(
    ("env", "steps", "least"),
    [
        ("Pendulum-v1", 300_000, -200),
        ("CartPole-v1", 100_000, 450),
        ("CliffWalking-v1", 20_000, -20),
    ],
)
def test_it_learns_with_no_options(env, steps, least):
    assert evaluate(ActorCritic(env, seed=0).learn(steps), env, n_episodes=20).mean() > least


def test_dict_and_matrix_observations_are_fitted():
    for space, show in [
        (spaces.Box(0, 1, (2, 1), np.float64), lambda x: x[:, None]),
        (
            spaces.Dict(mode=spaces.Discrete(2), x=spaces.Box(0, 1, (1,), np.float64)),
            lambda x: {"mode": int(x[0] > 0.5), "x": x[1:]},
        ),
    ]:
        task = Task(spaces.Discrete(2), lambda obs, action: float(action == (obs[0] > 0.5)))
        env = gym.wrappers.TransformObservation(task, show, space)
        assert evaluate(ActorCritic(env, seed=0).learn(3000), env, n_episodes=40).mean() > 0.85


def test_a_critic_that_diverges_says_so():
    with pytest.raises(DivergenceError, match="Lower alpha"):
        ActorCritic("Pendulum-v1", alpha=50.0, seed=0).learn(5000)


def test_tensorboard_shows_the_noise_and_the_step_sizes(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    ActorCritic("Pendulum-v1", decay_steps=1500, seed=0, tensorboard_log=tmp_path).learn(1500)
    log = events.EventAccumulator(str(next(tmp_path.iterdir()))).Reload()
    assert log.Scalars("train/std")[-1].value == pytest.approx(1.2 * 0.55)
    assert log.Scalars("train/actor_learning_rate")[-1].value == pytest.approx(0.05 / 2**0.5)


def test_a_saved_file_of_format_2_acts_and_learns_on():
    agent = tilecode_rl.load(SAVED / "ActorCritic.npz")
    assert agent.predict([1, 0, 0.1])[0] == pytest.approx([-0.9771499])
    assert agent.value([1, 0, 0.1]) == pytest.approx(-417.3901204997427)
    coder = agent.coder
    assert agent.learn(900).coder != coder and agent.coder.n_active == 4
