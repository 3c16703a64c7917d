import io
import zipfile

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import load_demonstrations
from tilecode_rl.data import limits


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("an object array was unpickled",)


def with_finals(clean):
    return np.insert(clean.observations, np.cumsum(clean.lengths), 9.0, axis=0)


def by_episode(clean, values, extra=0):
    return np.split(values, np.cumsum(np.add(clean.lengths, extra))[:-1])


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez_compressed(tmp_path / "demos.npz", **arrays)
        return tmp_path / "demos.npz"

    return npz


def test_imitation_layout_pairs_no_final_observation_and_leaves_infos_unread(clean, npz):
    path = npz(
        obs=with_finals(clean),
        acts=clean.actions,
        rews=clean.rewards,
        indices=[5, 12],
        terminal=[True, False, True],
        infos=np.array([Tripwire()] * 16),
    )
    clean.check_outcomes(load_demonstrations(path))


def test_imitation_layout_with_one_episode(npz):
    path = npz(obs=np.eye(3), acts=[1, 0], indices=np.array([], int), terminal=[True])
    demos = load_demonstrations(path)
    assert (demos.observations.tolist(), demos.n_episodes) == ([[1, 0, 0], [0, 1, 0]], 1)


def test_stable_baselines_layout_keeps_continuous_actions(clean, npz):
    torques = clean.observations[:, :1].astype(np.float32)
    starts = clean.steps == 0
    path = npz(obs=clean.observations, actions=torques, episode_starts=starts, episode_returns=[1])
    demos = load_demonstrations(path)
    np.testing.assert_array_equal(demos.actions, torques[:, 0], strict=True)
    np.testing.assert_array_equal(demos.episode_starts, starts)


@pytest.mark.parametrize("finals", [False, True])
@pytest.mark.parametrize("key", ["dones", "episode_lengths", "episode_id"])
def test_other_keys_mark_episodes(clean, npz, key, finals):
    marks = {"dones": clean.dones, "episode_lengths": clean.lengths, "episode_id": clean.episodes}
    observations = with_finals(clean) if finals else clean.observations
    clean.check(
        load_demonstrations(npz(obs_old=observations, ACT=clean.actions, **{key: marks[key]}))
    )


def test_unknown_keys_are_listed_and_options_settle_them(clean, npz):
    path = npz(where=clean.observations[:, :2], speed=clean.observations[:, 2], key=clean.actions)
    with pytest.raises(ValueError, match=r"keys: where, speed, key\. .*observation=.*named obs"):
        load_demonstrations(path)
    clean.check(load_demonstrations(path, observation="where,speed", action="key"), marked=False)


def test_arrays_in_memory(clean):
    clean.check(load_demonstrations((clean.observations, clean.actions)), marked=False)
    clean.check(load_demonstrations({"obs": clean.observations, "a": clean.actions}), marked=False)
    clean.check(load_demonstrations(np.c_[clean.observations, clean.actions]), marked=False)
    records = np.rec.fromarrays([*clean.observations.T, clean.actions], names="x,y,z,action")
    clean.check(load_demonstrations(records), marked=False)
    episodes = by_episode(clean, with_finals(clean), 1), by_episode(clean, clean.actions)
    clean.check(load_demonstrations(episodes))


def test_a_pair_of_npy_files_stacked_by_episode(tmp_path):
    np.save(tmp_path / "obs.npy", np.arange(12.0).reshape(2, 3, 2))
    np.save(tmp_path / "acts.npy", [[0, 1], [1, 0]])
    demos = load_demonstrations((tmp_path / "obs.npy", tmp_path / "acts.npy"))
    assert demos.observations[:, 0].tolist() == [0, 2, 6, 8]
    assert demos.episode_starts.tolist() == [True, False, True, False]


def test_state_after_action_shifts_within_each_episode(tmp_path):
    episodes = [[[0.1, 0], [0.2, 1], [0.3, 2]], [[0.4, 2], [0.5, 0], [0.6, 1]]]
    np.save(tmp_path / "demos.npy", episodes)
    assert len(load_demonstrations(tmp_path / "demos.npy")) == 6
    demos = load_demonstrations(tmp_path / "demos.npy", state_after_action=True)
    assert demos.observations.tolist() == [[0.1], [0.2], [0.4], [0.5]]
    assert demos.actions.tolist() == [1, 2, 0, 1]
    assert demos.episode_starts.tolist() == [True, False, True, False]


def test_state_after_action_contradicts_final_observations(clean, npz):
    path = npz(obs=with_finals(clean), acts=clean.actions, indices=[5, 12])
    with pytest.raises(ValueError, match="Leave out state_after_action"):
        load_demonstrations(path, state_after_action=True)


def test_lengths_are_checked_episode_by_episode(clean):
    with pytest.raises(ValueError, match="do not pair: 19 observations and 16 actions"):
        load_demonstrations((with_finals(clean), clean.actions))
    episodes = by_episode(clean, clean.observations), np.split(clean.actions, [5, 11])
    with pytest.raises(ValueError, match="episode 1 has 7 observations and 6 actions"):
        load_demonstrations(episodes)


def test_a_missing_value_is_a_gap_whose_row_is_named(clean, load):
    clean.observations[6] = np.nan
    demos, warned = load((clean.observations, clean.actions))
    assert np.flatnonzero(np.isnan(demos.next_observations[:, 0])).tolist() == [5, 14]
    assert "row 6 of observations" in warned


def test_object_arrays_stay_unread(npz, tmp_path):
    objects = np.array([Tripwire(), Tripwire()])
    np.save(tmp_path / "demos.npy", objects)
    for path in (npz(obs=objects, acts=[0, 1]), tmp_path / "demos.npy"):
        with pytest.raises(ValueError, match="object array"):
            load_demonstrations(path)


def test_an_archive_is_refused_by_the_size_that_it_declares(npz, monkeypatch):
    path = npz(obs=np.zeros((100_000, 4)), acts=np.zeros(100_000))
    monkeypatch.setattr(limits, "MAX_BYTES", 10 * path.stat().st_size)
    with pytest.raises(ValueError, match="unpacked, is too large"):
        load_demonstrations(path)


def test_a_shape_larger_than_its_file_allocates_nothing(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 4)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "demos.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())
        archive.writestr("acts.npy", header.getvalue())
    with pytest.raises(ValueError, match="does not fit"):
        load_demonstrations(tmp_path / "demos.npz")


def test_a_damaged_archive_is_refused_or_read_right(clean, npz):
    path = npz(obs=with_finals(clean), acts=clean.actions, indices=[5, 12])
    whole = path.read_bytes()
    refused = 0
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                demos = load_demonstrations(path)
            except ValueError:
                refused += 1
            else:
                clean.check(demos)
    assert refused > len(whole) // 7


def test_observations_alone_are_not_taken_for_a_table(clean, npz):
    with pytest.raises(ValueError, match="holds the action"):
        load_demonstrations(npz(obs=clean.observations))
    table = np.c_[clean.observations, clean.actions]
    clean.check(load_demonstrations(npz(arr_0=table)), marked=False)


def vector_buffer(mode, n_steps, n_envs):
    envs = gym.make_vec("CartPole-v1", n_envs, "sync", {"autoreset_mode": mode})
    envs.action_space.seed(0)
    obs, rows = envs.reset(seed=0)[0], []
    for _ in range(n_steps):
        action = envs.action_space.sample()
        after, *outcomes, _ = envs.step(action)
        rows.append((obs, action, *outcomes))
        obs = after
    keys = ("obs", "actions", "rewards", "terminated", "truncated")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("shape", [(200, 4), (200, 2), (25, 40)])
def test_a_vector_buffers_transitions_obey_the_physics(load, mode, shape):
    arrays = vector_buffer(mode, *shape)
    demos, warned = load(arrays)
    known = ~np.isnan(demos.next_observations[:, 0])
    now, then = demos.observations[known], demos.next_observations[known]
    np.testing.assert_allclose(then[:, 0], now[:, 0] + 0.02 * now[:, 1], atol=1e-6)
    assert demos.terminated.sum() == arrays["terminated"].sum()
    assert demos.rewards.tolist() == [1] * int(arrays["rewards"].sum())
    assert known.mean() > 0.85
    assert "(steps, environments" in warned


def test_many_short_episodes_are_not_taken_for_a_vector_buffer(load):
    walks = np.random.default_rng(0).normal(size=(100, 12, 2)).cumsum(axis=1)
    demos, warned = load({"obs": walks, "actions": walks[..., 0] > 0})
    np.testing.assert_array_equal(demos.observations, walks.reshape(-1, 2))
    assert (demos.n_episodes, warned) == (100, "")


def test_axes_that_the_values_do_not_settle_are_asked_about():
    noise = np.random.default_rng(0).random((100, 4, 2))
    with pytest.raises(ValueError, match="swap their first two axes"):
        load_demonstrations({"obs": noise, "actions": noise[..., 0], "dones": noise[..., 1] > 0.9})


@pytest.mark.parametrize("key", ["rewards", "terminated"])
def test_a_reward_or_flag_of_another_length_is_refused(clean, key):
    with pytest.raises(ValueError, match=f"'{key}' has 9 values for 16 actions"):
        load_demonstrations({"obs": clean.observations, "a": clean.actions, key: np.ones(9)})
