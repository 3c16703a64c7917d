"""What the user asks of the agent, beyond a high return."""

from typing import Any, NamedTuple

from tilecode_rl.agents.options import flag
from tilecode_rl.envs.signals import RISK, list_limits, read_names, read_risk


class Goal(NamedTuple):
    """In JSON's values. Limits and names are checked against the observations later."""

    memory: bool = False
    limits: list[list[Any]] | None = None
    risk: float = RISK
    names: list[str] | None = None


def read_goal(memory: Any, limits: Any, risk: Any, names: Any) -> Goal:
    named = read_names(names)
    return Goal(
        flag("memory", memory),
        None if limits is None else list_limits("limits", limits) or None,
        read_risk("risk", risk),
        None if named is None else list(named),
    )
