"""`solve(env, memory=True)` beside the controller that an engineer would use, on one core.

`solve` is not shown that controller. Both then play the same fresh episodes of the real class.
"""

import argparse
import statistics
import warnings

from plants import HELD_OUT, PLANTS, PROCESS, VARIED
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import assess, solve

# Each table's plants, and the seconds for each run.
TABLES = {"controllers": (PROCESS, 60), "controllers_varied": (VARIED | HELD_OUT, 20)}
LIMITS = {"Reactor": {1: (None, 357)}}
EPISODES, EPISODES_WITH_LIMITS = 200, 1000
SCORING_SEED = 1000


def row(name: str, seeds: list[int], budget: dict[str, float], episodes: int | None) -> list[str]:
    plant, limits = PLANTS[name], LIMITS.get(name)
    count = episodes or (EPISODES_WITH_LIMITS if limits else EPISODES)
    same = {"limits": limits, "n_episodes": count, "seed": SCORING_SEED}
    theirs = assess(plant.controller(), plant.make(), **same).returns.mean()
    means, shares, kinds = [], [], set()
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            agent = solve(plant.make(), memory=True, limits=limits, seed=seed, n_jobs=1, **budget)
        result = assess(agent, plant.make(), **same)
        means.append(result.returns.mean())
        shares.append(result.violation_share)
        kinds.add(type(agent).__name__ + " with memory" * bool(agent.model.state_size))
        print(name, seed, means[-1], theirs, shares[-1], kinds, flush=True)
    ratios = [mean / theirs for mean in means]
    cost = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    if limits:
        cost = f"{statistics.median(shares):.1%} pass the limit (at most {max(shares):.1%})"
    label = name + " (held out)" * (name in HELD_OUT)
    return [
        label,
        f"{theirs:.4g}",
        f"{statistics.median(means):.4g}",
        cost,
        ", ".join(sorted(kinds)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(HELD_OUT_SEEDS))
    report = Report(__doc__, parser)
    header = ["Plant", "Its controller", "`solve`", "Cost", "Chosen"]
    if report.quick:
        rows = [row("Heater", [101], {"seconds": None, "total_timesteps": 20_000}, 5)]
        report.table("controllers", header, rows)
        return
    for table in report.args.tables:
        plants, seconds = TABLES[table]
        rows = [row(name, report.args.seeds, {"seconds": seconds}, None) for name in plants]
        report.table(table, header, rows)


if __name__ == "__main__":
    main()
