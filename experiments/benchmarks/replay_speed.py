"""The time of one replayed update, beside the same reads and writes in plain compiled loops.

Both replay the buffer and the 128 tilings of an agent that has learned Acrobot. Each figure is the
best of nine rounds of processor time.

Then the wall time of learning Hopper on two cores and on one, which needs Linux and the `mujoco`
extra.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from tilecode_rl import ReplayQLearning
from tilecode_rl.agents.replay.buffer import STEP
from tilecode_rl.agents.replay.update import STRETCH, replay_rows

sys.path.append(str(Path(__file__).parents[1]))
from report import Report


@njit(fastmath=True)
def plain_replay(table: Any, tiles: Any, steps: Any, lasts: Any) -> None:
    """Peng's Q(λ) on a value and an advantage for each action."""
    actions, rewards, is_step = steps
    sums = np.zeros(table.shape[1], np.float32)
    for last in lasts:
        following = 0.0
        for row in range(last, last - STRETCH, -1):
            sums[:] = 0
            for tile in tiles[row]:
                for column in range(len(sums)):
                    sums[column] += table[tile, column]
            value = target = sums[0] + sums[1:].max()
            if row < last and is_step[row]:
                target, column = rewards[row] + 0.99 * following, 1 + actions[row]
                change = 0.05 * (target - sums[0] - sums[column]) / tiles.shape[1]
                for tile in tiles[row]:
                    table[tile, 0] += change
                    table[tile, column] += change
            following = 0.5 * (value + target)


def seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def on_cores(count: int, task: str, steps: int) -> tuple[float, Any]:
    """The wall time of learning on this many cores, and the weights that it gives."""
    allowed = os.sched_getaffinity(0)
    agent = ReplayQLearning(task, seed=0, backend="gymnasium")
    os.sched_setaffinity(0, sorted(allowed)[:count])  # Threads that start later inherit it.
    try:
        start = time.perf_counter()
        agent.learn(steps)
        return time.perf_counter() - start, agent.weights
    finally:
        os.sched_setaffinity(0, allowed)


def compare_cores(report: Report) -> None:
    task, steps = ("Pendulum-v1", 300) if report.quick else ("Hopper-v5", 100_000)
    on_cores(2, task, steps // 100)  # Compiling is not learning.
    (one, first), (two, second) = (on_cores(count, task, steps) for count in (1, 2))
    header = ["One core, s", "Two cores, s", "Share", "Weights"]
    weights = "the same" if np.array_equal(first, second) else "DIFFERENT"
    report.table(
        "replay-cores", header, [[f"{one:.1f}", f"{two:.1f}", f"{two / one:.2f}", weights]]
    )


def main() -> None:
    report = Report(__doc__)
    steps, updates, rounds = (500, 2048, 2) if report.quick else (30_000, 2**17, 9)
    agent = ReplayQLearning("Acrobot-v1", seed=0).learn(steps)
    state, (n_features, width) = agent._engine.learner.state, agent.weights.shape
    packed = agent._engine.packed
    buffer, rows = state.buffer, slice(state.stats[0]["rows"])
    table, tiles = np.zeros((n_features, 4), np.float32), buffer.tiles[rows] // width
    kept = buffer.actions[rows, 0].astype(int), buffer.rewards[rows], buffer.kinds[rows] == STEP
    ages = np.random.default_rng(0).random(updates // STRETCH) ** 2 * (len(tiles) - STRETCH)
    lasts = len(tiles) - 1 - ages.astype(int)
    runs = (lambda: replay_rows(packed, updates), lambda: plain_replay(table, tiles, kept, lasts))
    times = [[seconds(run) for run in runs] for _ in range(rounds)]
    ours, plain = 1e6 * np.min(times, axis=0) / updates
    header = ["One update of 128 tilings, µs", "In plain loops, µs", "Share"]
    report.table("replay-speed", header, [[f"{x:.2f}" for x in (ours, plain, ours / plain)]])
    if hasattr(os, "sched_setaffinity"):
        compare_cores(report)


if __name__ == "__main__":
    main()
