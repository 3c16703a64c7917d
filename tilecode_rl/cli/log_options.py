"""The flags that say how to read a log, for every command that reads one."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from tilecode_rl.cli.output import warn


def _columns(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="NAMES", help=text)


@dataclass(frozen=True)
class LogOptions:
    """The options of `load_demonstrations`. True if the user gave any."""

    observation: Annotated[
        str | None,
        _columns("--observation", "The log's inputs: names or positions from 0, with commas."),
    ] = None
    action: Annotated[str | None, _columns("--action", "The log's actions.")] = None
    reward: Annotated[
        str | None, _columns("--reward", 'The log\'s reward, or parts to add up; "" for none.')
    ] = None
    terminated: Annotated[
        str | None, _columns("--terminated", "The log's flag for an episode that ended for good.")
    ] = None
    truncated: Annotated[
        str | None, _columns("--truncated", "The log's flag for an episode that was cut short.")
    ] = None
    episode: Annotated[
        str | None, _columns("--episode", "The log's number or label for each episode.")
    ] = None
    state_after_action: Annotated[
        bool, typer.Option("--state-after-action", help="A row holds the state its action led to.")
    ] = False

    def __bool__(self) -> bool:
        return self != LogOptions()

    def read(self, source: Any, tell: Callable[[str], None]) -> Any:
        """Load the demonstrations, and `tell` what was understood, for the user to check."""
        from tilecode_rl.data.loading import load_demonstrations
        from tilecode_rl.data.names import listed

        given = {name: value for name, value in asdict(self).items() if value is not None}
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            demos = load_demonstrations(source, **given)
        warned = [str(warning.message) for warning in caught]
        count = demos.n_episodes
        episodes = "; episodes are not marked" if count is None else f" in {count:,} episode"
        lines = [
            f"Read {len(demos):,} pairs{episodes}{'s' * (count not in (None, 1))}.",
            f"Observation (width {demos.observations.shape[1]}): {listed(demos.observation_names)}",
            f"Action: {listed(demos.action_names)}",
            *(note for note in demos.notes if note not in warned),
        ]
        tell("\n".join(lines))
        for text in warned:
            warn(text)
        return demos


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each option, in place of its keyword `log: LogOptions`."""
    flags = inspect.signature(LogOptions).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        log = LogOptions(**{name: arguments.pop(name) for name in flags})
        command(**arguments, log=log)

    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        spread = flags.values() if name == "log" else [parameter]
        parameters += [each.replace(kind=parameter.kind) for each in spread]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
