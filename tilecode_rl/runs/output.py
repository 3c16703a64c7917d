"""Telling the user how a long job goes. It all goes to standard error, and none of it is markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import typer

from tilecode_rl._checks import significant
from tilecode_rl.progress import progress_bar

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
    with progress_bar(label) as update:
        yield update


def _progress_lines(label: str) -> Callable[[float, str], None]:
    due = time.monotonic() + 1

    def update(share: float, note: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"{label} {share:4.0%}  {note}")

    return update
