import numpy as np
import pandas as pd
import pytest

from tilecode_rl import load_demonstrations


def table(clean, names=("x", "y", "z"), action="action", **more):
    columns = dict(zip(names, clean.observations.T, strict=True))
    return pd.DataFrame(columns | {action: clean.actions} | more)


@pytest.mark.parametrize("action", ["action", "Action", "ACT", "a", "acts", "expertAction"])
@pytest.mark.parametrize(
    "names",
    [
        ("obs_0", "obs_1", "obs_2"),
        ("State[0]", "State[1]", "State[2]"),
        ("s0", "s1", "s2"),
        ("obs_x", "obs_y", "obs_z"),
        ("CartPos", "CartVelocity", "PoleAngle"),
        ("x", "x_dot", "theta"),
        ("level_1", "level_2", "SP"),
        ("error", "n", "i"),
    ],
)
def test_usual_names_are_found_in_any_case(clean, names, action):
    clean.check(load_demonstrations(table(clean, names, action)), marked=False)


@pytest.mark.parametrize(
    "name",
    [
        *("", "Unnamed: 0", "index", "ID", "t", "Step", "time_step", "timestamp", "Time (s)", "r"),
        *("Reward", "total_reward", "next_x", "x_next", "nextObs0", "new_state", "x'", "s_"),
        *("prev_action", "action_prob", "seed", "r_t", "cumreward", "rwd", "index_col"),
        *("stepnum", "ts", "epoch", "state_nxt_0"),
    ],
)
def test_bookkeeping_is_never_input(clean, name):
    frame = table(clean)
    frame.insert(0, name, np.arange(16) + 0.5)
    clean.check(load_demonstrations(frame), marked=False)


@pytest.mark.parametrize("mark", ["Episode", "traj", "Step", "done", "flags", "episode_start"])
def test_any_mark_gives_the_episodes(clean, mark):
    marks = {
        "Episode": clean.episodes,
        "traj": [f"run-{episode}" for episode in clean.episodes],
        "Step": clean.steps + 1,
        "done": clean.dones,
        "episode_start": clean.steps == 0,
    }
    first = clean.episodes == 0
    flags = {"terminated": clean.dones & first, "truncated": clean.dones & ~first}
    more = flags if mark == "flags" else {mark: marks[mark]}
    clean.check(load_demonstrations(table(clean, **more)))


def test_an_episode_starts_where_the_next_observation_did_not_lead(clean):
    following = np.roll(clean.observations, -1, axis=0) + clean.dones[:, None]
    columns = {"next_obs": list(following), "obs": list(clean.observations), "a": clean.actions}
    clean.check(load_demonstrations(pd.DataFrame(columns)))


def test_whole_levels_and_counts_are_not_input(clean):
    frame = table(clean, level_0=range(16), i=range(16), n=3.0)
    clean.check(load_demonstrations(frame), marked=False)


def test_a_row_of_totals_is_refused(clean):
    frame = table(clean, date="2024-03-01")
    frame.loc[15, "date"] = "Total:"
    with pytest.raises(ValueError, match="totals, not a step, in row 15"):
        load_demonstrations(frame)


def test_a_named_index_marks_episodes(clean):
    clean.check(load_demonstrations(table(clean, episode=clean.episodes).set_index("episode")))


def test_numbered_columns_are_read_in_the_order_of_their_numbers():
    frame = pd.DataFrame({f"obs_{n}": [n + 0.5] for n in sorted(range(12), key=str)} | {"a": [1]})
    assert load_demonstrations(frame).observations.tolist() == [[n + 0.5 for n in range(12)]]


def test_final_observations_in_rows_without_an_action_are_dropped(clean):
    finals = pd.DataFrame({"x": 9.0, "y": 9.0, "z": 9.0, "episode": [0, 1, 2]})
    frame = pd.concat([table(clean, episode=clean.episodes), finals])
    clean.check(load_demonstrations(frame.sort_values("episode", kind="stable")))


def test_one_missing_final_action_is_a_gap(clean, load):
    frame = table(clean, episode=clean.episodes).astype(float)
    frame.loc[11, "action"] = np.nan
    demos, warned = load(frame)
    assert np.flatnonzero(demos.truncated).tolist() == [4, 10, 14]
    assert "row 11 of the DataFrame, at 'action'" in warned


def test_an_unknown_action_column_lists_the_columns_and_the_option(clean):
    with pytest.raises(ValueError, match=r"columns: a, b, c, d\. .*action=.*--action"):
        load_demonstrations(table(clean, "abc", "d"))


@pytest.mark.parametrize("rivals", [("obs", "state"), ("obs1", "obs2"), ("prev_obs", "obs")])
def test_two_observation_vectors_are_ambiguous(clean, rivals):
    frame = pd.DataFrame({key: list(clean.observations) for key in rivals} | {"a": clean.actions})
    with pytest.raises(ValueError, match="observation="):
        load_demonstrations(frame)
    clean.check(load_demonstrations(frame, observation=rivals[0]), marked=False)


def test_an_unnamed_table_with_two_possible_actions_is_ambiguous(clean):
    data = np.c_[clean.observations, clean.actions, clean.dones]
    with pytest.raises(ValueError, match="action="):
        load_demonstrations(data)
    clean.check(load_demonstrations(data, observation=[0, 1, 2], action=3), marked=False)


@pytest.mark.parametrize("observation", [["p_0", "p_1", "p_2"], "P_0, p_1,p_2", "p", "0,1,2"])
def test_options_take_names_prefixes_and_positions(clean, observation):
    frame = table(clean, ("p_0", "p_1", "p_2"), "key", noise=0.5)
    clean.check(load_demonstrations(frame, observation=observation, action="Key"), marked=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": "push"}, "'push' is not in the DataFrame. It has: x, y, z, action"),
        ({"observation": [9]}, "'9' is not in"),
        ({"observation": []}, "is empty"),
        ({"observation": "x,action", "action": "action"}, "both"),
    ],
)
def test_a_wrong_option_is_refused(clean, options, message):
    with pytest.raises(ValueError, match=message):
        load_demonstrations(table(clean), **options)


def test_an_actions_name_may_stand_beside_its_number(clean):
    clean.check(load_demonstrations(table(clean, action_name="left")), marked=False)


@pytest.mark.parametrize("name", ["i_episode", "episode_i", "n_episode", "isdone", "terminate"])
def test_a_loops_variable_names_mark_episodes(clean, name):
    marks = clean.episodes if "episode" in name else clean.dones
    clean.check(load_demonstrations(table(clean, **{name: marks})))


@pytest.mark.parametrize("name", ["not_done", "notdone", "nonterminal"])
def test_a_flag_that_the_episode_goes_on_ends_it_where_it_falls(clean, name):
    clean.check(load_demonstrations(table(clean, **{name: ~clean.dones})))


@pytest.mark.parametrize("stems", [("obs", "obs2"), ("s1", "s2"), ("state", "state_n")])
def test_two_numbered_vectors_are_not_joined_into_one_observation(clean, stems):
    first, second = ([f"{stem}_{n}" for n in range(3)] for stem in stems)
    frame = table(clean, first, **dict.fromkeys(second, 0.5))
    with pytest.raises(ValueError, match="observation="):
        load_demonstrations(frame)
    clean.check(load_demonstrations(frame, observation=stems[0]), marked=False)


def test_named_parts_of_one_observation_are_joined(clean):
    frame = table(clean, ("obs_pos_0", "obs_pos_1", "obs_vel_0"))
    clean.check(load_demonstrations(frame), marked=False)


@pytest.mark.parametrize(
    "name",
    [
        *("T", "T1", "t2", "Ts", "R1", "O2", "S1", "NO", "Id", "TP", "count", "eps", "end"),
        *("return_temp", "terminal voltage", "frame temp", "step_size", "state_of_charge"),
        *("Temp act", "seed rate", "u", ""),
    ],
)
def test_a_signal_is_not_dropped_for_its_name(clean, load, name):
    frame = table(clean, ("x", name, "z"), "valve", Time=np.arange(16))
    demos, warned = load(frame, action="valve")
    clean.check(demos, marked=False)
    assert not warned


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("T", 60 - 40 * np.exp(-np.arange(16) / 20)),
        ("level", [40, 42, 41, 45] * 4),
        ("run", [0, 0, 1, 1] * 4),
    ],
)
def test_a_signal_that_only_resembles_a_counter_is_input(clean, name, values):
    demos = load_demonstrations(table(clean, **{name: values}))
    assert (demos.observation_names, demos.n_episodes) == (("x", "y", "z", name), None)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"r": 0.5}, "'r' was taken for the reward"),
        ({"reset": [1] + [0] * 15}, "'reset' was taken for the start flag"),
        ({"state": 2.0}, "x, y, z were left out"),
        ({"new_target": 2.0}, "new_target were left out"),
        ({"flow": "Bad"}, "No numbers could be read in flow"),
        ({"time": "noon"}, "'time' could not be read"),
    ],
)
def test_a_guess_or_an_unread_column_is_a_warning(clean, load, more, words):
    assert words in load(table(clean, **more))[1]


def test_an_unnamed_last_column_that_may_be_a_flag_is_asked_about(load):
    data = np.c_[np.random.default_rng(0).random((100, 3)), np.arange(100) % 25 == 24]
    with pytest.raises(ValueError, match="action="):
        load(data)
    assert "the last was taken for the action" in load(data[:, :3])[1]
