"""The flags that say how to read a log, for every command that reads one."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import flag, spread
from tilecode_rl.cli.output import warn


@dataclass(frozen=True)
class LogOptions:
    """The options of `load_demonstrations`. True if the user gave any."""

    observation: Annotated[str | None, flag("NAMES", "The log's inputs, such as SP,PV.")] = None
    action: Annotated[str | None, flag("NAMES", "The log's actions.")] = None
    reward: Annotated[str | None, flag("NAMES", 'Its reward, or parts to add; "" for none.')] = None
    terminated: Annotated[str | None, flag("NAMES", "Its flag for an ending for good.")] = None
    truncated: Annotated[str | None, flag("NAMES", "Its flag for an episode cut short.")] = None
    episode: Annotated[str | None, flag("NAMES", "Its number or label for each episode.")] = None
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
    flags = list(inspect.signature(LogOptions).parameters.values())
    return spread(command, "log", flags, LogOptions)
