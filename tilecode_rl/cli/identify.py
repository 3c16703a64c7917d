"""tilecode-rl identify"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import JsonFlag, OverwriteFlag, flag
from tilecode_rl.cli.output import show
from tilecode_rl.cli.values import read_count, read_ranges, read_track


def identify(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV, Excel or other log.")],
    action: Annotated[str | None, flag("NAMES", "The log's actions, such as OP.")] = None,
    track: Annotated[
        list[str] | None, flag("PV=SP", "A signal and its set point: a name, or a number.")
    ] = None,
    observation: Annotated[
        str | None, flag("NAMES", "What a controller reads. By default, the signals in --track.")
    ] = None,
    external: Annotated[str | None, flag("NAMES", "Signals that no action moves.")] = None,
    reward: Annotated[str | None, flag("NAMES", "The reward to model, with no --track.")] = None,
    episode: Annotated[str | None, flag("NAMES", "The number or label of each episode.")] = None,
    action_range: Annotated[
        str | None,
        flag("LOW:HIGH", "Or one for each action, with commas. By default, as logged."),
    ] = None,
    max_episode_steps: Annotated[str | None, flag("N", "The length of an episode.")] = None,
    seed: Annotated[str, flag("S", "Fixes the result.")] = "0",
    out: Annotated[Path, flag("FILE", "Where to save the plant.")] = Path("plant.npz"),
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a plant to a log, for solve to search in, and say how well it is known."""
    options: dict[str, Any] = {
        "action": action,
        "track": read_track(track),
        "observation": observation,
        "external": external,
        "reward": reward,
        "episode": episode,
        "action_range": read_ranges("--action-range", action_range),
        "max_episode_steps": read_count("--max-episode-steps", max_episode_steps),
        "seed": read_count("--seed", seed, 0),
    }

    from tilecode_rl.identifying import identify as library
    from tilecode_rl.storage import check_replaceable

    check_replaceable(out, "Plant", overwrite=overwrite)
    plant = library.identify(log, **options)
    plant.save(out)
    result = plant.fit.to_dict() | {"warnings": plant.fit.warnings, "out": out}
    lines = [
        plant.fit.summary(),
        f"A controller will read {', '.join(plant.names)}, and set {_ranges(plant)}.",
        "It keeps to the logged range. If the actuator can go further, pass --action-range."
        * (not action_range),
        f"Wrote {out}. Next: tilecode-rl solve {shlex.quote(str(out))} --memory",
    ]
    show(result, "\n".join(filter(None, lines)), as_json=as_json)


def _ranges(plant: Any) -> str:
    from tilecode_rl.tiling.spaces import FlatSpace

    ends = zip(plant.action_names, *FlatSpace(plant.action_space).declared_bounds(), strict=True)
    return ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, low, high in ends)
