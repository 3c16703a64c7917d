"""The agents that a sweep or a command can name."""

import functools
import inspect
from typing import Any

import tilecode_rl
from tilecode_rl._checks import known_options, one_of

CONTROL = {
    "sarsa": "Sarsa",
    "q-learning": "QLearning",
    "expected-sarsa": "ExpectedSarsa",
    "differential-sarsa": "DifferentialSarsa",
    "replay-q-learning": "ReplayQLearning",
    "actor-critic": "ActorCritic",
}
AGENTS = CONTROL | {
    "td-prediction": "TDPrediction",
    "monte-carlo-prediction": "MonteCarloPrediction",
}


def agent_class(agent: Any) -> Any:
    """The class of an agent that is given by name, or else the user's own class or factory."""
    return (
        agent if callable(agent) else getattr(tilecode_rl, AGENTS[one_of("agent", agent, AGENTS)])
    )


def named(agent: Any) -> Any:
    """The name of one of our classes. A user's own stays as it is."""
    if not callable(agent):
        return one_of("agent", agent, AGENTS)
    ours = getattr(agent, "__module__", "").startswith("tilecode_rl.")
    return next((name for name, kind in AGENTS.items() if ours and kind == agent.__name__), agent)


def make_agent(agent: Any, env: Any, /, **options: Any) -> Any:
    """Build an agent, and refuse in plain words an option that it does not take."""
    kind = agent_class(agent)
    names, open_ended = _parameters(kind)
    if options.get("preset") == "auto" and "preset" not in names:
        del options["preset"]
    if not open_ended:
        known_options(options, names)
    return kind(env, **options)


@functools.cache
def _parameters(kind: Any) -> tuple[frozenset[str], bool]:
    found = inspect.signature(kind).parameters
    return frozenset(list(found)[1:]), any(p.kind is p.VAR_KEYWORD for p in found.values())
