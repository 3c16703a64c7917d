"""The part of `benchmark.py` that times this checkout beside earlier commits, taken from git."""

import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmark_processes import run

ROOT = Path(__file__).resolve().parents[2]
FORMAT_1, FORMAT_2 = "bc38f6f", "a6e6a17"  # The last commits that wrote those saved formats.

_SOLVE = """
import gymnasium, two_tank
from tilecode_rl import solve
solve(gymnasium.make("TwoTank-v0"), seconds=None, total_timesteps=8000, seed=0)
"""
_LEARN = """
from tilecode_rl import Sarsa
Sarsa("MountainCar-v0", seed=0).learn(200_000)
"""
_TRAIN = """
import sys, tempfile
from tilecode_rl.cli.main import main
with tempfile.TemporaryDirectory() as out:
    sys.argv[1:] = ["train", "MountainCar-v0", "--seed", "0", "--out", out]
    main()
"""
_UPDATE = """
import time, gymnasium
from tilecode_rl import Sarsa
env, log = gymnasium.make("MountainCar-v0"), []
agent = Sarsa(env, preset=None, lam=0.9)
seen = env.reset(seed=0)[0]
for k in range(5000):
    following, reward, terminated, truncated, _ = env.step(action := k // 7 % 3)
    log.append((seen, action, reward, following, terminated, truncated))
    seen = env.reset()[0] if terminated or truncated else following
def seconds():
    began = time.perf_counter()
    for step in log:
        agent.update(*step)
    return time.perf_counter() - began
print(1e6 * min(seconds() for _ in range(20)) / len(log))
"""
_REPLAY = """
import time, two_tank
from tilecode_rl import ReplayQLearning
ReplayQLearning({0!r}, seed=0).learn(600)
agent, began = ReplayQLearning({0!r}, seed=1), time.process_time()
agent.learn({1})
print(time.process_time() - began)
"""
_REPLAYED = {"Hopper-v5": 50_000, "TwoTank-v0": 100_000, "Acrobot-v1": 30_000}


def source_of(commit: str, scratch: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "tilecode_rl"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / commit, filter="data")
    return scratch / commit


def launch(program: str, source: Path, cache: Path) -> tuple[float, str]:
    paths = f"import sys; sys.path[:0] = {[str(source), str(ROOT / 'envs')]}"
    return run(sys.executable, "-c", paths + program, cache=cache)


def releases(scratch: Path, rounds: int) -> Iterator[list[str]]:
    """Each time is its best of the rounds: a difference of two would double the machine's drift."""
    earlier = {commit: source_of(commit, scratch) for commit in (FORMAT_1, FORMAT_2)}

    def cold_and_warm(program: str, source: Path) -> list[float]:
        cache = Path(tempfile.mkdtemp(dir=scratch))
        return [launch(program, source, cache)[0] for _ in range(2)]

    def row(name: str, unit: str, commit: str, now: float, then: float) -> list[str]:
        return [name, f"{now:.1f} {unit}", f"{then:.1f} {unit} at `{commit}`", f"{now / then:.2f}"]

    sides = ROOT, earlier[FORMAT_2]
    for name, program in ("an 8,000-step `solve`", _SOLVE), ("a first `Sarsa.learn`", _LEARN):
        times = [[cold_and_warm(program, source) for source in sides] for _ in range(rounds)]
        cold, warm = np.min(times, axis=0).T
        yield row(f"Cold wait: {name}", "s", FORMAT_2, *(cold - warm))

    def best(program: str, part: int, commit: str, rounds: int) -> list[float]:
        sides = (ROOT, scratch / "now"), (earlier[commit], scratch / "then")
        found = [[float(launch(program, *side)[part]) for side in sides] for _ in range(rounds)]
        return list(np.min(found, axis=0))

    warm = best(_TRAIN, 0, FORMAT_1, rounds + 1)  # The first round fills the cache.
    yield row("`train MountainCar-v0`, warm", "s", FORMAT_1, *warm)
    yield row("One `update`", "µs", FORMAT_1, *best(_UPDATE, 1, FORMAT_1, rounds))
    for task, steps in _REPLAYED.items():
        times = best(_REPLAY.format(task, steps), 1, FORMAT_2, rounds)
        yield row(f"`ReplayQLearning`, {steps:,} steps of {task}", "s", FORMAT_2, *times)
