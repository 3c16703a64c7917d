"""Time tilecode-rl beside its peers, and write the tables and the chart of docs/results.md.

It needs Linux, git and a C compiler, and `pip install ".[sb3,peers]"`. A missing peer is left out.
Run it on an idle machine: it takes about half an hour.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmark_contests import LEARNED, Contest, learning_contests, tiling_contests
from benchmark_processes import TASKS, deep_race, pendulum_race, race, scaling, spread, start_up
from benchmark_releases import releases
from matplotlib.figure import Figure

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

ROUNDS = 9
TABLES = "speed", "start-up", "scaling", "race", "pendulum-race", "deep-race", "releases"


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


def speeds(report: Report, scratch: Path) -> None:
    rounds, scale = (1, 0.02) if report.quick else (ROUNDS, 1.0)
    contests = [*learning_contests(scale, scratch), *tiling_contests(scale)]
    # Every round times each side once, so that a slow spell falls on both. Two rounds warm up.
    timings = [[(c.ours(), c.peer()) for c in contests] for _ in range(rounds + 2)][2:]
    rows, ratios = [], {}
    for contest, pairs in zip(contests, np.swapaxes(timings, 0, 1), strict=True):
        ratios[contest.name], best = list(pairs[:, 0] / pairs[:, 1]), pairs.max(axis=0)
        style = ".0f" if min(ratios[contest.name]) > 30 else ".2f"
        figures = f"{best[0] / best[1]:{style}}", spread(ratios[contest.name], style)
        reached = returns_reached(contest, report.quick)
        rows.append([contest.name, *map(per_second, best), *figures, reached])
    header = ["Ours / peer", "Ours, a second", "Peer", "Ratio", "By round", "Return reached"]
    report.table("speed", header, rows)
    report.figure("speed", chart(ratios))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", choices=TABLES, help="the tables to make")
    report = Report(__doc__, parser)
    quick = report.quick
    wanted, repeats = report.args.only or TABLES[: 4 if quick else None], 1 if quick else 5
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "speed" in wanted:
            speeds(report, scratch)
        tables = {
            "start-up": (["`tilecode-rl`", "Wall time"], start_up(scratch, repeats, quick)),
            "scaling": (
                ["One-step Sarsa", "Tiles", "Steps", "Steps a second", "Peak memory"],
                scaling(200_000 if quick else 10_000_000, repeats, quick),
            ),
            "race": (["Learner", *TASKS[: 1 if quick else 2]], race(scratch, repeats, quick)),
            "pendulum-race": (["Learner, warm", "Pendulum-v1"], pendulum_race(repeats)),
            "deep-race": (["Learner", *TASKS], deep_race(repeats)),
            "releases": (["Time", "Now", "Earlier", "Ratio"], releases(scratch, min(repeats, 3))),
        }
        for name, (header, rows) in tables.items():
            if name in wanted:
                report.table(name, header, rows)


if __name__ == "__main__":
    main()
