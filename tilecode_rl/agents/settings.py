"""From a user's options and a preset to checked settings."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypedDict, TypeVar

from numpy.typing import ArrayLike

from tilecode_rl._checks import known_options, one_of
from tilecode_rl.agents.options import AGENT_OPTIONS, ARGUMENTS, OPTIONS, REQUIRED, Option
from tilecode_rl.agents.presets import GENERAL, PRESETS
from tilecode_rl.tiling.coder import CODER_OPTIONS

T = TypeVar("T", bound=type)

# At their textbook values these ask for nothing, so an agent that lacks them lets them pass.
_IDLE = ("gamma", "lam", "n_steps", "trace_cutoff", "keep_best", "action_masks")

# An explicit tiling option, and the preset's options that were chosen to go with another value.
_DISPLACES = {
    "low": ("edges",),
    "high": ("edges",),
    "n_tiles": ("edges",),
    "wrap": ("angles", "discrete"),
    "angles": ("wrap", "discrete", "edges"),
    "discrete": ("wrap", "angles", "edges"),
    "groups": ("n_tilings",),
}


class CoderOptions(TypedDict, total=False):
    """`TileCoder`'s options, for editors and type checkers."""

    low: ArrayLike | Sequence[float | None] | None
    high: ArrayLike | Sequence[float | None] | None
    n_tilings: int | Sequence[int] | None
    n_tiles: int | Sequence[int] | None
    offsets: str | ArrayLike
    wrap: Sequence[int]
    angles: Sequence[Sequence[int]]
    discrete: Sequence[int]
    edges: Mapping[int, ArrayLike] | None
    groups: Sequence[Sequence[int]] | None
    hash_size: int | None
    hashing: str
    out_of_range: str


class Kind(NamedTuple):
    """The settings of one class of agent."""

    name: str
    options: Mapping[str, Option]
    defaults: Mapping[str, Any]  # Where they are not the textbook's.
    fixed: Mapping[str, Any]  # Settings that it has, but offers no choice of.
    traces: tuple[str, ...]
    tuned: bool  # Whether presets' learning settings are meant for it.
    own: tuple[str, ...] = ()  # Options that no preset speaks for, though it may use their name.


def agent_class(
    *,
    defaults: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    traces: tuple[str, ...] = (),
    tuned: bool = False,
    rows: Mapping[str, Option] | None = None,
) -> Callable[[T], T]:
    """Read a class's options from its signature, and list them in its docstring.

    `rows` are options that no other class has, and that need no flag.
    """

    def describe(cls: Any) -> Any:
        names, table = inspect.signature(cls).parameters, OPTIONS | dict(rows or {})
        own = {n: row for n, row in table.items() if n in names or n == "total_timesteps"}
        cls.kind = Kind(cls.__name__, own, defaults or {}, fixed or {}, traces, tuned)
        helps = ARGUMENTS | {name: row.help for name, row in own.items()}
        lines = [f"    {name}: {helps[name]}" for name in names if name in helps]
        intro = "An option left at None takes its default, which `settings` shows.\n\nArgs:"
        cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__ or ""), "", intro, *lines])
        return cls

    return describe


class Settings(dict[str, Any]):
    """A copy that refuses assignment, which would look as if it changed the agent."""

    def __setitem__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "agent.settings is a report. Call agent.set_options(alpha=..., epsilon=...) to "
            "change the agent, or dict(agent.settings) for a copy to edit."
        )

    update = __ior__ = __setitem__

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def resolve(
    kind: Kind, preset: str | None, tuned: bool, options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the learning settings, as JSON's values, and the options of the coder."""
    known_options(options, {*AGENT_OPTIONS, *kind.options, *CODER_OPTIONS} - {"total_timesteps"})
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() - kind.options.keys() - set(CODER_OPTIONS)):
        if not (name in _IDLE and given[name] == OPTIONS[name].default):
            raise ValueError(f"{kind.name} has no rule that uses {name}. Leave it out.")
    chosen = PRESETS.get(preset or "", {})
    defaults = {name: row.default for name, row in kind.options.items()} | dict(kind.defaults)
    if tuned and kind.tuned:
        defaults |= {k: v for k, v in (GENERAL | chosen).items() if k not in kind.own}
    if "epsilon" in kind.options and chosen:  # A predictor's policy is over the whole space.
        defaults["actions"] = chosen.get("actions")
    if "n_steps" in given and OPTIONS["n_steps"].check("n_steps", given["n_steps"]) > 1:
        defaults |= {"lam": 0.0, "trace": None}
    if given.keys() & {"keep_best_steps", "keep_best_episodes"}:
        defaults["keep_best"] = True
    settings = checked(kind, defaults | given)

    displaced = {name for option in given for name in _DISPLACES.get(option, ())}
    if not isinstance(given.get("offsets", ""), str):
        displaced.add("n_tilings")
    tiling = {name: value for name, value in chosen.items() if name not in displaced} | given
    return settings, {name: tiling[name] for name in CODER_OPTIONS if name in tiling}


def checked(kind: Kind, values: Mapping[str, Any]) -> dict[str, Any]:
    """The kind's own settings, each checked, and checked against the others."""
    settings = {
        name: row.check(name, values[name] if row.old is REQUIRED else values.get(name, row.old))
        for name, row in kind.options.items()
    } | dict(kind.fixed)
    if (settings.get("n_steps") or 1) > 1 and (settings.get("lam") or settings.get("trace")):
        raise ValueError(
            "n_steps has no rule together with lam or trace. "
            "Use n_steps for n-step returns, or lam for traces."
        )
    if kind.traces and (settings["lam"] or settings["trace"] is not None):
        one_of(f"The trace of {kind.name}", settings["trace"], kind.traces)
    return settings


def in_force(kind: Kind, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, less those that are as they were before their option existed."""
    old = {name: row.old for name, row in kind.options.items()}
    return {name: value for name, value in settings.items() if value != old.get(name, REQUIRED)}
