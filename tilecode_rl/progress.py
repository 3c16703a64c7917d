"""Telling the user how a long job goes. It all goes to standard error, and none of it is markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

# Whether to warn of settings that look poor. A search turns it off, for its own threads alone.
ADVICE = ContextVar("ADVICE", default=True)

_SECONDS_BETWEEN_LINES = 5.0


def say(text: str) -> None:
    """Tell the user what is going on."""
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the share done and a short note.

    A terminal shows a moving bar, and a file gets a line now and then.
    """
    from rich import progress as bars
    from rich.console import Console

    console, due = Console(stderr=True), time.monotonic() + 1
    columns = (
        bars.TextColumn(label, markup=False),
        *[bars.BarColumn()] * (console.is_terminal or console.is_jupyter),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}", markup=False),
    )

    def update(share: float, note: str) -> None:
        nonlocal due
        bar.update(task, completed=share, description=note)
        if not (console.is_terminal or console.is_jupyter) and time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            console.print(bar.get_renderable())

    with bars.Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield update
