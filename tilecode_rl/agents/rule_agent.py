"""The agent that runs a researcher's own update rule."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from numpy.typing import ArrayLike

from tilecode_rl._checks import real_number
from tilecode_rl.agents.acting import ValueAgent
from tilecode_rl.agents.options import Option
from tilecode_rl.agents.policies.epsilon_greedy import EPSILON_GREEDY
from tilecode_rl.agents.policies.policy import Policy
from tilecode_rl.agents.rules.rule import Rule
from tilecode_rl.agents.rules.users import UpdateRule, UsersRule, compile_rule
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.agents.steps import steps_for
from tilecode_rl.storage import PathLike, Saved
from tilecode_rl.tiling.coder import TileCoder

MAX_ARRAYS = 64


@agent_class(tuned=True)
class RuleAgent(ValueAgent):
    """An ε-greedy agent whose update is your `UpdateRule`.

    `options` are the rule's, and the coder's. A file holds the rule's tables, but no code:
    to learn on, `load(path, rule=rule)`.
    """

    _draws_next_action = True
    _rule: UpdateRule | None = None

    def __init__(
        self,
        env: str | gym.Env[Any, Any],
        rule: UpdateRule,
        *,
        preset: str | None = "auto",
        coder: TileCoder | None = None,
        alpha: float | Schedule | None = None,
        gamma: float | None = None,
        epsilon: float | Schedule | None = None,
        initial_value: float | None = None,
        actions: int | ArrayLike | None = None,
        action_masks: bool = False,
        max_episode_steps: int | None = None,
        keep_best: bool | None = None,
        keep_best_steps: int | None = None,
        keep_best_episodes: int | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        backend: str = "auto",
        **options: Any,
    ) -> None:
        arguments = locals() | {"coder_options": options}
        self._take_form(_form_of(rule))
        self._rule = rule
        self._setup(arguments)
        compile_rule(rule, self._engine.learner)

    @property
    def tables(self) -> Any:
        """The rule's live tables, by name."""
        return self._engine.learner.state

    def set_rule(self, rule: UpdateRule) -> None:
        """Learn by this rule from now on. It has the saved one's tables and options."""
        form, own = _form_of(rule), self._form
        if any(list(form[key]) != list(own[key]) for key in ("arrays", "scalars", "options")):
            raise ValueError(
                f"This agent learned by the rule {own['name']!r:.60}, whose arrays, scalars or "
                f"options differ from those of {rule.name!r}. Pass the rule that it was made with."
            )
        with self._turns:
            compile_rule(rule, self._engine.learner)
            self._rule, self._engine.kernels = rule, steps_for(rule.hooks, EPSILON_GREEDY)
            self._engine.adopt(self._engine.learner)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self._rule

    def __setstate__(self, rule: UpdateRule) -> None:
        self.set_rule(rule)

    def _take_form(self, form: Mapping[str, Any]) -> None:
        if len(form["arrays"]) > MAX_ARRAYS:
            raise ValueError(f"A rule may have up to {MAX_ARRAYS} arrays. Use fewer.")
        rows = {
            name: Option(default, real_number, "X", "", changeable=True)
            for name, default in form["options"].items()
        }
        self._form, shared = form, type(self).kind
        vars(self)["kind"] = shared._replace(options={**shared.options, **rows}, own=tuple(rows))

    def _method(self, settings: Mapping[str, Any]) -> tuple[Rule, Policy]:
        return UsersRule(self._rule, self._form), EPSILON_GREEDY

    def _check_can_learn(self) -> None:
        if self._rule is None:
            raise ValueError(
                f"This agent learned by the rule {self._form['name']!r:.60}, and a file holds no "
                "code. Pass it: load(path, rule=...)."
            )
        super()._check_can_learn()

    def _capture(self, path: Path | None = None) -> Saved:
        saved = super()._capture(path)
        saved.header["rule"] = self._form
        return saved

    def _fill(self, saved: Saved) -> None:
        self._take_form(saved.header["rule"])
        super()._fill(saved)


def _form_of(rule: UpdateRule) -> dict[str, Any]:
    if not isinstance(rule, UpdateRule):
        raise ValueError(f"rule must be an UpdateRule, as in UpdateRule(update), not {rule!r:.80}.")
    tables = {"arrays": list(rule.arrays), "scalars": list(rule.scalars)}
    return {"name": rule.name, **tables, "options": dict(rule.options)}
