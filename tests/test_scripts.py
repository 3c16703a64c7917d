"""Every script in agents/, envs/ and experiments/ runs, at a small size."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(
    path for folder in ("agents", "envs", "experiments") for path in ROOT.glob(f"{folder}/**/*.py")
)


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
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"\d", capsys.readouterr().out)
    docs = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for table in tmp_path.glob("*.md"):
        assert f"<!-- {table.stem} -->\n|" in docs
    for picture in tmp_path.glob("*.png"):
        assert f"images/{picture.name}" in docs
