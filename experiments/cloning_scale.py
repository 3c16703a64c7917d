"""Time and peak memory to load and clone up to five million rows of four numbers."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from report import Report

from tilecode_rl import clone_behaviour, load_demonstrations

ROWS = (1_250_000, 2_500_000, 5_000_000)


def write(stem: Path, n_rows: int) -> None:
    """Independent normal states, which visit more tiles than trajectories do, and a noisy rule."""
    rng = np.random.default_rng(0)
    states = (rng.normal(size=(n_rows, 4)) * [0.5, 0.5, 0.05, 0.5]).round(6)
    actions = (states @ [0.1, 0.3, 10, 1] + rng.normal(0, 0.1, n_rows) > 0).astype(int)
    episodes = np.arange(n_rows) // 500
    np.savez(stem.with_suffix(".npz"), obs=states, actions=actions, episode=episodes)
    frame = pd.DataFrame(states).add_prefix("obs_").assign(action=actions, episode=episodes)
    frame.to_csv(stem.with_suffix(".csv"), index=False)


def measure(path: Path) -> list[str]:
    """Seconds to load, to choose a tiling and to fit it, and this process's peak memory."""
    started, marks = time.process_time(), {}
    demos = load_demonstrations(path)
    loaded = time.process_time()

    def mark(share: float, note: str) -> None:
        marks[share] = time.process_time()

    clone_behaviour(demos, "CartPole-v1", trial_episodes=1, n_eval_episodes=0, callback=mark)
    seconds = np.diff([started, loaded, *list(marks.values())[-2:]])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
    return [path.suffix, f"{len(demos):,}", *(f"{s:.1f}" for s in seconds), f"{megabytes:.0f}"]


def main() -> None:
    report = Report(__doc__)
    # Each job gets a new process, so that one's peak is not another's.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    run = (lambda job, *a: job(*a)) if report.quick else lambda *call: pool.submit(*call).result()
    rows = []
    with pool, tempfile.TemporaryDirectory() as folder:
        stem = Path(folder, "demos")
        run(write, stem, 100)
        run(measure, stem.with_suffix(".npz"))  # Fills the kernel cache.
        for n_rows in (1000,) if report.quick else ROWS:
            run(write, stem, n_rows)
            rows.append(run(measure, stem.with_suffix(".csv")))
        rows.append(run(measure, stem.with_suffix(".npz")))
    header = ["File", "Rows", "Load, s", "Choose, s", "Fit the winner, s", "Peak memory, MB"]
    report.show(header, rows)


if __name__ == "__main__":
    main()
