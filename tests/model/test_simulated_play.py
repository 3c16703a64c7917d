"""Compiled play against the same model on the real environment."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import TileCoder
from tilecode_rl.envs.episodes import CUT, ENDLESS_STEPS, episode_seed
from tilecode_rl.envs.play import play
from tilecode_rl.envs.recognition import find_simulator
from tilecode_rl.envs.simulated_play import SimulatedPlay
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.memory import ACTION, OBSERVATION, Cell, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.table import Table


@pytest.fixture(scope="module")
def pendulum():
    env, rng = gym.make("Pendulum-v1", max_episode_steps=30), np.random.default_rng(0)
    coder = TileCoder([-4], [4], n_tilings=2, n_tiles=4)
    model = Model(
        env.observation_space,
        env.action_space,
        [Clipped(0, low=-2, high=2)],
        [Table(coder, rng.normal(size=(coder.n_features, 1)), sources=[2], kernel="hat")],
        [Memory.of([Cell(OBSERVATION, 2, 0.5), Cell(ACTION, 0, 0.1, 0.0)])],
        LinearTerm(rng.normal(size=(5, 1)), [0.0]),
    )
    return env, model, SimulatedPlay(model, find_simulator(env))


def test_each_of_many_weight_vectors_meets_the_same_episodes(pendulum):
    env, model, simulated = pendulum
    vectors = model.parameters * np.array([[1.0], [-0.5], [0.1]])
    seeds = [episode_seed(7, episode) for episode in range(4)]
    played = simulated.play(4, seeds, parameters=vectors, ranges=True)
    for row, vector in enumerate(vectors):
        policy = ModelPolicy(model.with_parameters(vector))
        real = play(policy, env, n_episodes=4, seed=7, seed_each=True, keep_steps=True)
        assert all(np.array_equal(a[row], b) for a, b in zip(played[:3], real[:3], strict=True))
        both = real.steps.observations, real.steps.next_observations
        seen = np.hstack([each.reshape(4, 30, 3) for each in both])
        assert np.array_equal(played.least[row], seen.min(axis=1))
        assert np.array_equal(played.greatest[row], seen.max(axis=1))


@pytest.mark.parametrize("kernel", ["hat", "step"])
def test_episodes_of_unequal_length_are_the_same_together_as_alone(kernel):
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    coder = TileCoder([-0.2, -1], [0.2, 1], n_tilings=2, n_tiles=3, groups=[[0], [1]])
    model = Model(
        env.observation_space,
        env.action_space,
        [Largest(0, [0, 1])],
        [Table(coder, np.zeros((coder.n_features, 2)), [2, 5], kernel)],
        [Memory.of([Cell(ACTION, 0, 0.3, 0.5)]), Mixing(rng.normal(size=(5, 1)), appended=True)],
        LinearTerm(np.zeros((6, 2)), np.zeros(2)),
    )
    vectors = 0.03 * rng.normal(size=(5, len(model.parameters)))
    vectors[:, [5, 7]] += 1.0  # Toward a law that holds the pole for a while.
    seeds = [episode_seed(7, episode) for episode in range(7)]
    played = SimulatedPlay(model, find_simulator(env)).play(7, seeds, parameters=vectors)
    assert model.takes_wide == (kernel == "hat")
    assert np.ptp(played.lengths) > 10
    for vector, lengths in zip(vectors, played.lengths, strict=True):
        policy = ModelPolicy(model.with_parameters(vector))
        assert np.array_equal(play(policy, env, n_episodes=7, seed=7, seed_each=True)[1], lengths)


def test_threads_change_no_result_and_an_error_in_any_is_raised(pendulum):
    env, model, alone = pendulum
    vectors = model.parameters * np.linspace(-1, 1, 100)[:, None]
    wanted = alone.play(20, range(20), parameters=vectors, ranges=True)
    with contextlib.closing(SimulatedPlay(model, find_simulator(env), n_jobs=3)) as shared:
        for _ in range(3):  # The first call shows that the episodes are worth a thread.
            played = shared.play(20, range(20), parameters=vectors, ranges=True)
            assert all(map(np.array_equal, played, wanted))
        vectors[60, :5] = 1e308 * np.array([1, 1, 1, -1, -1])  # Its sum overflows to NaN.
        with pytest.raises(ValueError, match="NaN"):
            shared.play(20, range(20), parameters=vectors)


def test_one_seed_runs_on_and_steps_are_kept(pendulum):
    env, model, simulated = pendulum
    played = simulated.play(9, 3, max_steps=20, total_steps=41, keep_steps=50)
    real = play(ModelPolicy(model), env, n_episodes=3, seed=3, max_steps=20, keep_steps=True)
    assert all(np.array_equal(a, b) for a, b in zip(played[:3], real[:3], strict=True))
    assert np.array_equal(played.actions, real.steps.actions[:50])
    assert np.array_equal(played.observations, real.steps.observations[:50])
    assert played.inputs[20].tolist() == [*played.observations[20], played.observations[20, 2], 0]


def test_an_endless_episode_counts_as_far_as_on_the_real_environment():
    env = gym.make("MountainCar-v0", max_episode_steps=-1)
    coder = TileCoder.from_space(env.observation_space)
    table = Table(coder, np.zeros((coder.n_features, 3)))
    model = Model(env.observation_space, env.action_space, [Largest(0, [0, 1, 2])], [table])
    played = SimulatedPlay(model, find_simulator(env)).play(2, 0)
    assert (played.returns.tolist(), played.endings.tolist()) == ([-ENDLESS_STEPS] * 2, [CUT] * 2)


@pytest.mark.parametrize(
    "options", [{"seeds": [1, 2]}, {"seeds": 0, "parameters": np.zeros((2, 3))}]
)
def test_bad_arguments_are_refused(pendulum, options):
    with pytest.raises(ValueError, match=r"one for each|a row of 15"):
        pendulum[2].play(3, **options)
