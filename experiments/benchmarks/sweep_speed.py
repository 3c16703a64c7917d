"""How a sweep's time and memory grow, and what a second thread gains."""

import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import gymnasium as gym

from tilecode_rl import Sarsa, sweep

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

CAR = gym.make("MountainCar-v0", max_episode_steps=-1)
BOOK = {"preset": None, "epsilon": 0, "n_tilings": 8, "low": (-1.2, -0.07), "high": (0.5, 0.07)}
GRID = {"alpha": [0.1, 0.2, 0.5]}


def seconds(seeds: int, **options: Any) -> float:
    """The time of figure 10.2's sweep."""
    began = time.perf_counter()
    sweep(CAR, GRID, seeds=seeds, n_eval_episodes=0, **{"episodes": 500} | BOOK | options)
    return time.perf_counter() - began


def seconds_with_folder(seeds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(seeds, n_jobs=2, out=folder)


def peak_megabytes(seeds: int, **options: Any) -> float:
    tracemalloc.start()
    seconds(seeds, n_jobs=2, episodes=1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


report = Report(__doc__)
seeds, repeats = (2, 1) if report.quick else (100, 5)
seconds_with_folder(1)  # Loads the kernels and the libraries.
pairs = [(seconds(seeds, n_jobs=1), seconds(seeds, n_jobs=2)) for _ in range(repeats)]
one, two = map(statistics.median, zip(*pairs, strict=True))
gain = statistics.median(alone / together for alone, together in pairs)
large = seconds(10 * seeds, n_jobs=2)
written, large_written = seconds_with_folder(seeds), seconds_with_folder(10 * seeds)
few = max(1, seeds // 10)
memory = [peak_megabytes(n, n_tiles=200) for n in (few, 10 * few)]
agent = Sarsa(CAR, n_tiles=200, **BOOK).weights.nbytes / 1e6

n = 3 * seeds
rows = [
    [f"{n} runs, one thread", f"{one:.2f} s", ""],
    [f"{n} runs, two threads", f"{two:.2f} s", f"{gain:.2f} times as fast"],
    [f"{10 * n:,} runs, two threads", f"{large:.1f} s", f"{large / two:.1f} times as long"],
    [f"{n} runs, two threads, into a folder", f"{written:.2f} s", ""],
    [
        f"{10 * n:,} runs, two threads, into a folder",
        f"{large_written:.1f} s",
        f"{large_written / written:.1f} times as long",
    ],
    [f"Peak memory of {3 * few} agents of {agent:.1f} MB each", f"{memory[0]:.1f} MB", ""],
    [
        f"Peak memory of {30 * few}",
        f"{memory[1]:.1f} MB",
        f"{memory[1] / memory[0]:.2f} times as much",
    ],
]
report.table("sweep_speed", ["Sweep", "Measured", "Ratio"], rows)
