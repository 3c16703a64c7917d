"""tilecode-rl solve"""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import (
    ENV_HELP,
    BaselineFlag,
    JsonFlag,
    LimitFlag,
    NamesFlag,
    RiskFlag,
    flag,
)
from tilecode_rl.cli.log_options import LogOptions, with_log_options
from tilecode_rl.cli.output import asides, show
from tilecode_rl.cli.signals import stop_signals
from tilecode_rl.cli.values import read_count, read_limits, read_words
from tilecode_rl.envs.budget import Budget, read_budget
from tilecode_rl.progress import progress_bar, say

_SECONDS = 60


@with_log_options
def solve(
    env: Annotated[
        str | None,
        typer.Argument(metavar="[ENV]", help=f"{ENV_HELP} Or a saved plant."),
    ] = None,
    *,
    seconds: Annotated[
        float | None, flag("S", f"The time to take: {_SECONDS}, or with --steps no limit.")
    ] = None,
    steps: Annotated[str | None, flag("N", "The most steps to take, scoring included.")] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Logged steps, or a model, to learn from first."
        ),
    ] = None,
    log: LogOptions,
    memory: Annotated[
        bool, typer.Option("--memory", help="The controller may keep state between steps.")
    ] = False,
    baseline: BaselineFlag = None,
    limit: LimitFlag = None,
    risk: RiskFlag = 0.01,
    names: NamesFlag = None,
    seed: Annotated[str | None, flag("S", "With --steps alone, fixes the result.")] = None,
    out: Annotated[Path | None, flag("DIR", "By default, a new folder under runs/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the search in --out, or else the latest.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out.")
    ] = False,
    max_episode_steps: Annotated[str | None, flag("N", "Cut episodes here.")] = None,
    jobs: Annotated[int | None, flag("N", "The cores to use. By default, all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the best agent that a budget allows, with no settings, and leave a run's folder.

    Ctrl-C keeps the best agent so far. --resume then spends what was left of the budget, or a new
    budget if you give --seconds or --steps.
    """
    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it. Choose one.")
    if env is None and source is None:
        again = ", as the first command did" * resume
        raise ValueError(f"Name an environment, or logged steps with --from{again}.")
    n_steps, first = read_count("--steps", steps, 0), read_count("--seed", seed, 0)
    cut = read_count("--max-episode-steps", max_episode_steps)
    if cut and env is None:
        raise ValueError("--max-episode-steps limits an environment. Name one, or leave it out.")
    unstated = seconds is None and n_steps is None
    budget = read_budget(_SECONDS if unstated else seconds, n_steps, source is not None)

    with stop_signals(budget.interrupt), asides(as_json), contextlib.ExitStack() as stack:
        from tilecode_rl._checks import read_n_jobs
        from tilecode_rl.runs.folder import (
            REPORT_FILE,
            RunFolder,
            latest_folder,
            locked,
            new_folder,
        )
        from tilecode_rl.runs.loading import PLAN_FILE
        from tilecode_rl.runs.solving.folder import SearchFolder
        from tilecode_rl.runs.solving.goal import read_goal
        from tilecode_rl.runs.solving.search import Search
        from tilecode_rl.runs.solving.solve import new_state, run_search
        from tilecode_rl.runs.solving.task import Task

        task, n_jobs = Task(env, _read(source, log), baseline), read_n_jobs(jobs)
        goal = read_goal(memory, read_limits(limit), risk, read_words(names))
        if not resume:  # A refusal leaves no folder.
            task.read_signals(goal.names, goal.limits)
        name = Path(env).stem if env and task.plant else env or "log", "solve"
        run = RunFolder(out or (latest_folder(*name, PLAN_FILE) if resume else new_folder(*name)))
        folder, state = SearchFolder(run, env), new_state(first, cut, goal)
        if run.path.exists() or not resume:
            stack.enter_context(locked(run.path))
        if resume:
            state, *left = folder.resume(first, cut, goal)
            if unstated:
                budget.limit(*left)
        elif not overwrite:
            run.check_free()
        within = _within(budget) if env and budget.steps else ""
        say(f"{'Resuming' if resume else 'Solving'} {env or source}{within}, into {run.path}")
        if resume and unstated and not budget.lasts():
            say(
                "This search has spent its budget. To search further, pass --seconds or --steps. "
                "For a verdict and its page, use tilecode-rl assess."
            )
        update = stack.enter_context(progress_bar("Solving"))
        solution = run_search(Search(task, budget, state, n_jobs, folder, say, update))

    agent = solution.agent
    result = {
        "mean_return": None,
        **(agent.assessment.to_dict() if agent.assessment else {}),
        "memory": bool(agent.model.state_size),
        "env": agent.env_id,
        "agent": type(agent).__name__,
        "backend": "gymnasium" if task.why_slow else "compiled",
        "backend_reason": task.why_slow,
        "out": run.path,
        "steps": budget.steps_spent,
        "agent_steps": agent.num_timesteps,
        "seconds": budget.seconds_spent,
        "seed": state.seed,
        "command": solution.command,
        "interrupted": budget.interrupted,
        "settings": agent.settings,
    }
    logs = shlex.quote(str(run.path))
    where = f"The run is in {run.path}. For its curves: tensorboard --logdir {logs}"
    where += f"\nFor the evidence, open {run.path / REPORT_FILE}" * run.has_report
    show(result, f"{solution.summary(budget)}\n{where}", as_json=as_json)
    if budget.interrupted:
        say(f"Stopped. {run.path} holds the best agent so far, and --resume goes on.")
        raise KeyboardInterrupt


def _read(source: Path | None, log: LogOptions) -> Any:
    """The log that `--from` names, or else what it names as it is."""
    from tilecode_rl.runs.loading import holds_model

    if source is None or holds_model(source):
        if log:
            raise ValueError(
                "Flags such as --observation and --action describe a log. "
                "Give one with --from, or leave them out."
            )
        return source
    demos = log.read(source, say)
    if demos.rewards is None:
        say("No rewards were found, so the log is only imitated.")
    return demos


def _within(budget: Budget) -> str:
    limits = {"s": float(f"{budget.seconds:.4g}"), "steps": budget.steps}
    return " in " + " or ".join(
        f"{x:,.10g} {unit}" for unit, x in limits.items() if x < float("inf")
    )
