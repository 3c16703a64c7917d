"""tilecode-rl record and clone"""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import ENV_HELP, EnvFlag, JsonFlag, ModelArgument, OverwriteFlag, flag
from tilecode_rl.cli.log_options import LogOptions, with_log_options
from tilecode_rl.cli.output import asides, score, show
from tilecode_rl.cli.values import read_count
from tilecode_rl.progress import progress_bar
from tilecode_rl.runs.spelling import score_text

Seed = Annotated[int, flag("S", "Fixes the result.")]


def record(
    model: ModelArgument,
    out: Annotated[Path, flag("FILE", "A .csv, .tsv or .npz file to write.")],
    env: EnvFlag = None,
    episodes: Annotated[str, flag("N", "How many to play.")] = "100",
    seed: Seed = 0,
    max_steps: Annotated[str | None, flag("N", "Cut episodes here.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a policy's episodes to a file that `clone` reads."""
    from tilecode_rl.data import recording
    from tilecode_rl.runs.loading import load_with_env, model_file

    _check_out(out, [model_file(model)])
    n_episodes, limit = read_count("--episodes", episodes), read_count("--max-steps", max_steps)
    with asides(as_json):
        policy = load_with_env(model, env)
        with contextlib.closing(policy.env) as real:
            options: dict[str, Any] = {"seed": seed, "max_steps": limit, "overwrite": overwrite}
            returns = recording.record(policy, real, out, n_episodes=n_episodes, **options)
    show(score(returns) | {"out": out}, f"{score_text(returns)}\nWrote {out}", as_json=as_json)


@with_log_options
def clone(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="CSV, Excel, JSON lines, Parquet, HDF5 or NumPy."),
    ],
    actions_file: Annotated[
        Path | None, typer.Argument(metavar="[ACTIONS_FILE]", help="The actions, if kept apart.")
    ] = None,
    *,
    env: Annotated[
        str | None,
        typer.Option("--env", metavar="ENV", help=f"{ENV_HELP} With none, nothing is scored."),
    ] = None,
    out: Annotated[Path, flag("MODEL", "Where to save the policy.")],
    log: LogOptions,
    episodes: Annotated[str, flag("N", "Fresh episodes that score the clone.")] = "100",
    trial_episodes: Annotated[
        str | None, flag("N", "Each candidate's first trial. With 0, agreement chooses.")
    ] = None,
    seed: Seed = 0,
    tensorboard_log: Annotated[Path | None, flag("DIR", "Log the results for TensorBoard.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a policy to demonstrations, and score it on the real environment if there is one."""
    from tilecode_rl.cloning.clone import clone_behaviour
    from tilecode_rl.storage import check_replaceable

    _check_out(out, [file, actions_file or file])
    check_replaceable(out, "ClonedPolicy", overwrite=overwrite)
    counts: dict[str, Any] = {
        "n_eval_episodes": read_count("--episodes", episodes, 0),
        "trial_episodes": read_count("--trial-episodes", trial_episodes, 0),
    }
    source = (file, actions_file) if actions_file else file
    demos = log.read(source, lambda text: typer.echo(text, err=as_json))
    with asides(as_json), progress_bar("Cloning") as update:
        policy = clone_behaviour(
            demos, env, seed=seed, tensorboard_log=tensorboard_log, callback=update, **counts
        )
    policy.save(out)
    chosen, candidates, returns = policy.report
    result = {
        "pairs": len(demos),
        "episodes": demos.n_episodes,
        "observation": demos.observation_names,
        "action": demos.action_names,
        "notes": demos.notes,
        **chosen._asdict(),
        "scored": policy.report.scored,
        **(score(returns) if policy.report.scored else {}),
        "candidates": [candidate._asdict() for candidate in candidates],
        "out": out,
    }
    show(result, f"{_outcome(policy)}\nSaved {out}", as_json=as_json)


def _check_out(out: Path, sources: Sequence[Path]) -> None:
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder. Give a file's name.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise ValueError(f"--out {out} would overwrite the input. Give another name.")


def _outcome(policy: Any) -> str:
    from gymnasium.spaces import Box

    chosen, candidates, returns = policy.report
    tried = sum(candidate.trial_episodes > 0 for candidate in candidates)
    continuous = isinstance(policy.action_space, Box)
    agreement = f"R² {chosen.agreement:.3f}" if continuous else f"{chosen.agreement:.1%}"
    lines = [
        f"Chose {chosen.inputs} inputs and tiles {chosen.tile_width:.2g} standard deviations wide, "
        + (f"by rollouts of {tried} of {len(candidates)} tilings." if tried else "by agreement."),
        f"Held-out agreement: {agreement}.",
    ]
    if policy.observation_labels is not None:
        lines += [
            f"The data gave the spaces: {policy.observation_space} to {policy.action_space}.",
            "Nothing was scored, since there is no environment. Pass one with --env.",
        ]
    else:
        lines.append(score_text(returns) if policy.report.scored else "Nothing was scored.")
    return "\n".join(lines)
