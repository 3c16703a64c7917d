"""tilecode-rl train"""

import contextlib
import shlex
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecode_rl._checks import real_number
from tilecode_rl.cli.evaluate import report_score
from tilecode_rl.cli.flags import AGENT_HELP, ENV_HELP, TRY_COMPILING, JsonFlag, flag, option_flags
from tilecode_rl.cli.output import asides, show, warn
from tilecode_rl.cli.signals import stop_signals
from tilecode_rl.cli.values import read_count
from tilecode_rl.progress import progress_bar, say
from tilecode_rl.runs.spelling import as_flags, spell

_MUCH_CLIPPED = 0.05
_MAX_EVAL_EPISODES = 10**7


@option_flags
def train(
    env: Annotated[str, typer.Argument(metavar="ENV", help=ENV_HELP)],
    *,
    agent: Annotated[str | None, flag("NAME", AGENT_HELP)] = None,
    steps: Annotated[str | None, flag("N", "Steps to train. By default, the preset's.")] = None,
    episodes: Annotated[str | None, flag("N", "Episodes to train.")] = None,
    seed: Annotated[str | None, flag("S", "Fixes the result. By default, a random one.")] = None,
    out: Annotated[Path | None, flag("DIR", "By default, a new folder under runs/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run in --out, or else the latest.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out.")
    ] = False,
    max_episode_steps: Annotated[str | None, flag("N", "Another time limit.")] = None,
    eval_episodes: Annotated[str, flag("N", "Real episodes that score the policy.")] = "100",
    checkpoint_seconds: Annotated[float, flag("X", "The time between two saves.")] = 10.0,
    as_json: JsonFlag = False,
    options: dict[str, Any],
) -> None:
    """Train an agent, score it on the real environment, and leave a run's folder.

    An option left out takes the environment's preset, and an unbounded range is measured.
    Ctrl-C saves what was learned.
    """
    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it. Choose one.")
    counts: dict[str, Any] = {
        "steps": read_count("--steps", steps),
        "episodes": read_count("--episodes", episodes),
        "seed": read_count("--seed", seed, 0),
        "max_episode_steps": read_count("--max-episode-steps", max_episode_steps),
        "checkpoint_seconds": real_number("--checkpoint-seconds", checkpoint_seconds, 0.0),
    }
    n_eval = read_count("--eval-episodes", eval_episodes, 0, _MAX_EVAL_EPISODES)

    with stop_signals() as signals, asides(as_json):
        from tilecode_rl.envs.play import play
        from tilecode_rl.runs.training import Request, new_run, resumed_run

        request = Request(env, agent and agent.lower(), options=options, **counts)
        opened = resumed_run(request, out) if resume else new_run(request, out, overwrite=overwrite)
        with opened as run, _saying_what_is_saved(run):
            learner, folder, began = run.agent, run.folder.path, time.perf_counter()
            say(_opening(run, "backend" in options))
            with progress_bar("Training") as update:

                def report(share: float, note: str) -> bool:
                    update(share, note)
                    return not signals

                update(0, "a first run compiles its loop")
                run.train(report)
            if signals:
                raise KeyboardInterrupt
            seconds = time.perf_counter() - began
            _warn_of_clipping(learner)
            score = play(learner, learner.env, n_episodes=n_eval) if n_eval else None
            run.finish(score)

    fields, sentence = report_score(score, "--max-episode-steps") if score else ({}, "")
    result = {
        "mean_return": None,
        **fields,
        "env": learner.env_id,
        "agent": type(learner).__name__,
        "backend": learner.backend,
        "backend_reason": learner.backend_reason,
        "out": folder,
        "steps": learner.num_timesteps + run.plan.measuring_steps,
        "measuring_steps": run.plan.measuring_steps,
        "episodes": len(learner.episode_returns),
        "training_seconds": seconds,
        "clipped_share": learner.clipped_share,
        "settings": learner.settings,
    }
    lines = [
        f"Trained for {learner.num_timesteps - run.first_step:,} steps in {seconds:.1f} s, "
        f"on the {learner.backend} loop.",
        sentence,
        f"The run is in {folder}. For its curves: tensorboard --logdir {shlex.quote(str(folder))}",
    ]
    show(result, "\n".join(filter(None, lines)), as_json=as_json)


@contextlib.contextmanager
def _saying_what_is_saved(run: Any) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Stopped. {_saved(run)}{' --resume continues it.' * bool(run.saved_step)}")
        raise
    except Exception as error:
        error.add_note(_saved(run))
        raise


def _saved(run: Any) -> str:
    if not run.saved_step:
        return "Nothing was saved."
    return f"{run.folder.path} holds the agent as it was after {run.saved_step:,} steps."


def _opening(run: Any, chose_loop: bool) -> str:
    agent = run.agent
    left = {"steps": run.steps_left, "episodes": run.episodes_left}
    length = " or ".join(f"{count:,} {unit}" for unit, count in left.items() if count is not None)
    resumed = f" more, after {run.first_step:,} steps" * bool(run.first_step)
    why = f", because {agent.backend_reason}" if agent.backend_reason else ""
    why += f". {TRY_COMPILING}" * bool(why and not chose_loop and not run.first_step)
    settings = " ".join(
        f"{name}={spell(value, 6)}"
        for name, value in agent.settings.items()
        if name != "total_timesteps"
    )
    lines = [
        f"{type(agent).__name__} on {agent.env_id}: {length}{resumed}, into {run.folder.path}",
        f"Loop: {agent.backend}{why}",
        textwrap.fill(f"Settings: {settings}", 100, subsequent_indent="  "),
    ]
    if run.plan.measuring_steps and not run.first_step:
        ranges = shlex.join(as_flags({side: agent.settings[side] for side in ("low", "high")}))
        measured = (
            f"The space is unbounded, so {run.plan.measuring_steps:,} random steps measured it"
        )
        lines.insert(0, f"{measured}: {ranges}")
    if 0 in left.values():
        lines.append("This run is complete. To train further, pass --steps or --episodes.")
    return "\n".join(lines)


def _warn_of_clipping(agent: Any) -> None:
    if agent.clipped_share >= _MUCH_CLIPPED:
        warn(
            f"{agent.clipped_share:.0%} of the observations lay outside the tiled range, and were "
            "clipped into its edge tiles. Widen --low and --high."
        )
