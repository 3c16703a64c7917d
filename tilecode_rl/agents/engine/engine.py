"""Python's hold on a learner: it allocates the arrays, grows them, and reads kernels' statuses."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import bind
from tilecode_rl._numba.lanes import vector_view
from tilecode_rl._numba.objects import AnyObject
from tilecode_rl._numba.packed import Packed
from tilecode_rl.agents.actions import Actions
from tilecode_rl.agents.engine.draws import LINE
from tilecode_rl.agents.engine.learner import (
    BAD_POINT,
    BAD_REWARD,
    DIVERGED,
    EPISODE,
    NO_ACTION,
    OK,
    PAUSED,
    Learner,
)
from tilecode_rl.agents.engine.masks import Mask
from tilecode_rl.agents.engine.rule import BehaviourPolicy, Rule
from tilecode_rl.agents.engine.steps import StepKernels, steps_for
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.errors import divergence
from tilecode_rl.agents.history import UNLIMITED, History
from tilecode_rl.agents.lock import interrupt_deferred
from tilecode_rl.agents.schedule import Schedule
from tilecode_rl.model.masks import NOTHING_ALLOWED, read_mask

_SCHEDULED = ("alpha", "epsilon")


class Engine:
    """Tables, with the rule that trains them and the policy that acts on them."""

    def __init__(
        self,
        tables: Tables,
        rule: Rule,
        policy: BehaviourPolicy,
        actions: Actions,
        settings: dict[str, Any],
        history: History,
    ) -> None:
        self.tables, self.rule, self.policy, self.actions = tables, rule, policy, actions
        self.settings, self.history, self.counters = settings, history, history.counters[0]
        self.step_limit = settings["max_episode_steps"] or UNLIMITED
        self.diverged = False
        self.width = tables.coder.grid.width if tables.mixing is None else len(tables.mixing)
        self._lay_out_row(actions.mask_size if settings["action_masks"] else 0)
        self.logged: dict[str, Any] | None = None  # The episode of `learn_transition`.
        self.origin, self.logged_end = np.zeros((2, self.width))
        self.adopt(
            Learner(
                **tables.learner_fields() | self.new_episode(),
                options=self._options(),
                counters=history.counters,
                constants=rule.constants,
                state=rule.new_state(tables),
                actions=actions.rows,
                returns=history.all_returns,
                lengths=history.all_lengths,
                point=self.point,
            )
        )

    def current(self, name: str) -> float:
        """The present value of an option that may follow a schedule."""
        value = self.settings[name]
        return Schedule(**value)(self.history.steps) if isinstance(value, dict) else value

    def read_options(self) -> None:
        """Show the kernels a change of `settings`."""
        self.learner.options[:] = self._options()

    def adopt(self, learner: Learner) -> None:
        """Go on with these arrays."""
        self.learner, self.episode = learner, learner.episode[0]
        self.action = learner.episode.view(np.int64).data  # [0] is the quickest way to read it.
        for name in ("kernels", "packed", "_start", "step_kernel", "_transition"):
            vars(self).pop(name, None)

    def adopt_tables(self, learner: Learner, tables: Tables) -> None:
        """Go on with refitted tables, and with the counters that their learner has reached."""
        with interrupt_deferred():
            self.history.counters[:] = learner.counters
            self.tables, self.logged = tables, None
            self.adopt(learner._replace(counters=self.history.counters))

    def widen_row(self, mask_size: int) -> None:
        """Leave space for the mask that a simulator writes, even if this agent ignores it."""
        if mask_size > len(self.given_mask):
            self._lay_out_row(mask_size)
            self.adopt(self.learner._replace(point=self.point))

    def give_mask(self, mask: Any) -> None:
        """Take the environment's mask for the state at `point`."""
        values = read_mask(mask, len(self.given_mask))
        if values.size > len(self.given_mask):
            raise ValueError("This is a batch of action masks. Pass one at a time.")
        self.given_mask[:] = values.ravel()

    def new_episode(self) -> dict[str, Any]:
        """The learner's fields that belong to one episode."""
        tables, mask = self.tables, None
        if self.settings["action_masks"]:
            entries, firsts = self.actions.mask_layout
            mask = Mask(self.given_mask, entries, firsts, np.ones(len(entries), np.bool_))
        return {
            "mask": mask,
            "episode": np.zeros(1, EPISODE),
            "tiles": vector_view(tables.coder.n_active, np.int64),
            "values": vector_view(tables.n_outputs, tables.form.dtype),
            "episode_state": self.rule.new_episode_state(tables),
        }

    def start(self) -> None:
        """Begin an episode at `point`."""
        while (status := self._start()) == PAUSED:
            self.catch_up()
        self.check(status)

    def step(self, reward: float, terminated: bool, truncated: bool) -> int:
        """Learn from the step to `point`. Return OK or EPISODE_OVER."""
        while (status := self.step_kernel(self.point, reward, terminated, truncated)) == PAUSED:
            self.catch_up()
        return self.check(status)

    def learn_transition(self, *transition: Any) -> float:
        """Learn from a logged step from `origin` to `point`. Return its TD error.

        Logged steps have an episode of their own, so that Dyna's planning, between two real
        steps, leaves the real episode's traces alone.
        """
        while True:
            logged = self.logged = self.logged or self.new_episode()
            learn, errors = self._transition
            if (status := learn(*transition)) != PAUSED:
                break
            logged["episode_state"] = self.rule.grow(self.learner._replace(**logged)).episode_state
            del self._transition
        if status != OK:
            self.tables.coder.indices(self.origin)  # It raises, if this point was the one refused.
            self.check(status)
        return errors[0]

    def catch_up(self) -> None:
        """Do what a PAUSED kernel waits for: lengthen full arrays, and refit if that is due."""
        history = self.history
        history.reserve(1)
        learner = self.learner._replace(returns=history.all_returns, lengths=history.all_lengths)
        learner = self.rule.grow(learner)
        if any(new is not old for new, old in zip(learner, self.learner, strict=True)):
            self.adopt(learner)
        if refitted := self.rule.refit(self.learner, self.tables):
            self.adopt_tables(*refitted)

    def check(self, status: int) -> int:
        """Pass on a kernel's status, or raise the error that it stands for."""
        if status == BAD_POINT:
            raise self.tables.refusal(self.point)
        if status == BAD_REWARD:
            raise ValueError("The reward is NaN or infinite. Fix what produced it.")
        if status == NO_ACTION:
            raise ValueError(NOTHING_ALLOWED)
        self.diverged |= status == DIVERGED
        self.check_sound()
        return status

    def check_sound(self) -> None:
        if self.diverged:
            raise divergence(self.settings, self.history.steps)

    @cached_property
    def kernels(self) -> StepKernels:
        return steps_for(self.rule.hooks, self.policy, self.tables.sum_rows)

    @cached_property
    def packed(self) -> Any:
        return Packed(self.learner)

    @cached_property
    def step_kernel(self) -> Any:
        """`step` to a given observation, for a loop in a hurry. It lasts until the next `adopt`."""
        kernel = self.kernels.step_kernel
        return bind(kernel, self.packed, self.step_limit, rest=(AnyObject(), 0.0, False, False))

    @cached_property
    def _start(self) -> Any:
        return bind(self.kernels.start_kernel, self.packed)

    @cached_property
    def _transition(self) -> tuple[Any, Any]:
        """The kernel, and the quickest way to read its TD error."""
        learner = self.learner._replace(**self.logged or {})
        given, example = (Packed(learner), self.origin, self.logged_end), (0, 0.0, False, False, 0)
        errors = learner.episode["error"].view(np.float64).data
        return bind(self.kernels.transition_kernel, *given, rest=example), errors

    def _lay_out_row(self, mask_size: int) -> None:
        """A mask follows the observation, in a simulator's row and so in this one."""
        self.row = np.zeros(self.width + mask_size)
        self.point, self.given_mask = self.row[: self.width], self.row[self.width :]

    def _options(self) -> Any:
        """One record, in which `alpha` and `epsilon` are LINEs and the rest are floats."""
        values = {name: self.settings[name] for name in (*self.rule.options, *self.policy.options)}
        values |= self.rule.derived(self.settings)
        for name in values.keys() & _SCHEDULED:
            line = values[name]
            values[name] = (
                dataclasses.astuple(Schedule(**line)) if isinstance(line, dict) else (line, line, 1)
            )
        fields = [(name, LINE if name in _SCHEDULED else "f8") for name in values]
        return np.array([tuple(values.values())], fields)
