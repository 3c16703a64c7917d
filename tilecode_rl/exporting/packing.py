"""The same tables in fewer bytes: no first column, no unvisited rows, and narrower numbers."""

from collections.abc import Iterator

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.interface import ARGMAX, FLOAT_MAX, LINEAR, agreement, columns_of
from tilecode_rl.exporting.lookup import Lookup, Table

_SAME = 0.9999  # The share of probes on which a narrower form must answer as the model does.
_CLOSE = 2e-6  # of a continuous output's size
_SPARSE_BELOW = 0.25  # Searching is slower than indexing, so it has to save most of the bytes.


def faithful(model: Lookup, probes: Floats) -> Lookup:
    """The form with float32 weights, unless their rounding would change the answers."""
    wanted = model.outputs(probes)
    continuous = any(head.kind == LINEAR for head in model.heads)
    allowed = _CLOSE * np.abs(wanted).max(axis=0) if continuous else 0.0
    for form in (relative(model), model):
        if max(np.abs(table.weights).max(initial=0) for table in form.tables) < FLOAT_MAX:
            tables = [t._replace(weights=t.weights.astype(np.float32)) for t in form.tables]
            narrow = without_empty_rows(form._replace(tables=tables), _SPARSE_BELOW)
            if (np.abs(narrow.outputs(probes) - wanted) <= allowed).all(axis=1).mean() >= _SAME:
                return narrow
    return without_empty_rows(model, _SPARSE_BELOW)


def quantised(model: Lookup, states: Floats, least: float) -> Iterator[Lookup]:
    """Forms with 16-bit and then 8-bit weights, while they agree with the model that well."""
    form, wanted = relative(model), model.outputs(states)
    form = form._replace(single=form.float_suffices)
    for dtype in (np.int16, np.int8):
        tables = [_quantise(table, dtype) for table in form.tables]
        narrow = without_empty_rows(form._replace(tables=tables), 1.0)
        if agreement(model.heads, wanted, narrow.outputs(states)) < least:
            return
        yield narrow


def relative(model: Lookup) -> Lookup:
    """Subtract each choice's first column from its others, and so leave it out."""
    if not any(head.kind == ARGMAX and head.n_columns > 1 for head in model.heads):
        return model
    shortened = [head.kind == ARGMAX and head.n_columns > 1 for head in model.heads]

    def differences(values: Floats) -> Floats:
        parts = [values[..., columns] for _, columns in columns_of(model.heads)]
        pairs = zip(parts, shortened, strict=True)
        return np.concatenate([p[..., 1:] - p[..., :1] if s else p for p, s in pairs], axis=-1)

    tables = []
    for table in model.tables:
        weights, baseline = differences(table.weights * table.scale), differences(table.baseline)
        scale = np.ones(len(baseline))
        tables.append(table._replace(weights=weights, scale=scale, baseline=baseline))
    pairs = zip(model.heads, shortened, strict=True)
    return model._replace(
        tables=tables,
        heads=[head._replace(n_columns=head.n_columns - short) for head, short in pairs],
        fallback=None if model.fallback is None else differences(model.fallback),
    )


def without_empty_rows(model: Lookup, share: float) -> Lookup:
    """Drop rows of zeros. A dense table does so only if that leaves under `share` of its bytes."""
    return model._replace(tables=[_drop_rows(table, share) for table in model.tables])


def _drop_rows(table: Table, share: float) -> Table:
    if table.least_found:  # Even an empty row counts towards answering.
        return table
    kept = np.count_nonzero(table.weights, axis=1) > 0
    kept[0] |= not kept.any()  # C has no empty arrays.
    if table.addresses is not None:
        return table._replace(addresses=table.addresses[kept], weights=table.weights[kept])
    row_bytes, address_bytes = table.weights[0].nbytes, np.min_scalar_type(len(kept)).itemsize
    if kept.mean() * (row_bytes + address_bytes) >= share * row_bytes:
        return table
    return table._replace(addresses=np.flatnonzero(kept), weights=table.weights[kept])


def _quantise(table: Table, dtype: type[np.signedinteger]) -> Table:
    largest = np.abs(table.weights).max(axis=0)
    step = np.where(largest > 0, largest, 1.0) / np.iinfo(dtype).max
    weights = (table.weights / step).round().astype(dtype)
    return table._replace(weights=weights, scale=table.scale * step)
