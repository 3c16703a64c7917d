"""Open a saved model of any kind."""

from importlib import import_module
from pathlib import Path
from typing import Any

from tilecode_rl.storage import PathLike, read_model

MODEL_FILE = "agent.npz"

# A file chooses a row of this table, and so can never name what is imported.
_HOMES = {
    "Sarsa": "td.control",
    "QLearning": "td.control",
    "ExpectedSarsa": "td.control",
    "DifferentialSarsa": "td.control",
    "TDPrediction": "td.prediction",
    "MonteCarloPrediction": "td.prediction",
    "CMACRegressor": "estimators.regressor",
    "AlbusClassifier": "estimators.albus",
    "KATAClassifier": "estimators.kata",
    "ClonedPolicy": "cloning.policy",
}
# What a header with a missing field, or a field of the wrong type or size, makes `_restore` raise.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def load(path: PathLike, env: Any = None) -> Any:
    """Open an agent, an estimator or a cloned policy that `save` wrote.

    Args:
        path: The model's file, or a run's folder.
        env: An environment, or its id, to learn and be scored in. Predicting needs none, and
            one of Gymnasium's own, unchanged, is rebuilt from the file.
    """
    file = model_file(path)
    saved = read_model(file)
    if saved.kind not in _HOMES:
        raise ValueError(
            f"{file} holds a model of kind {saved.kind!r:.60}, which this release does not have. "
            "Upgrade tilecode-rl to open it."
        )
    kind = getattr(import_module(f"tilecode_rl.{_HOMES[saved.kind]}"), saved.kind)
    if env is not None and not hasattr(kind, "set_env"):
        raise ValueError(f"{file} holds a {saved.kind}, which has no environment. Leave out env.")
    try:
        model = kind._restore(saved)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{file} is not a valid {saved.kind} ({cause:.300}). Use an undamaged copy of the file."
        ) from error
    if env is not None:
        model.set_env(env)
    return model


def load_policy(path: PathLike, env: Any = None) -> Any:
    """Like `load`, for a model that must choose actions."""
    model = load(path)
    if not (hasattr(model, "predict") and hasattr(model, "action_space")):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which chooses no actions. "
            "Pass a control agent or a clone."
        )
    if env is not None:
        model.set_env(env)
    return model


def model_file(path: PathLike) -> Path:
    """The model's file, given that file or the run's folder that holds it."""
    path = Path(path)
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise ValueError(
            f"{path} is a folder with no {MODEL_FILE}. Pass a run's folder or a model's file."
        )
    return path / MODEL_FILE if path.is_dir() else path
