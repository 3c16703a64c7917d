"""tilecode-rl evaluate"""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from tilecode_rl.cli.flags import EnvFlag, JsonFlag, ModelArgument, OverwriteFlag, ResetFlag, flag
from tilecode_rl.cli.output import asides, score, show, warn
from tilecode_rl.cli.values import read_count, read_map
from tilecode_rl.runs.spelling import score_text


def evaluate(
    model: ModelArgument,
    env: EnvFlag = None,
    episodes: Annotated[str, flag("N", "How many to play.")] = "100",
    seed: Annotated[str, flag("S", "Fixes the episodes.")] = "0",
    max_steps: Annotated[str | None, flag("N", "Cut episodes here.")] = None,
    video: Annotated[Path | None, flag("FILE", "Film the first episode: .mp4 or .gif.")] = None,
    options: ResetFlag = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a saved policy on the real environment."""
    n_episodes, first = read_count("--episodes", episodes), read_count("--seed", seed, 0)
    limit, start = read_count("--max-steps", max_steps), read_map("--options", options)

    from tilecode_rl.envs.play import play
    from tilecode_rl.runs.loading import load_with_env

    with asides(as_json):
        policy = load_with_env(model, env)
        with contextlib.closing(policy.env) as real:
            same: dict[str, Any] = {"seed": first, "options": start}
            scored = play(policy, real, n_episodes=n_episodes, max_steps=limit, **same)
            if video:
                from tilecode_rl.plots.video import save_video

                length = int(scored.lengths[0])
                save_video(
                    policy, env or real, video, max_steps=length, overwrite=overwrite, **same
                )
    fields, sentence = report_score(scored, "--max-steps", limit)
    result = fields | {"env": policy.env_id, "seed": first, "video": video}
    show(result, sentence + f"\nWrote {video}" * bool(video), as_json=as_json)


def report_score(scored: Any, cure: str, limit: int | None = None) -> tuple[dict[str, Any], str]:
    """A score's JSON fields and its sentence, after a warning if episodes were cut short."""
    if n_cut := 0 if limit else scored.n_cut:
        warn(
            f"The environment has no time limit, so {n_cut:,} of the scored episodes were "
            f"cut at {scored.lengths.max():,} steps. Set another limit with {cure}."
        )
    fields = score(scored.returns) | {"mean_length": scored.lengths.mean(), "n_cut": n_cut}
    return fields, score_text(scored.returns)
