"""Warnings and refusals for what would otherwise be a bad score with no word why."""

import math
import warnings

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.callbacks import Callback
from tilecode_rl.agents.engine.engine import Engine
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.history import History
from tilecode_rl.envs.episodes import ENDLESS_STEPS
from tilecode_rl.progress import ADVICE

_SAMPLES, _SPACING = 24, 41  # The spacing is prime, so as not to beat with a time limit.
_TRAINED = 2000  # Steps, before which no action has been tried much.
_OURS = "tilecode_rl."
_NARROW = 0.01  # Of a dimension's range: less than tilings of the default size resolve.


class RangeCheck(Callback):
    """Samples the first observations, and says if they lie in a sliver of the range or past it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._points: list[Floats] = []

    def due(self) -> tuple[float, float]:
        if len(self._points) == _SAMPLES:
            return math.inf, math.inf
        return (self._engine.history.steps // _SPACING + 1) * _SPACING, math.inf

    def after_chunk(self) -> None:
        if len(self._points) < _SAMPLES and not self._engine.history.steps % _SPACING:
            self._points.append(self._engine.point.copy())
            if len(self._points) == _SAMPLES:
                self._judge(np.array(self._points))

    def _judge(self, points: Floats) -> None:
        coder = self._engine.tables.coder
        for axis in coder.layout.axes:
            if axis.periodic or axis.discrete or axis.edges:
                continue
            values, span = points[:, axis.source], axis.high - axis.low
            least, most = values.min(), values.max()
            resolution = span / (axis.n_tiles * coder.n_active)
            is_sliver = 0 < most - least < min(_NARROW * span, resolution)
            is_outside = np.mean((values < axis.low) | (values > axis.high)) > 0.9
            if is_sliver or (is_outside and coder.memory["out_of_range"] == "clip"):
                warnings.warn(
                    f"dimension {axis.source} of the observation has stayed within ({least:g}, "
                    f"{most:g}), but is tiled over ({axis.low:g}, {axis.high:g}), so the tiles "
                    "cannot tell its values apart. Pass low= and high= with the range that "
                    "matters, or use solve.",
                    stacklevel=2,
                )
                return


class EndlessCheck(Callback):
    """Says, once, that the first episode of an environment with no time limit has not ended."""

    def __init__(self, history: History) -> None:
        self._history, self._said = history, False

    def after_chunk(self) -> None:
        history = self._history
        if history.steps >= ENDLESS_STEPS and not (self._said or history.episodes):
            self._said = True
            warnings.warn(
                f"No episode has ended in {history.steps:,} steps, and the environment has no time "
                "limit, so the agent may never see a start again. Pass max_episode_steps.",
                stacklevel=2,
            )


def warn_if_untried(engine: Engine, tables: Tables, point: Floats, action: int) -> bool:
    """Say if, with general defaults, an action wins by an initial value that it still holds.

    Training corrects such a choice a step later. A greedy policy repeats it, and can score far
    below training. Return whether there is no need to look again.
    """
    if engine.settings["preset"] != "general":
        return True
    if not ADVICE.get():
        return False
    first = engine.settings["initial_value"] / tables.coder.n_active
    untouched = (tables.matrix()[tables.coder.indices(point)] == first).mean(axis=0)
    if engine.history.steps < _TRAINED or untouched[action] < untouched.min() + 0.25:
        return False
    warnings.warn(
        "The greedy action here was hardly tried in training, and wins by its initial value, so "
        "the greedy score may be far below the training score. Train for longer, lower "
        "initial_value or n_tiles, or use solve or ReplayQLearning.",
        stacklevel=4,
    )
    return True


def check_not_overridden(agent: object) -> None:
    """Refuse an agent whose user has replaced one of our methods that `learn` never calls."""
    ours = [kind for kind in type(agent).__mro__ if kind.__module__.startswith(_OURS)]
    for name in ("start", "step", "update"):
        method = getattr(agent, name, None)
        is_users = callable(method) and not getattr(method, "__module__", "").startswith(_OURS)
        if is_users and any(name in vars(kind) for kind in ours):
            raise ValueError(
                f"learn runs compiled code, which would bypass {type(agent).__name__}.{name}. "
                "Call it from your own loop, or write your rule for RuleAgent."
            )
