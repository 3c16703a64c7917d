import subprocess
import sys
from pathlib import Path

import pytest

from tilecode_rl import Schedule
from tilecode_rl.agents.options import AGENT_OPTIONS
from tilecode_rl.cli.flags import OPTIONS
from tilecode_rl.cli.output import show
from tilecode_rl.cli.values import read_count, read_values
from tilecode_rl.progress import progress_bar
from tilecode_rl.tiling.coder import CODER_OPTIONS


def modules_after(line):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from tilecode_rl.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *line.split()], capture_output=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.decode().splitlines()[-1].split())


def test_help_loads_no_numerical_library(cli):
    assert not modules_after("train --help") & {"numpy", "numba", "gymnasium", "matplotlib"}


def test_train_loads_no_library_that_it_does_not_need(cli):
    loaded = modules_after("train MountainCar-v0 --steps 1000 --eval-episodes 1")
    assert not loaded & {"pandas", "sklearn", "torch", "matplotlib.pyplot", "scipy.stats"}


def test_every_option_that_agents_share_has_a_flag():
    assert set(OPTIONS) == {*AGENT_OPTIONS, *CODER_OPTIONS}


def test_no_arguments_lists_the_commands(cli):
    assert {"train", "evaluate", "plot", "sweep", "clone"} < set(cli("").stdout.split())
    assert "..." not in cli("").stdout.partition("Commands:")[2]
    assert cli("--version").stdout.startswith("tilecode-rl ")
    assert "'train'" in cli.refusal("trian")


def test_a_users_module_that_does_not_parse_is_named_with_its_line(cli):
    Path("broken.py").write_text("x = 1\ndef f(:\n")
    assert "broken.py, line 2: SyntaxError" in cli.refusal("train broken:Thing-v0")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.5", [0.5]),
        (" -1.2, +3e2 ,", [-1.2, 300]),
        ("None,TRUE,-inf,spread", [None, True, -float("inf"), "spread"]),
        ("(0,1),[2,3]", [[0, 1], [2, 3]]),
        ("{0: [1, 2]}", [{0: [1, 2]}]),
        ("1:0.1:1e3,1/8", [Schedule(1, 0.1, 1000), 0.125]),
        ("MountainCar-v0,auto", ["MountainCar-v0", "auto"]),
    ],
)
def test_values_are_read_as_people_type_them(text, values):
    assert read_values("--x", text) == values


@pytest.mark.parametrize("text", ["", "1 2", "[1", "1/0", "9**9**9", "1]+_[2", "(" * 999, "-x"])
def test_anything_else_is_refused_and_never_evaluated(text):
    with pytest.raises(ValueError, match="Cannot read --x"):
        read_values("--x", text)


def test_counts_keep_every_digit():
    texts = "5e4", "50_000", "50,000", str(2**63 + 1)
    assert [read_count("--n", text) for text in texts] == [50_000] * 3 + [2**63 + 1]
    with pytest.raises(ValueError, match="--n must be a whole number"):
        read_count("--n", "1,5")


def test_json_is_strict(capsys):
    show({"a": [float("nan"), 1.5], "b": Path("x")}, "", as_json=True)
    assert capsys.readouterr().out == '{"a": [null, 1.5], "b": "x"}\n'


def test_a_terminals_bar_shows_text_as_it_is(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_bar("Training") as update:
        update(1.0, "[/red] done")
    printed = capsys.readouterr()
    assert "[/red] done" in printed.err
    assert not printed.out


def test_the_package_runs_as_a_module_in_any_encoding(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    line = [sys.executable, "-m", "tilecode_rl", "train", "--help"]
    assert subprocess.check_output(line).startswith(b"Usage: tilecode-rl train")
