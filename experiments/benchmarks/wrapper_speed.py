"""What the wrappers cost a step. All figures are CPU time."""

import functools
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl import TileCodeObservation, VectorTileCodeObservation

sys.path.append(str(Path(__file__).parents[1]))
from report import Report

ENV_ID = "MountainCar-v0"
N_ENVS = 64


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


def main() -> None:
    report = Report(__doc__)
    rounds = 2 if report.quick else 60
    header = ["Environments", "Bare steps a second", "Index output", "Dense output"]
    report.table("wrapper-speed", header, wrapper_rows(rounds))


if __name__ == "__main__":
    main()
