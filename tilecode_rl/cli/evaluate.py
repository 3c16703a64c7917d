"""tilecode-rl evaluate"""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from tilecode_rl.cli.flags import EnvFlag, JsonFlag, ModelArgument, OverwriteFlag, ResetFlag, flag
from tilecode_rl.cli.output import asides, score, score_text, show, warn
from tilecode_rl.cli.values import read_count, read_map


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

    from tilecode_rl.envs.endless import episode_limit
    from tilecode_rl.runs.loading import load_with_env
    from tilecode_rl.runs.scoring import score_policy

    with asides(as_json):
        policy = load_with_env(model, env)
        with contextlib.closing(policy.env) as real:
            if video:
                from tilecode_rl.plots.video import save_video

                cut = episode_limit(real, limit)
                film: dict[str, Any] = {"max_steps": cut, "options": start, "overwrite": overwrite}
                save_video(policy, env or real, video, seed=first, **film)
            scored = score_policy(policy, real, n_episodes, first, limit, start)
    fields, sentence = report_score(scored, "--max-steps")
    result = fields | {"env": policy.env_id, "seed": first, "video": video}
    show(result, sentence + f"\nWrote {video}" * bool(video), as_json=as_json)


def report_score(scored: Any, cure: str) -> tuple[dict[str, Any], str]:
    """A score's JSON fields and its sentence, after a warning if episodes were cut short."""
    if scored.n_cut:
        warn(
            f"The environment has no time limit, so {scored.n_cut:,} of the scored episodes were "
            f"cut at {scored.lengths.max():,} steps. Set another limit with {cure}."
        )
    fields = score(scored.returns) | {"mean_length": scored.lengths.mean(), "n_cut": scored.n_cut}
    return fields, score_text(scored.returns)
