"""Every script in agents/, envs/ and experiments/ runs, at a small size. Agents learn."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(
    path for folder in ("agents", "envs", "experiments") for path in ROOT.glob(f"{folder}/**/*.py")
)


# What a script in agents/ prints after a quick run, and the range that shows that it has learned.
LEARNED = {
    "clone": (r"fresh episodes: (\S+)", -130, -85),
    "dyna_q": (r"20 planning.* took (\S+)", 13 * 15, 900),  # With no planning, 1,600.
    "expected_sarsa": (r"Greedy return: (\S+)", -17, -13),
    "kata": (r"accuracy: ([\d.]+)", 0.9, 1),
    "q_learning": (r"Mean return: (\S+)", 400, 500),
    "sarsa": (r"Mean return: (\S+)", -130, -85),
    "sb3_ppo": (r"episodes: (\S+)", 35, 500),  # Random play gets 22.
}


def check_learned(name, printed, variables):
    """A script that is not in the table leaves an `agent`, whose returns must have risen."""
    if name in LEARNED:
        pattern, low, high = LEARNED[name]
        assert low <= float(re.search(pattern, printed)[1].replace(",", "")) <= high
    else:
        early, *_, late = np.array_split(variables["agent"].episode_returns, 10)
        assert late.mean() > early.mean() + late.std() / 2


def is_part_of_another(path):
    used = re.compile(rf"^\s*from {path.stem} import|\"{path.name}\"", re.MULTILINE)
    others = [other for other in path.parent.glob("*.py") if other != path]
    has_flag = re.search(r"Report\(|--quick", path.read_text("utf-8")) and path.stem != "report"
    return not has_flag and any(used.search(other.read_text("utf-8")) for other in others)


@pytest.mark.parametrize(
    "script",
    [path for path in SCRIPTS if not is_part_of_another(path)],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_script_runs_and_prints_numbers(script, tmp_path, monkeypatch, capsys):
    flags = ["--quick", *["--out", str(tmp_path)] * script.is_relative_to(ROOT / "experiments")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *flags])
    monkeypatch.syspath_prepend(script.parent)
    left = runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    if script.parent.name == "agents":
        check_learned(script.stem, printed, left)
    docs = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for table in tmp_path.glob("*.md"):
        assert f"<!-- {table.stem} -->\n|" in docs
    for picture in tmp_path.glob("*.png"):
        assert f"images/{picture.name}" in docs
