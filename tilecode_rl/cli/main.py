"""The tilecode-rl command.

Commands import the library inside their bodies, so that `--help` and a mistyped flag answer at
once. A command reports a user's mistake by raising ValueError, as the library does.
"""

import atexit
import gc
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from tilecode_rl.cli.assess import assess
from tilecode_rl.cli.cloning import clone, record
from tilecode_rl.cli.evaluate import evaluate
from tilecode_rl.cli.explain import explain
from tilecode_rl.cli.export import export
from tilecode_rl.cli.identify import identify
from tilecode_rl.cli.output import warn
from tilecode_rl.cli.plot import plot
from tilecode_rl.cli.solve import solve
from tilecode_rl.cli.sweep import sweep
from tilecode_rl.cli.train import train
from tilecode_rl.progress import say


class _Commands(TyperGroup):
    """Ends a user's mistake with status 2 and a line or two."""

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        kwargs["standalone_mode"] = False
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *place, **more: warn(str(message))
                sys.exit(super().main(*args, **kwargs) or 0)
        except Exception as error:
            if (message := _message(error)) is None:
                raise
            say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
            sys.exit(2)


def _message(error: Exception) -> str | None:
    """The message for a user's mistake. A fault of ours has none, and keeps its traceback."""
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        return error.format_message() + (f"\nSee {context.command_path} --help." if context else "")
    if place := _place_in_users_code(error):
        return f"{place}: {type(error).__name__}: {getattr(error, 'msg', error)}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer tiles or tilings, or set --hash-size."
    return str(error) if isinstance(error, ValueError | OSError | ImportError) else None


def _place_in_users_code(error: Exception) -> str | None:
    """Where the error last passed through a file that is not installed, such as an environment."""
    installed = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for name, line in reversed(places):
        file = Path(name)
        packaged = {"site-packages", "dist-packages"} & set(file.parts)
        if file.is_absolute() and not packaged and not any(map(file.is_relative_to, installed)):
            return f"{file}, line {line}"
    return None


app = typer.Typer(
    name="tilecode-rl",
    cls=_Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Tile coding for reinforcement learning. To begin: tilecode-rl solve MountainCar-v0"""
    if version:
        from importlib import metadata

        typer.echo(f"tilecode-rl {metadata.version('tilecode-rl')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


_JOBS: dict[Callable[..., None], str] = {
    solve: "Find the best agent in a given time.",
    train: "Train one agent, with your own settings.",
    sweep: "Compare settings over several seeds.",
    evaluate: "Score a saved policy.",
    assess: "Compare a policy with a baseline, and write a report.",
    explain: "Show why a policy chooses an action.",
    plot: "Draw learning curves, values and policies.",
    identify: "Fit a model of a plant to its log.",
    record: "Write a policy's episodes to a file.",
    clone: "Learn a policy that copies demonstrations.",
    export: "Write a policy as a C header, or for ONNX.",
}
for _command, _job in _JOBS.items():
    # An observation to explain may start with a minus sign.
    _settings = {"ignore_unknown_options": _command is explain}
    app.command(short_help=_job, context_settings=_settings)(_command)


def main() -> None:
    """Run the command."""
    # Collecting numba's and matplotlib's objects at exit would only delay it.
    atexit.register(gc.freeze)
    gc.set_threshold(50_000)  # Nor should importing them be scanned again and again.
    # A console whose encoding lacks a Greek letter still gets the rest of the text.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="tilecode-rl")
