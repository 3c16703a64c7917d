"""Value and policy maps in TensorBoard, as training goes on."""

import time
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tilecode_rl.envs.policies import Policy
from tilecode_rl.plots.maps import has_values, policy_map, value_map
from tilecode_rl.plots.style import as_png

_DRAWING_SHARE = 0.03


class TensorBoardMaps:
    """A callback for `learn` that logs `maps/value` and `maps/policy`.

    However often it is called, it lets enough time pass that drawing takes 3% of a long run.
    The agent needs `tensorboard_log`. The arguments are those of `value_map`.
    """

    def __init__(
        self,
        *,
        dims: Sequence[int] | None = None,
        at: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self._view: dict[str, Any] = {"dims": dims, "at": at, "names": names, "resolution": 80}
        self._due = 0.0
        self._drawn: tuple[Any, int] | None = None

    def __call__(self, agent: Any) -> None:
        if time.monotonic() >= self._due:
            self.write(agent)

    def write(self, agent: Any) -> None:
        """Log the maps now, as after the last step."""
        log, step, began = agent.open_log(), agent.num_timesteps, time.monotonic()
        if log is None:
            raise ValueError("The maps have nowhere to go. Give the agent tensorboard_log=.")
        if self._drawn == (log, step):
            return
        maps: dict[str, Any] = {"maps/value": value_map} if has_values(agent) else {}
        if isinstance(agent, Policy):
            maps["maps/policy"] = policy_map
        for tag, draw in maps.items():
            # Fixed margins halve the cost, and hold the picture still from step to step.
            right = 0.9 if draw is value_map else 0.75
            margins = {"left": 0.16, "right": right, "bottom": 0.13, "top": 0.87}
            ax = Figure((6, 4)).subplots(gridspec_kw=margins)
            ax.locator_params(nbins=5)
            log.image(step, tag, as_png(draw(agent, ax=ax, **self._view)))
        self._drawn = log, step
        self._due = began + (time.monotonic() - began) / _DRAWING_SHARE
