"""The function `solve`."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import gymnasium as gym

from tilecode_rl._checks import whole_number
from tilecode_rl.envs.budget import read_budget
from tilecode_rl.run_folders import new_run_folder
from tilecode_rl.runs.output import progress, say
from tilecode_rl.runs.run_folder import RunFolder
from tilecode_rl.runs.solving.running import Job, run_search, summary
from tilecode_rl.runs.solving.task import Task
from tilecode_rl.runs.sweeps.pool import read_n_jobs
from tilecode_rl.storage import PathLike

_LOGGER = logging.getLogger("tilecode_rl")


def solve(
    env: str | gym.Env[Any, Any] | None,
    *,
    seconds: float | None = 60,
    total_timesteps: int | None = None,
    demonstrations: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    tensorboard_log: PathLike | None = None,
    progress_bar: bool = False,
) -> Any:
    """Return the best agent that the budget allows, with no settings to choose.

    It compiles the environment if it can, picks learners by how dear a step is, and judges them
    on fresh episodes. It stops at whichever budget ends first. Ctrl-C returns the best so far.

    Args:
        env: An environment, or its id. `None` learns from `demonstrations` alone.
        seconds: The time to take, compiling included, or `None` for no limit.
        total_timesteps: The most steps to take, whatever they are for.
        demonstrations: What `ReplayQLearning.learn_from` takes, or a file of logged steps.
        seed: With `seconds=None`, fixes the result.
        n_jobs: The cores to use. By default, all.
        tensorboard_log: A folder. The search leaves a run's folder, `solve_<n>`, inside it.
        progress_bar: Show the progress, and what was chosen. Otherwise the logger "tilecode_rl"
            gets those lines.
    """
    budget = read_budget(seconds, total_timesteps, demonstrations is not None)
    seed = None if seed is None else whole_number("seed", seed, 0)
    job = Job(Task(env, demonstrations), budget, seed, read_n_jobs(n_jobs))
    tell = say if progress_bar else _LOGGER.info
    with contextlib.ExitStack() as stack:
        run = None
        if tensorboard_log is not None:
            run = RunFolder(new_run_folder(Path(tensorboard_log), "solve"))
            stack.enter_context(run.held())
        update = stack.enter_context(progress("Solving")) if progress_bar else lambda *_: None
        solution = run_search(job, run, tell, update)
    if solution.backend_reason and budget.steps_spent and not progress_bar:
        _LOGGER.warning("solve stepped the environment from Python: %s.", solution.backend_reason)
    tell(summary(solution, budget))
    return solution.agent
