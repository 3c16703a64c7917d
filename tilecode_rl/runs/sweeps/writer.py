"""Claim a folder for one sweep, and write its runs as they end."""

import csv
import json
from pathlib import Path
from typing import Any

import pandas as pd

from tilecode_rl.runs.board import log_run, log_summary
from tilecode_rl.runs.folder import require_same
from tilecode_rl.runs.sweeps.folder import (
    CURVES,
    FORMAT_VERSION,
    OWN_SCORE,
    PLAN,
    SCORES,
    Outcome,
    SweepPlan,
    finished_runs,
    is_sweep,
    read_header,
    read_run,
    run_file,
)
from tilecode_rl.runs.sweeps.summary import summarise
from tilecode_rl.storage import PathLike, Saved, atomic_write, naming, write_model

RESOLVED, CODE = "resolved settings", "the code of a function"


class SweepWriter:
    """A sweep's own folder. Another sweep's is refused, and left as it was.

    Args:
        identity: Plain values that decide the results, besides the plan.
        hyperparameters: Each setting's row in TensorBoard's table.
    """

    def __init__(
        self,
        path: PathLike,
        plan: SweepPlan,
        identity: dict[str, Any],
        hyperparameters: list[dict[str, Any]],
    ) -> None:
        self._path, self._plan = Path(path), plan
        self._cells = plan.options().astype(object).to_numpy()
        self._hyperparameters = hyperparameters
        header = {"grid": plan.settings, "seeds": plan.seeds, **identity}
        if is_sweep(path):
            self._require_same(header)
            return
        for name in ("results.csv", "summary.csv", "curves", "tensorboard"):
            if (self._path / name).exists():
                raise ValueError(
                    f"{path} already holds {name}, and no {PLAN} to say that it is this sweep's. "
                    "Choose a new folder."
                )
        with atomic_write(self._path / PLAN) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **header}).encode())

    def resume(self, *, curves: bool) -> dict[int, Outcome]:
        """The runs that have finished. The others are to be run, a damaged one included."""
        outcomes = {}
        for run in finished_runs(self._path, self._plan):
            try:
                outcomes[run] = read_run(self._path, run, curves)
            except ValueError:
                continue
        self._write_table("results.csv", table := self._plan.table(outcomes))
        self._scores = [name for name in (*SCORES, OWN_SCORE) if name in table]
        return outcomes

    def add(self, run: int, outcome: Outcome) -> None:
        """Keep a run that has just ended."""
        setting, seed = self._plan.setting_and_seed(run)
        # Logged first: a run that is repeated replaces its events, and a finished one is not.
        log_run(self._log_folder(setting) / f"seed_{seed}", self._hyperparameters[setting], outcome)
        scores = {name: value for name, value in outcome.items() if name not in CURVES}
        curves = {name: outcome[name] for name in CURVES}
        write_model(run_file(self._path, run), Saved("SweepRun", scores, curves))
        if OWN_SCORE in scores and OWN_SCORE not in self._scores:
            self.resume(curves=False)  # The table gains a column.
            return
        row = run, *self._cells[setting], seed, *map(scores.get, self._scores)
        table = self._path / "results.csv"
        with naming(table), table.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow("" if pd.isna(v) else v for v in row)

    def finish(self, results: pd.DataFrame) -> None:
        """Put the rows in order, and rank the settings."""
        self._write_table("results.csv", results)
        numbered = results.assign(setting=results["run"] // len(self._plan.seeds))
        ranking = summarise(numbered, by=["setting", *self._plan.options()])
        for rank, row in enumerate(ranking.to_dict("records"), 1):
            numbers = {"rank": rank} | {name: row[name] for name in ("mean", "ci_low", "ci_high")}
            folder = self._log_folder(row["setting"]) / "summary"
            log_summary(folder, self._hyperparameters[row["setting"]], numbers)
        self._write_table("summary.csv", ranking.drop(columns="setting"))

    def _log_folder(self, setting: int) -> Path:
        return self._path / "tensorboard" / f"setting_{setting}"

    def _write_table(self, name: str, table: pd.DataFrame) -> None:
        with atomic_write(self._path / name) as file:
            table.to_csv(file, index=False, lineterminator="\n")

    def _require_same(self, header: dict[str, Any]) -> None:
        saved = read_header(self._path)
        for name, value in header.items():
            there = saved.get(name, value if name == CODE else None)
            if name in (RESOLVED, "environment"):
                there, value = _in_common(there, value)
            require_same(self._path, "sweep", name, there, value)


def _in_common(there: Any, here: Any) -> tuple[Any, Any]:
    """What both releases record. What a user chose is in "options" and "grid" too."""
    if isinstance(there, list) and isinstance(here, list) and len(there) == len(here):
        pairs = list(map(_in_common, there, here))
        return [a for a, _ in pairs], [b for _, b in pairs]
    if isinstance(there, dict) and isinstance(here, dict) and ("id" in there) == ("id" in here):
        names = there.keys() & here.keys()
        return {name: there[name] for name in names}, {name: here[name] for name in names}
    return there, here
