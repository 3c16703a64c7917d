"""Describe each kind of model as a `Lookup`, with its own weights, unrounded."""

import warnings
from typing import Any

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.agents.actions import choices_of
from tilecode_rl.cloning.levels import knows
from tilecode_rl.cloning.policy import ClonedPolicy
from tilecode_rl.estimators.delta import DeltaTable
from tilecode_rl.estimators.table import TileTable as SparseTable
from tilecode_rl.exporting.interface import (
    ARGMAX,
    FLOAT_MAX,
    LINEAR,
    NEAREST,
    Array,
    Domain,
    Head,
    Interface,
)
from tilecode_rl.exporting.lookup import MIX, MODULAR, TERM, TILING, Lookup, Table
from tilecode_rl.policy import Choice, Policy, Tabulated
from tilecode_rl.tiling.coder import TileCoder

_WHOLE_FLOATS = 2**24  # A float holds every whole number up to this one.
_WORD_FACTOR = 0x9E3779B97F4A7C15
_TIE_BREAK = 1e-30  # Far below any evidence, so that it decides only where there is none.


def describe(model: Any) -> Lookup:
    """An agent, a predictor, a clone or a fitted estimator."""
    if isinstance(model, ClonedPolicy):
        lookup = _clone(model)
    elif isinstance(model, Tabulated):
        lookup = _agent(model)
    elif hasattr(type(model), "table_"):
        lookup = _estimator(model)
    else:
        raise ValueError(
            f"A {type(model).__name__} cannot be exported. Pass an agent, a predictor, a clone or "
            "an estimator of tilecode-rl's; load(path) opens a saved one."
        )
    if not all(np.isfinite(table.weights).all() for table in lookup.tables):
        raise ValueError("The model's weights hold NaN or infinity. Train it with a lower alpha.")
    largest = max((np.abs(h.values).max() for h in lookup.heads if h.kind != LINEAR), default=0)
    if largest > (_WHOLE_FLOATS if lookup.interface.whole else FLOAT_MAX):
        raise ValueError(f"A float cannot hold the action {largest:g}. Renumber the actions.")
    return lookup


def _agent(agent: Tabulated) -> Lookup:
    described = agent.tile_table()
    heads, columns = [], []  # A column is its number, its scale and its baseline.
    for head in described.heads:
        if isinstance(head, Choice):
            heads.append(Head(ARGMAX, len(head.values), head.values.astype(np.float64)))
            columns += [(head.first + k, 1.0, 0.0) for k in range(len(head.values))]
        else:
            gains = [(head.column + k, 1.0, 0.0) for k in (1, 2) if head.gated]
            limits = np.array([[head.low], [head.high]], np.float64)
            heads.append(Head(LINEAR, 1 + len(gains), limits))
            columns += [(head.column, head.scale, head.offset), *gains]
    coder, (numbers, scale, baseline) = described.coder, np.array(columns).T
    weights = np.ascontiguousarray(described.weights[:, numbers.astype(int)], np.float64)
    table = Table(coder, *_tilings(coder), None, weights, scale, baseline)
    # A matrix's first columns are the identity, so the coder's first inputs are the observation.
    matrix = described.matrix
    width = coder.grid.width if matrix is None else len(matrix)
    domain = Domain._make(x[:width] for x in Domain.of_coder(coder, finite=matrix is not None))
    if isinstance(agent, Policy):
        interface = _policy_interface(agent, domain)
    else:
        interface = Interface(type(agent).__name__, False, domain, (), False)
    centre = None if matrix is None else np.zeros(width)
    lookup = Lookup(interface, [table], heads, None, centre, matrix)
    return _with_masks(lookup, agent) if getattr(agent, "uses_action_masks", False) else lookup


def _with_masks(lookup: Lookup, agent: Any) -> Lookup:
    """A mask has a flag for each choice of each of the action's dimensions in turn."""
    firsts, counts = map(np.ravel, choices_of(agent.action_space))
    shifts, heads = np.cumsum(counts) - counts - firsts, []
    for head in lookup.heads:
        own, shifts = np.split(shifts, [head.values.shape[1]])
        heads.append(head._replace(flags=(head.values + own).astype(np.int64)))
    interface = lookup.interface._replace(mask_size=int(counts.sum()))
    return lookup._replace(interface=interface, heads=heads)


def _clone(clone: ClonedPolicy) -> Lookup:
    inputs, coarsest, tables = clone.levels.inputs, clone.levels.tables[-1], []
    space: Any = clone.action_space
    for table in clone.levels.tables:
        enough = knows(table, np.arange(table.coder.n_active + 1.0))
        tables.append(_sparse_table(table)._replace(least_found=int(enough.argmax())))
    if isinstance(coarsest, DeltaTable) or clone.choices is None:
        limits = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        head, fallback = Head(LINEAR, limits.shape[1], limits, space.dtype.kind != "f"), None
    else:
        head, fallback = Head(ARGMAX, len(clone.choices), clone.choices), coarsest.counts
    interface = _policy_interface(clone, Domain.finite(len(inputs.centre)))
    return Lookup(interface, tables, [head], fallback, inputs.centre, inputs.matrix)


def _policy_interface(policy: Any, domain: Domain) -> Interface:
    title = type(policy).__name__ + (f" for {policy.env_id}" if policy.env_id else "")
    space = policy.action_space
    return Interface(title, True, domain, space.shape, space.dtype.kind != "f")


def _estimator(model: Any) -> Lookup:
    table, fallback, labels = _sparse_table(model.table_), None, None
    n_columns = len(table.scale)
    if not hasattr(model, "classes_"):
        head = Head(LINEAR, n_columns, np.repeat([[-np.inf], [np.inf]], n_columns, axis=1))
        shape, whole = _target_shape(model), False
    else:
        classes, shape, whole = model.classes_, (), True
        if not _fit_floats(classes):
            classes, labels = np.arange(len(classes)), classes
        head = Head(ARGMAX, n_columns, classes.astype(np.float64)[:, None])
        if hasattr(model, "class_factors_"):
            faint = _TIE_BREAK * min((table.weights * model.class_factors_).max(), 1.0)
            table = table._replace(scale=model.class_factors_, baseline=faint * model.class_prior_)
        else:
            usual, table = model.class_count_.argmax(), table._replace(least_found=1)
            fallback = (np.arange(n_columns) == usual).astype(np.float64)
            if model.mapping_ == "scalar":
                head, fallback = head._replace(kind=NEAREST), np.array([float(usual)])
    domain, names = (
        Domain.of_coder(table.coder, finite=True),
        getattr(model, "feature_names_in_", ()),
    )
    interface = Interface(type(model).__name__, False, domain, shape, whole, list(names), labels)
    return Lookup(interface, [table], [head], fallback)


def _target_shape(regressor: Any) -> tuple[int, ...]:
    with warnings.catch_warnings(action="ignore"):  # It may have been fitted with feature names.
        return regressor.predict(regressor.coder_.low[None]).shape[1:]


def _fit_floats(classes: Array) -> bool:
    return all(isinstance(c, int | float) and abs(c) <= _WHOLE_FLOATS for c in classes.tolist())


def _tilings(coder: TileCoder) -> tuple[Array, Array]:
    """The TILING and TERM records whose addresses are the coder's indices."""
    grid, members = coder.grid, coder.layout.members
    tilings = np.zeros(coder.n_active, TILING)
    tilings["stop"] = np.cumsum([len(group) for group in members])
    tilings["origin"] = grid.origins[: coder.n_active]
    for slot in grid.hashed:
        hashing = MIX if slot["mix"] else MODULAR
        tilings[["hashing", "start", "size"]][slot["tiling"]] = hashing, slot["start"], slot["size"]
    axis, owner = np.concatenate(members), _owners(tilings)
    terms, shifted = np.zeros(len(axis), TERM), ~grid.axes["discrete"][axis]
    terms["axis"], terms["threshold"] = axis, grid.thresholds[axis, owner]
    terms["stride"] = grid.strides[axis, owner]
    terms["reach"] = shifted * (4 / np.bincount(owner, shifted).clip(1))[owner]
    return tilings, terms


def _owners(tilings: Array) -> Ints:
    """Each term's tiling."""
    return np.repeat(np.arange(len(tilings)), np.diff(tilings["stop"], prepend=0))


def _sparse_table(table: SparseTable) -> Table:
    """A key of several words becomes one address. Two tiles share one about once in 2⁶⁴."""
    (tilings, terms), (keys, weights) = _tilings(table.coder), table.visited_rows()
    factors = [pow(_WORD_FACTOR, word, 2**64) for word in range(keys.shape[1])]
    words = np.array(factors, np.uint64).view(np.int64)
    if not table.hashed:
        tilings["origin"], tilings["hashing"], owner = np.arange(len(tilings)), 0, _owners(tilings)
        strides = np.zeros(table.coder.grid.strides.shape, np.int64)
        packing = table.geometry.terms
        for term, stride in zip(packing, packing["stride"] * words[packing["word"]], strict=True):
            strides[term["axis"], term["first"] : term["stop"]] = stride
        terms["stride"] = strides[terms["axis"], owner]
    addresses, count = keys @ words, table.n_outputs
    order, averaged = np.argsort(addresses), isinstance(table, DeltaTable)
    baseline: Floats = table.baseline if isinstance(table, DeltaTable) else np.zeros(count)
    rows = addresses[order], np.ascontiguousarray(weights[order, :count]), np.ones(count), baseline
    return Table(table.coder, tilings, terms, *rows, table.kernel == "linear", averaged)
