"""A researcher's own update rule, as plain functions that get the built-in rules' hooks."""

import collections
import functools
import hashlib
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from tilecode_rl._checks import real_number
from tilecode_rl._numba.jit import Floats, Ints, inline
from tilecode_rl._numba.packed import borrowed, with_length
from tilecode_rl.agents.engine.draws import scheduled
from tilecode_rl.agents.engine.learner import DIVERGED, OK, Learner, Transition
from tilecode_rl.agents.engine.rule import Hooks, Rule, is_sound
from tilecode_rl.agents.engine.sections import SectionReader, SectionWriter
from tilecode_rl.agents.engine.tables import Tables
from tilecode_rl.agents.options import AGENT_OPTIONS, ARGUMENTS
from tilecode_rl.agents.own_rule.checked import CheckedFunction
from tilecode_rl.cmac import value_of
from tilecode_rl.tiling.coder import CODER_OPTIONS

Rows = NDArray[np.uint32]
_BORROWED = ("lam", "beta")  # The agents' names that a `RuleAgent` leaves free.
_TAKEN = {*AGENT_OPTIONS, *ARGUMENTS, *CODER_OPTIONS, "rule", "total_timesteps"} - {*_BORROWED}


class ShownStep(NamedTuple):
    """What `update` is told. After a terminal state, everything about S′ is 0."""

    tiles: Rows  # the rows of S
    action: int  # the column of A
    value: float  # q(S, A)
    reward: float
    next_tiles: Rows
    next_action: int
    next_values: Floats  # q(S′, ·)
    best_value: float  # the largest of those that a mask allows
    terminated: bool
    truncated: bool
    alpha: float  # as their schedules have them now
    epsilon: float


class UpdateRule:
    """Your own TD rule, for a `RuleAgent`. numba compiles its functions, with bounds checks.

    Args:
        update: `update(tables, step, options)` changes the tables, and returns the TD error.
            `tables.weights` is (n_features, n_actions). `step` has `tiles`, `action`, `value`,
            `reward`, `next_tiles`, `next_action`, `next_values`, `best_value`, `terminated`,
            `truncated`, `alpha` and `epsilon`. `options` has `gamma`, and your own.
        arrays: Further tables like the weights. They start at 0.
        scalars: Further tables of one number, as in `tables.average[0]`. They start at 0.
        options: Your numeric options, with their defaults.
        begin, end: `begin(tables, options)` runs before each episode, and `end` after it.
        name: What files and sweeps call the rule. By default, the name of `update`.
    """

    def __init__(
        self,
        update: Callable[..., float],
        *,
        arrays: Sequence[str] = (),
        scalars: Sequence[str] = (),
        options: Mapping[str, float] | None = None,
        begin: Callable[..., None] | None = None,
        end: Callable[..., None] | None = None,
        name: str | None = None,
    ) -> None:
        self.arrays, self.scalars = _names("arrays", arrays), _names("scalars", scalars)
        _names("arrays and scalars", self.arrays + self.scalars, {"weights"})
        _names("options", list(options or {}), _TAKEN)
        self.options = {key: real_number(key, value) for key, value in (options or {}).items()}
        given: dict[str, Any] = {"update": update, "begin": begin, "end": end}
        self._given = {role: f for role, f in given.items() if f is not None or role == "update"}
        self.functions = {role: CheckedFunction(role, f) for role, f in self._given.items()}
        self.name = str(name or update.__name__)

    def __repr__(self) -> str:
        """A sweep's folder knows a rule by this, so it changes when the rule's code does."""
        code = [function.fingerprint for function in self.functions.values()]
        return f"<UpdateRule {self.name} {hashlib.sha256(repr(code).encode()).hexdigest()[:8]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts: dict[str, Any] = {
            "arrays": self.arrays,
            "scalars": self.scalars,
            "options": self.options,
        }
        return functools.partial(UpdateRule, **self._given, **parts, name=self.name), ()

    def __deepcopy__(self, memo: Any) -> "UpdateRule":
        return self  # It never changes, and a copy would compile again.

    @functools.cached_property
    def hooks(self) -> Hooks:
        """Those of a built-in rule, around the user's functions."""
        hooks = Hooks(_update(self.functions["update"].dispatcher))
        if begin := self.functions.get("begin"):
            hooks = hooks._replace(begin=_begin(begin.dispatcher))
        if end := self.functions.get("end"):
            hooks = hooks._replace(end=_end(end.dispatcher))
        return hooks


class _Copies(NamedTuple):
    """What a step shows the user. A rule that writes to these harms nothing."""

    tiles: Rows
    next_tiles: Rows
    next_values: Floats
    in_episode: Ints  # one flag

    def store(self, out: SectionWriter) -> None:
        out.array("in_episode", self.in_episode)

    def restored(self, saved: SectionReader) -> "_Copies":
        self.in_episode[:] = saved.indices("in_episode", (1,), 2)
        return self


class UsersRule(Rule):
    """An `UpdateRule`, as loops and files see it. With None, it can act but not learn."""

    def __init__(self, rule: UpdateRule | None, form: Mapping[str, Any]) -> None:
        self.arrays, self._scalars = tuple(form["arrays"]), tuple(form["scalars"])
        self.options = ("alpha", "gamma", *form["options"])
        self.hooks = rule.hooks if rule else Hooks(None)

    def new_state(self, tables: Tables) -> Any:
        matrices = [tables.matrix(name) for name in ("weights", *self.arrays)]
        scalars = [np.zeros(1) for _ in self._scalars]
        return _tables_type(("weights", *self.arrays, *self._scalars))(*matrices, *scalars)

    def new_episode_state(self, tables: Tables) -> _Copies:
        tiles = np.zeros(tables.coder.n_active, np.uint32)  # Unsigned is quicker to check.
        return _Copies(tiles, tiles.copy(), np.zeros(tables.n_outputs), np.zeros(1, np.int64))


def compile_rule(rule: UpdateRule, learner: Learner) -> None:
    """Bring a mistake in the rule to light now, with its own line."""
    tables, options, (tiles, _, values, _) = (
        learner.state,
        learner.options[0],
        learner.episode_state,
    )
    step = ShownStep(tiles, 0, 0.0, 0.0, tiles, 0, values, 0.0, False, False, 0.0, 0.0)
    if not isinstance(rule.functions["update"].compile(tables, step, options), types.Number):
        raise ValueError("The rule's update must always return one number: its TD error.")
    for role in rule.functions.keys() - {"update"}:
        rule.functions[role].compile(tables, options)


def _names(what: str, names: Any, taken: Any = ()) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        plain = isinstance(name, str) and name.isidentifier() and name[0] != "_"
        if not plain or keyword.iskeyword(name) or name in taken or names.count(name) > 1:
            raise ValueError(
                f"A rule's {what} cannot include {name!r:.60}: it is taken, or is no plain name. "
                "Choose another."
            )
    return names


@functools.cache
def _tables_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Tables", _names("tables", names))


def _update(users: Any) -> Any:
    @inline
    def update(learner: Learner, step: Transition) -> int:
        options, counters, episode = learner.options[0], learner.counters[0], learner.episode[0]
        tiles, next_tiles, next_values, in_episode = learner.episode_state
        n_active, n_actions = len(learner.tiles), len(learner.values)  # These may be constants.
        share = np.uint64(2**32 // n_actions + 1)
        next_share, goes_on = (np.uint64(0), 0.0) if step.terminated else (share, 1.0)
        for t in range(n_active):  # From a row's start, below 2³², to its number.
            tiles[t] = np.uint64(learner.tiles[t]) * share >> np.uint64(32)
            next_tiles[t] = np.uint64(learner.next_tiles[t]) * next_share >> np.uint64(32)
        for action in range(n_actions):
            next_values[action] = goes_on * learner.values[action]
        shown = ShownStep(
            with_length(tiles, n_active),
            episode.output,
            value_of(learner.weights, learner.tiles, episode.output),
            step.reward,
            with_length(next_tiles, n_active),
            step.choice.output,
            with_length(next_values, n_actions),
            step.choice.best,
            step.terminated,
            step.truncated,
            scheduled(options.alpha, counters.steps),
            scheduled(options.epsilon, counters.steps),
        )
        in_episode[0] = 1
        episode.error = users(borrowed(learner.state), borrowed(shown), options)
        return OK if is_sound(counters, episode.error) else DIVERGED

    return update


def _begin(users: Any) -> Any:
    @inline
    def begin(learner: Learner, point: Floats) -> None:
        users(learner.state, learner.options[0])

    return begin


def _end(users: Any) -> Any:
    @inline
    def end(learner: Learner, terminated: bool) -> int:
        if learner.episode_state.in_episode[0]:
            learner.episode_state.in_episode[0] = 0
            users(learner.state, learner.options[0])
        return OK

    return end
