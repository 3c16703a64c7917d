"""The parts of `benchmark.py` that time whole processes: start-up, the race, and scaling."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

sys.path.append(str(Path(__file__).parents[1]))
from report import HELD_OUT_SEEDS

COMMAND = Path(sys.executable).with_name("tilecode-rl")
RACE = Path(__file__).with_name("benchmark_race.py")
TASKS = "MountainCar-v0", "CartPole-v1"
CAP_SECONDS = 60

# The peak is read from /proc: `ru_maxrss` starts from that of the parent process.
_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_COMMAND_WITH_PEAK = f"""
import atexit
from tilecode_rl.cli.main import main
atexit.register(lambda: {_PEAK})
main()
"""
_SCALING = f"""
import json, sys, time
from tilecode_rl import Sarsa
steps, options = int(sys.argv[1]), json.loads(sys.argv[2])
agent = Sarsa("MountainCar-v0", preset=None, epsilon=0, seed=0, **options).learn(1)
began = time.perf_counter()
agent.learn(steps)
print(steps / (time.perf_counter() - began), agent.coder.n_features)
{_PEAK}
"""


def run(*command: object, cache: Path | None = None) -> tuple[float, str]:
    """Return a process's seconds and its output. `cache` is a folder for compiled kernels."""
    variables = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def spread(values: list[float], style: str = ".2f") -> str:
    """The median, and the range."""
    middle = f"{statistics.median(values):{style}}"
    return f"{middle} ({min(values):{style}}–{max(values):{style}})" if values[1:] else middle


def start_up(scratch: Path, rounds: int, quick: bool) -> Iterator[tuple[str, str]]:
    def train(name: str, cache: Path | None = None) -> tuple[float, float, float]:
        out, launched = scratch / name, time.time()
        flags = ["train", TASKS[0], "--seed", 0, "--out", out, *(["--steps", 2000] * quick)]
        seconds, printed = run(sys.executable, "-c", _COMMAND_WITH_PEAK, *flags, cache=cache)
        first = EventAccumulator(str(out)).Reload().Scalars("time/fps")[0].wall_time
        return seconds, first - launched, int(printed.split()[-1]) / 1024

    if not quick:
        seconds, _, peak = train("cold", scratch / "cache")
        yield "`train MountainCar-v0`, cold cache", f"{seconds:.1f} s, {peak:.0f} MB"
        train("warming")
    seconds_list, firsts, peaks = zip(*(train(f"warm-{i}") for i in range(rounds)), strict=True)
    yield "`train MountainCar-v0`, warm", f"{spread([*seconds_list], '.1f')} s, {max(peaks):.0f} MB"
    yield "From its launch to its first 1,000 steps logged", f"{spread([*firsts])} s"
    yield "`--help`", f"{spread([run(COMMAND, '--help')[0] for _ in range(rounds)])} s"


def arrivals(contestant: str, task: str, rounds: int, cold: Path | None = None) -> str:
    """One cell of a race. `cold` is a folder for empty caches."""

    def attempt(seed: int) -> dict[str, float]:
        command = sys.executable, RACE, contestant, task, seed, time.time(), CAP_SECONDS
        return json.loads(run(*command, cache=cold and cold / f"{task}-{seed}")[1].splitlines()[-1])

    runs = [attempt(seed) for seed in HELD_OUT_SEEDS[:rounds]]
    solved = [each for each in runs if each["solved"]]
    if not solved:
        return f"0 of {len(runs)}"
    seconds = spread([each["seconds"] for each in solved], ".1f")
    steps = statistics.median(each["steps"] for each in solved)
    return f"{len(solved)} of {len(runs)}: {seconds} s, {steps / 1000:.0f} k steps"


def race(scratch: Path, rounds: int, quick: bool) -> Iterator[list[str]]:
    tasks = TASKS[:1] if quick else TASKS
    yield ["`Sarsa` with its preset, warm", *(arrivals("Sarsa", task, rounds) for task in tasks)]
    if not quick:
        yield ["The same, cold cache", *(arrivals("Sarsa", t, rounds, scratch) for t in tasks)]
        yield ["The `tiles3`-style loop", *(arrivals("notebook", task, rounds) for task in tasks)]


def deep_race(rounds: int) -> Iterator[list[str]]:
    for name in "PPO", "DQN":
        yield [f"SB3 {name}, the zoo's settings", *(arrivals(name, t, rounds) for t in TASKS)]


def pendulum_race(rounds: int) -> Iterator[list[str]]:
    entries = {"Sarsa": "`Sarsa` with its preset", "ReplayQLearning": "`ReplayQLearning`"}
    if importlib.util.find_spec("rltools"):
        entries["rltools"] = "RLtools' SAC"
    for contestant, label in entries.items():
        arrivals(contestant, "Pendulum-v1", 1)  # Each compiles once, and keeps the result.
        yield [label, arrivals(contestant, "Pendulum-v1", rounds)]


def scaling(steps: int, rounds: int, quick: bool) -> Iterator[list[str]]:
    cases: list[tuple[str, int, dict[str, float]]] = [
        ("8 tilings of 8 × 8", steps, {}),
        ("10 times the tilings", steps, {"n_tilings": 80}),
        ("10 times the table", steps, {"n_tiles": 27}),
        ("10,000 times the table", steps, {"n_tiles": 880}),
        ("10 times the steps", 10 * steps, {}),
        ("λ = 0.9", steps, {"lam": 0.9}),
        ("λ = 0.9, 10,000 times the table", steps, {"lam": 0.9, "n_tiles": 880}),
    ]

    def measure(count: int, options: dict[str, float]) -> list[float]:
        printed = run(sys.executable, "-c", _SCALING, count, json.dumps(options))[1]
        return [float(word) for word in printed.split()]

    cases = cases[:1] if quick else cases
    measured = [[measure(count, options) for _, count, options in cases] for _ in range(rounds)]
    for (name, count, _), medians in zip(cases, np.median(measured, axis=0), strict=True):
        speed, size, peak = medians
        yield [name, f"{size:,.0f}", f"{count:,}", f"{speed / 1e6:.1f} M", f"{peak / 1024:.0f} MB"]
