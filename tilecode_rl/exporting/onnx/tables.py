"""The nodes that find a model's tiles and add up their rows, in doubles and 64-bit integers."""

import numpy as np

from tilecode_rl.exporting.onnx.graph import Tensor, atan2
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.table import Table
from tilecode_rl.model.terms import MIX, MODULAR
from tilecode_rl.tiling.kernel import CLIP, EXTEND, WRAP, Grid

_FARTHEST = 2.0**52
_BELOW_ONE = 1.0 - 2.0**-53


def table_sums(model: Model, points: Tensor) -> Tensor:
    """Map staged inputs (n, d) to sums (n, column)."""
    answer = None if model.fallback is None else points.like(model.fallback)
    for table in reversed(model.tables):
        sums, found = _read(table, points)
        answer = sums if answer is None else sums.unless(found < table.least_found, answer)
    assert answer is not None
    return answer


def _read(table: Table, points: Tensor) -> tuple[Tensor, Tensor]:
    """The sums, and how many rows were found, (n, 1)."""
    graph, n_tilings = points.graph, table.n_active
    cells, fractions = _locate(table.grid, points)
    addresses, strengths = _tiles(table, cells, fractions)
    if table.kernel == "linear":
        strengths = strengths.unless(strengths.sum(1, keep=True) < 1e-12, 1)
    if table.averaged:
        strengths = strengths / strengths.sum(1, keep=True)
    rows, found, kept = addresses, points.like(n_tilings), table.weights
    if table.addresses is not None:
        order = np.argsort(table.addresses)
        listed, count, kept = graph.constant(table.addresses[order]), len(order), kept[order]
        rows = addresses * 0
        while count > 1:
            later = rows + count // 2
            rows, count = rows.unless(listed.take(later) <= addresses, later), count - count // 2
        present = listed.take(rows).equals(addresses).to(np.float64)
        strengths, found = strengths * present, present.sum(1, keep=True)
    weights = graph.constant(kept).take(rows).to(np.float64)
    sums = (weights * strengths.reshape(n_tilings, 1)).sum(1)
    return sums * table.scale + table.baseline, found


def _locate(grid: Grid, points: Tensor) -> tuple[Tensor, Tensor]:
    """Cells and fractions (n, axis), as `tiling.kernel.locate` gives them."""
    axes, x = grid.axes, points.take(grid.axes["source"], 1)
    low, high, beyond = axes["low"], axes["high"], axes["beyond"]
    if (angles := axes["sine"] >= 0).any():
        x = x.unless(x.graph.constant(angles), atan2(points.take(axes["sine"].clip(0), 1), x))
    if (beyond == WRAP).any():
        x = x.wrap(low, high, beyond == WRAP)
    x = x.clip(np.where(beyond == CLIP, low, -np.inf), np.where(beyond == CLIP, high, np.inf))
    span, tiles = (np.where(axes["discrete"], 1.0, axes[name]) for name in ("span", "tiles"))
    position = (x - low) / span * tiles
    if (uneven := axes["first_edge"] >= 0).any():
        position = position.unless(x.graph.constant(uneven), _between_edges(grid, x))
    top = x.like(axes["top"]).unless((x > high) & (beyond == EXTEND), _FARTHEST)
    position = position.clip(-_FARTHEST, top)
    cells = position.floor()
    return cells, (position - cells.to(np.float64)).clip(0, _BELOW_ONE)


def _between_edges(grid: Grid, x: Tensor) -> Tensor:
    edges, starts = x.like(grid.edges), grid.axes["first_edge"].clip(0)
    counts = np.where(grid.axes["first_edge"] >= 0, grid.axes["tiles"], 1).astype(np.int64)
    first = x.graph.constant(starts)
    while counts.max() > 1:
        later = first + counts // 2
        first, counts = first.unless(edges.take(later) <= x, later), counts - counts // 2
    lower, upper = edges.take(first), edges.take(first + 1)
    return (first - starts).to(np.float64) + (x - lower) / (upper - lower)


def _tiles(table: Table, cells: Tensor, fractions: Tensor) -> tuple[Tensor, Tensor]:
    """Addresses and strengths, (n, tiling)."""
    (tilings, every_term), axes = table.records, table.grid.axes
    periods, strengths = axes["period"], fractions.like(np.ones((1, len(tilings))))
    counts = np.diff(tilings["stop"], prepend=0)
    addresses, distances = cells.like(tilings["origin"]), fractions.like(0.0)
    for k in range(counts.max()):  # The kth term of every tiling, or one that adds nothing.
        terms = every_term[tilings["stop"] - counts + np.minimum(k, counts - 1)]
        gaps = fractions.take(terms["axis"], 1) - terms["threshold"]
        coordinates = cells.take(terms["axis"], 1) + (gaps >= 0).to(np.int64)
        if (periods > 0).any():
            coordinates = coordinates.unless(coordinates.equals(periods[terms["axis"]].clip(0)), 0)
        addresses = addresses + coordinates * (terms["stride"] * (k < counts))
        if table.kernel == "linear":
            off = gaps.apply("Abs") - 0.5
            distances = distances + off * (terms["reach"] * (k < counts)) * off
        elif table.kernel == "hat":
            own = axes[terms["axis"]]
            strengths = _hats(own, cells.take(terms["axis"], 1), gaps, terms["threshold"])
    if table.kernel == "linear":
        strengths = (strengths - distances.apply("Sqrt")).clip(0, 1)
    sizes = tilings["size"].clip(1)
    if (mixed := tilings["hashing"] == MIX).any():
        slots = (_scramble(addresses) >> 32) * sizes >> 32
        addresses = addresses.unless(cells.graph.constant(mixed), slots + tilings["start"])
    if (modular := tilings["hashing"] == MODULAR).any():
        slots = addresses.apply("Mod", sizes)
        addresses = addresses.unless(cells.graph.constant(modular), slots + tilings["start"])
    return addresses, strengths


def _hats(axes: Array, cells: Tensor, gaps: Tensor, thresholds: Array) -> Tensor:
    """Each tiling's strength."""
    position = cells.to(np.float64) + (gaps + thresholds)
    left = position * -1 + axes["top"]
    fades = (position.unless(left < position, left) * 2).clip(0, 1)
    return ((gaps.apply("Abs") - 0.5).apply("Abs") * -2 + 1) * fades


def _scramble(bits: Tensor) -> Tensor:
    """SplitMix64's finaliser. Signed products wrap round to the same bits as unsigned ones."""
    bits = bits.apply("BitwiseXor", bits >> 30) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = bits.apply("BitwiseXor", bits >> 27) * (0x94D049BB133111EB - 2**64)
    return bits.apply("BitwiseXor", bits >> 31)
