"""Tile coding for reinforcement learning, at compiled speed.

Names load on first use, so that importing the package costs only what a program needs.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CMAC": "cmac",
    "AlbusClassifier": "estimators.albus",
    "CMACRegressor": "estimators.regressor",
    "CompiledEnv": "simulators.compiled_env",
    "DifferentialSarsa": "td.control",
    "DivergenceError": "td.errors",
    "ExpectedSarsa": "td.control",
    "KATAClassifier": "estimators.kata",
    "MonteCarloPrediction": "td.prediction",
    "QLearning": "td.control",
    "Sarsa": "td.control",
    "Schedule": "td.schedule",
    "TDPrediction": "td.prediction",
    "TileCodeObservation": "wrappers.observation",
    "TileCoder": "tiling.coder",
    "VectorTileCodeObservation": "wrappers.vector",
    "clone_behaviour": "cloning.clone",
    "estimate_bounds": "tiling.bounds",
    "evaluate": "evaluation",
    "load": "workflows.loading",
    "load_demonstrations": "cloning.demonstrations",
    "read_sweep": "workflows.sweep_folder",
    "record": "cloning.recording",
    "summarise": "workflows.sweep_summary",
    "sweep": "workflows.sweep",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
