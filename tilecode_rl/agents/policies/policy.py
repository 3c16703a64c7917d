"""What a loop asks of a policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tilecode_rl.agents.learner import Choice, Learner


class Policy(NamedTuple):
    """Compiled functions of a learner whose `values` are those of the state to act in.

    Both obey `learner.mask`, which allows some action.
    """

    choose: Callable[[Learner, int], Choice]  # Its second argument is CHOOSE, or a logged action.
    greedy: Callable[[Learner], int]  # The action of `predict`. It changes no state.
    options: tuple[str, ...] = ()  # Those that it reads from `learner.options`.
    writes_action: bool = False  # Whether it fills `learner.actions[0]`, and names that row.
    by_action: bool = True  # Whether the weights have a column for each action, or one in all.
    evaluate: Any = None  # `evaluate(learner)` fills `values`, if they are not plain sums.
