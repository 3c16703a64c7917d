"""One episode against time: what a policy saw, did and earned."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict
from matplotlib.figure import Figure

from tilecode_rl._checks import significant, whole_number
from tilecode_rl.envs.meanings import Meaning, meaning_of
from tilecode_rl.envs.play import play
from tilecode_rl.envs.registry import using_env
from tilecode_rl.plots import style
from tilecode_rl.plots.maps import model_of
from tilecode_rl.plots.slices import read_names
from tilecode_rl.tiling.spaces import FlatSpace

_MOST_OBSERVATIONS, _MOST_ACTIONS = 12, 6  # Panels. More could not be read on a page.


def episode(
    policies: Any,
    env: str | gym.Env[Any, Any],
    *,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    dims: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
) -> Figure:
    """Draw the observations, the action and the reward of an episode, each in a panel of its own.

    Args:
        policies: What `evaluate` takes, or a list of several, or a dict of them by label. Each
            plays from the same start.
        env: An environment, or its id.
        seed: Seeds the reset: this is the first episode that `evaluate` plays with that seed.
        options: Passed to the environment's `reset`.
        max_steps: Cuts the episode short.
        dims: The positions in the observation to draw. By default the first 12.
        names: A name for every position. Gymnasium's own environments need none.
    """
    labelled, seed = _labelled(policies), whole_number("seed", seed, 0)
    style.check_lines(len(labelled), "Pass fewer policies.")
    with using_env(env) as real:
        width = FlatSpace(real.observation_space).width
        meaning = meaning_of(real.spec.id if real.spec else None, width)
        named = [own.names for own in map(model_of, labelled.values()) if own and own.names]
        keys = FlatSpace(space).names if isinstance(space := real.observation_space, Dict) else ()
        names = read_names(names, named[0] if named else keys or meaning.positions, width)
        shown = range(min(width, _MOST_OBSERVATIONS)) if dims is None else np.ravel(dims).tolist()
        shown = [whole_number("Each of dims", dim, 0, width - 1) for dim in shown]
        start: dict[str, Any] = {"seed": seed, "options": options, "max_steps": max_steps}
        played: dict[Any, Any] = {
            label: play(policy, real, n_episodes=1, keep_steps=True, **start).steps
            for label, policy in labelled.items()
        }

    action_names = _action_names(real.action_space, meaning)
    labels = [*(names[dim] for dim in shown), *action_names, "reward"]
    figure = Figure((9, 0.8 + 1.15 * len(labels)), layout="constrained")
    axes = figure.subplots(len(labels), sharex=True)
    lines = []
    for index, (obs, acts, rewards, _) in enumerate(played.values()):
        columns = [*obs.T[shown], *acts.T[: len(action_names)], rewards]
        for panel, (ax, column) in enumerate(zip(axes, columns, strict=True)):
            look = style.line_style(index) | {"marker": "o" * (len(column) == 1), "linewidth": 1.2}
            held = "default" if panel < len(shown) else "steps-post"
            (line,) = ax.plot(column, drawstyle=held, **look)
        lines.append(line)
    for ax, label in zip(axes, labels, strict=True):
        ax.set_ylabel(style.folded(label, 16), fontsize="small")
        ax.grid(alpha=0.3)
    if isinstance(space := real.action_space, gym.spaces.Discrete):
        axes[-2].locator_params("y", integer=True)
        if len(meaning.actions) == space.n:
            axes[-2].set_yticks(range(space.n), meaning.actions, fontsize="small")
    totals = (f"{k}: return {significant(e.rewards.sum())}".lstrip(": ") for k, e in played.items())
    keys = [style.folded(total, 40) for total in totals]
    figure.legend(lines, keys, loc="outside right upper", frameon=False, fontsize="small")
    axes[0].set_title(style.literal(f"An episode{f' of {real.spec.id}' if real.spec else ''}"))
    axes[-1].set_xlabel("step")
    figure.align_ylabels()
    return figure


def _labelled(policies: Any) -> Mapping[Any, Any]:
    if isinstance(policies, list | tuple):
        policies = {f"policy {number}": policy for number, policy in enumerate(policies, 1)}
    if isinstance(policies, Mapping) and not policies:
        raise ValueError("There are no policies to draw. Pass at least one.")
    return policies if isinstance(policies, Mapping) else {"": policies}


def _action_names(space: gym.Space[Any], meaning: Meaning) -> list[str]:
    width = FlatSpace(space).width
    if isinstance(space, gym.spaces.Box) and len(meaning.actions) == width:
        return list(meaning.actions)
    return [f"action {j}" for j in range(min(width, _MOST_ACTIONS))] if width > 1 else ["action"]
