"""Printing. Results go to standard output, all else to standard error, and none of it is markup."""

import contextlib
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import typer

from tilecode_rl.progress import say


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
