import re

import numpy as np
import pandas as pd
import pytest

from tilecode_rl import load_demonstrations
from tilecode_rl.data import limits, text


def european(lines):
    return [line.replace(",", ";").replace(".", ",") for line in lines]


def pointed_actions(lines):
    return [lines[0]] + [line.removesuffix(",1.0") + ".0,1.0" for line in lines[1:]]


def indexed(lines):
    return [f"{n - 1 if n else ''},{line}" for n, line in enumerate(lines)]


def quoted(lines, decimal="."):
    return [",".join(f'"{c.replace(".", decimal)}"' for c in line.split(",")) for line in lines]


LAYOUTS = {
    "clean": lambda lines: lines,
    "tabs": lambda lines: [line.replace(",", "\t") for line in lines],
    "spaces": lambda lines: ["  " + line.replace(",", "   ") for line in lines],
    "space after comma": lambda lines: [line.replace(",", ", ") for line in lines],
    "decimal commas": european,
    "quoted": quoted,
    "quoted decimal commas": lambda lines: quoted(lines, ","),
    "blank rows": lambda lines: ["", lines[0], "", *lines[1:4], ",,,,,", "  ", *lines[4:], "", ""],
    "title": lambda lines: ["Run 3, recorded in 2024", "", *lines],
    "padded title": lambda lines: ["My actions,,,,,", "Seed,42,,,,", ",,,,,", *lines],
    "units": lambda lines: [lines[0], ",m,m,m,,points", *lines[1:]],
    "savetxt header": lambda lines: ["# " + lines[0], *lines[1:]],
    "capitals": lambda lines: [lines[0].upper(), *lines[1:]],
    "index": indexed,
    "actions with a point": pointed_actions,
    "trailing separator": lambda lines: [line + "," for line in lines],
    "appended file": lambda lines: [*lines[:6], lines[0], *lines[6:]],
    "text column": lambda lines: [lines[0] + ",who"] + [line + ",Zoë" for line in lines[1:]],
    "all at once": lambda lines: ["\ufeffTitle", "", *european(indexed(pointed_actions(lines)))],
}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(clean, write, layout, end):
    clean.check(load_demonstrations(write(LAYOUTS[layout](clean.lines), end=end)))


def test_a_title_in_another_encoding_does_no_harm(clean, write):
    clean.check(load_demonstrations(write(["Démonstration", *clean.lines], encoding="cp1252")))


def test_chunks_join_without_a_seam(clean, write, monkeypatch):
    monkeypatch.setattr(text, "_CELLS_A_CHUNK", 18)
    clean.check(load_demonstrations(write(LAYOUTS["blank rows"](clean.lines))))


@pytest.mark.parametrize(
    "show",
    [
        str,
        repr,
        lambda x: str(x.tolist()),
        lambda x: str(tuple(x)),
        lambda x: f"tensor([{x.tolist()}], dtype=torch.float32)",
        lambda x: str((x, {})),
        lambda x: " ".join(f"{value:e}" for value in x),
        lambda x: np.array2string(x, max_line_width=12),
    ],
)
def test_a_vector_printed_in_one_cell_is_read(clean, tmp_path, show):
    cells = [show(row) for row in clean.observations]
    frame = pd.DataFrame({"State": cells, "Action": clean.actions, "done": clean.dones})
    frame.to_csv(tmp_path / "demos.csv")
    clean.check(load_demonstrations(tmp_path / "demos.csv"))


@pytest.mark.parametrize("show", [lambda x: " ".join(map(str, x)), str, lambda x: str(x.tolist())])
def test_two_files_without_headers_keep_their_first_pair(clean, write, show):
    observations = write(map(show, clean.observations), "observations.csv")
    actions = write(map(str, clean.actions), "actions.csv")
    clean.check(load_demonstrations((observations, actions)), marked=False)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_unnamed_columns_from_pandas_end_with_the_action(clean, tmp_path, index, header):
    frame = pd.DataFrame(np.c_[clean.observations, clean.actions])
    frame.to_csv(tmp_path / "demos.csv", index=index, header=header)
    clean.check(load_demonstrations(tmp_path / "demos.csv"), marked=False)


@pytest.mark.parametrize("cell", ["", "nan", "n/a", "inf", "Bad", "#DIV/0!", "1.2.3", "[1 2]"])
def test_a_bad_cell_is_a_gap_that_names_its_line_and_column(clean, write, load, cell):
    lines = ["Title", "", *clean.lines]
    lines[6] = f"0,0.5,{cell},0.5,1,1.0"
    demos, warned = load(write(lines))
    np.testing.assert_array_equal(demos.observations, np.delete(clean.observations, 3, axis=0))
    assert np.isnan(demos.next_observations[2]).all()
    assert re.search(r"1 of 16 rows .* line 7 of .*'y'", warned)


@pytest.mark.parametrize("row", [",0.5,1", "n/a,0.5,1", "#DIV/0!,0.5,1", ",,1"])
def test_a_bad_first_row_is_not_taken_for_a_title(write, load, row):
    assert "is line 1 of" in load(write([row, "0.1,0.2,0", "0.3,0.4,1"]))[1]


def test_a_row_of_missing_values_is_no_blank_line(write):
    demos = load_demonstrations(write(["x,action", "0.1,0", "n/a,n/a", "0.3,1", "0.4,1"]))
    np.testing.assert_array_equal(demos.next_observations[:, 0], [np.nan, 0.4, np.nan])


def test_a_lost_action_is_not_taken_for_a_final_observation(write):
    pair = write(["0.1 0.2"] * 4, "observations.csv"), write(["1", "", "0", "1"], "actions.csv")
    with pytest.raises(ValueError, match=r"do not pair.*missing in line 2 of"):
        load_demonstrations(pair)


@pytest.mark.parametrize("line", [1, 9])
@pytest.mark.parametrize("extra", [",7", ",7,8,9"])
def test_a_row_with_too_many_cells_is_refused(clean, write, line, extra):
    clean.lines[line] += extra
    with pytest.raises(ValueError, match=r"more cells|same cells"):
        load_demonstrations(write(clean.lines))


@pytest.mark.parametrize(
    ("lines", "name", "message"),
    [
        ([], "demos.csv", "is empty"),
        ([], "demos.npz", "is empty"),
        (["", " "], "demos.csv", "is empty"),
        (["x,y,action"], "demos.csv", "is empty"),
        (["version https://git-lfs.github.com/spec/v1", "size 9"], "demos.npz", "Git LFS pointer"),
        (["<html>"], "demos.npz", "not NumPy data"),
        (["anything"], "demos.pkl", "pickle"),
        (["1\0", "2\0"], "demos.csv", "neither UTF-8"),
        (["21.0", "35.0", "200.0"], "scores.csv", "one column"),
        (["0.5," * 5000 + "1"], "wide.csv", "limit is 4,096"),
    ],
)
def test_a_file_without_demonstrations_is_named_for_what_it_is(write, lines, name, message):
    with pytest.raises(ValueError, match=message):
        load_demonstrations(write(lines, name))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_NUMBERS"])
def test_a_file_past_a_limit_is_refused(clean, write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 50)
    with pytest.raises(ValueError, match="size limit"):
        load_demonstrations(write(clean.lines))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["obs,action", "[0.1, 0.2],1", "[0.3, 0.4],0"], "Put quotes around each vector"),
        (["episode,score", "1,20", "2,30"], "columns: episode, score"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(write, lines, message):
    with pytest.raises(ValueError, match=message):
        load_demonstrations(write(lines))


def test_tabular_states_that_count_up_are_not_taken_for_an_index(write):
    demos = load_demonstrations(write(["0,1", "1,1", "2,2", "3,2"]))
    assert demos.observations.tolist() == [[0], [1], [2], [3]]


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("place", [0, 3])
def test_a_header_may_number_the_observation_and_name_the_action(clean, tmp_path, index, place):
    frame = pd.DataFrame(clean.observations)
    frame.insert(place, "action", clean.actions)
    frame.to_csv(tmp_path / "demos.csv", index=index)
    clean.check(load_demonstrations(tmp_path / "demos.csv"), marked=False)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_two_files_from_pandas_read_like_clean_ones(clean, tmp_path, index, header, style):
    pair = tmp_path / "observations.csv", tmp_path / "actions.csv"
    for path, values in zip(pair, (clean.observations, clean.actions * 1.0), strict=True):
        pd.DataFrame(values).to_csv(path, index=index, header=header, **style)
    clean.check(load_demonstrations(pair), marked=False)


def test_an_action_too_many_is_not_taken_for_a_header(write):
    pair = write(["x,y", "0.1,0.2", "0.3,0.4"], "observations.csv"), write("011", "actions.csv")
    with pytest.raises(ValueError, match="do not pair"):
        load_demonstrations(pair)


@pytest.mark.parametrize(
    ("pressure", "flow"), [("334,448", "0.25"), ("334.448", "0,25"), ("334\xa0448", "0,25")]
)
def test_a_thousands_separator_is_not_taken_for_a_decimal_sign(write, pressure, flow):
    path = write(["obs_0;obs_1;action", *[f"{pressure};{flow};1"] * 3])
    with pytest.raises(ValueError, match=r"line 2 .*thousands separator"):
        load_demonstrations(path)
    assert load_demonstrations(path, observation="obs_1").observations.tolist() == [[0.25]] * 3


@pytest.mark.parametrize("n_above", [2, 150])
@pytest.mark.parametrize(("large", "flow"), [("1,062", "3"), ("1,062.5", "3"), ("1.062", "0,5")])
def test_a_signal_that_passes_a_thousand_is_not_misread(write, n_above, large, flow):
    lines = ["speed;flow;action", *[f"980;{flow};1"] * n_above, f"{large};{flow};0"]
    with pytest.raises(ValueError, match=rf"line {n_above + 2} .*thousands separator"):
        load_demonstrations(write(lines))


@pytest.mark.parametrize("cell", ["45%", "45 °C", "$45"])
def test_numbers_in_another_notation_are_refused_and_not_left_out(write, cell):
    with pytest.raises(ValueError, match=r"line 2 .*'heat'.* not a plain number"):
        load_demonstrations(write(["x,heat,action", *[f"0.5,{cell},1"] * 3]))
