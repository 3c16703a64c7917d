"""What the textbook's agents share: presets and, for control, a value for each action."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tilecode_rl._checks import one_of
from tilecode_rl._numba.jit import Floats
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.engine.agent import Algorithm, ControlAgent, TDAgent
from tilecode_rl.agents.engine.diagnostics import warn_if_untried
from tilecode_rl.agents.engine.learner import CHOOSE
from tilecode_rl.agents.engine.loops import write_point
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.explanation import Explanation
from tilecode_rl.agents.options import KEEP_BEST, OPTIONS, Option, optional, share, shared_options
from tilecode_rl.agents.presets import (
    GENERAL,
    OWN_TASK,
    PRESETS,
    is_gymnasiums,
    preset_for,
    preset_tiling,
)
from tilecode_rl.agents.td.dueling import with_state_step
from tilecode_rl.agents.td.epsilon_greedy import EPSILON_GREEDY
from tilecode_rl.agents.td.n_step import NStep
from tilecode_rl.agents.td.one_step import OneStep
from tilecode_rl.agents.td.traces import WithTraces
from tilecode_rl.envs.registry import make_env
from tilecode_rl.envs.stepping import read_reward
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.tiling.coder import TileCoder

# Whoever gives one of these has a rule in mind.
_RULE_OPTIONS = {"alpha", "state_alpha", "lam", "trace", "n_steps"}
_PRESET = Option(
    None,
    optional(partial(one_of, choices=("general", *PRESETS))),
    "NAME",
    '"auto", a preset\'s name, or None for the plain textbook algorithm.',
)
TEXTBOOK_OPTIONS = {"preset": _PRESET} | shared_options("alpha", "initial_value", "actions")
VALUE_OPTIONS = TEXTBOOK_OPTIONS | shared_options("epsilon", *KEEP_BEST)
STATE_ALPHA = {
    "state_alpha": Option(0.0, share, "X", "The step size that all actions share.", old=0.0)
}


def trace_options(*kinds: str) -> dict[str, Option]:
    """The options of a method that has these kinds of trace, the first by default."""
    check = optional(partial(one_of, choices=kinds))
    trace = OPTIONS["trace"]._replace(default=kinds[0], check=check)
    return shared_options("gamma", "lam", "trace_cutoff") | {"trace": trace}


def rule_for(target: Any, settings: Mapping[str, Any], *, cuts_traces: bool = False) -> Rule:
    """The way of learning from this target that the settings ask for."""
    n_steps, shares = settings.get("n_steps", 1), bool(settings.get("state_alpha"))
    if n_steps > 1 and (settings["lam"] or settings["trace"]):
        raise ValueError(
            "n_steps has no rule together with lam or trace. "
            "Use n_steps for n-step returns, or lam for traces."
        )
    if settings["lam"]:
        return WithTraces(target, settings["trace"], cuts=cuts_traces, shares=shares)
    rule = NStep(target, n_steps) if n_steps > 1 else OneStep(target)
    return with_state_step(rule) if shares else rule


class TextbookAgent(TDAgent):
    """An agent on fixed tiles, whose defaults come from a preset."""

    _is_tuned = False  # Whether the presets' learning settings are meant for it.

    def __init__(
        self, env: str | gym.Env[Any, Any], *, preset: str | None = "auto", **options: Any
    ) -> None:
        env = make_env(env)
        preset = preset_for(env) or "general" if preset == "auto" else preset or None
        super().__init__(env, preset=preset, **options)

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        preset, defaults = _PRESET.check("preset", given.get("preset")), dict[str, Any]()
        if preset and self._is_tuned:
            defaults |= GENERAL | PRESETS.get(preset, {})
            is_own = preset == "general" and not is_gymnasiums(self._binding.attached)
            if is_own and not given.keys() & _RULE_OPTIONS:
                defaults |= OWN_TASK
        elif preset in PRESETS and "epsilon" in self.kind.options:
            defaults["actions"] = PRESETS[preset].get("actions")
        if OPTIONS["n_steps"].check("n_steps", given.get("n_steps", 1)) > 1:
            defaults |= {"lam": 0.0, "trace": None}
        return defaults | super()._defaults(given)

    def _first_coder(self, coder: TileCoder | None, tiling: dict[str, Any]) -> TileCoder:
        if coder is None and (preset := self._settings["preset"]):
            tiling = preset_tiling(preset, tiling, self._binding.flat.width)
        return super()._first_coder(coder, tiling)


class ValueAgent(TextbookAgent, ControlAgent):
    """An ε-greedy agent with a column of weights for each action. A subclass writes `_rule`."""

    _is_tuned = True
    _draws_next_action = False  # Whether its target needs A′.
    _said_untried = False

    @property
    def actions(self) -> NDArray[Any]:
        """The environment's action for each column of `weights`."""
        return self._engine.actions.values.copy()

    def q_values(self, obs: Any) -> Floats:
        """Each action's value, (..., n_actions), for one observation or a batch."""
        return self.model.sums(self._binding.flat.flatten(obs))

    def explain(self, obs: Any, *, action_masks: Any = None) -> Explanation:
        """The greedy action for one observation, and each active tile's part in its values."""
        why = super().explain(obs, action_masks=action_masks)
        return why._replace(q_values=self.q_values(obs))

    def update(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
        *,
        action_masks: Any = None,
    ) -> float:
        """Learn from a logged or imagined transition, and return its one-step TD error.

        Traces and n-step returns run on while each `obs` is the last call's `next_obs`. Sarsa
        without a `next_action` draws one from its policy. `action_masks` is that of `next_obs`.
        No step or episode is counted.
        """
        engine = self._engine
        taken, following = engine.actions.number(action), CHOOSE if self._draws_next_action else 0
        if next_action is not None and not terminated:
            following = engine.actions.number(next_action)
        with self._lock:
            write_point(self._binding.flat, obs, engine.origin)
            if engine.learner.mask is not None:
                engine.given_mask[:] = 1.0
            self._see(
                obs if terminated and next_obs is None else next_obs, action_masks, terminated
            )
            error = engine.learn_transition(
                taken, read_reward(reward), bool(terminated), bool(truncated), following
            )
            self._checkpoint.discard()
        return error

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _algorithm(self) -> Algorithm:
        actions = Actions.listed(self.action_space, self._settings)
        heads = [Largest(0, actions.rows)]
        return Algorithm(self._rule(), EPSILON_GREEDY, actions, heads, len(actions.rows))

    def _explored(self, obs: Any, mask: Any, greedy: Any) -> Any:
        values, actions, rng = self.q_values(obs), self._engine.actions, self._prediction_rng
        if mask is not None:
            values = np.where(actions.allowed(mask, values.shape[:-1]), values, -np.inf)
        explores = rng.random((*values.shape[:-1], 1)) < self._engine.current("epsilon")
        chosen = (explores & (values > -np.inf)) | (values == values.max(axis=-1, keepdims=True))
        return actions.values.take((chosen + rng.random(values.shape)).argmax(axis=-1), axis=0)

    def _review(self, obs: Any, greedy: Any) -> None:
        is_single = np.shape(greedy) == self.action_space.shape
        if is_single and not (self._said_untried or next(self._turn_to_check)):
            point, action = self._binding.flat.flatten(obs), self._engine.actions.number(greedy)
            self._said_untried = warn_if_untried(self._engine, self._tables, point, action)

    @cached_property
    def _turn_to_check(self) -> Iterator[int]:
        """0 now and then: looking for untried actions costs more than a prediction."""
        return itertools.chain([0] * 10, itertools.cycle(range(37)))
