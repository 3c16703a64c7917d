"""tilecode-rl plot"""

from pathlib import Path
from typing import Annotated

import typer

from tilecode_rl.cli.flags import EnvFlag, JsonFlag, OverwriteFlag, ResetFlag, flag
from tilecode_rl.cli.output import asides, show
from tilecode_rl.cli.values import read_count, read_map, read_values

_KINDS = (
    "curve, sensitivity, value, surface, policy, tilings, regions or episode. By default, all that "
    "fit, and an episode only with --env."
)


def plot(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Runs' folders, models or sweeps.")
    ],
    kind: Annotated[list[str] | None, flag("KINDS", _KINDS)] = None,
    out: Annotated[
        Path | None, flag("PATH", "A folder, or one .png, .svg or .pdf. By default, the run's.")
    ] = None,
    dims: Annotated[str | None, flag("I,J", "The observation's positions to draw.")] = None,
    at: Annotated[str | None, flag("LIST", "An observation that holds the others.")] = None,
    names: Annotated[str | None, flag("LIST", "A name for each position.")] = None,
    x: Annotated[str | None, flag("UNIT", "A curve's axis: steps or episodes.")] = None,
    option: Annotated[str | None, flag("NAME", "The option along a sensitivity curve.")] = None,
    metric: Annotated[str | None, flag("NAME", "mean_return or mean_training_return.")] = None,
    env: EnvFlag = None,
    seed: Annotated[str, flag("S", "Fixes an episode's start.")] = "0",
    max_steps: Annotated[str | None, flag("N", "Cut an episode here.")] = None,
    options: ResetFlag = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Draw a run's, a model's or a sweep's pictures, or compare several runs."""
    view = {
        "dims": read_values("--dims", dims) if dims else None,
        "at": read_values("--at", at) if at else None,
        "names": [name.strip() for name in names.split(",")] if names else None,
    }
    play = {
        "env": env,
        "seed": read_count("--seed", seed, 0),
        "max_steps": read_count("--max-steps", max_steps),
        "options": read_map("--options", options),
    }
    kinds = [name.strip().lower() for listed in kind or () for name in listed.split(",")]

    from tilecode_rl.runs.pictures import draw

    with asides(as_json):
        axes = {"option": option, "metric": metric, "x": x}
        files = draw(runs, out, kinds, view=view, play=play, overwrite=overwrite, **axes)
    show({"files": files}, "\n".join(f"Drew {file}" for file in files), as_json=as_json)
