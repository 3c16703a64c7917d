"""tilecode-rl sweep"""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl._checks import significant
from tilecode_rl.cli.flags import AGENT_HELP, ENV_HELP, TRY_COMPILING, JsonFlag, flag, grid_flags
from tilecode_rl.cli.output import asides, show, warn
from tilecode_rl.cli.signals import stop_signals
from tilecode_rl.cli.values import read_count
from tilecode_rl.progress import progress_bar, say

_SHOWN = 20


@grid_flags
def sweep(
    env: Annotated[str, typer.Argument(metavar="ENV", help=ENV_HELP)],
    *,
    agent: Annotated[
        list[str] | None,
        flag("NAMES", f"{AGENT_HELP} Also td-prediction or monte-carlo-prediction."),
    ] = None,
    seeds: Annotated[str, flag("N|LIST", "How many seeds, or which: 10, 3,5,8 or 100-109.")] = "10",
    steps: Annotated[str | None, flag("N", "Steps a run. By default, the preset's.")] = None,
    episodes: Annotated[str | None, flag("N", "Episodes a run.")] = None,
    stall_steps: Annotated[str | None, flag("N", "End a run at a longer episode.")] = None,
    eval_episodes: Annotated[str, flag("N", "Greedy episodes that score a run.")] = "100",
    jobs: Annotated[int | None, flag("N", "Runs at once. By default, one per core.")] = None,
    scheduler: Annotated[str | None, flag("ADDRESS", "Run on this Dask scheduler.")] = None,
    out: Annotated[Path | None, flag("DIR", "By default, a folder under runs/.")] = None,
    as_json: JsonFlag = False,
    options: dict[str, list[Any]],
) -> None:
    """Train every combination of options with every seed, and rank them.

    Set an option's values apart with commas: --alpha 0.1,0.5 --n-tiles [4,8],[8,8]. The same
    command resumes an interrupted sweep.
    """
    from tilecode_rl.envs.recognition import why_not_compiled
    from tilecode_rl.envs.registry import make_env
    from tilecode_rl.runs.sweeps import sweep as workflow
    from tilecode_rl.runs.sweeps.folder import default_folder
    from tilecode_rl.runs.sweeps.summary import default_metric, summarise

    agents = [name.strip().lower() for names in agent or () for name in names.split(",")]
    request: dict[str, Any] = {
        "grid": ({"agent": agents} if agents else {}) | options,
        "seeds": _read_seeds(seeds),
        "total_timesteps": read_count("--steps", steps),
        "episodes": read_count("--episodes", episodes),
        "stall_steps": read_count("--stall-steps", stall_steps),
        "n_eval_episodes": read_count("--eval-episodes", eval_episodes, 0),
    }
    out = out or default_folder(env, request)
    if "backend" not in options:
        with asides(as_json), contextlib.closing(make_env(env)) as sample:
            if reason := why_not_compiled(sample):
                say(f"Loop: gymnasium, because {reason}. {TRY_COMPILING}")
    started = False
    try:
        with stop_signals(), progress_bar("Sweeping") as update, asides(as_json):

            def report(done: int, total: int) -> None:
                nonlocal started
                if not started:
                    started = True
                    say(f"{'Resuming' if done else 'Writing to'} {out}")
                update(done / total, f"{done:,} of {total:,} runs")

            results = workflow.sweep(
                env, **request, n_jobs=jobs, executor=scheduler, out=out, callback=report
            )
    except KeyboardInterrupt:
        if started:
            say(f"Stopped. The finished runs are in {out}, and the same command resumes.")
        raise

    statuses = results["status"].value_counts().to_dict()
    for status, count in statuses.items():
        if status != "ok":
            warn(f"{count:,} of {len(results):,} runs {status}. See status in results.csv.")
    metric, ranking = default_metric(results), summarise(results)
    constant = [name for name, values in request["grid"].items() if len(values) == 1]
    best = ranking.head(_SHOWN).drop(columns=constant)
    formats = dict.fromkeys(("mean", "ci_low", "ci_high"), significant)
    table = best.to_string(index=False, na_rep="-", formatters=formats, float_format="{:g}".format)
    more = f"\n{len(ranking) - _SHOWN:,} more are in summary.csv." * (len(ranking) > _SHOWN)
    result = {
        "out": out,
        "runs": len(results),
        "statuses": statuses,
        "metric": metric,
        metric: ranking["mean"][0],
        "ranking": ranking.to_dict("records"),
    }
    show(result, f"Settings by {metric}, with 95% intervals:\n{table}{more}", as_json=as_json)


def _read_seeds(text: str) -> Any:
    first, dash, last = (part.strip() for part in text.partition("-"))
    if dash and first.isdecimal() and last.isdecimal():
        return range(int(first), int(last) + 1)
    if "," in text:
        return [read_count("--seeds", seed.strip(), 0) for seed in text.split(",") if seed.strip()]
    return read_count("--seeds", text)
