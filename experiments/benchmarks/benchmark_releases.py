"""The part of `benchmark.py` that times this checkout beside earlier commits, taken from git."""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmark_processes import run, spread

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


def source_of(commit: str, scratch: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "tilecode_rl"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / commit, filter="data")
    return scratch / commit


def launch(program: str, source: Path, cache: Path) -> tuple[float, str]:
    paths = f"import sys; sys.path[:0] = {[str(source), str(ROOT / 'envs')]}"
    return run(sys.executable, "-c", paths + program, cache=cache)


def releases(scratch: Path, rounds: int) -> Iterator[list[str]]:
    def cold_wait(program: str) -> Callable[[Path], float]:
        def measure(source: Path) -> float:
            cache = Path(tempfile.mkdtemp(dir=scratch))
            return launch(program, source, cache)[0] - launch(program, source, cache)[0]

        return measure

    def warm(program: str, source: Path) -> tuple[float, str]:
        if not (cache := scratch / f"warm-{source.name}-{hash(program)}").exists():
            launch(program, source, cache)
        return launch(program, source, cache)

    measures = [
        ("Cold wait: an 8,000-step `solve`", "s", FORMAT_2, cold_wait(_SOLVE)),
        ("Cold wait: a first `Sarsa.learn`", "s", FORMAT_2, cold_wait(_LEARN)),
        ("`train MountainCar-v0`, warm", "s", FORMAT_1, lambda source: warm(_TRAIN, source)[0]),
        ("One `update`", "µs", FORMAT_1, lambda source: float(warm(_UPDATE, source)[1])),
    ]
    earlier = {commit: source_of(commit, scratch) for commit in (FORMAT_1, FORMAT_2)}
    for name, unit, commit, measure in measures:
        pairs = [(measure(ROOT), measure(earlier[commit])) for _ in range(rounds)]
        now, then = (f"{statistics.median(side):.1f} {unit}" for side in zip(*pairs, strict=True))
        yield [name, now, f"{then} at `{commit}`", spread([a / b for a, b in pairs])]
