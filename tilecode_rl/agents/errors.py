"""The error that stops a diverging run."""

from collections.abc import Mapping
from typing import Any


class DivergenceError(ValueError):
    """The weights are growing without bound."""


def divergence(settings: Mapping[str, Any], steps: int) -> DivergenceError:
    """The error, with the settings that would cure it."""

    def peak(name: str) -> str:
        value = settings[name]
        return f"{name} (now {value['start'] if isinstance(value, dict) else value:g})"

    cures = [f"Lower {peak('alpha')}"]
    cures += [f"or {peak(name)}" for name in ("lam", "beta") if settings.get(name)]
    if correction := settings.get("correction"):
        cures.append("or regularisation" if correction == "tdrc" else "or use correction='tdrc'")
    elif settings.get("trace") == "accumulating" and settings.get("lam"):
        cures.append("or use trace='replacing'")
    return DivergenceError(
        f"The weights diverged after {steps:,} steps. {', '.join(cures)}, and train a new agent."
    )
