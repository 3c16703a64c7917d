"""Printing. Results go to standard output, all else to standard error, and none of it is markup."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import typer

from tilecode_rl._checks import significant

_SECONDS_BETWEEN_LINES = 5.0


def say(text: str) -> None:
    """Tell the user what is going on."""
    typer.echo(text, err=True)


def warn(text: str) -> None:
    """Tell the user of something that may spoil the result."""
    say(f"Warning: {text}")


def show(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    """Print a command's result: as one JSON object, or as `text`."""
    typer.echo(json.dumps(_plain(result)) if as_json else text)


def asides(as_json: bool) -> contextlib.AbstractContextManager[Any]:
    """Keep what an environment prints out of the JSON on standard output."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


def score(returns: Any) -> dict[str, Any]:
    """The JSON fields for an array of episodes' returns."""
    return {
        "mean_return": returns.mean(),
        "std_return": returns.std(),
        "n_episodes": len(returns),
    }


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


def _plain(value: Any) -> Any:
    """What strict JSON can hold: it has no NaN and no infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)
