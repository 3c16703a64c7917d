"""Tile coding for Gymnasium's vector environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.wrappers.features import TileFeatures


# Gymnasium's own VectorObservationWrapper refuses same-step autoreset.
class VectorTileCodeObservation(TileFeatures, VectorWrapper):
    """Replaces each batch of observations with its tiles, in one kernel call.

    It works in every autoreset mode, and tiles `info["final_obs"]` too. The options are those of
    `TileCodeObservation`.
    """

    def __init__(
        self,
        env: VectorEnv,
        *,
        output: str = "dense",
        coder: TileCoder | Mapping[str, Any] | None = None,
        **coder_options: Any,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise ValueError(
                f"env must be a Gymnasium vector environment, not {type(env).__name__}. Pass "
                "gymnasium.make_vec(id, n). A single environment takes TileCodeObservation, which "
                "is also the wrapper_class for Stable-Baselines3's make_vec_env."
            )
        super().__init__(env)
        self.single_observation_space = self._set_up(
            env.single_observation_space, env.num_envs, output, coder, coder_options
        )
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def observations(self, observations: Any) -> NDArray[Any]:
        """Tile a batch of raw observations."""
        return self._tile(observations)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Reset the environments, or those in `options["reset_mask"]`."""
        observations, info = self.env.reset(seed=seed, options=options)
        return self.observations(observations), info

    def step(self, actions: Any) -> Any:
        """Step the environments."""
        observations, rewards, terminations, truncations, info = self.env.step(actions)
        if "final_obs" in info:
            info = {**info, "final_obs": self._tile_final(info["final_obs"], info["_final_obs"])}
        return self.observations(observations), rewards, terminations, truncations, info

    def _tile_final(self, raw: Any, ended: NDArray[np.bool_]) -> NDArray[np.object_]:
        final = np.full(self.num_envs, None, dtype=object)
        if rows := np.flatnonzero(ended).tolist():
            for row, tiles in zip(rows, self._tile([raw[row] for row in rows]), strict=True):
                final[row] = tiles
        return final
