"""Options as the command line spells them, and a score as commands word it."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from tilecode_rl._checks import significant

_WITHOUT_FLAGS = "memory", "limits", "risk"


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """The arguments that give `train` exactly these options."""
    pairs = (
        ("--set", f"{name}={spell(value)}")
        if name in _WITHOUT_FLAGS
        else ("--" + name.replace("_", "-"), spell(value))
        for name, value in options.items()
    )
    return [word for pair in pairs for word in pair]


def spell(value: Any, digits: int | None = None) -> str:
    """A flag's value. With `digits`, numbers are rounded to that many."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict) and "steps" in value:
        return ":".join(spell(item, digits) for item in value.values())
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spell(item, digits)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(spell(item, digits) for item in value)}]"
    if isinstance(value, float):
        return repr(value) if digits is None else f"{value:.{digits}g}"
    return "none" if value is None else json.dumps(value).strip('"')


def score_text(returns: Any) -> str:
    """The sentence for an array of episodes' returns."""
    return (
        f"Mean return {significant(returns.mean())} "
        f"(standard deviation {significant(returns.std())}) "
        f"over {len(returns):,} episode{'s' * (len(returns) != 1)}."
    )
