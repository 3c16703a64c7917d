"""Shrink trained policies into C headers, and measure their scores, sizes and speed.

Scores are those of the compiled header, in the real environment. It needs gcc, and
arm-none-eabi-gcc for the microcontrollers' columns.
"""

import argparse
import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from report import HELD_OUT_SEEDS, Report

import tilecode_rl
from tilecode_rl import evaluate, export
from tilecode_rl.envs.play import play

# The environment, its agent, the steps to train for (None is the preset's), and the sizes.
TASKS = [
    ("MountainCar-v0", "Sarsa", None, (None, 1024)),
    ("CartPole-v1", "Sarsa", None, (None, 1024)),
    ("LunarLander-v3", "ReplayQLearning", 100_000, (32768,)),
]
EPISODES, SCORING_SEED = 100, 12345
CORES = {
    "M0": ["-mcpu=cortex-m0"],
    "M4": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"],
}
TIMING = Path(__file__).with_name("export_timing.c")
CALLER = '#include "policy.h"\nint act(const float *x, float *y) { return policy_act(x, y); }\n'


def on_this_machine(folder: Path, env: str, n_actions: int, episodes: int) -> list[float]:
    """The header's mean return, and the nanoseconds that it and the network take for an action."""
    built = folder / "timing.so"
    flags = ["-std=c99", "-O2", "-shared", "-fPIC", f"-I{folder}", f"-DN_ACTIONS={n_actions}"]
    subprocess.run(["gcc", *flags, TIMING, "-o", built, "-lm"], check=True)
    library, action = ctypes.CDLL(str(built)), np.zeros(1, np.float32)

    def act(observation: Any) -> int:
        library.policy(observation.ctypes, action.ctypes)
        return int(action[0])

    steps: list[Any] = []
    play(act, env, n_episodes=episodes, seed=SCORING_SEED, on_step=steps.append)
    states = np.array([step.observation for step in steps[:10_000]], np.float32)
    times = np.zeros(2)
    library.race(states.ctypes, len(states), times.ctypes)
    return [sum(step.reward for step in steps) / episodes, *times]


def on_a_microcontroller(folder: Path, flags: list[str]) -> list[float]:
    """Flash, with every library routine that is called, and RAM, which is all stack."""
    if not shutil.which("arm-none-eabi-gcc"):
        return [np.nan, np.nan]
    (folder / "caller.c").write_text(CALLER)
    common = ["arm-none-eabi-gcc", "-mthumb", "-Os", *flags]
    subprocess.run([*common, "-fstack-usage", "-c", "caller.c"], cwd=folder, check=True)
    linking = ["-nostartfiles", "-Wl,--gc-sections,-e,act", "-o", "caller.elf", "-lm"]
    subprocess.run([*common, "caller.o", *linking], cwd=folder, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", folder / "caller.elf"]).split()[6:9]
    text, data, zeroed = map(int, sizes)
    frames = [int(line.split("\t")[1]) for line in (folder / "caller.su").read_text().splitlines()]
    return [text + data, data + zeroed + sum(frames)]


def measure(agent: Any, env: str, max_bytes: int | None, episodes: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export(agent, folder / "policy.h", max_bytes=max_bytes)
        score, ours, network = on_this_machine(folder, env, agent.action_space.n, episodes)
        sizes = [size for flags in CORES.values() for size in on_a_microcontroller(folder, flags)]
    return [score, *sizes, ours, network / ours]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=len(HELD_OUT_SEEDS), help="how many to use")
    report, rows = Report(__doc__, parser), []
    if not shutil.which("gcc"):
        print("0 policies were measured: gcc is not installed.")
        return
    tasks = [("MountainCar-v0", "Sarsa", 50_000, (None,))] if report.quick else TASKS
    seeds = HELD_OUT_SEEDS[: 1 if report.quick else report.args.seeds]
    episodes = 2 if report.quick else EPISODES
    for env, kind, steps, limits in tasks:
        results = []
        for seed in seeds:
            agent = getattr(tilecode_rl, kind)(env, seed=seed).learn(steps)
            before = evaluate(agent, env, n_episodes=episodes, seed=SCORING_SEED).mean()
            results.append([[before, *measure(agent, env, limit, episodes)] for limit in limits])
            print(env, seed, np.round(results[-1], 1).tolist(), flush=True)
        medians, worst = np.median(results, axis=0), np.min(results, axis=0)[:, 1]
        for limit, (before, after, *sizes, time, ratio), low in zip(
            limits, medians, worst, strict=True
        ):
            scores = f"{before:.1f}", f"{after:.1f} ({low:.1f})"
            memory = (f"{sizes[i]:,.0f} / {sizes[i + 1]:,.0f}" for i in (0, 2))
            cells = f"{limit:,}" if limit else "none", *scores, *memory
            rows.append([env, *cells, f"{time:,.0f} ns", f"{ratio:.0f}×"])
    header = ["Task", "`max_bytes`", "Agent", "Header (worst seed)", "M0 flash / RAM"]
    report.table("export", [*header, "M4 flash / RAM", "An action", "Against the network"], rows)


if __name__ == "__main__":
    main()
