"""tilecode-rl solve"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import (
    ENV_HELP,
    ActionFlag,
    JsonFlag,
    ObservationFlag,
    StateAfterFlag,
    flag,
)
from tilecode_rl.cli.output import asides, progress, say, score, show, understood
from tilecode_rl.cli.signals import stop_signals
from tilecode_rl.cli.values import read_count
from tilecode_rl.envs.budget import Budget, read_budget

_SECONDS = 60


def solve(
    env: Annotated[
        str | None, typer.Argument(metavar="[ENV]", help=f"{ENV_HELP} --from can do without.")
    ] = None,
    *,
    seconds: Annotated[
        float | None, flag("S", f"The time to take: {_SECONDS}, or with --steps no limit.")
    ] = None,
    steps: Annotated[str | None, flag("N", "The most steps to take, whatever for.")] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Logged steps, or a model, to learn from first."
        ),
    ] = None,
    observation: ObservationFlag = None,
    action: ActionFlag = None,
    state_after_action: StateAfterFlag = False,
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

    Ctrl-C keeps the best so far. With --resume, a budget is spent on top of the earlier one, and
    with none, what was left of it.
    """
    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it. Choose one.")
    if env is None and source is None:
        raise ValueError("Name an environment, or logged steps with --from.")
    n_steps, first = read_count("--steps", steps, 0), read_count("--seed", seed, 0)
    limit = read_count("--max-episode-steps", max_episode_steps)
    unstated = seconds is None and n_steps is None
    budget = read_budget(_SECONDS if unstated else seconds, n_steps, source is not None)

    with stop_signals(budget.interrupt), asides(as_json):
        from tilecode_rl.runs.solving.folder import new_search, stopped_search
        from tilecode_rl.runs.solving.running import Job, run_search, summary
        from tilecode_rl.runs.solving.task import Task
        from tilecode_rl.runs.sweeps.pool import read_n_jobs

        teacher = _read(source, observation, action, state_after_action)
        task, n_jobs, earlier = Task(env, teacher), read_n_jobs(jobs), None
        if resume:
            run, earlier = stopped_search(out, env, first, limit)
            if earlier.awaits_demonstrations and source is None:
                raise ValueError(
                    f"The search in {run.path} was stopped before it had learned from its "
                    "demonstrations. Pass them again with --from."
                )
            if unstated:
                budget.limit(earlier.seconds, earlier.steps)
        else:
            run = new_search(out, env)
        job = Job(task, budget, first, n_jobs, limit, earlier)
        with run.held(), progress("Solving") as update:
            if not resume:
                run.clear(overwrite=overwrite)
            verb = "Resuming" if resume else "Solving"
            within = _within(budget) if env and budget.steps else ""
            say(f"{verb} {env or source}{within}, into {run.path}")
            solution = run_search(job, run, say, update)

    agent = solution.agent
    result = {
        "mean_return": None,
        **(score(solution.score.returns) if solution.score else {}),
        "env": agent.env_id,
        "agent": type(agent).__name__,
        "backend": "gymnasium" if solution.backend_reason else "compiled",
        "backend_reason": solution.backend_reason,
        "out": run.path,
        "steps": budget.steps_spent,
        "agent_steps": agent.num_timesteps,
        "seconds": budget.seconds_spent,
        "seed": solution.seed,
        "command": solution.command,
        "interrupted": budget.interrupted,
        "settings": agent.settings,
    }
    folder = shlex.quote(str(run.path))
    where = f"The run is in {run.path}. For its curves: tensorboard --logdir {folder}"
    show(result, f"{summary(solution, budget)}\n{where}", as_json=as_json)
    if budget.interrupted:
        say(f"Stopped. {run.path} holds the best agent so far, and --resume goes on.")
        raise KeyboardInterrupt


def _read(source: Path | None, observation: str | None, action: str | None, after: bool) -> Any:
    """The log that `--from` names, or else what it names as it is."""
    from tilecode_rl.runs.loading import holds_model

    if source is None or holds_model(source):
        if observation or action or after:
            raise ValueError(
                "--observation, --action and --state-after-action describe a log. "
                "Give one with --from, or leave them out."
            )
        return source
    from tilecode_rl.data.loading import load_demonstrations

    demos = load_demonstrations(
        source, observation=observation, action=action, state_after_action=after
    )
    say(understood(demos))
    if demos.rewards is None:
        say("No rewards were found, so the log is only imitated.")
    return demos


def _within(budget: Budget) -> str:
    limits = {"s": float(f"{budget.seconds:.4g}"), "steps": budget.steps}
    return " in " + " or ".join(
        f"{x:,.10g} {unit}" for unit, x in limits.items() if x < float("inf")
    )
