"""Clones' returns on the real environment, with no options, over five seeds."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from report import HELD_OUT_SEEDS, Report

from tilecode_rl import Sarsa, clone_behaviour, evaluate, load_demonstrations, record

CAR = "MountainCar-v0"
# A row's name, its files, their reading options, the environment, and the demonstrations' return.
PUBLIC: list[tuple[str, list[str], dict[str, Any], str, str]] = [
    ("imitation", ["imitation_cartpole.npz"], {}, "CartPole-v1", "473.1"),
    (
        "gail_ppo_tf",
        ["gail_ppo_cartpole_observations.csv", "gail_ppo_cartpole_actions.csv"],
        {},
        "CartPole-v1",
        "199.9 of 200",
    ),
    ("Stable-Baselines", ["stable_baselines_pendulum.npz"], {}, "Pendulum-v1", "-149.9"),
    ("lets-do-irl, as read", ["lets_do_irl_mountaincar.npy"], {}, CAR, "-113.7"),
    (
        "lets-do-irl, `state_after_action`",
        ["lets_do_irl_mountaincar.npy"],
        {"state_after_action": True},
        CAR,
        "-113.7",
    ),
]


def measure(demos: Any, env: str, seed: int, quick: bool) -> tuple[float, ...]:
    """Agreement, mean return, the share of episodes that beat -200, and seconds."""
    started = time.process_time()
    policy = clone_behaviour(demos, env, seed=seed, trial_episodes=0 if quick else None)
    chosen, _, returns = policy.report
    return chosen.agreement, returns.mean(), np.mean(returns > -200), time.process_time() - started


def row(name: str, env: str, pairs: int, expert: str, runs: list[Any]) -> list[str]:
    agreement, returns, goals, seconds = np.transpose(runs)
    return [
        name,
        env,
        f"{pairs:,}",
        expert,
        f"{np.median(returns):.1f} ({returns.min():.1f} to {returns.max():.1f})",
        f"{goals.min():.0%}" if env == CAR else "",
        f"{np.median(agreement):.3f}",
        f"{np.median(seconds):.0f}",
    ]


def public_rows(folder: Path, seeds: range, quick: bool) -> Iterator[list[str]]:
    for name, files, options, env, expert in PUBLIC:
        paths = [folder / file for file in files]
        demos = load_demonstrations(paths if len(paths) == 2 else paths[0], **options)
        yield row(name, env, len(demos), expert, [measure(demos, env, s, quick) for s in seeds])


def own_rows(seeds: range, quick: bool) -> Iterator[list[str]]:
    """Each seed trains an agent, records it, and scores both on the same fresh episodes."""
    for seed in seeds:
        agent = Sarsa(CAR, seed=seed).learn(100_000 if quick else None)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "demos.npz")
            record(agent, CAR, path, n_episodes=10 if quick else 100, seed=seed + 1000)
            demos = load_demonstrations(path)
        expert = evaluate(agent, CAR, seed=seed).mean()
        agreement, clone, *_ = measure(demos, CAR, seed, quick)
        scores = (f"{value:.2f}" for value in (expert, clone, clone - expert))
        yield [str(seed), f"{len(demos):,}", *scores, f"{agreement:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help="a folder of the files in docs/cloning.md")
    report = Report(__doc__, parser)
    seeds = HELD_OUT_SEEDS[:1] if report.quick else HELD_OUT_SEEDS
    header = ["Seed", "Pairs", "Sarsa", "Its clone", "Difference", "Agreement"]
    report.show(header, own_rows(seeds, report.quick))
    if report.args.data:
        header = ["File", "Environment", "Pairs", "Demonstrations", "Clone: median (range)"]
        header += ["Goal reached, worst seed", "Agreement", "Seconds"]
        report.table("cloning-public", header, public_rows(report.args.data, seeds, report.quick))


if __name__ == "__main__":
    main()
