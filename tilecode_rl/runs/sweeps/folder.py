"""A sweep's table of results, and reading it back from its folder.

    sweep.json           what was asked for: no other sweep may write here
    curves/000007.npz    a finished run's scores and learning curve
    results.csv          a row per finished run
    summary.csv          the settings, ranked
    tensorboard/

A run is finished once its file exists, and that file is written atomically. The two tables are
made from those files, so a torn or edited table costs nothing.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tilecode_rl.runs.sweeps.grid import cell, digest
from tilecode_rl.storage import PathLike, read_model

PLAN = "sweep.json"
FORMAT_VERSION = 1
SCORES = ("status", "mean_training_return", "mean_return", "episodes", "timesteps")
OWN_SCORE = "score"  # Only predictors, and sweeps with a function for it, have this one.
CURVES = {"episode_returns": np.float64, "episode_lengths": np.int64}

Outcome = dict[str, Any]  # The scores, and perhaps the curves.


class SweepPlan(NamedTuple):
    """A sweep's runs: each plain setting, with each seed in turn."""

    settings: list[dict[str, Any]]
    seeds: list[int]

    def setting_and_seed(self, run: int) -> tuple[int, int]:
        """The position of a run's setting, and its seed."""
        setting, seed = divmod(run, len(self.seeds))
        return setting, self.seeds[seed]

    def options(self) -> pd.DataFrame:
        """A row per setting."""
        table = pd.DataFrame(index=range(len(self.settings)))
        for name in dict.fromkeys(name for setting in self.settings for name in setting):
            cells = [cell(setting.get(name)) for setting in self.settings]
            # Left to itself, pandas turns None and 512 into nan and 512.0.
            table[name] = pd.Series(cells, dtype=object if None in cells else None)
        return table

    def table(self, outcomes: Mapping[int, Outcome], *, curves: bool = False) -> pd.DataFrame:
        """A row per finished run, in order."""
        runs = sorted(outcomes)
        pairs = [self.setting_and_seed(run) for run in runs]
        table = self.options().iloc[[setting for setting, _ in pairs]].reset_index(drop=True)
        table.insert(0, "run", runs)
        table["seed"] = [seed for _, seed in pairs]
        scored = any(OWN_SCORE in outcome for outcome in outcomes.values())
        for name in (*SCORES, *[OWN_SCORE] * scored, *(CURVES if curves else ())):
            table[name] = pd.Series([outcomes[run].get(name, np.nan) for run in runs])
        return table


def read_sweep(folder: PathLike, *, curves: bool = False) -> pd.DataFrame:
    """Read a sweep's finished runs, as `sweep` returned them. It may still be running.

    Args:
        folder: What the sweep had as `out`.
        curves: Add the columns `episode_returns` and `episode_lengths`, an array per run.
    """
    folder = Path(folder)
    header = read_header(folder)
    plan = SweepPlan(header["grid"], header["seeds"])
    outcomes = {run: read_run(folder, run, curves) for run in finished_runs(folder, plan)}
    return plan.table(outcomes, curves=curves)


def is_sweep(folder: PathLike) -> bool:
    """Whether a sweep has claimed this folder."""
    return (Path(folder) / PLAN).is_file()


def option_columns(results: pd.DataFrame) -> list[str]:
    """The options that a sweep varied: they stand between `run` and `seed`."""
    names = list(results.columns)
    if "seed" not in names:
        raise ValueError(
            "The table has no seed column, before which the options stand. Pass what sweep() or "
            "read_sweep() gave, or name the options with by=."
        )
    return [name for name in names[: names.index("seed")] if name != "run"]


def default_folder(env_id: str, request: Any) -> Path:
    """A folder under runs/ that the same request finds again, and no other does."""
    return (
        Path("runs") / f"sweep-{re.sub(r'[^A-Za-z0-9-]', '_', env_id)[:60]}-{digest(request)[:8]}"
    )


def read_header(folder: Path) -> dict[str, Any]:
    """What a folder's sweep was asked for."""
    if not is_sweep(folder):
        raise ValueError(f"{folder} has no {PLAN}. Pass the folder that a sweep wrote.")
    try:
        header = json.loads((folder / PLAN).read_bytes())
        newer = header["format_version"] > FORMAT_VERSION
        if not newer:
            SweepPlan(header["grid"], header["seeds"]).setting_and_seed(0)
            SweepPlan(header["grid"], header["seeds"]).options()
    except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(
            f"{folder / PLAN} is damaged ({error!r}). Restore it, or sweep into a new folder."
        ) from None
    if newer:
        raise ValueError(f"{folder} was written by a newer tilecode-rl. Upgrade to open it.")
    return header


def run_file(folder: Path, run: int) -> Path:
    """Where a run is kept."""
    return folder / "curves" / f"{run:06}.npz"


def finished_runs(folder: Path, plan: SweepPlan) -> list[int]:
    """The runs that have a file."""
    runs = range(len(plan.settings) * len(plan.seeds))
    return [run for run in runs if run_file(folder, run).exists()]


def read_run(folder: Path, run: int, curves: bool) -> Outcome:
    """A finished run's scores, and perhaps its curves."""
    path = run_file(folder, run)
    try:
        saved = read_model(path)
        names = (*SCORES, *saved.header.keys() & {OWN_SCORE})
        outcome = {name: saved.header[name] for name in names}
        arrays = {
            name: saved.array(name, dtype, (outcome["episodes"],)) for name, dtype in CURVES.items()
        }
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path} is damaged. Repeat the sweep to run it again.") from error
    return outcome | arrays if curves else outcome
