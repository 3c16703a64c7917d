"""What the pictures ask of a model, besides the protocols of `policy.py`."""

from typing import Any, Protocol, runtime_checkable

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.tiling.coder import TileCoder


@runtime_checkable
class Tiled(Protocol):
    """An agent or a CMAC, with one tiling of its inputs."""

    coder: TileCoder


@runtime_checkable
class Cloned(Protocol):
    """A policy that tiles its demonstrations at several resolutions."""

    levels: Any
    observation_space: Any


@runtime_checkable
class Trained(Protocol):
    """Whatever has a learning curve."""

    episode_returns: Floats
    episode_lengths: Ints


@runtime_checkable
class Fitted(Protocol):
    """A fitted scikit-learn estimator."""

    n_features_in_: int

    def predict(self, X: Any) -> Any: ...


@runtime_checkable
class Classifier(Protocol):
    """A fitted scikit-learn classifier."""

    classes_: Any

    def predict(self, X: Any) -> Any: ...
