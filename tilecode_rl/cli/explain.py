"""tilecode-rl explain"""

from typing import Annotated, Any

import typer

from tilecode_rl._checks import significant
from tilecode_rl.cli.flags import JsonFlag, ModelArgument, flag
from tilecode_rl.cli.output import show

# Any other field of an explanation is printed under its own name.
_LAID_OUT = {"action", "lower", "upper", "contributions", "indices", "choices", "baseline"}
_LAID_OUT |= {"level", "tile_width", "visited", "names", "gains", "familiar", "text"}
_TITLES = {"q_values": "Q-value", "probabilities": "probability", "preferences": "preference"}


def explain(
    model: ModelArgument,
    observation: Annotated[
        list[str], typer.Argument(metavar="OBSERVATION", help="Its numbers, such as -0.5,0.01.")
    ],
    mask: Annotated[str | None, flag("FLAGS", "The state's action mask, such as 1,0,1.")] = None,
    every_tile: Annotated[
        bool, typer.Option("--tiles", help="List what every active tile adds to each action.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show why a policy acts as it does: its local gains, and the tiles that matter."""
    from tilecode_rl.agents.explanation import reasons_in
    from tilecode_rl.data.cells import parse_cell
    from tilecode_rl.runs.loading import load_policy

    policy = load_policy(model)
    if mask is None and policy.model.uses_action_masks:
        raise ValueError("This agent obeys action masks. Give the state's, as in --mask 1,0,1.")
    point = _read_observation(" ".join(observation), policy.observation_space)
    flags, model_of_it = mask and (parse_cell(f"[{mask}]") or mask), policy.model
    fields = policy.explain(point, action_masks=flags)._asdict()
    if "text" not in fields:
        flat = model_of_it.flat.flatten(point)
        fields |= reasons_in(model_of_it, policy.env_id, flat, None, flags)._asdict()
    if "choices" not in fields and (actions := getattr(policy, "actions", None)) is not None:
        fields["actions"] = actions
    lines = describe(fields, policy) if every_tile and len(fields["lower"]) else [fields["text"]]
    show(fields, "\n".join(lines), as_json=as_json)


def describe(fields: dict[str, Any], policy: Any) -> list[str]:
    """An explanation's fields as lines of text, with the names that the pictures use."""
    import numpy as np

    from tilecode_rl.model.explain import span

    names = _Names(policy)
    fields = {name: value for name, value in fields.items() if value is not None}
    parts = np.reshape(fields["contributions"], (len(fields["lower"]), -1))
    actions = fields.pop("actions", fields.get("choices", names.every_action))
    if actions is not None and len(actions) == parts.shape[1]:
        columns = [names.action(each) or f"action {_numbers(each)}" for each in actions]
    else:
        columns = [names.action_part(position) for position in range(parts.shape[1])]

    name = names.action(fields["action"])
    lines = [f"Action: {_numbers(fields['action'])}" + (f" ({name})" if name else "")]
    lines += _reach(fields) if "tile_width" in fields else []
    totals, by_tile = {}, {}
    for field, value in fields.items():
        title = _TITLES.get(field, field.replace("_", " "))
        if field in _LAID_OUT or np.ndim(value) > 1:
            continue
        if np.shape(value) == (len(columns),):
            totals[title] = np.asarray(value)
        elif np.shape(value) == (len(parts),):
            by_tile[title] = value
        else:
            lines.append(f"{title.capitalize()}: {_numbers(value)}")
    total = parts.sum(axis=0) + fields.get("baseline", 0.0)
    if not any(np.allclose(total, value, rtol=1e-4, atol=0) for value in totals.values()):
        totals = {"sum + mean" if "baseline" in fields else "sum": total} | totals

    header = ["tile", *names.observations, *by_tile]
    rows = [header + columns]
    for tile, (lower, upper) in enumerate(zip(fields["lower"], fields["upper"], strict=True)):
        own = [_numbers(values[tile]) for values in by_tile.values()]
        rows.append([str(tile), *map(span, lower, upper), *own, *map(_value, parts[tile])])
    rows += [[title, *[""] * (len(header) - 1), *map(_value, row)] for title, row in totals.items()]
    return [*lines, "Each active tile's range, and what it adds:", *_aligned(rows)]


class _Names:
    """What a policy's numbers are called: by its environment, or by the columns of its log."""

    def __init__(self, policy: Any) -> None:
        from gymnasium.spaces import Discrete

        from tilecode_rl.envs.meanings import meaning_of

        width, space = policy.model.width, policy.action_space
        meaning = meaning_of(policy.env_id, width)
        self.observations = list(
            policy.model.names or meaning.observations or policy.model.flat.names
        )
        # Only a coder that joins a cosine and a sine gives their range as an angle.
        coder = getattr(policy, "coder", None)
        joined = [tuple(axis.positions) for axis in coder.layout.axes] if coder else []
        for pair in set(meaning.angles) - set(joined):
            for position, function in zip(pair, ("cos", "sin"), strict=True):
                angle = self.observations[position].removesuffix(" (rad)")
                self.observations[position] = f"{function}({angle})"
        self.every_action = None
        self._actions: dict[Any, str] = {}
        self._parts: tuple[str, ...] = ()
        if isinstance(space, Discrete):
            self.every_action = range(space.start, space.start + space.n)
            if len(meaning.actions) == space.n:
                self._actions = dict(zip(map(str, self.every_action), meaning.actions, strict=True))
        elif len(meaning.actions) == policy.model.n_outputs:
            self._parts = meaning.actions

    def action(self, action: Any) -> str | None:
        return self._actions.get(_numbers(action))

    def action_part(self, position: int) -> str:
        return self._parts[position] if position < len(self._parts) else f"action [{position}]"


def _read_observation(text: str, space: Any) -> Any:
    import numpy as np

    from tilecode_rl.data.cells import parse_cell
    from tilecode_rl.tiling.spaces import FlatSpace

    numbers, width = parse_cell(f"[{text}]"), FlatSpace(space).width
    if numbers is None or len(numbers) != width:
        raise ValueError(
            f"The model takes an observation of {width} number(s), set apart by commas or spaces, "
            f"not {text!r:.80}."
        )
    return np.reshape(numbers, (width,) if space.shape is None else space.shape)


def _reach(fields: dict[str, Any]) -> list[str]:
    """How near a clone's demonstrations came."""
    visited = fields["visited"]
    if not visited.any():
        return ["No demonstration came near this state, so this is only their usual action."]
    fallback = ["Too few demonstrations came near this state, so coarser tiles answered."]
    return fallback * (fields["level"] > 0) + [
        f"Demonstrations visited {visited.sum()} of these {len(visited)} tiles, which are "
        f"{fields['tile_width']:.2g} standard deviations wide."
    ]


def _numbers(values: Any) -> str:
    import numpy as np

    return ",".join(
        f"{each:.6g}" if isinstance(each, float) else str(each)
        for each in np.ravel(values).tolist()
    )


def _value(number: Any) -> str:
    return significant(number, decimals=4) if number.dtype.kind == "f" else str(number)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]
