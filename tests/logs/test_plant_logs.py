"""A historian's export: time stamps, a set point, a measurement, an output and a reward."""

import numpy as np
import pandas as pd
import pytest

from tilecode_rl.data.loading import read_log
from tilecode_rl.data.names import Role

KEPT = np.delete(np.arange(40), 25)  # One row is lost.
TIMES = pd.Timestamp("2024-03-04 23:57") + pd.to_timedelta(10 * KEPT, "s")
CHOICES = {Role.OBSERVATION: ["sp", "pv"], Role.ACTION: "op"}


@pytest.fixture
def plant():
    pv, op, cost = np.random.default_rng(0).uniform(20, 80, (3, len(KEPT))).round(2)
    return pd.DataFrame({"Stamp": TIMES, "SP": 50.5, "PV": pv, "OP": op, "Reward": -cost})


def check(source, plant):
    log = read_log(source, CHOICES)
    np.testing.assert_array_equal(log.observations, plant[["SP", "PV"]])
    np.testing.assert_array_equal(log.actions, plant[["OP"]])
    np.testing.assert_array_equal(log.outcomes[Role.REWARD], plant.Reward)
    np.testing.assert_allclose(log.seconds - log.seconds[0], 10 * KEPT, atol=1e-6)
    assert np.flatnonzero(~log.continues).tolist() == [0, 25]
    assert (log.observation_names, log.action_names) == (("SP", "PV"), ("OP",))
    assert log.readable.all()


def stamped(form):
    return lambda plant: plant.assign(Stamp=TIMES.strftime(form))


FORMS = {
    "as it is": lambda plant: plant,
    "day first": stamped("%d/%m/%Y %H:%M:%S"),
    "month first": stamped("%m/%d/%y %I:%M:%S %p"),
    "dots": stamped("%d.%m.%Y %H:%M:%S"),
    "month's name": stamped("%d-%b-%y %H:%M:%S"),
    "zone": stamped("%Y-%m-%dT%H:%M:%S+02:00"),
    "time of day": stamped("%H:%M:%S"),
    "date apart": lambda plant: stamped("%H:%M:%S")(plant).assign(Day=TIMES.strftime("%d/%m/%Y")),
    "minutes": lambda plant: plant.drop(columns="Stamp").assign(**{"Time (min)": KEPT / 6}),
    "newest first": lambda plant: plant[::-1],
    "shuffled": lambda plant: plant.sample(frac=1, random_state=0),
    "late rows": lambda plant: pd.concat([plant[:5], plant[9:], plant[5:9]]),
    "brackets": lambda plant: plant.assign(Reward=[f"({-r})" for r in plant.Reward]),
    "trailing minus": lambda plant: plant.assign(Reward=[f"{-r}-" for r in plant.Reward]),
    "empty last column": lambda plant: plant.assign(Comment=None),
    "units": lambda plant: pd.concat([pd.DataFrame([[*"sCC%-"]], columns=plant.columns), plant]),
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_the_same_however_it_is_saved(plant, tmp_path, form, suffix):
    save = pd.DataFrame.to_csv if suffix == ".csv" else pd.DataFrame.to_excel
    save(FORMS[form](plant), tmp_path / f"log{suffix}", index=False)
    check(tmp_path / f"log{suffix}", plant)


def test_a_dataframes_index_of_times_is_its_clock(plant):
    check(plant.set_index("Stamp").rename_axis(None), plant)


def test_the_hour_that_autumn_repeats_is_not_mixed_with_its_twin(plant):
    minutes = np.r_[0:20, 14:33] * 10 + (np.arange(39) >= 20) / 60
    log = read_log(plant.assign(Stamp=TIMES[0] + pd.to_timedelta(minutes, "min")), CHOICES)
    np.testing.assert_array_equal(log.actions, plant[["OP"]])
    assert np.flatnonzero(~log.continues).tolist() == [0, 20]


@pytest.mark.parametrize("seed", range(5))
def test_every_transition_is_true_whatever_cells_are_unreadable(plant, tmp_path, load, seed):
    rng, damaged = np.random.default_rng(seed), plant.astype(object)
    rows = rng.choice(len(plant), 6, replace=False)
    for row in rows:
        damaged.iloc[row, rng.integers(4)] = rng.choice(["Bad", "", "[-11059] No Good Data"])
    damaged.to_csv(tmp_path / "log.csv", index=False)
    demos, warned = load(tmp_path / "log.csv", action="OP")
    good = np.setdiff1d(range(len(plant)), rows)
    np.testing.assert_array_equal(demos.rewards, plant.Reward[good])
    known = ~np.isnan(demos.next_observations[:, 1])
    np.testing.assert_array_equal(demos.next_observations[known, 1], plant.PV[good[known] + 1])
    assert known[:-1][np.diff(KEPT[good]) == 1].all()
    assert 24 not in good[known]
    assert "6 of 39 rows could not be read" in warned


def test_a_log_may_begin_with_a_long_outage(plant, tmp_path, load):
    outage = pd.DataFrame({"Stamp": TIMES[0] - pd.to_timedelta(np.arange(150, 0, -1) * 10, "s")})
    pd.concat([outage, plant]).to_csv(tmp_path / "log.csv", index=False, na_rep="Bad")
    demos, warned = load(tmp_path / "log.csv", action="OP")
    np.testing.assert_array_equal(demos.actions, plant.OP)
    assert "150 of 189 rows could not be read" in warned


@pytest.mark.parametrize("name", ["epoch", "Sample", "Zeit", "k", ""])
def test_a_first_column_that_runs_like_a_clock_is_one_whatever_its_name(plant, load, name):
    demos, warned = load(plant.assign(Stamp=KEPT).rename(columns={"Stamp": name}), action="OP")
    assert demos.observation_names == ("SP", "PV")
    assert np.flatnonzero(np.isnan(demos.next_observations[:, 1])).tolist() == [24, 38]
    assert ("was taken for one" in warned) == (name in ("Zeit", "k"))


@pytest.mark.parametrize("name", ["Steps", "Frame"])
def test_a_signal_with_a_counters_name_is_input(plant, load, name):
    demos, _ = load(plant.rename(columns={"PV": name}), action="OP")
    np.testing.assert_array_equal(demos.observations, plant[["SP", "PV"]])


@pytest.mark.parametrize("name", ["Return", "Score", "Mask pressure", "Action time"])
def test_numbers_that_only_their_name_leaves_out_are_a_warning(plant, load, name):
    assert f"{name} were left out" in load(plant.rename(columns={"PV": name}), action="OP")[1]


def test_a_set_point_is_not_the_next_value_of_a_column_named_state(plant, load):
    demos, warned = load(plant.rename(columns={"PV": "State"}), action="OP")
    np.testing.assert_array_equal(demos.next_observations[:5, 0], plant.PV[1:6])
    assert "SP were left out" in warned


def test_no_action_leads_to_a_row_of_statistics(plant, tmp_path, load):
    (tmp_path / "log.csv").write_text(plant.to_csv(index=False) + "Max,50.5,80,80,-20\n")
    demos, _ = load(tmp_path / "log.csv", action="OP")
    assert (len(demos), np.isnan(demos.next_observations[-1]).all()) == (39, True)


def test_with_no_clock_the_index_shows_dropped_rows_and_joined_frames(plant):
    rows = plant.drop(columns="Stamp")
    log = read_log(pd.concat([rows.drop(index=7), rows]), CHOICES)
    assert np.flatnonzero(~log.continues).tolist() == [0, 7, len(rows) - 1]
    assert "skips 2 time(s), first at row 8" in log.notes[-1].text
    resorted = rows.set_axis(np.random.default_rng(0).permutation(len(rows)))
    assert read_log(resorted, CHOICES).continues[1:].all()


def test_two_days_are_not_taken_for_the_observations_and_their_actions(plant):
    with pytest.raises(ValueError, match="two logs"):
        read_log([plant, plant.assign(OP=plant.OP + 1)], CHOICES)
    tags = [pd.DataFrame({"time": TIMES, "value": plant[tag]}) for tag in ("PV", "OP")]
    np.testing.assert_array_equal(read_log(tags, {}).actions, plant[["OP"]])
