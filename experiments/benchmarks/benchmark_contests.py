"""The pairs that `benchmark.py` times side by side."""

import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from benchmark_peers import NotebookSarsa, numpy_tiler

from tilecode_rl import QLearning, RuleAgent, Sarsa, TileCoder, sweep

HERE = Path(__file__).resolve().parent
CAR = "MountainCar-v0"
CAR_RANGE = [-1.2, -0.07], [0.6, 0.07]
PLAIN: dict[str, Any] = {"preset": None, "epsilon": 0.0, "seed": 0}  # ceiling.c's algorithm
SIZES = (2, 8), (4, 16), (6, 32)  # dimensions and tilings
LEARNED = -160  # MountainCar's mean return is -200 until the goal is found.

Rate = Callable[[], float]


class Contest(NamedTuple):
    """Two functions that each do some work, and return how much of it they do in a second."""

    name: str
    ours: Rate
    peer: Rate
    learners: tuple[Any, ...] = ()  # Timed on MountainCar, so they must be shown to have learned.


def rate(work: Callable[[], object], amount: int) -> Rate:
    def measure() -> float:
        began = time.perf_counter()
        work()
        return amount / (time.perf_counter() - began)

    return measure


def training(agent: Any, steps: int) -> Rate:
    return rate(lambda: agent.learn(steps), steps)


def each(function: Callable[[Any], object], items: Any) -> Rate:
    def work() -> None:
        for item in items:
            function(item)

    return rate(work, len(items))


def learning_contests(scale: float, scratch: Path) -> Iterator[Contest]:
    many, few = int(4_000_000 * scale), int(20_000 * scale)
    if shutil.which("cc"):
        binary = scratch / "ceiling"
        build = ["cc", "-O3", "-march=native", str(HERE / "ceiling.c"), "-lm", "-o", str(binary)]
        subprocess.run(build, check=True)

        def ceiling() -> float:
            return float(subprocess.check_output([binary, str(many)]).split()[0])

        agent = Sarsa(CAR, **PLAIN)
        yield Contest("One-step Sarsa / the C loop", training(agent, many), ceiling, (agent,))

        def many_seeds() -> None:
            options = {"preset": None, "epsilon": 0.0, "n_eval_episodes": 0, "n_jobs": 1}
            sweep(CAR, {"alpha": [0.1]}, seeds=8, total_timesteps=many // 4, **options)

        yield Contest("A sweep, on one core / the C loop", rate(many_seeds, 2 * many), ceiling)

    sys.path.append(str(HERE.parents[1] / "agents"))
    rule = importlib.import_module("count_bonus").rule
    own, built_in = RuleAgent(CAR, rule, bonus=0.0, **PLAIN), QLearning(CAR, **PLAIN)
    rates = training(own, many), training(built_in, many)
    yield Contest("`agents/count_bonus.py` / one-step `QLearning`", *rates, (own, built_in))

    agent, notebook = Sarsa(CAR, lam=0.9, **PLAIN), NotebookSarsa(CAR, *CAR_RANGE)
    rates = training(agent, many // 2), training(notebook, few // 2)
    yield Contest("Sarsa(0.9) / the `tiles3`-style loop", *rates, (agent, notebook))

    agent, env = Sarsa(CAR, backend="gymnasium", **PLAIN), gym.make(CAR)
    env.reset(seed=0)

    def bare(action: int) -> None:
        for _ in range(few):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    rates = training(agent, few), rate(lambda: bare(1), few)
    yield Contest("Gymnasium loop / bare `env.step`", *rates, (agent,))

    logged, quiet = Sarsa(CAR, tensorboard_log=scratch, **PLAIN), Sarsa(CAR, **PLAIN)
    rates = training(logged, many), training(quiet, many)
    yield Contest("With TensorBoard logging / without", *rates, (logged, quiet))

    sys.path.append(str(HERE.parents[1] / "envs"))
    puddle, car = Sarsa("puddle_world:PuddleWorld-v0", **PLAIN), Sarsa(CAR, **PLAIN)
    rates = training(puddle, many), training(car, many)
    yield Contest("A user's Puddle World / the MountainCar replica", *rates, (car,))

    if importlib.util.find_spec("swiftsarsa"):
        yield _update_contest(few)


def _update_contest(steps: int) -> Contest:
    """One call from Python a step, on a recorded run. The peer is handed its tiles ready made."""
    from swiftsarsa import SwiftSarsaBinaryFeatures

    agent, env, log = Sarsa(CAR, lam=0.9, **PLAIN), gym.make(CAR), []
    action, observation = None, env.reset(seed=0)[0]
    for _ in range(steps):
        if action is None:
            action = agent.start(observation := env.reset()[0])
        taken, (following, reward, terminated, truncated, _) = action, env.step(action)
        action = agent.step(following, reward, terminated, truncated)
        log.append((observation, taken, following, terminated, truncated, action is None))
        observation = following
    coder, ours = agent.coder, Sarsa(CAR, lam=0.9, **PLAIN)
    peer = SwiftSarsaBinaryFeatures(coder.n_features, 3, 0.9, 0.1 / 8, 1e-3, 0.1, 0.999, 1e-3, 1e-9)
    gammas = [0.0, *(0.0 if step[-1] else 1.0 for step in log[:-1])]
    tiled = [
        (coder.indices(s[0]).tolist(), -1.0, g, s[1]) for s, g in zip(log, gammas, strict=True)
    ]
    replay = each(lambda s: ours.update(s[0], s[1], -1.0, s[2], s[3], s[4]), log)
    return Contest(
        "`update`, with tiling / `swiftsarsa`, without",
        replay,
        each(lambda s: peer.learn(*s), tiled),
    )


def tiling_contests(scale: float) -> Iterator[Contest]:
    for width, n_tilings in SIZES:
        points = np.random.default_rng(0).random((int(50_000 * scale), width))
        coder = TileCoder([0] * width, [1] * width, n_tilings=n_tilings, n_tiles=8)
        size, rows = f"{width}-D × {n_tilings}", list(points)
        if importlib.util.find_spec("PyFixedReps"):
            import PyFixedReps

            peer = PyFixedReps.TileCoder(PyFixedReps.TileCoderConfig(8, n_tilings, width))
            rates = each(coder.indices, rows), each(peer.get_indices, rows)
            yield Contest(f"One point, {size} / PyFixedReps", *rates)
        batches = np.array_split(points, 5)
        pair = (each(f, batches) for f in (coder.indices, numpy_tiler(width, n_tilings, 8)))
        ours, theirs = (_times(one, len(points) / len(batches)) for one in pair)
        yield Contest(f"A batch, {size} / NumPy", ours, theirs)


def _times(measure: Rate, factor: float) -> Rate:
    return lambda: measure() * factor
