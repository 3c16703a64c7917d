"""tilecode-rl assess"""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import (
    BaselineFlag,
    EnvFlag,
    JsonFlag,
    LimitFlag,
    NamesFlag,
    OverwriteFlag,
    RiskFlag,
    flag,
)
from tilecode_rl.cli.output import asides, show, warn
from tilecode_rl.cli.values import (
    read_count,
    read_limits,
    read_pairs,
    read_track,
    read_values,
    read_words,
)


def assess(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's file, a run's folder, or module:name.")
    ],
    env: EnvFlag = None,
    baseline: BaselineFlag = None,
    limit: LimitFlag = None,
    risk: RiskFlag = None,
    vary: Annotated[
        list[str] | None,
        flag("NAME=X,Y", "An attribute of the environment, and values to try. Repeat it for more."),
    ] = None,
    names: NamesFlag = None,
    track: Annotated[
        list[str] | None, flag("PV=SP", "An observation and its set point: a name, or a number.")
    ] = None,
    episodes: Annotated[str, flag("N", "How many each policy plays.")] = "200",
    seed: Annotated[str, flag("S", "Fixes the episodes.")] = "0",
    out: Annotated[Path | None, flag("FILE", "Write the page here, such as report.html.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give the verdict on any policy, beside a baseline, and write the evidence as a page.

    A saved agent's own limits, risk and names are the defaults.
    """
    varied: dict[str, list[Any]] = {}
    for name, text in read_pairs("--vary", vary, "gain=0.56,1.04"):
        varied.setdefault(name, []).extend(read_values("--vary", text))
    options: dict[str, Any] = {
        "baseline": baseline,
        "limits": read_limits(limit),
        "risk": risk,
        "vary": varied,
        "names": read_words(names),
        "track": read_track(track),
        "n_episodes": read_count("--episodes", episodes),
        "seed": read_count("--seed", seed, 0),
    }

    from tilecode_rl.runs.assessing import assess as library
    from tilecode_rl.runs.assessing.assessment import check_page_path
    from tilecode_rl.runs.assessing.baseline import find_policy, is_import
    from tilecode_rl.runs.loading import load_with_env, open_env

    if out:
        check_page_path(out, overwrite=overwrite)
    with asides(as_json):
        if not is_import(model):
            policy = load_with_env(model, env)
            real = policy.env
            if not limit:
                options |= _limits_of_run(model, policy, risk)
        elif env:
            policy, real = find_policy(model), open_env(env)
        else:
            raise ValueError(f"{model} has no environment of its own. Name one with --env.")
        with contextlib.closing(real):
            result = library.assess(policy, real, **options)
            if out:
                result.save(out, overwrite=overwrite)
    fields = result.to_dict() | {"env": result.plant.title, "seed": options["seed"], "out": out}
    show(fields, result.summary() + f"\nWrote {out}" * bool(out), as_json=as_json)
    for text in result.warnings:
        warn(text)


def _limits_of_run(model: str, agent: Any, risk: float | None) -> dict[str, Any]:
    """Those that `solve` was given. Of its winners, only a policy search saves them itself."""
    from tilecode_rl.envs.signals import Limits
    from tilecode_rl.runs.loading import MODEL_FILE, model_file
    from tilecode_rl.runs.solving.folder import goal_of_run

    file = model_file(model)
    if file.name != MODEL_FILE or not (goal := goal_of_run(file.parent)) or not goal.limits:
        return {}
    limits = list(zip(*Limits.of(goal.limits, agent.names), strict=True))
    return {"limits": limits, "risk": goal.risk if risk is None else risk}
