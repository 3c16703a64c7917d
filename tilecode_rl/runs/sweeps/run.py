"""One run of a sweep. Worker processes import this, so it loads no pandas."""

import contextlib
import functools
import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl.agents.errors import DivergenceError
from tilecode_rl.envs.policies import Policy
from tilecode_rl.envs.registry import describe_stock
from tilecode_rl.runs.sweeps.env import Env, Factory, is_translation
from tilecode_rl.runs.sweeps.grid import digest, plain
from tilecode_rl.runs.sweeps.scoring import mean_return, value_error
from tilecode_rl.runs.trial import Trial

_STOP_SECONDS = 0.1
_LEAST_STEPS_BETWEEN_CHECKS = 100_000
WANTED: dict[str, bool] = {}  # By token, whether each sweep that began in this process goes on.


class RunLength(NamedTuple):
    """How long each run trains, and how long it is scored."""

    total_timesteps: int | None
    episodes: int | None
    stall_steps: int | None
    n_eval_episodes: int


class Job(NamedTuple):
    """All that a worker needs for a run."""

    run: int
    env: Factory | Env  # A shared one is only read, so it is not even closed.
    trial: Trial
    expected: str  # The `fingerprint` of this setting where the sweep began.
    length: RunLength
    token: str
    score: Callable[[Any], float] | None


def resolved(agent: Any) -> dict[str, Any]:
    """What an agent's options and preset came to, whatever its seed."""
    return agent.settings | {"seed": 0, "coder": plain(getattr(agent, "coder", None))}


def fingerprint(agent: Any) -> str:
    """Differs in a process that has other presets, or lacks a patch to Gymnasium's classes."""
    stock = agent.backend == "compiled" or describe_stock(agent.env)
    return digest([resolved(agent), agent.backend_reason, stock])


def run_job(job: Job) -> tuple[int, dict[str, Any]]:
    """Train and score one agent, and return the run's number with numbers only."""
    own = contextlib.closing(job.env()) if callable(job.env) else None
    with own or contextlib.nullcontext(job.env) as env:
        agent = job.trial.build(env)
        # Threads share the sweep's own code, and would only wait for each other's check.
        if job.token not in WANTED and fingerprint(agent) != job.expected:
            raise ValueError(
                "A worker has built another environment or agent than this process. Make any "
                "change to Gymnasium inside a function given as env, and install the same "
                "versions on every worker."
            )
        status = _train(agent, job)
        returns, lengths = np.array(agent.episode_returns), np.array(agent.episode_lengths)
        timesteps = agent.num_timesteps
        if (stalled := _first_stall(agent, job.length.stall_steps)) is not None:
            # When a stall is noticed depends on the clock, so cut the run where it happened.
            status, returns, lengths = "stalled", returns[:stalled], lengths[:stalled]
            timesteps = int(lengths.sum()) + (job.length.stall_steps or 0)
        fine = status == "ok"
        return job.run, {
            "status": status,
            "mean_training_return": float(returns.mean()) if fine and len(returns) else math.nan,
            "mean_return": math.nan,
            **(_scores(agent, job) if fine else {}),
            "episodes": len(returns),
            "timesteps": timesteps,
            "episode_returns": returns,
            "episode_lengths": lengths,
        }


def _train(agent: Any, job: Job) -> str:
    length, limit = job.length, job.length.stall_steps

    def go_on(_: Any) -> bool:
        _check_wanted(job)
        return limit is None or agent.episode_steps <= limit

    try:
        agent.learn(
            length.total_timesteps,
            episodes=length.episodes,
            callback=go_on,
            callback_steps=limit and max(limit, _LEAST_STEPS_BETWEEN_CHECKS),
            callback_seconds=_STOP_SECONDS,
        )
    except DivergenceError:
        return "diverged"
    return "ok"


def _first_stall(agent: Any, limit: int | None) -> int | None:
    """The first episode, ended or not, with more than `limit` steps."""
    if limit is None:
        return None
    lengths = agent.episode_lengths
    over = np.flatnonzero(np.append(lengths, agent.num_timesteps - lengths.sum()) > limit)
    return int(over[0]) if len(over) else None


def _scores(agent: Any, job: Job) -> dict[str, float]:
    n_episodes, check = job.length.n_eval_episodes, functools.partial(_check_wanted, job)
    scores, seed, real = {}, job.trial.seed or 0, is_translation(agent.env)
    if n_episodes and isinstance(agent, Policy):
        scores["mean_return"] = mean_return(agent, n_episodes, seed, check, real)
    elif n_episodes and not job.score:
        scores["score"] = -value_error(agent, n_episodes, seed, check)
    return scores | ({"score": float(job.score(agent))} if job.score else {})


def _check_wanted(job: Job) -> None:
    if not WANTED.get(job.token, True):
        raise CancelledError
