import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tilecode_rl import TileCodeObservation, TileCoder, VectorTileCodeObservation


@pytest.mark.parametrize("mode", AutoresetMode)
def test_one_wrapper_outside_equals_a_wrapper_on_each_environment(sampler, space, output, mode):
    envs = SyncVectorEnv([lambda: sampler(space)] * 3, autoreset_mode=mode)
    envs = VectorTileCodeObservation(envs, output=output)
    each = [lambda: TileCodeObservation(sampler(space), output=output)] * 3
    reference = SyncVectorEnv(each, autoreset_mode=mode)
    assert envs.single_observation_space == reference.single_observation_space
    assert envs.observation_space == reference.observation_space
    pairs = [(envs.reset(seed=0)[0], reference.reset(seed=0)[0])]
    for actions in np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0], [1, 1, 1]]):
        (ours, _, ended, _, info), (theirs, *_, expected) = (
            envs.step(actions),
            reference.step(actions),
        )
        assert ours in envs.observation_space
        assert ("final_obs" in info) == (mode is AutoresetMode.SAME_STEP and ended.any())
        pairs += [(ours, theirs)]
        pairs += zip(info.get("final_obs", []), expected.get("final_obs", []), strict=True)
        if mode is AutoresetMode.DISABLED and ended.any():
            pairs += [[env.reset(options={"reset_mask": ended})[0] for env in (envs, reference)]]
    assert all(np.array_equal(*pair) for pair in pairs)


def test_a_batch_takes_one_kernel_call(monkeypatch):
    envs = VectorTileCodeObservation(gym.make_vec("CartPole-v1", 64))
    calls, find = [], TileCoder.find
    monkeypatch.setattr(TileCoder, "find", lambda *pair: calls.append(1) or find(*pair))
    envs.reset(seed=0)
    assert envs.step(np.zeros(64, int))[0].shape == (64, envs.coder.n_features)
    assert len(calls) == 2


def test_copies_give_the_same_features():
    envs = VectorTileCodeObservation(gym.make_vec("CartPole-v1", 2), output="indices")
    expected = envs.reset(seed=0)[0]
    for twin in (pickle.loads(pickle.dumps(envs)), copy.deepcopy(envs)):
        assert np.array_equal(twin.reset(seed=0)[0], expected)


def test_clipped_share_counts_each_environment():
    raw = gym.make_vec("CartPole-v1", 50)
    envs = VectorTileCodeObservation(raw, low=[0, None, None, None])
    envs.reset(seed=0)
    assert envs.clipped_share == np.mean(raw.reset(seed=0)[0][:, 0] < 0) > 0


def test_a_dense_batch_too_big_for_memory_is_refused():
    with pytest.raises(ValueError, match=r"(?s)batches of 2048.*output='indices'"):
        VectorTileCodeObservation(gym.make_vec("CartPole-v1", 2048), n_tiles=8)


def test_a_single_environment_is_refused():
    with pytest.raises(ValueError, match="takes TileCodeObservation"):
        VectorTileCodeObservation(gym.make("CartPole-v1"))
