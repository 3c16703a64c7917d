"""Why any model acts as it does at one point, in the names of its signals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.model.coverage import VisitedShare, familiar_range
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.masks import masks_for
from tilecode_rl.model.model import Breakdown, Model

_LISTED = 5
_SCAN = 81
_FLAT_TILE_STEP, _SMOOTH_STEP = 0.05, 1e-3  # Shares of a signal's range.
_RARELY_VISITED = 0.5


class Reasons(NamedTuple):
    gains: Floats | None  # (observation, action), for a Box: the action's change for 1 more
    familiar: bool
    text: str


def reasons(
    model: Model,
    point: Floats,
    state: Floats | None = None,
    mask: Any = None,
    name_action: Callable[[Any], str | None] = lambda _: None,
) -> Reasons:
    """With memory, `state` is held as it is, so gains are what a change does at once."""
    parts, ranges = model.breakdown(point, state, mask), familiar_range(model)

    def action(output: Any) -> str:
        numbers, name = ",".join(map(_number, np.ravel(output))), name_action(output)
        return f"{numbers} ({name})" if name else numbers

    lines = [f"Action: {action(parts.output)}"]
    if model.state_size and state is None:
        state = parts.inputs[model.width : model.width + model.state_size]
        lines.append("Its memory is taken to be as it is when an episode starts.")
    doubts = _doubts(model, point, ranges)
    lines += doubts or ["The state is familiar: training met others like it."]

    def outputs(points: Floats) -> Floats:
        states = None if state is None else np.tile(np.ravel(state), (*points.shape[:-1], 1))
        return model.outputs(points, states, mask)

    wide = np.maximum(np.abs(point), 1.0)  # For a signal of which no range is known, or one value.
    is_known = np.isfinite(ranges) & (ranges[0] < ranges[1])
    low, high = np.where(is_known, ranges, [point - wide, point + wide])
    low, high = np.clip([low, high], *model.flat.declared_bounds())
    near = np.array([np.minimum(low, point), np.maximum(high, point)])
    gains = None
    if isinstance(model.output_space, Box):
        gains = _gains(model, outputs, point, near)
        lines += _gain_lines(model, gains, near, np.ravel(parts.output))
    else:
        lines += _switch_lines(model, outputs, point, near, action)
    return Reasons(gains, not doubts, "\n".join(lines + _tile_lines(model, parts, mask)))


def _doubts(model: Model, point: Floats, ranges: Floats) -> list[str]:
    names, (low, high) = model.signal_names[0], ranges
    outside = np.flatnonzero((point < low) | (point > high))[:_LISTED]
    doubts = [
        f"The state is unfamiliar: {names[j]} is {_number(point[j])}, and training met only "
        f"{span(low[j], high[j])}."
        for j in outside
    ]
    if not doubts and (share := float(VisitedShare(model)(point))) < _RARELY_VISITED:
        return [f"The state is unfamiliar: training met only {share:.0%} of its tiles."]
    return doubts


def along(point: Floats, position: int, values: Floats) -> Floats:
    """(value, width): the point, with one observation set to each of these values."""
    points = np.tile(point, (len(values), 1))
    points[:, position] = values
    return points


def gain_step(model: Model | None) -> float:
    """As a share of a signal's range. Flat tiles have a slope only over several of them."""
    is_flat = model and any(table.kernel != "hat" for table in model.tables)
    return _FLAT_TILE_STEP if is_flat else _SMOOTH_STEP


def _gains(model: Model, outputs: Callable[..., Floats], point: Floats, near: Floats) -> Floats:
    steps = np.where(model.flat.is_whole, 1.0, gain_step(model) * (near[1] - near[0]))
    values = np.clip([point - steps, point + steps], *near).T
    values[model.flat.is_whole] = values[model.flat.is_whole].round()
    below, above = np.stack([outputs(along(point, j, x)) for j, x in enumerate(values)], axis=1)
    moved = np.ptp(values, axis=1)[:, None]
    return np.divide(above - below, moved, out=np.zeros_like(above), where=moved > 0)


def _gain_lines(model: Model, gains: Floats, near: Floats, output: Floats) -> list[str]:
    lines, names, space = [], model.signal_names[0], model.output_space
    for k, own in enumerate(gains.T[: 2 * _LISTED]):
        which = "the action" if len(output) == 1 else f"action {k}"
        which = model.action_names[k] if model.action_names else which
        largest = [j for j in np.argsort(-np.abs(own) * np.ptp(near, axis=0))[:_LISTED] if own[j]]
        if not largest:
            is_stopped = output[k] in (space.low.flat[k], space.high.flat[k])
            lines.append(f"No small change moves {which}{': it is at its limit' * is_stopped}.")
            continue
        lines.append(f"What moves {which} here:")
        lines += [
            f"  1 more of {names[j]} gives {_size(own[j])} {'more' if own[j] > 0 else 'less'}"
            for j in largest
        ]
    return lines


def _switch_lines(
    model: Model,
    outputs: Callable[..., Floats],
    point: Floats,
    near: Floats,
    action: Callable[[Any], str],
) -> list[str]:
    """For each observation, the nearest value that changes the choice."""
    values = np.linspace(near[0], near[1], _SCAN, axis=1)
    values[model.flat.is_whole] = values[model.flat.is_whole].round()
    chosen = np.stack([outputs(along(point, j, x)) for j, x in enumerate(values)])
    distances = np.abs(values - point[:, None]) / np.maximum(np.ptp(near, axis=0), 1e-300)[:, None]
    distances[(chosen == outputs(point)).all(axis=-1)] = np.inf
    nearest, least = distances.argmin(axis=1), distances.min(axis=1)
    lines = [
        f"  {model.signal_names[0][j]} {'up' if values[j, nearest[j]] > point[j] else 'down'} to "
        f"{_number(values[j, nearest[j]])} gives {action(model.in_space(chosen[j, nearest[j]]))}"
        for j in np.argsort(least)[:_LISTED]
        if least[j] < np.inf
    ]
    return ["What would change it:", *lines] if lines else ["No one signal would change it."]


def _tile_lines(model: Model, parts: Breakdown, mask: Any) -> list[str]:
    if not model.tables:
        return []
    table, names = model.tables[parts.level], model.signal_names[-1]
    flags = None if mask is None else masks_for(model.output_space, mask, ()).ravel()
    shifts = np.split(model.mask_shifts, np.cumsum([head.n_outputs for head in model.heads])[:-1])
    heads = zip(model.heads, shifts, strict=True)
    effects = np.array([_effects(head, parts, flags, own) for head, own in heads])  # (head, tile)
    lower, upper = table.coder.tile_bounds(parts.inputs[table.sources])
    lines = []
    for tile in np.argsort(-np.abs(effects).max(axis=0), kind="stable")[:_LISTED]:
        axes = (table.coder.layout.axes[axis] for axis in table.coder.layout.members[tile])
        where = [
            f"{_axis_name(names[table.sources[j]], len(axis.positions) > 1)} "
            f"{span(lower[tile, j], upper[tile, j])}"
            for axis in axes
            for j in axis.positions[:1]
        ]
        k = int(np.abs(effects[:, tile]).argmax())
        aim = f"action {k}" if len(model.heads) > 1 else "the action"
        aim += "'s lead over the next best" * _has_columns(model.heads[k])
        if effects[k, tile]:
            place = ", ".join(where[:_LISTED] + ["…"] * (len(where) > _LISTED))
            does = "raises" if effects[k, tile] > 0 else "lowers"
            lines.append(f"  {place}: {does} {aim} by {_size(effects[k, tile])}")
    return [f"The tiles that matter most, of {len(parts.rows)}:", *lines] if lines else []


def _axis_name(name: str, is_angle: bool) -> str:
    """An angle's axis is known by its cosine's name."""
    if not is_angle:
        return name
    return name.removeprefix("cosine of ") if "cosine of " in name else f"the angle of {name}"


def _has_columns(head: Head) -> bool:
    return isinstance(head, Choice) and len(head.values) > 1 and head.n_columns > 1


def _effects(head: Head, parts: Breakdown, flags: Any, shifts: Ints) -> Floats:
    """What each tile adds to a head's number, or to its lead over the next allowed choice."""
    if isinstance(head, Choice) and _has_columns(head):
        order = np.argsort(-head.scores(parts.sums), kind="stable")
        if flags is not None:
            order = order[flags[head.values[order].astype(int) + shifts].all(axis=1)]
        scores = head.scores(parts.tiles)[:, order[:2]]
        return scores[:, 0] - scores[:, -1]
    return parts.tiles[:, head.column] * getattr(head, "scale", 1.0)


def span(low: float, high: float) -> str:
    """A range, with enough digits to tell its ends apart."""
    ratio = max(abs(low), abs(high)) / (high - low) if low < high < math.inf else 1.0
    digits = max(3, math.ceil(math.log10(ratio)) + 2) if math.isfinite(ratio) else 3
    return f"{low:.{digits}g} to {high:.{digits}g}" if low != high else f"{low:.9g}"


def _size(value: float) -> str:
    """Three digits, with no exponent for mere thousands."""
    return _number(float(f"{abs(value):.3g}"))


def _number(value: Any) -> str:
    return f"{value:.6g}"
