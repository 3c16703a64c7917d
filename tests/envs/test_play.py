import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import Sarsa, evaluate
from tilecode_rl.envs import play as playing
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import CUT, TERMINATED, TRUNCATED
from tilecode_rl.envs.play import play
from tilecode_rl.envs.policies import RandomPolicy


def lean(observation):
    return int(observation[2] > 0)


def test_returns_are_those_of_a_plain_loop_seeded_once():
    env, expected = gym.make("CartPole-v1"), []
    for episode in range(5):
        (observation, _), total, over = env.reset(seed=None if episode else 3), 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(lean(observation))
            total, over = total + reward, terminated or truncated
        expected.append(total)
    assert len(set(expected)) > 1
    assert evaluate(lean, "CartPole-v1", n_episodes=5, seed=3).tolist() == expected


def test_a_given_environment_is_really_stepped_and_left_open():
    env = gym.wrappers.TransformReward(gym.make("MountainCar-v0"), lambda reward: 2 * reward)
    env.close = pytest.fail
    assert evaluate(lambda _: 1, env, n_episodes=2).tolist() == [-400, -400]


def test_a_zero_dimensional_action_works_in_a_tabular_environment():
    class Policy:
        def predict(self, observation, deterministic):
            return np.array(0), None

    assert evaluate(Policy(), "CliffWalking-v1", n_episodes=1, max_steps=9).tolist() == [-9]


def test_an_endless_episode_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr(playing, "MAX_EPISODE_STEPS", 50)
    with pytest.raises(ValueError, match="time limit"):
        evaluate(lambda _: 0, "CliffWalking-v1")


def test_an_environment_that_reuses_its_array_does_not_change_a_reported_observation():
    kept = np.zeros(4, np.float32)

    def reuse(observation):
        kept[:] = observation
        return kept

    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), reuse, None)
    plain, reused = (
        play(lean, e, n_episodes=1, keep_steps=True).steps.observations.tolist()
        for e in ("CartPole-v1", env)
    )
    assert reused == plain


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (lean, {"n_episodes": 0}, "n_episodes"),
        (lean, {"seed": -1}, "seed"),
        ("agent.npz", {}, "not a policy"),
    ],
)
def test_bad_arguments_are_refused(policy, options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(policy, "CartPole-v1", **options)


def test_a_policy_for_another_task_is_refused():
    with pytest.raises(ValueError, match="made for"):
        evaluate(Sarsa("MountainCar-v0"), "MountainCarContinuous-v0")


def test_a_policy_for_another_number_of_states_is_refused():
    with pytest.raises(ValueError, match=r"Discrete\(16\).*Discrete\(64\)"):
        evaluate(Sarsa("FrozenLake-v1"), "FrozenLake8x8-v1")


def test_a_reward_may_be_an_array_of_one_number():
    env = gym.wrappers.TransformReward(gym.make("MountainCar-v0"), np.atleast_1d)
    assert evaluate(lambda _: 1, env, n_episodes=1).tolist() == [-200]


def test_neither_side_can_edit_what_is_reported():
    class Scaling(gym.Wrapper):
        def step(self, action):
            action *= 0.1
            return self.env.step(action)

    push = np.ones(1, np.float32)

    def policy(observation):
        observation[:] = 9
        return push

    env = Scaling(gym.make("MountainCarContinuous-v0"))
    steps = []
    play(policy, env, n_episodes=1, max_steps=3, on_step=steps.append)
    assert [step.action.item() for step in steps] == [1, 1, 1]
    assert all(step.observation[0] < 0 for step in steps)


class Cue(gym.Env):
    """Shows a bit once, and pays for repeating it twice. Only odd actions are allowed."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        np.random.seed(seed)  # noqa: NPY002
        self.bit, self.age = (options or {}).pop("bit", int(self.np_random.integers(2))), 0
        return self.bit, {}

    def step(self, action):
        self.age += 1
        return 2, float(action == self.bit), self.age == 2, False, {}

    def action_masks(self):
        return np.array([False, True, False, True])


def test_a_recurrent_policy_gets_its_state_back_and_is_told_of_each_start():
    starts = []

    class Remembering:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            starts.append(episode_start.tolist())
            bit = observation if state is None else state
            return bit, bit

    assert evaluate(Remembering(), Cue(), n_episodes=20).tolist() == [2] * 20
    assert starts == [[True], [False]] * 20


def test_options_reach_every_reset_whatever_the_last_did_to_them():
    assert evaluate(lambda _: 1, Cue(), n_episodes=20, options={"bit": 1}).tolist() == [2] * 20


def test_a_seed_of_64_bits_suits_numpys_global_generator():
    assert len(evaluate(lambda _: 1, Cue(), n_episodes=2, seed=2**63)) == 2


def test_masks_go_only_to_a_policy_that_uses_them():
    class Masked:
        def predict(self, observation, deterministic, action_masks=None):
            return 0 if action_masks is None else np.flatnonzero(action_masks)[0], None

    def actions(policy, env):
        return set(play(policy, env, n_episodes=3, keep_steps=True).steps.actions.flat)

    policy, taxi = Masked(), next(name for name in gym.registry if name.startswith("Taxi"))
    assert actions(policy, Cue()) == {1}
    assert actions(policy, taxi) == {0, 1}  # South, until the wall masks it.
    assert actions(policy, "FrozenLake-v1") == {0}
    assert actions(lambda _, action_masks: action_masks.argmax(), Cue()) == {1}
    policy.uses_action_masks = False
    assert actions(policy, Cue()) == {0}


@pytest.mark.parametrize(
    ("method", "replacement"),
    [
        ("reset", lambda self: (0, {})),
        ("reset", lambda self, seed=None, options=None: 0),
        ("step", lambda self, action: (0, 0.0, True, {})),
        ("step", lambda self, action: (np.array([0]), 0.0, True, False, {})),
    ],
)
def test_an_environment_of_the_old_kind_is_told_which_method_to_change(method, replacement):
    with pytest.raises(ValueError, match=f"environment's {method}"):
        evaluate(lambda _: 0, type("Old", (Cue,), {method: replacement})())


class Lasting(gym.Env):
    """Costs 1 a step, and ends after one of these lengths. It shows its noise."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, *lengths, truncates=False):
        self.lengths, self.truncates, self.seeds = lengths, truncates, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.left = self.np_random.choice(self.lengths)
        return self.np_random.random(1), {}

    def step(self, action):
        self.left -= 1 + action
        over = self.left <= 0
        flags = over and not self.truncates, over and self.truncates
        return self.np_random.random(1), -1.0, *flags, {}


@pytest.mark.parametrize(
    ("env", "length", "ending"),
    [
        (Lasting(30), 30, TERMINATED),
        (Lasting(30, truncates=True), 30, TRUNCATED),
        (Lasting(np.inf), 10, CUT),
        (gym.wrappers.TimeLimit(Lasting(np.inf), 200), 200, TRUNCATED),
    ],
)
def test_only_an_environment_with_no_ending_of_its_own_is_cut(monkeypatch, env, length, ending):
    monkeypatch.setattr(playing, "ENDLESS_STEPS", 10)
    monkeypatch.setattr(playing, "OWN_ENDING_STEPS", 100)
    played = play(lambda _: 0, env, n_episodes=3, keep_steps=True)
    assert played.lengths.tolist() == (-played.returns).tolist() == [length] * 3
    assert played.endings.tolist() == [ending] * 3
    seen, _, rewards, following = played.steps
    assert len(rewards) == 3 * length
    assert np.array_equal(seen[1:length], following[: length - 1])


def test_a_budget_does_not_bias_the_mean_toward_short_episodes():
    def mean(seed, **options):
        played = play(lambda _: 0, Lasting(1, 21), seed=seed, budget=Budget(steps=12), **options)
        return played.returns.mean() if len(played.returns) else np.nan

    assert np.mean([mean(seed) for seed in range(400)]) == pytest.approx(-11, abs=1.5)
    assert np.nanmean([mean(seed, min_episodes=0) for seed in range(20)]) == -1


def test_a_budget_is_charged_and_the_episode_that_it_stops_is_told_of():
    budget = Budget(steps=25)
    played = play(lambda _: 0, Lasting(10), budget=budget, keep_steps=True)
    assert (played.lengths.tolist(), played.unfinished) == ([10, 10], 5)
    assert budget.steps_spent == len(played.steps.rewards) == 25


def test_episodes_seeded_on_their_own_give_two_policies_the_same_noise():
    slow, quick = (
        play(lambda _, a=action: a, Lasting(4), n_episodes=5, seed_each=True, keep_steps=True)
        for action in (0, 1)
    )
    noise = quick.steps.observations.reshape(5, 2)
    assert np.array_equal(slow.steps.observations.reshape(5, 4)[:, :2], noise)
    assert len(np.unique(noise)) == 10


def test_a_policy_is_reset_once_as_each_episode_starts():
    calls = []

    def policy(_):
        calls.append("act")
        return 0

    policy.reset = lambda: calls.append("reset")
    evaluate(policy, Lasting(2), n_episodes=2)
    assert calls == ["reset", "act", "act"] * 2


def test_a_long_seed_is_shortened_before_any_reset_but_gymnasiums_own():
    evaluate(lambda _: 0, env := Lasting(1), n_episodes=1, seed=2**40 + 5)
    evaluate(lean, stock := gym.make("CartPole-v1"), n_episodes=1, seed=2**40 + 5)
    assert (env.seeds, stock.np_random_seed) == ([5], 2**40 + 5)


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (gym.spaces.Discrete(3, start=-1), [1, 0, 1], {(-1,), (1,)}),
        (gym.spaces.MultiDiscrete([2, 3], start=[5, 0]), [0, 1, 1, 0, 1], {(6, 0), (6, 2)}),
        (gym.spaces.MultiDiscrete([2, 3]), ([0, 1], [1, 0, 1]), {(1, 0), (1, 2)}),
        (gym.spaces.MultiBinary(2), [1, 1, 0, 1], {(0, 1), (1, 1)}),
    ],
)
def test_random_play_takes_every_allowed_action_and_no_other(space, mask, allowed):
    policy = RandomPolicy(space, 0, repeat=0.8)
    actions = [policy(None, mask) for _ in range(50)]
    assert all(action in space for action in actions)
    assert {tuple(np.ravel(action)) for action in actions} == allowed


def test_a_mask_in_the_observation_is_obeyed():
    space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(2))
    shown = {"action_mask": np.array([0, 1], np.int8)}
    env = gym.wrappers.TransformObservation(Lasting(40), lambda _: shown, space)
    assert play(RandomPolicy(env.action_space, 0), env, n_episodes=1).lengths.tolist() == [20]
