"""The flags that commands share, among them one for every agent and tiling option."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from tilecode_rl.agents import options as agents
from tilecode_rl.cli.values import read_values

Command = Callable[..., None]

ENV_HELP = "A Gymnasium id, or module:EnvId with the module in this folder."
AGENT_HELP = (
    "sarsa (the default), q-learning, expected-sarsa, differential-sarsa, replay-q-learning, "
    "actor-critic or policy-search."
)
TRY_COMPILING = "--backend compiled translates the environment if it can, and is far faster."
ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's file, or a run's folder.")
]
EnvFlag = Annotated[
    str | None,
    typer.Option("--env", metavar="ENV", help=f"{ENV_HELP} By default, the model's own."),
]
ResetFlag = Annotated[
    str | None,
    typer.Option(
        "--options", metavar="MAP", help="For the environment's reset: {low:-0.1,high:0}."
    ),
]
OverwriteFlag = Annotated[
    bool, typer.Option("--overwrite", help="Let the output replace a file of another kind.")
]
BaselineFlag = Annotated[
    str | None,
    typer.Option(
        "--baseline", metavar="B", help="The controller to beat: module:name, or a saved model."
    ),
]
LimitFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--limit",
        metavar="NAME=LOW:HIGH",
        help="An observation's range, by name or position, such as T=:358. Repeat it for more.",
    ),
]
RiskFlag = Annotated[
    float | None,
    typer.Option("--risk", metavar="X", help="The share of episodes that may pass a limit."),
]
NamesFlag = Annotated[
    str | None, typer.Option("--names", metavar="A,B", help="The observations' names.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


class Flag(NamedTuple):
    """An option's flag. A value with fewer than `depth` levels of list is wrapped in more."""

    metavar: str
    help: str
    depth: int = 0


OPTIONS = {
    "preset": Flag("NAME", "auto, an environment's id, or none for the textbook's defaults."),
    **{
        name: Flag(row.metavar, row.help + " Or start:end:steps." * (name in ("alpha", "epsilon")))
        for name, row in agents.OPTIONS.items()
        if name in agents.AGENT_OPTIONS
    },
    "backend": Flag("LOOP", "auto, gymnasium, or compiled, which translates the environment."),
    "low": Flag("LIST", "Each dimension's lower bound; none keeps the space's own."),
    "high": Flag("LIST", "Each dimension's upper bound."),
    "n_tilings": Flag("N|LIST", "Tilings: one number, or one per group."),
    "n_tiles": Flag("N|LIST", "Tiles across the range: one number, or one per dimension."),
    "offsets": Flag("KIND", "asymmetric, uniform, spread, or a [list] per tiling."),
    "wrap": Flag("LIST", "Periodic dimensions.", 1),
    "angles": Flag("PAIRS", "(cosine, sine) positions, such as [0,1],[2,3].", 2),
    "discrete": Flag("LIST", "Whole-number dimensions.", 1),
    "edges": Flag("MAP", "Uneven tile edges by dimension, such as {0:[-1.2,-0.5,0,0.6]}."),
    "groups": Flag("LISTS", "Dimensions that are tiled together, such as [0,1],[2,3].", 2),
    "hash_size": Flag("N", "The most cells that the table may have."),
    "hashing": Flag("KIND", "mix or modular."),
    "out_of_range": Flag("RULE", "clip, raise or extend."),
}
_SET = Flag("NAME=X", "An option that one agent alone has, such as replay_ratio=8.")


def flag(metavar: str, help: str) -> Any:
    """A flag that takes a value, and is named after its parameter."""
    return typer.Option(metavar=metavar, help=help)


def flag_name(option: str) -> str:
    """`n_tilings` as `--n-tilings`."""
    return "--" + option.replace("_", "-")


def option_flags(command: Command) -> Command:
    """Add a flag per option. The command's `options` gets a value for each one that was given."""
    return _with_flags(command, _one_value)


def grid_flags(command: Command) -> Command:
    """Like `option_flags`, but `options` gets lists: `--alpha 0.1,0.5 --n-tiles [4,8],[8,8]`."""
    return _with_flags(command, _many_values)


def spread(
    command: Command, keyword: str, flags: list[inspect.Parameter], gather: Callable[..., Any]
) -> Command:
    """Give a command these flags in place of one keyword, which gets `gather(**their_values)`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        gathered = gather(**{each.name: arguments.pop(each.name) for each in flags})
        command(**arguments, **{keyword: gathered})

    parameters: list[inspect.Parameter] = []
    for name, own in inspect.signature(command).parameters.items():
        parameters += [each.replace(kind=own.kind) for each in flags] if name == keyword else [own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _with_flags(command: Command, read: Callable[[str, list[str]], Any]) -> Command:
    def gather(own_options: list[str] | None, **texts: list[str] | None) -> dict[str, Any]:
        for setting in own_options or ():
            name, equals, text = setting.partition("=")
            name = name.strip().replace("-", "_")
            if not equals or name in taken or name in ("seed", "tensorboard_log"):
                raise ValueError(f"--set takes an agent's OPTION=VALUE, not {setting!r:.80}.")
            texts[name] = [*(texts.get(name) or ()), text]
        return {name: read(name, given) for name, given in texts.items() if given}

    taken = inspect.signature(command).parameters
    flags = [_parameter(x, flag_name(x), entry) for x, entry in OPTIONS.items() if x not in taken]
    return spread(command, "options", [*flags, _parameter("own_options", "--set", _SET)], gather)


def _parameter(name: str, spelt: str, entry: Flag) -> inspect.Parameter:
    option = typer.Option(spelt, metavar=entry.metavar, help=entry.help)
    annotation = Annotated[list[str] | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _one_value(name: str, texts: list[str]) -> Any:
    if len(texts) > 1:
        raise ValueError(f"{flag_name(name)} is given {len(texts)} times. Give it once.")
    values = read_values(flag_name(name), texts[0])
    return _nested(values if len(values) > 1 else values[0], OPTIONS.get(name, _SET).depth)


def _many_values(name: str, texts: list[str]) -> list[Any]:
    values = [value for text in texts for value in read_values(flag_name(name), text)]
    return [_nested(value, OPTIONS.get(name, _SET).depth) for value in values]


def _nested(value: Any, depth: int) -> Any:
    inner = value
    for _ in range(depth):
        if inner is None or inner == []:
            break
        if not isinstance(inner, list):
            return _nested([value], depth)
        inner = inner[0]
    return value
