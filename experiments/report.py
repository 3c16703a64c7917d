"""What every experiment shares: its two flags, held-out seeds, and writing into the docs.

A script in a sub-folder adds this folder to `sys.path` to import it. Run by itself, this file
writes the README's tables from those in the docs: `python experiments/report.py`.
"""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
README = DOCS.parent / "README.md"
HELD_OUT_SEEDS = range(101, 106)  # The presets were tuned on seeds below 10.


class Report:
    """Prints an experiment's results. A full run also rewrites them in the docs."""

    def __init__(self, description: str | None, parser: argparse.ArgumentParser | None = None):
        parser = parser or argparse.ArgumentParser()
        parser.description = description
        parser.add_argument("--quick", action="store_true", help="a small run; docs stay as is")
        parser.add_argument("--out", type=Path, help="a folder for the results, in place of docs/")
        self.args = parser.parse_args()
        self.quick: bool = self.args.quick
        self.out: Path | None = self.args.out
        if self.quick and not self.out:
            self.out = Path(tempfile.mkdtemp(prefix="tilecode-rl-"))

    def show(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
        """Print a table, and return its text."""
        print(text := markdown(header, rows), flush=True)
        return text

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Replace what stands between `<!-- name -->` and `<!-- /name -->` in the docs."""
        text = self.show(header, rows)
        if self.out:
            self.out.mkdir(parents=True, exist_ok=True)
            (self.out / f"{name}.md").write_text(text, encoding="utf-8")
            return
        page = page_of(name)
        page.write_text(with_table(page.read_text("utf-8"), name, text), "utf-8")

    def figure(self, name: str, figure: Figure) -> None:
        """Save a figure as `docs/images/name.png`."""
        folder = self.out or DOCS / "images"
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=100)
        print(f"Drew {folder / name}.png", flush=True)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def table_span(text: str, name: str) -> tuple[int, int]:
    opening = f"<!-- {name} -->\n"
    return text.index(opening) + len(opening), text.index(f"<!-- /{name} -->")


def with_table(text: str, name: str, table: str) -> str:
    start, end = table_span(text, name)
    return text[:start] + table + text[end:]


def page_of(name: str) -> Path:
    for page in DOCS.glob("*.md"):
        if f"<!-- {name} -->" in page.read_text("utf-8"):
            return page
    raise ValueError(f"No page in {DOCS} has a place for this table. Add <!-- {name} -->.")


def read_table(name: str) -> dict[str, dict[str, str]]:
    """A table of the docs, by each row's first cell and then by heading."""
    text = page_of(name).read_text("utf-8")
    start, end = table_span(text, name)
    header, _, *rows = (line[2:-2].split(" | ") for line in text[start:end].splitlines())
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def figure_in(cell: str) -> str:
    """A cell's first number, without its range or its error."""
    return cell.split()[0].strip("*").replace("-", "−")


def against_pid() -> str:
    simulated, logged = read_table("controllers"), read_table("identify-logs")
    plants = {
        "Heater": "A heater with dead time",
        "Neutraliser": "A pH loop",
        "Column": "A distillation column",
    }
    rows = []
    for key, name in plants.items():
        cells = simulated[key]["Cost"], logged[key]["From its log"]
        rows.append([name, *(f"{float(figure_in(cell)):.2f}" for cell in cells)])
    return markdown(["Plant", "Given a simulator", "Given only a log of a sluggish PID"], rows)


def against_deep_rl() -> str:
    *tasks, mean = read_table("control-suite").values()
    name = f"DeepMind Control, the mean of {len(tasks)} tasks"
    seconds = f"up to {max(float(task['Seconds']) for task in tasks):.0f}"
    rows = [[name, mean["Score"].strip("*"), seconds, mean["SAC"], f"TD-MPC2: {mean['TD-MPC2']}"]]
    for name, row in read_table("locomotion").items():
        seconds = f"{float(row['Seconds']):.0f}"
        rows.append([name, row["Score"], seconds, row["SAC"], f"CrossQ: {row['CrossQ']}"])
    return markdown(["Task", "Our score", "Our processor seconds", "SAC", "A stronger peer"], rows)


def classic_control() -> str:
    scores, rows = read_table("scores"), []
    for name in ("MountainCar-v0", "Acrobot-v1", "Pendulum-v1"):
        ours, zoo = (figure_in(scores[name][column]) for column in ("Median seed", "Zoo's best"))
        rows.append([name, ours, zoo, scores[name]["Steps"], scores[name]["Training"]])
    return markdown(["Task", "`Sarsa`", "The zoo's best", "Our steps", "Our training time"], rows)


def speeds() -> str:
    measured = read_table("speed")
    pairs = {
        "One-step Sarsa / the C loop": ("One-step Sarsa", "A C loop written for that one task"),
        "Sarsa(0.9) / the `tiles3`-style loop": ("Sarsa(λ)", "A `tiles3`-style loop in Python"),
    }
    rows = [[*pair, f"{figure_in(measured[key]['By round'])} ×"] for key, pair in pairs.items()]
    return markdown(["Ours", "Compared with", "Our speed, as a median"], rows)


def refreshed_readme() -> str:
    """The README, with each of its tables made from the figures that stand in the docs."""
    text = README.read_text("utf-8")
    for table in (against_pid, against_deep_rl, classic_control, speeds):
        text = with_table(text, table.__name__, table())
    return text


if __name__ == "__main__":
    README.write_text(refreshed_readme(), "utf-8")
