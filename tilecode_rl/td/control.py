"""The agents. Each differs only in its TD error, δ, which drives Albus's update."""

from tilecode_rl.td.controller import Controller
from tilecode_rl.td.learner import EXPECTED, GREEDY, TAKEN
from tilecode_rl.td.presets import TEXTBOOK
from tilecode_rl.td.settings import Method

_DISCOUNTED = frozenset(TEXTBOOK) - {"beta"}
_TRACES = ("replacing", "clearing", "accumulating")


class Sarsa(Controller):
    """On-policy control: δ = R + γ q(S′, A′) − q(S, A).

    `lam` gives Sarsa(λ), `trace="dutch"` true online Sarsa(λ), and `n_steps` n-step Sarsa
    (Sutton and Barto, 2018, chapters 10 and 12).
    """

    _method = Method("Sarsa", TAKEN, _DISCOUNTED, (*_TRACES, "dutch"))


class QLearning(Controller):
    """Off-policy control: δ = R + γ max q(S′, ·) − q(S, A).

    `lam` gives Watkins's Q(λ), whose traces are cut by each exploratory action.
    """

    _method = Method("QLearning", GREEDY, _DISCOUNTED, _TRACES, multi_step=False)


class ExpectedSarsa(Controller):
    """δ = R + γ Σ π(a | S′) q(S′, a) − q(S, A), where π is the ε-greedy policy.

    `lam` adds Sarsa's traces, and `n_steps` ends each n-step return with that expectation.
    """

    _method = Method("ExpectedSarsa", EXPECTED, _DISCOUNTED, _TRACES)


class DifferentialSarsa(Controller):
    """One-step control for continuing tasks: δ = R − R̄ + q(S′, A′) − q(S, A), and R̄ ← R̄ + βδ."""

    _method = Method(
        "DifferentialSarsa",
        TAKEN,
        frozenset(TEXTBOOK) - {"gamma", "lam", "trace", "trace_cutoff", "n_steps"},
        tuned=False,
        multi_step=False,
    )

    @property
    def average_reward(self) -> float:
        """R̄, the estimate of the reward per step."""
        return float(self._engine.tally["average_reward"])


AGENTS: dict[str, type[Controller]] = {
    "sarsa": Sarsa,
    "q-learning": QLearning,
    "expected-sarsa": ExpectedSarsa,
    "differential-sarsa": DifferentialSarsa,
}
