"""One-step TD (Sutton and Barto, chapters 6 and 10): δ drives Albus's update."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.draws import scheduled
from tilecode_rl.agents.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.rules.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.rules.targets import taken, td_error
from tilecode_rl.cmac import albus_update

if TYPE_CHECKING:
    from tilecode_rl.agents.engine import Engine


class OneStep(Rule):
    """w ← w + α δ x / tilings."""

    def __init__(self, target: Any) -> None:
        self.hooks = Hooks(_update(target))


class Differential(Rule):
    """One-step Sarsa on R − R̄, with no discount, and R̄ ← R̄ + βδ."""

    options = ("alpha", "beta")

    def __init__(self) -> None:
        self.hooks = Hooks(_update_differential)

    def derived(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"gamma": 1.0}

    def new_state(self, engine: "Engine") -> Any:
        return np.zeros(1, [("average_reward", "f8")])

    def metrics(self, engine: "Engine") -> dict[str, float]:
        return {"train/average_reward": float(engine.learner.state[0]["average_reward"])}


@functools.cache
def _update(target: Any) -> Any:
    measure = td_error(target)

    @inline
    def update(learner: Learner, step: Transition) -> int:
        error, counters = measure(learner, step)[0], learner.counters[0]
        if not is_sound(counters, error):
            return DIVERGED
        alpha = scheduled(learner.options[0].alpha, counters.steps)
        albus_update(learner.weights, learner.tiles, learner.episode[0].output, error, alpha)
        return OK

    return update


_update_sarsa = _update(taken)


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
