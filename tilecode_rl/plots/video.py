"""A film of a policy at work."""

import contextlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import import_extra, missing_extra, whole_number
from tilecode_rl.envs.play import play
from tilecode_rl.envs.registry import describe_stock, make_env
from tilecode_rl.storage import PathLike, atomic_write, check_replaceable

# A palette for each frame lets ffmpeg write a GIF without holding the whole film.
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2},
    ".gif": {
        "macro_block_size": 1,
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "output_params": ["-vf", _PALETTE],
    },
}


def save_video(
    policy: Any,
    env: str | gym.Env[Any, Any],
    path: PathLike,
    *,
    n_episodes: int = 1,
    seed: int | None = 0,
    max_steps: int | None = None,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Film the episodes that `evaluate` would play, as an .mp4 or a .gif. It needs no display.

    `env` is an id, one of Gymnasium's own environments, or one with `render_mode="rgb_array"`.
    A saved model at `path` is replaced only with `overwrite`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"Cannot write a video to {path}. End the file's name in .mp4 or .gif.")
    check_replaceable(path, overwrite=overwrite)
    n_episodes = whole_number("n_episodes", n_episodes)
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    with contextlib.ExitStack() as stack:
        real = _filmable(env)
        if real is not env:
            stack.callback(real.close)
        file = stack.enter_context(atomic_write(path))
        # ffmpeg could read a user's file name as an option or an address, so it never sees one.
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory())) / f"film{suffix}"
        start: dict[str, Any] = {"n_episodes": n_episodes, "seed": seed, "options": options}
        fps, writers = real.metadata.get("render_fps", 30), list[Any]()
        with contextlib.ExitStack() as filming:

            def shoot(_: Any) -> None:
                frame = _frame(real)
                if not writers:
                    size = frame.shape[1::-1]
                    writers.append(
                        ffmpeg.write_frames(str(draft), size, fps=fps, **_FORMATS[suffix])
                    )
                    filming.enter_context(contextlib.closing(writers[0])).send(None)
                writers[0].send(frame)

            play(policy, real, max_steps=max_steps, cut_endless=False, on_step=shoot, **start)
        with draft.open("rb") as film:
            shutil.copyfileobj(film, file)


def _filmable(env: str | gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    real = make_env(env)
    if real.render_mode == "rgb_array":
        return real
    if real is not env:
        real.close()
    if "rgb_array" not in real.metadata.get("render_modes", ()):
        raise ValueError(
            "This environment draws no frames. For a video, give it the render mode 'rgb_array'."
        )
    if real is not env:
        return make_env(env, render_mode="rgb_array")
    if stock := describe_stock(real):
        options = stock["kwargs"] | {"max_episode_steps": stock["time_limit"] or -1}
        return make_env(stock["id"], render_mode="rgb_array", **options)
    raise ValueError("For a video, make the environment with render_mode='rgb_array'.")


def _frame(env: gym.Env[Any, Any]) -> Any:
    try:
        return np.ascontiguousarray(env.render(), np.uint8)
    except gym.error.DependencyNotInstalled:
        raise ImportError(missing_extra("pygame", "video")) from None
