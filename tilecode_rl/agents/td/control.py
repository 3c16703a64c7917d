"""The action-value agents. Each has its own TD error, δ, which drives Albus's update."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import OK, Learner, NextAction, Transition
from tilecode_rl.agents.engine.masks import count_allowed, is_allowed
from tilecode_rl.agents.engine.rule import Hooks, Rule
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.options import shared_options
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.agents.td.agent import (
    STATE_ALPHA,
    VALUE_OPTIONS,
    ValueAgent,
    rule_for,
    trace_options,
)
from tilecode_rl.agents.td.one_step import one_step_update, taken

_TRACES = ("replacing", "clearing", "accumulating")
_OPTIONS = VALUE_OPTIONS | STATE_ALPHA
_N_STEPS = shared_options("n_steps")


@agent_class(_OPTIONS | trace_options(*_TRACES, "dutch") | _N_STEPS, coder_options=True)
class Sarsa(ValueAgent):
    """On-policy control: δ = R + γ q(S′, A′) − q(S, A).

    `lam` gives Sarsa(λ), `trace="dutch"` true online Sarsa(λ), and `n_steps` n-step Sarsa
    (Sutton and Barto, 2018, chapters 10 and 12).
    """

    _draws_next_action = True

    def _rule(self) -> Rule:
        return rule_for(taken, self._settings)


@agent_class(_OPTIONS | trace_options(*_TRACES), coder_options=True)
class QLearning(ValueAgent):
    """Off-policy control: δ = R + γ max q(S′, ·) − q(S, A).

    `lam` gives Watkins's Q(λ), whose traces are cut by each exploratory action.
    """

    def _rule(self) -> Rule:
        return rule_for(_largest, self._settings, cuts_traces=True)


@inline
def _largest(learner: Learner, choice: NextAction) -> float:
    return choice.best


@agent_class(_OPTIONS | trace_options(*_TRACES) | _N_STEPS, coder_options=True)
class ExpectedSarsa(ValueAgent):
    """δ = R + γ Σ π(a | S′) q(S′, a) − q(S, A), where π is the ε-greedy policy.

    `lam` adds Sarsa's traces, and `n_steps` ends each n-step return with that expectation.
    """

    def _rule(self) -> Rule:
        return rule_for(_expected, self._settings)


@inline
def _expected(learner: Learner, choice: NextAction) -> float:
    values, total = learner.values, 0.0
    for action in range(len(values)):
        if is_allowed(learner.mask, action):
            total += values[action]
    epsilon = scheduled(learner.options[0].epsilon, learner.counters[0].steps)
    count = count_allowed(learner.mask, len(values))
    return (1.0 - epsilon) * choice.best + epsilon * total / count


@agent_class(VALUE_OPTIONS | shared_options("beta"), coder_options=True)
class DifferentialSarsa(ValueAgent):
    """One-step control for continuing tasks: δ = R − R̄ + q(S′, A′) − q(S, A), and R̄ ← R̄ + βδ."""

    _is_tuned = False
    _draws_next_action = True

    @property
    def average_reward(self) -> float:
        """R̄, the estimate of the reward per step."""
        return float(self._engine.learner.state[0]["average_reward"])

    def _rule(self) -> Rule:
        return Differential()

    def _metrics(self) -> dict[str, float]:
        return super()._metrics() | {"train/average_reward": self.average_reward}


_update_sarsa = one_step_update(taken)


@inline
def _update_differential(learner: Learner, step: Transition) -> int:
    state = learner.state[0]
    excess = step.reward - state.average_reward
    status = _update_sarsa(
        learner, Transition(excess, step.terminated, step.truncated, step.choice)
    )
    if status == OK:
        state.average_reward += learner.options[0].beta * learner.episode[0].error
    return status


class Differential(Rule):
    """One-step Sarsa on R − R̄, with no discount."""

    hooks = Hooks(_update_differential)
    options = ("alpha", "beta")

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"gamma": 1.0}

    def new_state(self, tables: Tables) -> Any:
        return np.zeros(1, [("average_reward", "f8")])
