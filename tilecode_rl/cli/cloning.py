"""tilecode-rl record, clone and explain"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl.cli.flags import ENV_HELP, EnvFlag, JsonFlag, ModelArgument
from tilecode_rl.cli.output import asides, progress, score, score_text, show, warn
from tilecode_rl.cli.values import read_count

Seed = Annotated[int, typer.Option(metavar="S", help="Fixes the result.")]
_COLUMNS = "columns or keys, by name or position from 0, set apart by commas."


def record(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .npz file to write.")],
    env: EnvFlag = None,
    episodes: Annotated[str, typer.Option(metavar="N", help="How many to play.")] = "100",
    seed: Seed = 0,
    max_steps: Annotated[str | None, typer.Option(metavar="N", help="Cut episodes here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a policy's episodes to a file that `clone` reads."""
    from tilecode_rl.demonstrations import recording
    from tilecode_rl.workflows.loading import load_policy, model_file

    _check_out(out, [model_file(model)])
    n_episodes, limit = read_count("--episodes", episodes), read_count("--max-steps", max_steps)
    with asides(as_json):
        policy = load_policy(model, env)
        returns = recording.record(
            policy, policy.env, out, n_episodes=n_episodes, seed=seed, max_steps=limit
        )
    show(score(returns) | {"out": out}, f"{score_text(returns)}\nWrote {out}", as_json=as_json)


def clone(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A CSV, TSV, .npz or .npy, or a Minari dataset.")
    ],
    actions_file: Annotated[
        Path | None, typer.Argument(metavar="[ACTIONS_FILE]", help="The actions, if kept apart.")
    ] = None,
    *,
    env: Annotated[str, typer.Option("--env", metavar="ENV", help=ENV_HELP)],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the policy.")],
    observation: Annotated[
        str | None, typer.Option(metavar="NAMES", help=f"The observation's {_COLUMNS}")
    ] = None,
    action: Annotated[
        str | None, typer.Option(metavar="NAMES", help=f"The action's {_COLUMNS}")
    ] = None,
    state_after_action: Annotated[
        bool, typer.Option("--state-after-action", help="A row holds the state its action led to.")
    ] = False,
    episodes: Annotated[
        str, typer.Option(metavar="N", help="Fresh episodes that score the clone.")
    ] = "100",
    trial_episodes: Annotated[
        str | None,
        typer.Option(metavar="N", help="Each candidate's first trial. With 0, agreement chooses."),
    ] = None,
    seed: Seed = 0,
    tensorboard_log: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log the results for TensorBoard.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a policy to demonstrations, and score it on the real environment."""
    from tilecode_rl.cloning.clone import clone_behaviour
    from tilecode_rl.demonstrations.loading import load_demonstrations

    _check_out(out, [file, actions_file or file])
    counts: dict[str, Any] = {
        "n_eval_episodes": read_count("--episodes", episodes, 0),
        "trial_episodes": read_count("--trial-episodes", trial_episodes, 0),
    }
    demos = load_demonstrations(
        (file, actions_file) if actions_file else file,
        observation=observation,
        action=action,
        state_after_action=state_after_action,
    )

    typer.echo(_understood(demos), err=as_json)
    with asides(as_json), progress("Cloning") as update, warnings.catch_warnings():
        warnings.showwarning = lambda message, *place, **more: warn(str(message))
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
        **(score(returns) if len(returns) else {}),
        "candidates": [candidate._asdict() for candidate in candidates],
        "out": out,
    }
    show(result, f"{_outcome(policy)}\nSaved {out}", as_json=as_json)


def explain(
    model: ModelArgument,
    observation: Annotated[
        list[str], typer.Argument(metavar="OBSERVATION", help="Its numbers, such as -0.5,0.01.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show why a policy acts as it does: a clone's evidence, or an agent's Q-values, by tile."""
    from tilecode_rl.workflows.loading import load_policy

    policy = load_policy(model)
    why = policy.explain(_read_observation(" ".join(observation), policy.observation_space))
    result, lines = why._asdict(), [f"Action: {_numbers(why.action)}"]
    if hasattr(why, "q_values"):
        result["actions"] = policy.actions
        columns, total, totals = list(map(_numbers, policy.actions)), "Q-value", why.q_values
        lines.append("Each active tile's range, and its contribution to each action's Q-value:")
    elif why.choices is not None:
        columns, total, totals = list(map(_numbers, why.choices)), "probability", why.probabilities
        lines += [_reach(why), "Each active tile's range, and its evidence for each action:"]
    else:
        columns = [f"[{position}]" for position in range(len(why.baseline))]
        total, totals = "sum + mean", why.baseline + why.contributions.sum(axis=0)
        lines += [_reach(why), "Each active tile's range, and what it adds to the mean action:"]
    header = ["tile", *(f"obs {j}" for j in range(why.lower.shape[1]))]
    rows = [[*header, *(f"action {column}" for column in columns)]]
    for tile, (lower, upper, parts) in enumerate(
        zip(why.lower, why.upper, why.contributions, strict=True)
    ):
        spans = (f"{low:.3g} to {high:.3g}" for low, high in zip(lower, upper, strict=True))
        rows.append([str(tile), *spans, *(f"{part:.4f}" for part in parts)])
    rows.append([total, *[""] * (len(header) - 1), *(f"{value:.4f}" for value in totals)])
    show(result, "\n".join(lines + _aligned(rows)), as_json=as_json)


def _check_out(out: Path, sources: Sequence[Path]) -> None:
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder. Give a file's name.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise ValueError(f"--out {out} would overwrite the input. Give another name.")


def _understood(demos: Any) -> str:
    from tilecode_rl.demonstrations.names import listed

    count = demos.n_episodes
    episodes = "; episodes are not marked" if count is None else f" in {count:,} episode"
    lines = [
        f"Read {len(demos):,} pairs{episodes}{'s' * (count not in (None, 1))}.",
        f"Observation (width {demos.observations.shape[1]}): {listed(demos.observation_names)}",
        f"Action: {listed(demos.action_names)}",
    ]
    return "\n".join([*lines, *demos.notes])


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
    return "\n".join(lines + ([score_text(returns)] if len(returns) else []))


def _read_observation(text: str, space: Any) -> Any:
    import numpy as np

    from tilecode_rl.demonstrations.cells import parse_cell
    from tilecode_rl.tiling.spaces import FlatSpace

    numbers, width = parse_cell(f"[{text}]"), FlatSpace(space).width
    if numbers is None or len(numbers) != width:
        raise ValueError(
            f"The model takes an observation of {width} number(s), set apart by commas or spaces, "
            f"not {text!r:.80}."
        )
    return np.reshape(numbers, (width,) if space.shape is None else space.shape)


def _reach(why: Any) -> str:
    if not why.visited.any():
        return "No demonstration came near this state, so this is only their usual action."
    visited = f"Demonstrations visited {why.visited.sum()} of these {len(why.visited)} tiles"
    width = f"{why.tile_width:.2g} standard deviations wide"
    fallback = "Too few demonstrations came near this state, so coarser tiles answered.\n"
    return f"{fallback * (why.level > 0)}{visited}, which are {width}."


def _numbers(action: Any) -> str:
    return ",".join(f"{value:.6g}" for value in action.flat)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]
