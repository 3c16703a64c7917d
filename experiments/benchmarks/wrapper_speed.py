"""What the wrappers cost a step, and what `indices` costs a point. All figures are CPU time."""

import functools
import time
import timeit
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from report import Report

from tilecode_rl import TileCodeObservation, TileCoder, VectorTileCodeObservation

ENV_ID = "MountainCar-v0"
N_ENVS = 64
SIZES = ((2, 8), (4, 16), (6, 32))  # dimensions, tilings
BATCH = 1000


def seconds_a_call(jobs: Sequence[Callable[[], Any]], calls: int, rounds: int) -> list[float]:
    """Each job's best round. The jobs take turns, so that a busy spell costs them all alike."""
    timers = [timeit.Timer(job, timer=time.process_time) for job in jobs]
    times = [[timer.timeit(calls) for timer in timers] for _ in range(rounds)]
    return (np.min(times, axis=0) / calls).tolist()


def play_episode(env: gym.Env[Any, Any]) -> None:
    env.reset()
    for _ in range(200):
        env.step(1)


def wrapper_rows(rounds: int) -> list[list[str]]:
    def single(output: str | None) -> Callable[[], Any]:
        env = gym.make(ENV_ID)
        wrapped = TileCodeObservation(env, output=output) if output else env
        return functools.partial(play_episode, wrapped)

    def vector(output: str | None) -> Callable[[], Any]:
        envs = gym.make_vec(ENV_ID, N_ENVS, vectorization_mode="sync")
        envs = VectorTileCodeObservation(envs, output=output) if output else envs
        envs.reset(seed=0)
        return functools.partial(envs.step, np.ones(N_ENVS, np.int64))

    rows = []
    for name, make, steps in (("One", single, 200), (str(N_ENVS), vector, N_ENVS)):
        bare, *wrapped = seconds_a_call(
            [make(o) for o in (None, "indices", "dense")], 2, 5 * rounds
        )
        rows.append(
            [name, f"{round(steps / bare, -3):,.0f}", *(f"{bare / s:.2f}" for s in wrapped)]
        )
    return rows


def coder_row(width: int, n_tilings: int, rounds: int) -> list[str]:
    coder = TileCoder([0] * width, [1] * width, n_tilings=n_tilings, n_tiles=8)
    points = np.random.default_rng(0).random((BATCH, width))
    jobs = [functools.partial(coder.indices, points[0])]
    if find_spec("PyFixedReps"):
        import PyFixedReps

        config = PyFixedReps.TileCoderConfig(tiles=8, tilings=n_tilings, dims=width)
        jobs.append(functools.partial(PyFixedReps.TileCoder(config).get_indices, points[0]))
    ours, *peer = seconds_a_call(jobs, 500, 5 * rounds)
    (batch,) = seconds_a_call([functools.partial(coder.indices, points)], 20, rounds)
    versus = [f"{peer[0] * 1e6:.2f}", f"{peer[0] / ours:.1f}"] if peer else ["not installed", ""]
    return [f"{width} × {n_tilings}", f"{ours * 1e6:.2f}", *versus, f"{batch / BATCH * 1e6:.3f}"]


def main() -> None:
    report = Report(__doc__)
    rounds = 2 if report.quick else 60
    header = ["Environments", "Bare steps a second", "Index output", "Dense output"]
    report.table("wrapper-speed", header, wrapper_rows(rounds))
    header = ["Dimensions × tilings", "One point, µs", "PyFixedReps, µs", "Times as fast"]
    rows = [coder_row(*size, rounds) for size in SIZES]
    report.table("coder-speed", [*header, "In a batch, µs a point"], rows)


if __name__ == "__main__":
    main()
