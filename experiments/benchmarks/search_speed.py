"""`PolicySearch.learn` on the heater, beside C that plays the very same episodes, and on two cores.

The search's time is that of the whole call. C's is that of the episodes alone.
"""

import ctypes
import functools
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from tilecode_rl import PolicySearch, compile_env
from tilecode_rl.agents.search.objective import Batch
from tilecode_rl.agents.search.rollouts import SimulatedRollouts
from tilecode_rl.model.stages.memory import Memory
from tilecode_rl.model.stages.mixing import Mixing

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "envs")])
import heater
from report import HELD_OUT_SEEDS, Report

ENV = compile_env(gym.wrappers.TimeLimit(heater.Heater(), 300))
FLAGS = "-O3", "-march=native", "-ffp-contract=off", "-shared", "-fPIC"


def search(seed: int, steps: int, n_jobs: int) -> tuple[float, Any]:
    """Its seconds, and the weights that it found."""
    agent, began = PolicySearch(ENV, memory=True, seed=seed, n_jobs=n_jobs), time.perf_counter()
    agent.learn(steps)
    return time.perf_counter() - began, agent.weights


def batches_of(seed: int, steps: int) -> list[tuple[Batch, Any]]:
    """All that a search plays, with the returns."""
    found, play = [], SimulatedRollouts.play

    def watched(rollouts: SimulatedRollouts, batch: Batch, ranges: bool) -> Any:
        played = play(rollouts, batch, ranges)
        found.append((batch, played.returns))
        return played

    with mock.patch.object(SimulatedRollouts, "play", watched):
        search(seed, steps, 1)
    return found


@functools.cache
def compiled(form: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "form.h").write_text(form, encoding="utf-8")
        includes = [f"-I{x}" for x in (folder, np.get_include(), sysconfig.get_path("include"))]
        noise, library = Path(np.random.__file__).with_name("lib"), f"{folder}/rollouts.so"
        sources = Path(__file__).with_name("search_rollouts.c"), noise / "libnpyrandom.a"
        subprocess.run(["cc", *FLAGS, *includes, *sources, "-lm", "-o", library], check=True)
        return ctypes.CDLL(library).play


def in_c(batch: Batch) -> tuple[float, Any]:
    """The seconds of a batch's episodes, and their returns."""
    parts: Any = {type(stage): vars(stage) for stage in batch.law.stages}
    memory = {name: parts.get(Memory, {}).get(name, []) for name in ("kinds", "sources", "rates")}
    starts, mixing = parts.get(Memory, {}).get("starts", []), parts.get(Mixing, {}).get("matrix")
    axes, ranges = [], []
    for table in batch.law.tables:
        axes, coder = table.sources, table.coder
        ranges = np.column_stack([coder.low, 4 / (coder.high - coder.low)])
    n_mixtures = 0 if mixing is None else mixing.shape[1]
    form = f"enum {{ CELLS = {len(starts)}, MIXTURES = {n_mixtures}, AXES = {len(axes)} }};\n"
    for name, values in (memory | {"axes": axes}).items():
        kind, listed = "double" if name == "rates" else "int", ", ".join(map(str, [*values, 0]))
        form += f"static const {kind} {name}[] = {{{listed}}};\n"
    states = [np.random.PCG64(int(seed)).state["state"] for seed in batch.seeds]
    seeds = np.array([[divmod(x, 2**64) for x in state.values()] for state in states], np.uint64)
    numbers = [np.array(x, float, order="C") for x in (batch.parameters, starts, mixing, ranges)]
    returns = np.zeros((len(batch.parameters), len(seeds)))
    pointers = [x.ctypes for x in (numbers[0], seeds, *numbers[1:], returns)]
    play, began = compiled(form), time.perf_counter()
    play(*map(ctypes.c_long, returns.shape), *pointers)
    return time.perf_counter() - began, returns


def measure(seed: int, steps: int) -> tuple[float, float, float]:
    """Steps a second: in C, on one core, and on two."""
    batches, seconds, agreed = batches_of(seed, steps), 0.0, []
    for batch, returns in batches:
        taken, own = in_c(batch)
        seconds += taken
        agreed += np.isclose(own, returns, rtol=1e-4).ravel().tolist()
    (one, weights), (two, others) = search(seed, steps, 1), search(seed, steps, 2)
    # A law that makes the plant swing from stop to stop magnifies any difference of rounding.
    if np.mean(agreed) < 0.99 or not np.array_equal(weights, others):
        raise SystemExit("The runs played different episodes, so their times cannot be compared.")
    return 300 * len(agreed) / seconds, steps / one, steps / two


def shown(ratios: Any) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


report = Report(__doc__)
seeds, lengths = ([0], [100_000]) if report.quick else (HELD_OUT_SEEDS[:3], [10**7, 6 * 10**7])
rows = []
for steps in lengths:
    c, one, two = np.array([measure(seed, steps) for seed in seeds]).T
    speeds = [f"{statistics.median(x) / 1e6:.0f} M" for x in (c, one, two)]
    rows.append([f"{steps:,}", *speeds, shown(one / c), shown(two / one)])
header = ["Steps", "C", "One core", "Two cores", "One core over C", "Two cores over one"]
report.table("search_speed", header, rows)
