"""Rewards, next observations and endings, and rows that are not steps in order."""

import numpy as np
import pandas as pd
import pytest

from tilecode_rl import Demonstrations, load_demonstrations
from tilecode_rl.data.spaces import fit_to_spaces, infer_spaces

UNKNOWN = [np.nan] * 3


def frame(clean, **more):
    columns = dict(zip("xyz", clean.observations.T, strict=True))
    return pd.DataFrame(columns | {"action": clean.actions, "reward": clean.rewards} | more)


def flags(clean):
    return {"terminated": clean.terminated, "truncated": clean.truncated}


def test_next_columns_are_matched_to_the_observation_by_name(clean):
    x, y, z = clean.following.T
    table = frame(clean, z_next=z, x_next=x, y_next=y, **flags(clean))
    clean.check_outcomes(load_demonstrations(table))
    demos = load_demonstrations(table, observation="z,x")
    np.testing.assert_array_equal(demos.next_observations, clean.following[:, [2, 0]])


def test_a_set_point_is_not_taken_for_the_next_state():
    table = pd.DataFrame({"pv": [1.5, 2.5], "new_target": 9.0, "u": [0, 1]})
    demos = load_demonstrations(table)
    np.testing.assert_array_equal(demos.next_observations, [[2.5], [np.nan]])


def test_without_final_observations_the_last_pairs_lead_to_nan(clean):
    demos = load_demonstrations(frame(clean, episode=clean.episodes, **flags(clean)))
    clean.check_outcomes(demos, finals=False)


@pytest.mark.parametrize("late", [False, True])
def test_a_final_row_holds_the_last_actions_outcome(clean, late):
    finals = pd.DataFrame({"x": 9.0, "y": 9.0, "z": 9.0, "episode": [0, 1, 2]})
    table = pd.concat([frame(clean, episode=clean.episodes, **flags(clean)), finals])
    table = table.sort_values("episode", kind="stable").astype(float)
    if late:  # Each outcome stands beside the state that came with it.
        columns = ["reward", "terminated", "truncated"]
        table[columns] = table[columns].shift().to_numpy()
    clean.check_outcomes(load_demonstrations(table))


def test_state_after_action_takes_the_outcome_of_the_actions_row():
    rows = {"x": [0.1, 0.2, 0.3], "action": [0, 1, 2], "reward": [5, 6, 7], "done": [0, 0, 1]}
    demos = load_demonstrations(pd.DataFrame(rows), state_after_action=True)
    assert demos.rewards.tolist() == [6, 7]
    assert demos.next_observations.tolist() == [[0.2], [0.3]]
    assert demos.terminated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("lengths", "column", "finals", "terminated"),
    [
        ([4, 2, 4, 3], "done", True, [0, 1, 0, 1]),
        ([4, 2, 4, 3], "not_done", True, [0, 1, 0, 1]),
        ([4, 2, 3], "done", True, [1, 1, 1]),
        ([1, 1, 1], "done", True, [1, 1, 1]),
        ([4, 4, 4], "done", True, [0, 0, 0]),
        ([4, 4, 4], "done", False, [1, 1, 1]),
        ([4, 2, 4], "terminated", True, [1, 1, 1]),
        ([4, 2, 4], "terminals", True, [1, 1, 1]),
        ([4, 2, 3], "episode", False, [0, 0, 0]),
    ],
)
def test_only_a_flag_terminates_and_none_loses_its_reward(
    load, lengths, column, finals, terminated
):
    episodes = np.repeat(range(len(lengths)), lengths)
    ends, seen = np.diff(episodes, append=-1) != 0, np.arange(len(episodes)) / 7
    mark = {"episode": episodes, "not_done": ~ends}.get(column, ends)
    table = {"obs": seen, "a": episodes, "reward": ends * 1.0, column: mark}
    table |= {"next_obs": seen + 1 / 7} if finals else {}
    for demos, warned in map(load, (table, pd.DataFrame(table))):
        assert demos.terminated[ends].tolist() == terminated
        np.testing.assert_array_equal(demos.terminated ^ demos.truncated, ends)
        assert bool(warned) == (not column.startswith("termina"))


def test_a_log_whose_only_rewards_cannot_be_learned_from_is_refused_for_learning(clean):
    demos = load_demonstrations(frame(clean, episode=clean.episodes, reward=clean.dones * 5.0))
    fit_to_spaces(demos, *infer_spaces(demos), outcomes=False)
    with pytest.raises(ValueError, match="only at the ends of its episodes"):
        fit_to_spaces(demos, *infer_spaces(demos))


@pytest.mark.parametrize(("first", "rewards"), [(0, [2, 7]), (1, [1, 9])])
def test_a_reward_beside_a_final_observation_is_kept(load, first, rewards):
    episode = {"x": [0.1, 0.2, 0.3], "action": [0, 1, None], "reward": [first, 2, 7]}
    demos, warned = load(pd.concat([pd.DataFrame(episode).assign(episode=n) for n in (0, 1)]))
    assert demos.rewards.tolist() == rewards * 2
    assert "action" in warned


@pytest.mark.parametrize("words", [("no", "yes"), ("N", "Y"), ("FALSE", " true"), (None, "1")])
def test_flags_are_read_as_people_write_them(clean, words):
    spelt = {name: [words[each] for each in 1 * flag] for name, flag in flags(clean).items()}
    table = frame(clean, **spelt)
    keys = {"obs": clean.observations, "a": clean.actions, "rewards": clean.rewards} | spelt
    for source in (table, keys):
        clean.check_outcomes(load_demonstrations(source), finals=False)


@pytest.mark.parametrize("words", [("FALSCH", "WAHR"), ("no", "crash"), (0, 2)])
def test_a_flag_that_is_not_understood_is_refused(clean, words):
    with pytest.raises(ValueError, match=r"'terminated' holds .* no flag"):
        load_demonstrations(frame(clean, terminated=[words[each] for each in 1 * clean.dones]))


def test_terminals_are_terminal_beside_timeouts(clean):
    demos = load_demonstrations(frame(clean, terminals=clean.dones, timeouts=clean.truncated))
    np.testing.assert_array_equal(demos.terminated, clean.dones)


@pytest.mark.parametrize("form", ["table", "keys", "positions", "two tables"])
def test_every_role_can_be_named(clean, load, form):
    columns = dict(zip("xyz", clean.observations.T, strict=True)) | {"key": clean.actions}
    columns |= {"Profit": clean.rewards, "trip": clean.terminated, "stop": clean.truncated}
    table = pd.DataFrame(columns | {"batch": clean.episodes})
    source = {
        "table": table,
        "keys": {name: column.to_numpy() for name, column in table.items()},
        "positions": table.to_numpy(float),
        "two tables": (table[[*"xyz", "batch"]], table.iloc[:, 3:7]),
    }[form]
    names = range(3, 8) if form == "positions" else ["key", "profit", "trip", "stop", "batch"]
    roles = dict(
        zip(["action", "reward", "terminated", "truncated", "episode"], names, strict=True)
    )
    demos, warned = load(source, observation="x,y,z" if form == "keys" else None, **roles)
    clean.check_outcomes(demos, finals=False)
    assert not warned


def test_naming_a_done_flag_settles_what_it_means(clean, load):
    table = frame(clean, done=clean.dones)
    demos, warned = load(table, truncated="done")
    assert (demos.terminated.sum(), demos.truncated.sum(), warned) == (0, 3, "")
    with pytest.raises(ValueError, match="both terminated and truncated"):
        load(table, truncated="done", terminated="done")


def test_a_timeout_is_no_termination_though_it_is_done(clean):
    table = frame(clean, done=clean.dones, **{"TimeLimit.truncated": clean.truncated})
    clean.check_outcomes(load_demonstrations(table), finals=False)


@pytest.mark.parametrize("name", ["Reward", "rews", "r", "r_t", "step_reward", "Reward (pts)"])
def test_the_reward_is_told_from_its_sums(clean, name):
    table = frame(clean, total_reward=1.0, episode_reward=2.0).rename(columns={"reward": name})
    np.testing.assert_array_equal(load_demonstrations(table).rewards, clean.rewards)
    assert load_demonstrations(table.drop(columns=name)).rewards is None


def test_rival_rewards_are_asked_about(clean):
    table = frame(clean, reward_b=1.0).rename(columns={"reward": "reward_a"})
    with pytest.raises(ValueError, match=r"reward_a, reward_b .*reward="):
        load_demonstrations(table)
    both = load_demonstrations(table, reward="reward_a,reward_b")
    np.testing.assert_array_equal(both.rewards, clean.rewards + 1)
    neither = load_demonstrations(table, reward="")
    assert (neither.rewards, neither.observation_names) == (None, ("x", "y", "z"))


@pytest.mark.parametrize("cell", ["Bad", None, "$1.50", "[1 2]"])
def test_rewards_that_cannot_be_read_are_refused(clean, cell):
    with pytest.raises(ValueError, match=r"'reward'|from reward"):
        load_demonstrations(frame(clean, reward=cell))


def test_a_bad_reward_is_a_gap_whose_line_is_noted(clean, write, load):
    clean.lines[3] = clean.lines[3].removesuffix("1.0") + "#DIV/0!"
    demos, warned = load(write(clean.lines))
    clean.check(demos)
    assert np.flatnonzero(demos.rewards != 1).tolist() == [2]
    assert "line 4 of" in warned


def test_demonstrations_made_by_hand_get_their_next_observations(clean):
    demos = Demonstrations(clean.observations, clean.actions, clean.steps == 0)
    expected = np.where(clean.dones[:, None], np.nan, clean.following)
    np.testing.assert_array_equal(demos.next_observations, expected)
    assert (demos.rewards, demos.terminated.any()) == (None, False)
    np.testing.assert_array_equal(demos.truncated, clean.dones)


def disordered(clean, how):
    table = frame(clean, episode=clean.episodes, step=clean.steps, **flags(clean))
    if how == "interleaved":
        return table.rename(columns={"episode": "env_id"}).sort_values("step", kind="stable")
    if how == "newest first":
        times = pd.date_range("2024-05-01", periods=16, freq="2s").astype(str)
        return table.drop(columns=["episode", "step"]).assign(timestamp=times)[::-1]
    return table.sample(frac=1, random_state=1)


@pytest.mark.parametrize("how", ["shuffled", "interleaved", "newest first"])
def test_rows_out_of_order_keep_their_pairs_and_find_their_next_observations(clean, how):
    table = disordered(clean, how)
    demos = load_demonstrations(table)
    np.testing.assert_array_equal(demos.observations, clean.observations[table.index])
    expected = np.where(clean.dones[:, None], np.nan, clean.following)
    np.testing.assert_array_equal(demos.next_observations, expected[table.index])
    np.testing.assert_array_equal(demos.terminated, clean.terminated[table.index])
    shifted = load_demonstrations(table, state_after_action=True)
    rows = table.index[~clean.dones[table.index]]
    np.testing.assert_array_equal(shifted.observations, clean.observations[rows])
    np.testing.assert_array_equal(shifted.rewards, clean.rewards[rows + 1])


def test_shuffled_rows_that_cannot_be_sorted_lead_nowhere(clean):
    table = disordered(clean, "shuffled").drop(columns="episode")
    demos = load_demonstrations(table)
    assert np.isnan(demos.next_observations).all()
    assert any("not steps in order" in note for note in demos.notes)
    with pytest.raises(ValueError, match="not steps in order"):
        load_demonstrations(table, state_after_action=True)


@pytest.mark.parametrize(
    "time",
    [
        np.arange(16) * 0.1,
        pd.date_range("2024-05-01", periods=16, freq="100ms", tz="UTC"),
        pd.timedelta_range(0, periods=16, freq="100ms"),
    ],
)
def test_no_pair_crosses_a_gap_in_the_clock(clean, time):
    table = frame(clean, time=time).drop(index=[6, 7])
    lost = np.isnan(load_demonstrations(table).next_observations[:, 0])
    assert np.flatnonzero(lost).tolist() == [5, 13]
    demos = load_demonstrations(table, state_after_action=True)
    rows = np.r_[0:5, 8:15]
    np.testing.assert_array_equal(demos.observations, clean.observations[rows])
    np.testing.assert_array_equal(demos.rewards, clean.rewards[rows + 1])


def test_a_countdown_is_no_clock(clean):
    demos = load_demonstrations(frame(clean, steps_left=np.arange(16)[::-1]))
    np.testing.assert_array_equal(demos.next_observations, [*clean.observations[1:], UNKNOWN])


def test_an_appended_file_with_other_columns_is_refused(clean, write):
    lines = [*clean.lines[:6], "episode,y,x,z,action,reward", *clean.lines[6:]]
    with pytest.raises(ValueError, match=r"Line 7 of .* second header"):
        load_demonstrations(write(lines))


@pytest.mark.parametrize(
    "names", ["s_0_a,s_0_b,s_1_a,s_1_b", "x,v,x2,v2", "x,x_later,v,v_later", "p0,q0,p1,q1"]
)
def test_columns_that_may_be_the_next_state_are_asked_about(clean, names):
    values = np.c_[clean.observations[:, :2], clean.following[:, :2]]
    values = values[:, [0, 2, 1, 3]] if "later" in names else values
    table = pd.DataFrame(values, columns=names.split(",")).assign(action=clean.actions)
    with pytest.raises(ValueError, match="observation="):
        load_demonstrations(table)
    assert load_demonstrations(table, observation=names).observations.shape == (16, 4)
