"""The same model in fewer bytes: no idle columns, no unvisited rows, and narrower numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.interface import FLOAT_MAX
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.table import Table

_SAME = 0.9999  # The share of probes on which a narrower form must answer as the model does.
_CLOSE = 2e-6  # of a continuous output's size
_EPISODE = 100  # steps
_SPARSE_BELOW = 0.25  # Searching is slower than indexing, so it has to save most of the bytes.


def is_continuous(model: Model) -> bool:
    return not all(isinstance(head, Choice) for head in model.heads)


def agreement(model: Model, wanted: Floats, found: Floats) -> float:
    """The share of equal outputs, or R² where they are continuous."""
    if not is_continuous(model):
        return float((wanted == found).all(axis=1).mean())
    errors, variances = ((wanted - found) ** 2).mean(axis=0), wanted.var(axis=0)
    rounding = np.maximum(1e-8 * (wanted**2).mean(axis=0), 1e-300)
    return float(1 - (errors / np.maximum(variances, rounding)).mean())


def memories(model: Model, points: Floats) -> Floats | None:
    """A state for each point: the model's own, when it meets them in turn, in short episodes."""
    if not model.state_size:
        return None
    states: list[Floats] = []
    steps = np.resize(points, (len(points) // _EPISODE + 1, _EPISODE, model.width)).swapaxes(0, 1)
    for step in (steps[0], *steps[:-1]):
        states.append(model.step(step, states[-1] if states else None, False, None)[1])
    return np.stack(states, axis=1).reshape(-1, model.state_size)[: len(points)]


def faithful(model: Model, probes: Floats) -> Model:
    """The form with float32 weights, unless their rounding would change the answers."""
    wanted = model.outputs(probes, states := memories(model, probes))
    allowed = _CLOSE * np.abs(wanted).max(axis=0) if is_continuous(model) else 0.0
    forms = [packed(model, relative=True), packed(model)]
    for form in [_with_single_gains(forms[0], probes, states), *forms] if model.linear else forms:
        if all(np.abs(table.weights).max() < FLOAT_MAX for table in form.tables):
            tables = [replace(t, weights=t.weights.astype(np.float32)) for t in form.tables]
            narrow = without_empty_rows(replace(form, tables=tables), _SPARSE_BELOW)
            gaps = np.abs(narrow.outputs(probes, states) - wanted)
            if (gaps <= allowed).all(axis=1).mean() >= _SAME:
                return narrow
    return without_empty_rows(form, _SPARSE_BELOW)


def _with_single_gains(model: Model, probes: Floats, states: Floats | None) -> Model:
    """The bias makes up for the rounding, on average."""
    assert model.linear
    gains, bias = model.linear.fields()
    gains = gains.clip(-FLOAT_MAX, FLOAT_MAX).astype(np.float32)
    rounded = replace(model, linear=LinearTerm(gains, bias))
    lost = (model.sums(probes, states) - rounded.sums(probes, states)).mean(axis=0)
    return replace(model, linear=LinearTerm(gains, bias + lost))


def quantised(model: Model, points: Floats, least: float) -> Iterator[Model]:
    """Forms with 16-bit and then 8-bit weights, while they agree with the model that well."""
    form, states = packed(model, relative=True), memories(model, points)
    wanted = model.outputs(points, states)
    for dtype in (np.int16, np.int8):
        tables = [_quantise(table, dtype) for table in form.tables]
        narrow = without_empty_rows(replace(form, tables=tables), 1.0)
        if agreement(model, wanted, narrow.outputs(points, states)) < least:
            return
        yield narrow


def packed(model: Model, *, relative: bool = False) -> Model:
    """A float64 copy with just the heads' columns.

    If `relative`, each choice's first column is subtracted from its others, and so left out.
    """
    heads: list[Head] = []
    shortened = [relative and _has_spare_column(head) for head in model.heads]
    for head, short in zip(model.heads, shortened, strict=True):
        changes: dict[str, Any] = {"relative": True} if short else {}
        heads.append(replace(head, column=heads[-1].columns.stop if heads else 0, **changes))

    def kept(values: Floats) -> Floats:
        parts = (values[..., head.columns].astype(np.float64) for head in model.heads)
        pairs = zip(parts, shortened, strict=True)
        return np.concatenate([p[..., 1:] - p[..., :1] if s else p for p, s in pairs], axis=-1)

    tables = [
        replace(t, weights=kept(t.weights * t.scale), scale=1.0, baseline=kept(t.baseline))
        for t in model.tables
    ]
    linear = model.linear and LinearTerm(*map(kept, model.linear.fields()))
    fallback = None if model.fallback is None else kept(model.fallback)
    return replace(model, heads=heads, tables=tables, linear=linear, fallback=fallback)


def without_empty_rows(model: Model, share: float) -> Model:
    """Drop rows of zeros. A dense table does so only if that leaves under `share` of its bytes."""
    return replace(model, tables=[_drop_rows(table, share) for table in model.tables])


def _has_spare_column(head: Head) -> bool:
    return isinstance(head, Largest) and not head.relative and head.n_columns > 1


def _drop_rows(table: Table, share: float) -> Table:
    if table.least_found:  # Even an empty row counts towards answering.
        return table
    kept = np.count_nonzero(table.weights, axis=1) > 0
    kept[0] |= not kept.any()  # C has no empty arrays.
    if table.addresses is not None:
        return replace(table, addresses=table.addresses[kept], weights=table.weights[kept])
    row_bytes, address_bytes = table.weights[0].nbytes, np.min_scalar_type(len(kept)).itemsize
    if kept.mean() * (row_bytes + address_bytes) >= share * row_bytes:
        return table
    return replace(table, addresses=np.flatnonzero(kept), weights=table.weights[kept])


def _quantise(table: Table, dtype: type[np.signedinteger]) -> Table:
    largest = np.abs(table.weights).max(axis=0)
    step = np.where(largest > 0, largest, 1.0) / np.iinfo(dtype).max
    weights = (table.weights / step).round().astype(dtype)
    return replace(table, weights=weights, scale=table.scale * step)
