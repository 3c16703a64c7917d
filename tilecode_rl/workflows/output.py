"""Telling the user how a long job goes. It all goes to standard error, and none of it is markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import typer

from tilecode_rl._checks import significant

_SECONDS_BETWEEN_LINES = 5.0


def say(text: str) -> None:
    """Tell the user what is going on."""
    typer.echo(text, err=True)


def score_text(returns: Any) -> str:
    """The sentence for an array of episodes' returns."""
    return (
        f"Mean return {significant(returns.mean())} "
        f"(standard deviation {significant(returns.std())}) "
        f"over {len(returns):,} episode{'s' * (len(returns) != 1)}."
    )


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float, str], None]]:
    """Show a bar on a terminal, and a line now and then elsewhere.

    Yields a function that takes the share done and a short note.
    """
    if not sys.stderr.isatty():
        yield _progress_lines(label)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, note: bar.update(task, completed=share, description=note)


def _progress_lines(label: str) -> Callable[[float, str], None]:
    due = time.monotonic() + 1

    def update(share: float, note: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"{label} {share:4.0%}  {note}")

    return update
