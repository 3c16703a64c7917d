import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import evaluate, load_demonstrations, record
from tilecode_rl.envs.play import play
from tilecode_rl.storage import Saved, write_model

POLICIES = {
    "CartPole-v1": lambda state: int(state[2] > 0),
    "Pendulum-v1": lambda state: np.float32([np.tanh(state[2])]),
    "Blackjack-v1": lambda state: int(state[0] < 17),
    "FrozenLake-v1": lambda state: state % 3,
}


@pytest.mark.parametrize("name", ["demos.csv", "demos.TSV", "demos.npz"])
@pytest.mark.parametrize("env", POLICIES)
def test_a_recording_reads_back_exactly(tmp_path, env, name):
    returns = record(POLICIES[env], env, tmp_path / name, n_episodes=3, seed=5)
    steps = []
    play(POLICIES[env], env, n_episodes=3, seed=5, on_step=steps.append)
    demos = load_demonstrations(tmp_path / name)
    np.testing.assert_array_equal(demos.observations, [np.ravel(s.observation) for s in steps])
    np.testing.assert_array_equal(demos.actions, np.ravel([s.action for s in steps]))
    np.testing.assert_array_equal(demos.episode_starts.cumsum() - 1, [s.episode for s in steps])
    assert demos.rewards.tolist() == [s.reward for s in steps]
    assert demos.terminated.tolist() == [s.terminated for s in steps]
    assert demos.truncated.tolist() == [s.truncated for s in steps]
    np.testing.assert_allclose(returns, evaluate(POLICIES[env], env, n_episodes=3, seed=5))


class Shared(gym.Env):
    """Scales the action in place, and hands out one array as every observation."""

    observation_space = action_space = gym.spaces.Box(-9, 9, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.count, self.out = 0, np.zeros(1)
        return self.out, {}

    def step(self, action):
        action *= 0.1
        self.count += 1
        self.out[0] = self.count
        return self.out, 0.0, self.count == 3, False, {}


@pytest.mark.parametrize("name", ["demos.csv", "demos.npz"])
def test_arrays_that_are_written_into_are_recorded_as_they_were(tmp_path, name):
    def policy(observation):
        observation -= 5
        return np.ones(1)

    record(policy, Shared(), tmp_path / name, n_episodes=1)
    demos = load_demonstrations(tmp_path / name)
    assert demos.actions.tolist() == [1, 1, 1]
    assert demos.observations.tolist() == [[0], [1], [2]]
    assert demos.next_observations.tolist() == [[1], [2], [3]]


def test_an_unknown_file_type_is_refused_before_any_play(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv or \.npz"):
        record(pytest.fail, "CartPole-v1", tmp_path / "demos.json")


def test_a_recording_replaces_a_recording_but_a_model_only_if_asked(tmp_path):
    path, policy = tmp_path / "pole.npz", POLICIES["CartPole-v1"]
    write_model(path, Saved("Sarsa", {}, {}))
    with pytest.raises(ValueError, match="holds a saved Sarsa"):
        record(pytest.fail, "CartPole-v1", path)
    record(policy, "CartPole-v1", path, n_episodes=1, overwrite=True)
    record(policy, "CartPole-v1", path, n_episodes=2)
    assert load_demonstrations(path).n_episodes == 2


def test_a_failed_recording_leaves_the_old_file(tmp_path):
    (tmp_path / "demos.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        record(lambda state: 1 // 0, gym.make("CartPole-v1"), tmp_path / "demos.csv")
    assert (tmp_path / "demos.csv").read_text() == "old"


@pytest.mark.parametrize("name", ["demos.csv", "demos.npz"])
def test_a_dicts_keys_are_recorded_whatever_words_they_are(tmp_path, name):
    one, two = (gym.spaces.Box(-9, 9, (width,), np.float64) for width in (1, 2))
    env = gym.wrappers.TransformObservation(
        Shared(),
        lambda x: {"goal": np.r_[x + 1, x + 2], "next_step": -x, "reward": x / 2},
        gym.spaces.Dict(goal=two, next_step=one, reward=one),
    )
    record(lambda state: np.ones(1), env, tmp_path / name, n_episodes=1)
    demos = load_demonstrations(tmp_path / name)
    assert demos.observation_names == ("obs.goal[0]", "obs.goal[1]", "obs.next_step", "obs.reward")
    assert demos.next_observations[-1].tolist() == [4, 5, -3, 1.5]
    assert demos.rewards.tolist() == [0, 0, 0]
