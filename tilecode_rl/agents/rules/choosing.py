"""The rule that a TD agent's settings ask for."""

from collections.abc import Mapping
from typing import Any

from tilecode_rl.agents.rules.n_step import NStep
from tilecode_rl.agents.rules.one_step import OneStep
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.rules.traces import WithTraces


def rule_for(target: Any, settings: Mapping[str, Any]) -> Rule:
    if settings["n_steps"] != 1:
        return NStep(target, settings)
    return WithTraces(target, settings["trace"]) if settings["lam"] else OneStep(target)
