"""A trial: the agent that a run, a sweep or a search trains, as data."""

import functools
import inspect
from typing import Any, NamedTuple

import tilecode_rl
from tilecode_rl._checks import known_options, one_of

CONTROL = {
    "sarsa": "Sarsa",
    "q-learning": "QLearning",
    "expected-sarsa": "ExpectedSarsa",
    "differential-sarsa": "DifferentialSarsa",
    "replay-q-learning": "ReplayQLearning",
    "actor-critic": "ActorCritic",
    "policy-search": "PolicySearch",
}
AGENTS = CONTROL | {
    "td-prediction": "TDPrediction",
    "monte-carlo-prediction": "MonteCarloPrediction",
}


class Trial(NamedTuple):
    """`agent` is a name in `AGENTS`, or else the user's own class or factory."""

    agent: Any
    options: dict[str, Any]
    seed: int | None

    def build(self, env: Any) -> Any:
        """The untrained agent. An option that it does not take is refused in plain words."""
        kind = self.agent
        kind = kind if callable(kind) else getattr(tilecode_rl, AGENTS[named(kind)])
        if (names := _option_names(kind)) is not None:
            known_options(self.options, names)
        return kind(env, seed=self.seed, **self.options)

    def with_options(self, **options: Any) -> "Trial":
        return self._replace(options=self.options | options)


def named(agent: Any) -> Any:
    """The name of one of our classes. A user's own stays as it is."""
    if not callable(agent):
        return one_of("agent", agent, AGENTS)
    ours = getattr(agent, "__module__", "").startswith("tilecode_rl.")
    return next((name for name, kind in AGENTS.items() if ours and kind == agent.__name__), agent)


@functools.cache
def _option_names(kind: Any) -> list[str] | None:
    """The parameters after the environment, or None if it takes any."""
    found = inspect.signature(kind).parameters
    return None if any(p.kind is p.VAR_KEYWORD for p in found.values()) else list(found)[1:]
