"""Finished runs in TensorBoard.

The hyperparameter view groups runs that have equal hyperparameters. So a sweep leaves the seed out
of them, and a setting's seeds and its summary appear as one row.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilecode_rl.event_log import EventLog

_POINTS = 20


def log_run(folder: Path, options: Mapping[str, Any], outcome: Mapping[str, Any]) -> None:
    """Log a run's options, a coarse learning curve and its scores."""
    log = EventLog(folder)
    log.hyperparameters(options)
    log_curve(log, outcome["episode_returns"], outcome["episode_lengths"], _POINTS)
    scores = {
        name: outcome.get(name, np.nan) for name in ("mean_training_return", "mean_return", "score")
    }
    scores["failed"] = outcome["status"] != "ok"
    log.scalars(outcome["timesteps"], _known("sweep", scores))


def log_curve(log: EventLog, returns: Any, lengths: Any, n_points: int) -> None:
    """Log a finished run's learning curve, as Stable-Baselines3 would have while it ran."""
    steps = np.cumsum(lengths)
    for end in np.unique(np.linspace(0, len(returns), n_points + 1, dtype=int))[1:]:
        last = slice(max(0, end - 100), end)
        means = {
            "rollout/ep_rew_mean": returns[last].mean(),
            "rollout/ep_len_mean": lengths[last].mean(),
        }
        log.scalars(int(steps[end - 1]), means)


def log_summary(folder: Path, options: Mapping[str, Any], numbers: Mapping[str, float]) -> None:
    """Log a setting's rank, mean and interval."""
    log = EventLog(folder)
    log.hyperparameters(options)
    log.scalars(0, _known("summary", numbers))


def _known(prefix: str, numbers: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": float(x) for name, x in numbers.items() if not np.isnan(x)}
