"""Tile coding for one environment. Saved specs name this module: never move it."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.wrappers.features import TileFeatures


class TileCodeObservation(
    TileFeatures, gym.ObservationWrapper[NDArray[Any], Any, Any], RecordConstructorArgs
):
    """Replaces each observation with its tiles.

    >>> env = TileCodeObservation(gym.make("MountainCar-v0"), output="indices", n_tilings=4)
    >>> env.observation_space
    Box(0, 306, (4,), int64)

    Args:
        env: Its observations are a Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or
            Dict of them.
        output: "dense" for a float32 multi-hot vector, or "indices" for the active tiles.
        coder: A `TileCoder`, or its `to_dict()`, in place of options.
        **coder_options: Those of `TileCoder`. `low` and `high` override the space's bounds.
            Unless the options set a size, there are at most 8,192 features.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        output: str = "dense",
        coder: TileCoder | Mapping[str, Any] | None = None,
        **coder_options: Any,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise ValueError(
                f"env must be a gymnasium.Env, not {type(env).__name__}. Pass gymnasium.make(id); "
                "a Gymnasium vector environment takes VectorTileCodeObservation."
            )
        space = self._set_up(env.observation_space, 1, output, coder, coder_options)
        # The resolved coder is plain data, so the spec survives JSON and later defaults.
        RecordConstructorArgs.__init__(self, output=output, coder=self.coder.to_dict())
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = space

    observation = TileFeatures._tile  # No call between them: a step lasts a few microseconds.
