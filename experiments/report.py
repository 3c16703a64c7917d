"""What every experiment shares: its two flags, held-out seeds, and writing into the docs.

A script in a sub-folder adds this folder to `sys.path` to import it.
"""

import argparse
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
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
        lines = [header, ["---"] * len(header), *rows]
        text = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
        print(text, flush=True)
        return text

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Replace what stands between `<!-- name -->` and `<!-- /name -->` in the docs."""
        text = self.show(header, rows)
        if self.out:
            self.out.mkdir(parents=True, exist_ok=True)
            (self.out / f"{name}.md").write_text(text, encoding="utf-8")
            return
        block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
        for page in DOCS.glob("*.md"):
            old = page.read_text(encoding="utf-8")
            if block.search(old):
                page.write_text(block.sub(lambda m: m[1] + text + m[2], old), encoding="utf-8")

    def figure(self, name: str, figure: Figure) -> None:
        """Save a figure as `docs/images/name.png`."""
        folder = self.out or DOCS / "images"
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=100)
        print(f"Drew {folder / name}.png", flush=True)
