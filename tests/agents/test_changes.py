"""What users do to an agent, or to its environment, while it learns."""

import inspect
import threading
import warnings

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import Sarsa, Schedule, TDPrediction, evaluate, load

CAR = "MountainCar-v0"


class Corridor(gym.Env):
    """Ten steps long. It draws no random number, and does not call `super().reset`."""

    observation_space, action_space = gym.spaces.Box(0, 10), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = np.zeros(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.place += 1
        return self.place, 1.0, self.place[0] >= 10, False, {}


def test_set_env_in_a_callback_takes_effect_at_once(drift):
    old, new = drift(), drift()
    Sarsa(old).learn(
        500, callback=lambda a: a.num_timesteps > 100 or a.set_env(new), callback_steps=100
    )
    assert (len(old.log), len(new.log)) == (100, 400)


def test_changing_a_stock_environment_in_a_callback_takes_effect_at_once():
    agent = Sarsa(env := gym.make(CAR), seed=0)
    change = lambda _: setattr(env.unwrapped, "goal_position", -2.0)  # noqa: E731
    assert agent.learn(1050, callback=change).episode_lengths[5:].sum() > 0
    assert agent.backend == "gymnasium"


def test_scoring_on_the_training_environment_begins_a_new_episode():
    agent = Sarsa(env := Corridor())
    agent.learn(300, callback=lambda a: evaluate(a, env, n_episodes=1).all(), callback_steps=23)
    assert set(agent.episode_lengths) == {10}


def test_a_callback_that_leaves_the_environment_alone_loses_no_step():
    agent = Sarsa(Corridor()).learn(300, callback=lambda _: None, callback_steps=23)
    assert agent.episode_lengths.tolist() == [10] * 30


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_alpha_and_epsilon_can_change_mid_run(backend, tmp_path):
    agent = Sarsa(CAR, preset=None, seed=0, backend=backend).learn(300)
    before = agent.weights.copy()
    agent.alpha, agent.epsilon = 0, Schedule(1, 0, 50)
    agent.save(tmp_path / "a.npz")
    for each in agent, load(tmp_path / "a.npz"):
        np.testing.assert_array_equal(each.learn(300).weights, before)
        assert (each.alpha, each.settings["epsilon"]["steps"]) == (0, 50)


def test_an_assignment_that_cannot_work_raises():
    agent = Sarsa(CAR)
    with pytest.raises(TypeError, match="set_options"):
        agent.settings["alpha"] = 0
    with pytest.raises(ValueError, match="gamma is fixed"):
        agent.gamma = 0.5
    with pytest.raises(ValueError, match="alpha"):
        agent.alpha = -1


def test_another_thread_may_save_but_not_learn(tmp_path):
    agent, begun, done = Sarsa(CAR, seed=0), threading.Event(), threading.Event()
    options = {"callback": lambda _: begun.set() or not done.is_set(), "callback_steps": 5000}
    (thread := threading.Thread(target=agent.learn, args=(10**12,), kwargs=options)).start()
    try:
        assert begun.wait(120)
        with pytest.raises(ValueError, match="another thread"):
            agent.learn(1)
        for _ in range(5):
            agent.save(tmp_path / "a.npz")
            saved = load(tmp_path / "a.npz")
    finally:
        done.set()
        thread.join()
    twin = Sarsa(CAR, seed=0).learn(saved.num_timesteps + 100)
    np.testing.assert_array_equal(saved.learn(100).episode_returns, twin.episode_returns)


def test_an_action_that_the_environment_edits_is_not_the_agents_own(drift):
    env, seen = Corridor(), set()
    env.action_space, step = gym.spaces.Box(-1, 1), env.step
    env.step = lambda action: (seen.add(action[0]), action.fill(9), step(action))[2]
    Sarsa(env, actions=2, epsilon=1).learn(50)
    assert seen == {-1, 1}


def test_a_reset_that_seeds_numpys_global_stream_trains():
    env = Corridor()
    env.reset = lambda seed=None, options=None: np.random.seed(seed) or Corridor.reset(env)  # noqa: NPY002
    assert Sarsa(env, seed=0).learn(30).episode_lengths.tolist() == [10] * 3


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("reset", lambda: np.zeros(1), "reset must take seed"),
        ("reset", lambda seed=None, options=None: np.zeros(1), "reset must return two"),
        ("step", lambda action: (np.zeros(1), 0.0, False, {}), "step must return five"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 5)])
def test_an_old_style_environment_is_told_the_cure(method, function, message, wrap):
    setattr(env := Corridor(), method, function)
    with pytest.raises(ValueError, match=message):
        Sarsa(wrap(env)).learn(5)


@pytest.mark.parametrize("kind", [Sarsa, TDPrediction])
def test_tiles_that_miss_the_data_are_named(kind):
    env = Corridor()
    env.observation_space = gym.spaces.Box(0, 2**31 - 1)
    with pytest.warns(UserWarning, match="dimension 0"):
        kind(env).learn(1000)
    with warnings.catch_warnings(action="error"):
        kind(env, high=10).learn(3000)


def test_an_endless_episode_is_named_and_can_be_cut():
    env = Corridor()
    env.step = lambda action: (env.place, 1.0, False, False, {})
    with pytest.warns(UserWarning, match="max_episode_steps"):
        Sarsa(env).learn(10_000)
    assert Sarsa(env, max_episode_steps=7).learn(21).episode_lengths.tolist() == [7] * 3


def test_an_action_that_wins_by_its_initial_value_is_named():
    env = Corridor()
    env.step = lambda action: (env.place, -1.0, True, False, {})
    agent = Sarsa(env, state_alpha=0).learn(2000)
    with warnings.catch_warnings(action="error"):
        agent.predict([0.0])
    agent.update([9.0], 0, -1.0, None, True, False)
    with pytest.warns(UserWarning, match="initial value"):
        agent.predict([9.0])


def test_clearing_a_log_or_a_count_in_a_callback_loses_no_step(drift):
    env = gym.wrappers.TimeLimit(drift(), 50)
    agent = Sarsa(env).learn(300, callback=lambda _: env.unwrapped.log.clear(), callback_steps=5)
    assert agent.episode_lengths.sum() + agent.episode_steps >= 300


def test_a_subclass_has_its_own_signature_and_its_parents_options():
    class Timed(Sarsa):
        def __init__(self, env, lam=None):
            super().__init__(env, lam=lam, preset=None)
            self.start = 12.5

    assert list(inspect.signature(Timed).parameters) == ["env", "lam"]
    assert Timed(CAR, 0.5).learn(5).lam == 0.5
    with pytest.raises(ValueError, match="n_tilings is fixed"):
        Sarsa(CAR).n_tilings = 2


def test_a_translated_run_resumes_exactly_though_its_state_is_infinite(tmp_path):
    class Record(Corridor):
        best = -np.inf

        def step(self, action):
            if self.place[0] > 99:
                self.best = max(self.best, float(self.place[0]))
            observation, reward, *rest = super().step(action)
            return observation, reward + action + (self.best > 0), *rest

    agent = Sarsa(Record(), backend="compiled", seed=0).learn(25)
    agent.save(tmp_path / "a.npz")
    resumed = load(tmp_path / "a.npz", Record()).learn(20)
    np.testing.assert_array_equal(resumed.weights, agent.learn(20).weights)


def test_a_predictor_starts_a_recurrent_policy_afresh_and_spares_its_arrays():
    class Counting:
        def predict(self, obs, state=None, episode_start=None, deterministic=True):
            states.append(state)
            return action, (state or 0) + 1

    env, states, action = Corridor(), [], np.ones(1, np.float32)
    env.action_space, step = gym.spaces.Box(-1, 1), env.step
    env.step = lambda given: (given.fill(0), step(given))[1]
    TDPrediction(env, Counting()).learn(20)
    assert (states, action[0]) == ([None, *range(1, 10)] * 2, 1)


@pytest.mark.parametrize("first", [None, lambda _: 0])
def test_set_policy_in_a_callback_takes_effect_at_once(drift, first):
    agent = TDPrediction(env := drift(), first, seed=0)
    agent.learn(200, callback=lambda a: a.set_policy(lambda _: 2), callback_steps=100)
    actions = [step[1] for step in env.log]
    assert set(actions[100:]) == {2} != set(actions[:100])


def test_set_target_policy_in_a_callback_takes_effect_at_once(drift):
    asked = []
    agent = TDPrediction(drift(), target_policy=lambda _: 0, seed=0)
    change = lambda a: a.set_target_policy(lambda obs: asked.append(obs) or 1)  # noqa: E731
    agent.learn(150, callback=change, callback_steps=100)
    assert len(asked) == 50


def test_a_log_opened_in_a_callback_gets_the_rest_of_the_curve(tmp_path):
    def begin_logging(agent):
        if agent.num_timesteps == 1000:
            agent.log_to(tmp_path)

    Sarsa(CAR, seed=0).learn(5000, callback=begin_logging)
    assert b"time/fps" in next(tmp_path.glob("*tfevents*")).read_bytes()


class Legacy(Corridor):
    """Its generator refuses a seed of more than 32 bits."""

    def reset(self, *, seed=None, options=None):
        self.seeds = [*getattr(self, "seeds", ()), seed]
        np.random.RandomState(seed)
        return super().reset(seed=seed)


def test_a_users_environment_gets_one_short_seed_and_no_second_try():
    Sarsa(env := Legacy(), seed=0).learn(30)
    assert 0 <= env.seeds[0] < 2**31 and env.seeds[1:] == [None, None]


def test_what_a_translated_wrapper_learns_reaches_the_users_own():
    env, counts = gym.wrappers.NormalizeObservation(Corridor()), []
    agent = Sarsa(env, backend="compiled", low=-3, high=3, seed=0)
    agent.learn(1995, callback=lambda _: counts.append(env.obs_rms.count), callback_steps=995)
    assert counts == pytest.approx([995 + 100, 1990 + 199], abs=0.01)
    assert env.obs_rms.mean == pytest.approx([5.0], abs=0.05)
    assert agent.episode_lengths.tolist() == [10] * 199
