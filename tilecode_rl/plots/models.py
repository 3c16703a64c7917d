"""What the pictures ask of a model, besides being a `Policy`."""

from typing import Any, Protocol, runtime_checkable

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.model.model import Model
from tilecode_rl.tiling.coder import TileCoder


def model_of(owner: Any) -> Model | None:
    """The model of an agent, a clone or an estimator of ours."""
    model = getattr(owner, "model", None)
    return model if isinstance(model, Model) else None


@runtime_checkable
class ActionValues(Protocol):
    """A model with a value for each action."""

    def q_values(self, obs: Any) -> Floats: ...


@runtime_checkable
class StateValues(Protocol):
    """A model with a value for each state. An agent's is that of acting as it does."""

    def value(self, obs: Any) -> Any: ...


@runtime_checkable
class Tiled(Protocol):
    """An agent or a CMAC, with one tiling of its inputs."""

    coder: TileCoder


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
