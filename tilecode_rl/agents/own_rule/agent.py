"""The agent that runs a researcher's own update rule."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from tilecode_rl._checks import real_number
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.agents.options import Option, shared_options
from tilecode_rl.agents.own_rule.rule import UpdateRule, UsersRule, compile_rule
from tilecode_rl.agents.settings import agent_class
from tilecode_rl.agents.td.agent import VALUE_OPTIONS, ValueAgent
from tilecode_rl.storage import Saved

MAX_ARRAYS = 64


@agent_class(VALUE_OPTIONS | shared_options("gamma"), coder_options=True)
class RuleAgent(ValueAgent):
    """An ε-greedy agent whose update is your `UpdateRule`.

    A file holds the rule's tables, but no code: to learn on, `load(path, rule=rule)`.
    """

    _draws_next_action = True
    _users_rule: UpdateRule | None = None

    def __init__(self, env: str | gym.Env[Any, Any], rule: UpdateRule, **options: Any) -> None:
        self._take_form(_form_of(rule))
        self._users_rule = rule
        super().__init__(env, **options)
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
        with self._lock:
            compile_rule(rule, self._engine.learner)
            self._users_rule, self._engine.rule = rule, UsersRule(rule, own)
            self._engine.adopt(self._engine.learner)

    if not TYPE_CHECKING:  # The rule's options are attributes too, but a checker would take any.

        def __getattr__(self, name: str) -> Any:
            if name[0] != "_" and name in self._form["options"]:
                return self._settings[name]
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in vars(self).get("_form", {}).get("options", ()):
                return self.set_options(**{name: value})
            return object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self._users_rule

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
        vars(self)["kind"] = shared._replace(options={**shared.options, **rows})

    def _defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return super()._defaults(given) | self._form["options"]  # No preset speaks for its `lam`.

    def _rule(self) -> Rule:
        return UsersRule(self._users_rule, self._form)

    def _check_can_learn(self) -> None:
        if self._users_rule is None:
            raise ValueError(
                f"This agent learned by the rule {self._form['name']!r:.60}, and a file holds no "
                "code. Pass it: load(path, rule=...)."
            )
        super()._check_can_learn()

    def _store(self, saved: Saved) -> None:
        super()._store(saved)
        saved.header["rule"] = self._form

    def _read(self, saved: Saved) -> None:
        self._take_form(saved.header["rule"])
        super()._read(saved)


def _form_of(rule: UpdateRule) -> dict[str, Any]:
    if not isinstance(rule, UpdateRule):
        raise ValueError(f"rule must be an UpdateRule, as in UpdateRule(update), not {rule!r:.80}.")
    tables = {"arrays": list(rule.arrays), "scalars": list(rule.scalars)}
    return {"name": rule.name, **tables, "options": dict(rule.options)}
