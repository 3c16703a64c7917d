"""A policy that a user hands to a predictor. It answers with an action, or with probabilities."""

import copy
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import Actions
from tilecode_rl.envs.policies import Player
from tilecode_rl.tiling.axes import read_numbers


class GivenPolicy:
    """A function of the observation, or an object with `predict`. `name` is its argument's."""

    def __init__(self, name: str, policy: Any, actions: Actions) -> None:
        self._name, self._actions = name, actions
        player = Player(policy)
        self._act, self.begin, self._takes_masks = player.act, player.begin, player.takes_masks

    def action(self, obs: Any, mask: Any, rng: np.random.Generator) -> Any:
        """What the environment is to be given."""
        answer = self._answer(obs, mask)
        if not self._is_probabilities(answer):
            return copy.deepcopy(answer)  # An environment may edit what it is given.
        return self._actions.to_env(draw(self._checked(answer, mask), rng))

    def probabilities(self, obs: Any, mask: Any, *, may_be_certain: bool) -> Floats:
        """One for each action. If `may_be_certain`, an action stands for a probability of 1."""
        answer, count = self._answer(obs, mask), len(self._actions.rows)
        if self._is_probabilities(answer):
            return self._checked(answer, mask)
        if not may_be_certain:
            raise ValueError(
                f"{self._name} returned {answer!r:.80}, but off-policy learning must know how "
                f"likely each action was. Return the {count} actions' probabilities, or pass "
                "None for uniform ones. For logged steps, update takes behaviour_probability."
            )
        certain = np.zeros(count)
        certain[self._actions.number(answer)] = 1.0
        return certain

    def _answer(self, obs: Any, mask: Any) -> Any:
        return self._act(obs, mask) if self._takes_masks else self._act(obs)

    def _is_probabilities(self, answer: Any) -> bool:
        """What has an action's shape is an action."""
        shape = np.shape(answer)
        return shape == (len(self._actions.rows),) != self._actions.space.shape and shape != (1,)

    def _checked(self, answer: Any, mask: Any) -> Floats:
        chances = read_numbers(f"The probabilities of {self._name}", answer)
        if not (chances.min() >= 0 and abs(chances.sum() - 1) < 1e-4):
            raise ValueError(
                f"{self._name} returned {answer!r:.80}, which is neither an action nor "
                "probabilities. Return numbers of at least 0 that sum to 1."
            )
        if mask is not None:
            chances = chances * self._actions.allowed(mask, ())
            if not chances.any():
                raise ValueError(f"{self._name} would take only masked actions. Obey the mask.")
        return chances / chances.sum()


def equal_chances(actions: Actions, mask: Any) -> Floats:
    """The probabilities of acting at random."""
    allowed = np.ones(len(actions.rows)) if mask is None else actions.allowed(mask, ())
    return allowed / allowed.sum()


def draw(probabilities: Floats, rng: np.random.Generator) -> int:
    """An action's number. `Generator.choice` takes ten times as long."""
    totals = probabilities.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))


def importance_ratio(target: Floats, behaviour: Floats, taken: int) -> float:
    """ρ = π(A | S) / b(A | S)."""
    if not behaviour.all():
        if not behaviour[taken]:
            raise ValueError(
                "The behaviour policy gives the logged action a probability of 0. Pass the policy "
                "that made the log, or the step's behaviour_probability."
            )
        if target[behaviour == 0].any():
            raise ValueError(
                "target_policy may take an action that the behaviour policy never takes there, so "
                "its value cannot be learned. Give each such action some probability."
            )
    return float(target[taken] / behaviour[taken])
