"""A sweep's table of results, and the folder that keeps them.

    sweep.json           what was asked for: no other sweep may write here
    runs/000007.npz      a finished run's scores and learning curve
    results.csv          a row per finished run
    summary.csv          the settings, ranked
    tensorboard/

A run is finished once its file exists, and that file is written atomically. The two tables are
made from those files, so a torn or edited table costs nothing.
"""

import csv
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tilecode_rl.storage import PathLike, Saved, atomic_write, read_model, write_model
from tilecode_rl.workflows.sweep_grid import cell, digest

PLAN = "sweep.json"
FORMAT_VERSION = 1
SCORES = ("status", "mean_training_return", "mean_return", "episodes", "timesteps")
CURVES = {"episode_returns": np.float64, "episode_lengths": np.int64}

Outcome = dict[str, Any]  # The scores, and perhaps the curves.


class Plan(NamedTuple):
    """A sweep's runs: each plain setting, with each seed in turn."""

    settings: list[dict[str, Any]]
    seeds: list[int]

    def place(self, run: int) -> tuple[int, int]:
        """The position of a run's setting, and its seed."""
        setting, seed = divmod(run, len(self.seeds))
        return setting, self.seeds[seed]

    def options(self) -> pd.DataFrame:
        """A row per setting."""
        rows = [{name: cell(value) for name, value in each.items()} for each in self.settings]
        return pd.DataFrame(rows, index=range(len(rows)))

    def table(self, outcomes: Mapping[int, Outcome], *, curves: bool = False) -> pd.DataFrame:
        """A row per finished run, in order."""
        runs = sorted(outcomes)
        places = [self.place(run) for run in runs]
        table = self.options().iloc[[setting for setting, _ in places]].reset_index(drop=True)
        table.insert(0, "run", runs)
        table["seed"] = [seed for _, seed in places]
        for name in (*SCORES, *(CURVES if curves else ())):
            table[name] = pd.Series([outcomes[run][name] for run in runs])
        return table


class SweepFolder:
    """Claims a folder for one sweep, and writes into it.

    Args:
        identity: Plain values that decide the results, besides the plan.
    """

    def __init__(self, path: PathLike, plan: Plan, identity: dict[str, Any]) -> None:
        self.path, self._plan = Path(path), plan
        self._options = plan.options().to_numpy(object)
        header = {"grid": plan.settings, "seeds": plan.seeds, **identity}
        if is_sweep(path):
            self._require_same(header)
            return
        for name in ("results.csv", "summary.csv", "runs", "tensorboard"):
            if (self.path / name).exists():
                raise ValueError(
                    f"{path} already holds {name}, and no {PLAN} to say that it is this sweep's. "
                    "Choose a new folder."
                )
        with atomic_write(self.path / PLAN) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **header}).encode())

    def resume(self, *, curves: bool) -> dict[int, Outcome]:
        """The runs that have finished. The others are to be run, a damaged one included."""
        outcomes = {}
        for run in _finished(self.path, self._plan):
            try:
                outcomes[run] = _read_run(self.path, run, curves)
            except ValueError:
                continue
        self.write_table("results.csv", self._plan.table(outcomes))
        return outcomes

    def add(self, run: int, outcome: Outcome) -> None:
        """Keep a run that has just ended."""
        scores = {name: outcome[name] for name in SCORES}
        curves = {name: outcome[name] for name in CURVES}
        write_model(_run_file(self.path, run), Saved("SweepRun", scores, curves))
        setting, seed = self._plan.place(run)
        row = run, *self._options[setting], seed, *scores.values()
        with (self.path / "results.csv").open("a", encoding="utf-8", newline="") as file:
            blanked = ["" if isinstance(v, float) and math.isnan(v) else v for v in row]
            csv.writer(file, lineterminator="\n").writerow(blanked)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """Replace a CSV file."""
        with atomic_write(self.path / name) as file:
            table.to_csv(file, index=False, lineterminator="\n")

    def _require_same(self, header: dict[str, Any]) -> None:
        saved = _read_header(self.path)
        for name, value in header.items():
            if digest(saved.get(name)) != digest(value):
                there, here = _first_difference(saved.get(name), value)
                raise ValueError(
                    f"{self.path} holds another sweep, which differs in its {name}: {there!s:.200} "
                    f"there, and {here!s:.200} here. Choose a new folder, or repeat that sweep "
                    "exactly to resume it."
                )


def read_sweep(folder: PathLike, *, curves: bool = False) -> pd.DataFrame:
    """Read a sweep's finished runs, as `sweep` returned them. It may still be running.

    Args:
        folder: What the sweep had as `out`.
        curves: Add the columns `episode_returns` and `episode_lengths`, an array per run.
    """
    folder = Path(folder)
    header = _read_header(folder)
    plan = Plan(header["grid"], header["seeds"])
    outcomes = {run: _read_run(folder, run, curves) for run in _finished(folder, plan)}
    return plan.table(outcomes, curves=curves)


def is_sweep(folder: PathLike) -> bool:
    """Whether a sweep has claimed this folder."""
    return (Path(folder) / PLAN).is_file()


def option_columns(results: pd.DataFrame) -> list[str]:
    """The options that a sweep varied: they stand between `run` and `seed`."""
    names = list(results.columns)
    if "seed" not in names:
        raise ValueError("The table has no seed column. Pass what sweep() or read_sweep() gave.")
    return [name for name in names[: names.index("seed")] if name != "run"]


def default_folder(env_id: str, request: Any) -> Path:
    """A folder under runs/ that the same request finds again, and no other does."""
    return (
        Path("runs") / f"sweep-{re.sub(r'[^A-Za-z0-9-]', '_', env_id)[:60]}-{digest(request)[:8]}"
    )


def _read_header(folder: Path) -> dict[str, Any]:
    if not is_sweep(folder):
        raise ValueError(f"{folder} has no {PLAN}. Pass the folder that a sweep wrote.")
    try:
        header = json.loads((folder / PLAN).read_bytes())
        newer = header["format_version"] > FORMAT_VERSION
        if not newer:
            Plan(header["grid"], header["seeds"]).place(0)
            Plan(header["grid"], header["seeds"]).options()
    except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(
            f"{folder / PLAN} is damaged ({error!r}). Restore it, or sweep into a new folder."
        ) from None
    if newer:
        raise ValueError(f"{folder} was written by a newer tilecode-rl. Upgrade to open it.")
    return header


def _first_difference(there: Any, here: Any) -> tuple[Any, Any]:
    """Narrow two long values down to a part in which they differ."""
    if isinstance(there, list) and isinstance(here, list):
        if len(there) != len(here):
            return f"a list of {len(there)}", f"a list of {len(here)}"
        pairs = zip(there, here, strict=True)
        return next((_first_difference(a, b) for a, b in pairs if a != b), (there, here))
    if isinstance(there, dict) and isinstance(here, dict):
        names = [name for name in there | here if there.get(name, ...) != here.get(name, ...)]
        return {n: there[n] for n in names if n in there}, {n: here[n] for n in names if n in here}
    return there, here


def _run_file(folder: Path, run: int) -> Path:
    return folder / "runs" / f"{run:06}.npz"


def _finished(folder: Path, plan: Plan) -> list[int]:
    runs = range(len(plan.settings) * len(plan.seeds))
    return [run for run in runs if _run_file(folder, run).exists()]


def _read_run(folder: Path, run: int, curves: bool) -> Outcome:
    path = _run_file(folder, run)
    try:
        saved = read_model(path)
        outcome = {name: saved.header[name] for name in SCORES}
        arrays = {
            name: saved.array(name, dtype, (outcome["episodes"],)) for name, dtype in CURVES.items()
        }
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path} is damaged. Repeat the sweep to run it again.") from error
    return outcome | arrays if curves else outcome
