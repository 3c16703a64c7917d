"""Pictures, as matplotlib figures. Nothing here touches pyplot, so none needs a display."""

from tilecode_rl.plots.board import TensorBoardMaps
from tilecode_rl.plots.curves import learning_curves
from tilecode_rl.plots.episodes import episode
from tilecode_rl.plots.maps import policy_map, value_map, value_surface
from tilecode_rl.plots.regions import decision_regions
from tilecode_rl.plots.sensitivity import sensitivity_curves
from tilecode_rl.plots.tiles import tilings
from tilecode_rl.plots.video import save_video

__all__ = [
    "TensorBoardMaps",
    "decision_regions",
    "episode",
    "learning_curves",
    "policy_map",
    "save_video",
    "sensitivity_curves",
    "tilings",
    "value_map",
    "value_surface",
]
