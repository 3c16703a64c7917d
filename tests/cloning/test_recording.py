import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import evaluate, load_demonstrations, record
from tilecode_rl.evaluation import rollout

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
    steps = list(rollout(POLICIES[env], env, n_episodes=3, seed=5))
    demos = load_demonstrations(tmp_path / name)
    np.testing.assert_array_equal(demos.observations, [np.ravel(s.observation) for s in steps])
    np.testing.assert_array_equal(demos.actions, np.ravel([s.action for s in steps]))
    np.testing.assert_array_equal(demos.episode_starts.cumsum() - 1, [s.episode for s in steps])
    np.testing.assert_allclose(returns, evaluate(POLICIES[env], env, n_episodes=3, seed=5))


def test_an_unknown_file_type_is_refused_before_any_play(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv or \.npz"):
        record(pytest.fail, "CartPole-v1", tmp_path / "demos.json")


def test_a_failed_recording_leaves_the_old_file(tmp_path):
    (tmp_path / "demos.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        record(lambda state: 1 // 0, gym.make("CartPole-v1"), tmp_path / "demos.csv")
    assert (tmp_path / "demos.csv").read_text() == "old"
