"""Time tilecode-rl beside its peers, and write the tables and the chart of docs/results.md.

It needs Linux and a C compiler, and `pip install ".[sb3,peers]"`; a missing peer is left out.
Run it on an idle machine: it takes about half an hour.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmark_contests import LEARNED, Contest, learning_contests, tiling_contests
from benchmark_processes import TASKS, race, scaling, spread, start_up
from matplotlib.figure import Figure
from report import Report

ROUNDS = 11


def per_second(rate: float) -> str:
    return f"{rate / 1e6:.3g} M" if rate >= 1e6 else f"{rate / 1e3:.3g} k"


def returns_reached(contest: Contest, quick: bool) -> str:
    means = [np.mean(agent.episode_returns[-100:]) for agent in contest.learners]
    if not quick and not all(mean > LEARNED for mean in means):
        sys.exit(f"{contest.name}: an agent did not learn ({means}), so its speed means nothing.")
    return ", ".join(f"{mean:.0f}" for mean in means)


def chart(ratios: dict[str, list[float]]) -> Figure:
    figure = Figure(figsize=(9, 0.38 * len(ratios) + 1.2), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(ratios.values()):
        middle = statistics.median(values)
        axes.plot([min(values), max(values)], [row, row], color="#56B4E9", linewidth=3)
        axes.plot(middle, row, "o", color="#0072B2")
        beside = max(*values, 1), row  # Clear of the line at 1.
        axes.annotate(f"{middle:.3g}", beside, (8, -3), textcoords="offset points")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_yticks(range(len(ratios)), [name.replace("`", "") for name in ratios])
    axes.set(xscale="log", xlim=(0.05, 2000), xlabel="Ratio of speeds (median and range)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    return figure


def main() -> None:
    report = Report(__doc__)
    quick = report.quick
    rounds, scale = (1, 0.02) if quick else (ROUNDS, 1.0)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        contests = [*learning_contests(scale, scratch), *tiling_contests(scale)]
        # Every round times each side once, so that a slow spell falls on both. The first warms up.
        timings = [[(c.ours(), c.peer()) for c in contests] for _ in range(rounds + 1)][1:]
        rows, ratios = [], {}
        for contest, pairs in zip(contests, np.swapaxes(timings, 0, 1), strict=True):
            ratios[contest.name] = list(pairs[:, 0] / pairs[:, 1])
            speeds = map(per_second, np.median(pairs, axis=0))
            style = ".0f" if min(ratios[contest.name]) > 30 else ".2f"
            ratio = spread(ratios[contest.name], style)
            rows.append([contest.name, *speeds, ratio, returns_reached(contest, quick)])
        header = ["Ours / peer", "Ours, a second", "Peer", "Ratio (range)", "Return reached"]
        report.table("speed", header, rows)
        report.figure("speed", chart(ratios))

        repeats = 1 if quick else 5
        report.table("start-up", ["`tilecode-rl`", "Wall time"], start_up(scratch, repeats, quick))
        header = ["One-step Sarsa", "Tiles", "Steps", "Steps a second", "Peak memory"]
        report.table("scaling", header, scaling(int(10_000_000 * scale), repeats, quick))
        report.table(
            "race", ["Learner", *TASKS[: 1 if quick else 2]], race(scratch, repeats, quick)
        )


if __name__ == "__main__":
    main()
