"""Every page's Python blocks and tilecode-rl commands run, in order, in an empty folder."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Commands run in the page's own process: a process each would mostly test Python's start-up.
PRELUDE = """
def _command(line):
    import shlex, sys
    from tilecode_rl.cli.main import main
    sys.argv = shlex.split(line, comments=True)
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, line
"""


def program_of(page):
    parts = []
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        lines = text.replace("\\\n", " ").splitlines()
        commands = [f"_command({line!r})" for line in lines if line.startswith("tilecode-rl ")]
        parts += [text] if language == "python" else commands
    return "\n".join(parts)


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "envs", tmp_path, dirs_exist_ok=True)
    (tmp_path / "page.py").write_text(PRELUDE + program_of(page), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def links_of(page):
    """Each link's file, and its anchor or nothing."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), file


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "index.md"
    assert set(PAGES) - {index} <= {file for file, _ in links_of(index)}


def test_the_readmes_tables_are_those_of_the_docs():
    refreshed = runpy.run_path(str(ROOT / "experiments" / "report.py"))["refreshed_readme"]()
    assert refreshed == PAGES[0].read_text("utf-8"), "Run python experiments/report.py"
