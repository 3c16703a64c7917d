"""An agent's options: declared once for its class, checked, and shown as `settings`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

from tilecode_rl._checks import known_options
from tilecode_rl.agents.options import AGENT_OPTIONS, ARGUMENTS, REQUIRED, Option
from tilecode_rl.tiling.coder import CODER_OPTIONS

T = TypeVar("T", bound=type)


class Kind(NamedTuple):
    """One class of agent, as files, flags and sweeps know it."""

    name: str
    options: Mapping[str, Option]
    coder_options: tuple[str, ...]  # Those of `TileCoder`'s that it passes on.

    def given(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that are not None, if this kind takes them all."""
        taken = {*self.options, *self.coder_options} - {"total_timesteps"}
        known_options(options, {*taken, *AGENT_OPTIONS})
        given = {name: value for name, value in options.items() if value is not None}
        if unused := given.keys() - taken:
            raise ValueError(f"{self.name} has no rule that uses {min(unused)}. Leave it out.")
        return given

    def checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A value for each option, in JSON's types. An older file may lack the newer ones."""
        known = {name: row.old for name, row in self.options.items() if row.old is not REQUIRED}
        known |= values
        return {name: row.check(name, known[name]) for name, row in self.options.items()}


def agent_class(options: Mapping[str, Option], *, coder_options: bool = False) -> Callable[[T], T]:
    """Give a class its options, and show them in its signature, its help and its attributes."""

    def describe(cls: Any) -> Any:
        cls.kind = Kind(cls.__name__, options, CODER_OPTIONS if coder_options else ())
        for name in {*options, *cls.kind.coder_options, "seed"} - set(dir(cls)):
            setattr(cls, name, _attribute(name))
        inherited = cls.__init__

        @functools.wraps(inherited)
        def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
            inherited(self, *arguments, **keywords)

        __init__.__signature__ = signature = _signature(cls)  # type: ignore[attr-defined]
        cls.__init__ = __init__
        helps = ARGUMENTS | {name: row.help for name, row in options.items()}
        lines = [f"    {name}: {helps[name]}" for name in list(signature.parameters)[1:]]
        intro = "An option left at None takes its default, which `settings` shows.\n\nArgs:"
        cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__), "", intro, *lines])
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


def _attribute(name: str) -> property:
    """An assignment to an option works or raises: it is never ignored."""
    return property(
        lambda agent: agent.settings.get(name),
        lambda agent, value: agent.set_options(**{name: value}),
    )


def _signature(cls: Any) -> inspect.Signature:
    """What the constructors of the class and of its bases name, and then its options."""
    parameter, found = inspect.Parameter, dict[str, inspect.Parameter]()
    for base in cls.__mro__[:-1]:
        for each in inspect.signature(base.__init__).parameters.values():
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                found.setdefault(each.name, each)
    for name in cls.kind.options:
        found.setdefault(name, parameter(name, parameter.KEYWORD_ONLY, default=None))
    del found["total_timesteps"]
    rest = [parameter("coder_options", parameter.VAR_KEYWORD)] if cls.kind.coder_options else []
    return inspect.Signature([*found.values(), *rest])
