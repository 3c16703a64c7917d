"""Tile coding inside a Stable-Baselines3 policy. Saved models name this module: never move it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tilecode_rl._checks import missing_extra
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.features import check_dense_size, feature_coder
from tilecode_rl.tiling.spaces import FlatSpace

try:
    import torch
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
except ImportError as error:
    raise ImportError(missing_extra("Stable-Baselines3", "sb3")) from error

__all__ = ["TileCodingExtractor"]

_USUAL_BATCH = 64


class TileCodingExtractor(BaseFeaturesExtractor):
    """Turns raw observations into multi-hot tiles as a policy reads them, so buffers stay small.

    Pass it as `policy_kwargs=dict(features_extractor_class=TileCodingExtractor)`, with any options
    in `features_extractor_kwargs`.

    Args:
        observation_space: Box, Discrete, MultiDiscrete or MultiBinary, or a Dict of them.
        coder: A `TileCoder`, or its `to_dict()`, in place of options.
        **coder_options: Those of `TileCoder`. Unless they set a size, there are at most 8,192
            features.
    """

    tiling: torch.Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        *,
        coder: TileCoder | Mapping[str, Any] | None = None,
        **coder_options: Any,
    ) -> None:
        coder = feature_coder(observation_space, coder, coder_options)
        check_dense_size(coder, _USUAL_BATCH, "Pass hash_size (such as 8192), or use fewer tiles.")
        parts = FlatSpace(observation_space).leaves
        for _, part in parts:
            _check_part(part)
        super().__init__(observation_space, coder.n_features)
        self._coder, self._parts = coder, parts
        # In a buffer the tiling travels with the weights that were learned on it.
        description = list(json.dumps(coder.to_dict()).encode())
        self.register_buffer("tiling", torch.tensor(description, dtype=torch.uint8))

    @property
    def coder(self) -> TileCoder:
        """The tilings in use."""
        return self._coder

    def forward(self, observations: Any) -> torch.Tensor:
        """Map a batch, as Stable-Baselines3 preprocesses it, to (batch, n_features)."""
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            raise ValueError(
                "TileCodingExtractor finds its tiles outside torch, so a trace would keep this "
                "example's tiles for every input. Trace the layers after it, and feed them "
                "extractor.coder's features; or clone the policy, and pass that to export."
            )
        columns = [
            _raw_values(part, observations[path[0]] if path else observations)
            for path, part in self._parts
        ]
        indices = torch.from_numpy(self._coder.indices(np.hstack(columns))).to(self.tiling.device)
        features = torch.zeros(len(indices), self.features_dim, device=indices.device)
        return features.scatter_(1, indices, 1.0)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        if (saved := state_dict.get(prefix + "tiling")) is not None:
            coder = TileCoder.from_dict(json.loads(bytes(saved.tolist())))
            if (coder.n_features, len(coder.low)) != (self.features_dim, len(self._coder.low)):
                raise ValueError(
                    f"The weights were learned on {coder}, but this policy has {self._coder}. "
                    "Build it with the saved tiling options, or open the file with load()."
                )
            self._coder, self.tiling = coder, self.tiling.new_empty(saved.shape)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _check_part(part: spaces.Space[Any]) -> None:
    if is_image_space(part):
        raise ValueError(
            f"Stable-Baselines3 takes {part} for an image, and rescales it before it can be "
            "tiled. Wrap the environment in gymnasium.wrappers.FlattenObservation."
        )
    if np.any(getattr(part, "start", 0)):
        raise ValueError(
            f"Stable-Baselines3 cannot encode {part}, whose values do not start at 0. "
            "Wrap the environment in TileCodeObservation instead."
        )


def _raw_values(part: spaces.Space[Any], batch: torch.Tensor) -> Any:
    """One part of the observations as (batch, width), with one-hot encoding undone."""
    values = batch.detach().flatten(1).cpu().numpy()
    if isinstance(part, spaces.Discrete):
        return values.argmax(axis=1, keepdims=True)
    if isinstance(part, spaces.MultiDiscrete):
        entries = np.split(values, np.cumsum(part.nvec)[:-1], axis=1)
        return np.stack([entry.argmax(axis=1) for entry in entries], axis=1)
    return values
