"""Train an agent for every setting of a grid, with every seed."""

import contextlib
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tilecode_rl._checks import whole_number
from tilecode_rl.agents.td.agent import ValueAgent
from tilecode_rl.envs.play import MAX_EPISODE_STEPS, MAX_EPISODES
from tilecode_rl.runs.folder import locked
from tilecode_rl.runs.pool import as_finished, count_workers, in_threads
from tilecode_rl.runs.sweeps.env import (
    Env,
    Factory,
    describe_env,
    env_factory,
    is_translation,
    translated_factory,
)
from tilecode_rl.runs.sweeps.folder import CURVES, Outcome, SweepPlan
from tilecode_rl.runs.sweeps.grid import (
    DEFAULTS,
    Grid,
    Setting,
    code_digests,
    expand,
    plain,
    read_seeds,
    require_distinct,
    spell,
)
from tilecode_rl.runs.sweeps.run import (
    WANTED,
    Job,
    RunLength,
    fingerprint,
    resolved,
    run_job,
)
from tilecode_rl.runs.trial import Trial, named
from tilecode_rl.storage import PathLike
from tilecode_rl.tiling.coder import CODER_OPTIONS

_MOST_SHARED = 1000  # Settings whose coders are all kept in memory.


class _Checked(NamedTuple):
    """A setting whose agent could be built."""

    trial: Trial
    resolved: Setting
    fingerprint: str
    compiled: bool
    hyperparameters: Setting
    shared: bool  # Whether its runs only read the environment, and have one coder among them.


def sweep(
    env: str | Env | Factory,
    grid: Grid,
    *,
    agent: str | Callable[..., Any] | None = None,
    seeds: int | Iterable[int] = 10,
    total_timesteps: int | None = None,
    episodes: int | None = None,
    stall_steps: int | None = None,
    n_eval_episodes: int = 100,
    score: Callable[[Any], float] | None = None,
    curves: bool = False,
    n_jobs: int | None = None,
    executor: Executor | str | None = None,
    out: PathLike | None = None,
    callback: Callable[[int, int], object] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return a row per run, whatever the executor and however often it was interrupted.

    The columns are `run`, the grid's options, `seed`, `status` ("ok", "diverged" or "stalled"),
    `mean_training_return`, the greedy policy's `mean_return`, `episodes` and `timesteps`.

    Args:
        env: An id, an environment, which each run copies, or a function that makes one.
        grid: Agent and tiling options, or "agent", each with its values. Or a list of such grids.
        agent: A name as `train` takes it ("sarsa" by default), "td-prediction",
            "monte-carlo-prediction", or any class of agent, such as `RuleAgent` or your own.
        seeds: The seeds, or how many.
        total_timesteps, episodes: Each run's length, as for `learn`.
        stall_steps: A run ends as "stalled" once an episode has more steps. By default a million
            where only `episodes` bounds a run, and otherwise no limit.
        n_eval_episodes: Greedy episodes behind `mean_return`; 0 for none. They are played on the
            compiled replica, if there is one.
        score: A function from a trained agent to a number, of which more is better. It fills the
            column `score`, which for a predictor is by default minus its error on fresh episodes.
        curves: Add the columns `episode_returns` and `episode_lengths`, an array per run.
        n_jobs: The most runs at once. By default one per core, or all that `executor` takes.
        executor: A `concurrent.futures.Executor`, a Dask client or a Dask scheduler's address.
            By default threads, or processes for an environment that is stepped from Python.
        out: A folder that keeps each run as it ends. The same call resumes from it.
        callback: Called with the number of finished runs and of all runs, as they end.
        options: Agent and tiling options that every run shares.
    """
    seeds = read_seeds(seeds)
    settings = expand(grid, len(seeds))
    length = _read_length(total_timesteps, episodes, stall_steps, n_eval_episodes)
    n_jobs = count_workers(n_jobs, executor)
    options |= {} if agent is None else {"agent": named(agent)}
    for setting in settings:
        if "agent" in setting:
            setting["agent"] = named(setting["agent"])
    require_distinct(settings)
    make_env = make_real = env_factory(env)
    if all((options | setting).get("backend") == "compiled" for setting in settings):
        make_env = translated_factory(make_real)
    with contextlib.closing(make_env()) as sample:
        shares = executor is None and score is None and len(settings) <= _MOST_SHARED
        checked = [_check_setting(sample, setting, options, shares) for setting in settings]

    plan = SweepPlan(plain(settings), seeds)
    folder, outcomes = None, dict[int, Outcome]()
    with contextlib.ExitStack() as stack:
        if out is not None:
            from tilecode_rl.runs.sweeps.writer import CODE, RESOLVED, SweepWriter  # Slow to load.

            identity = {
                "environment": describe_env(make_real),
                "options": {"agent": DEFAULTS["agent"]} | options,
                **length._asdict(),
                "score": score,
                CODE: code_digests({"score": score}, options, *settings),
                RESOLVED: [each.resolved for each in checked],
            }
            stack.enter_context(locked(Path(out)))
            folder = SweepWriter(out, plan, plain(identity), [c.hyperparameters for c in checked])
            outcomes = folder.resume(curves=curves)

        total, token = len(settings) * len(seeds), uuid.uuid4().hex
        missing = [run for run in range(total) if run not in outcomes]
        # Making an environment for each would be a quarter of a short run.
        is_shared = all(each.shared for each in checked)
        source = stack.enter_context(contextlib.closing(make_env())) if is_shared else make_env

        def job(run: int) -> Job:
            setting, seed = plan.setting_and_seed(run)
            trial, expected = checked[setting].trial, checked[setting].fingerprint
            return Job(run, source, trial._replace(seed=seed), expected, length, token, score)

        def stop() -> None:
            WANTED[token] = False

        WANTED[token] = True
        stack.callback(stop)
        if executor is None and all(each.compiled for each in checked):
            finished = in_threads(run_job, map(job, missing), n_jobs, stop)
        else:
            finished = as_finished(run_job, map(job, missing), n_jobs, executor)
        stack.enter_context(contextlib.closing(finished))
        if callback:
            callback(len(outcomes), total)
        for run, outcome in finished if missing else ():
            if folder:
                folder.add(run, outcome)
            outcomes[run] = {k: v for k, v in outcome.items() if curves or k not in CURVES}
            if callback:
                callback(len(outcomes), total)
        if folder:
            folder.finish(plan.table(outcomes))
    return plan.table(outcomes, curves=curves)


def _read_length(total_timesteps: Any, episodes: Any, stall_steps: Any, n_eval: Any) -> RunLength:
    if stall_steps is None and total_timesteps is None and episodes is not None:
        stall_steps = MAX_EPISODE_STEPS
    given = {"total_timesteps": total_timesteps, "episodes": episodes, "stall_steps": stall_steps}
    limits = {
        name: n if n is None else whole_number(name, n, 1, 2**62) for name, n in given.items()
    }
    return RunLength(
        **limits, n_eval_episodes=whole_number("n_eval_episodes", n_eval, 0, MAX_EPISODES)
    )


def _with_shared(setting: Setting, options: Setting) -> Setting:
    for name in setting:
        if name in options:
            raise ValueError(f"{name} is both in the grid and beside it. Give it in one place.")
    complete = {"agent": DEFAULTS["agent"]} | options | setting
    if "tensorboard_log" in complete:
        raise ValueError("A sweep takes no tensorboard_log. It logs into its folder: pass out=.")
    for name in ("seed", "seeds", *RunLength._fields):
        if name in complete:
            argument = "seeds" if name == "seed" else name
            raise ValueError(f"{name} is not an agent's option. Pass {argument}= beside the grid.")
    return complete


def _check_setting(env: Env, setting: Setting, options: Setting, shares: bool) -> _Checked:
    """Build a setting's agent, so that a bad one is refused before any runs."""
    complete = _with_shared(setting, options)
    kind = complete.pop("agent")
    if setting.get("preset") == DEFAULTS["preset"]:  # How a table shows that none was named.
        del complete["preset"]
    try:
        agent = Trial(kind, complete, 0).build(env)
    except ValueError as error:
        if not setting:
            raise
        raise ValueError(f"With {spell(setting):.200}: {error}") from error
    # Spelt as a single run spells them, so that TensorBoard's table can hold both.
    used = {name: agent.settings.get(name, plain(value)) for name, value in setting.items()}
    shown = {name: value for name, value in used.items() if value is not None}
    shown["agent"] = type(agent).__name__
    compiled, ours = agent.backend == "compiled", isinstance(kind, str)
    # Only these agents' tiles are the same for every seed, and only their scoring steps nothing.
    shares &= compiled and ours and isinstance(agent, ValueAgent) and not is_translation(env)
    if shares:
        complete = {k: v for k, v in complete.items() if k not in CODER_OPTIONS}
        complete["coder"] = agent.coder
    return _Checked(
        Trial(kind, complete, 0), resolved(agent), fingerprint(agent), compiled, shown, shares
    )
