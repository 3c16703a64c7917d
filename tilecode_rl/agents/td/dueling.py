"""A second step, which all of a state's actions take together (after Wang and others, 2016).

While values are far from their level, that distance hides the small gaps between actions, and the
one that was tried least looks best. With this step the level is learned for all of them at once.
"""

import functools
from typing import Any

from tilecode_rl._numba.jit import inline
from tilecode_rl.agents.engine.learner import OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Rule
from tilecode_rl.cmac import albus_update


def with_state_step(rule: Rule) -> Rule:
    """The rule, after each of whose updates q(S, ·) ← q(S, ·) + state_alpha δ."""
    rule.hooks = rule.hooks._replace(update=_update(rule.hooks.update))
    rule.options = (*rule.options, "state_alpha")
    return rule


@functools.cache
def _update(own_update: Any) -> Any:
    @inline
    def update(learner: Learner, step: Transition) -> int:
        status, alpha = own_update(learner, step), learner.options[0].state_alpha
        for output in range(len(learner.values) if status == OK else 0):
            albus_update(learner.weights, learner.tiles, output, learner.episode[0].error, alpha)
        return status

    return update
