"""The nodes that find a model's tiles and add up their rows, in doubles and 64-bit integers."""

import numpy as np

from tilecode_rl.exporting.lookup import MIX, MODULAR, Lookup, Table
from tilecode_rl.exporting.onnx.graph import Tensor, atan2
from tilecode_rl.tiling.kernel import CLIP, EXTEND, WRAP, Grid

_FARTHEST = 2.0**52
_BELOW_ONE = 1.0 - 2.0**-53


def lookup_sums(model: Lookup, points: Tensor) -> Tensor:
    """Map points (n, d) to sums (n, column)."""
    if model.matrix is not None:
        points = (points - model.centre).apply("MatMul", model.matrix)
    answer = None if model.fallback is None else points.like(model.fallback)
    for table in reversed(model.tables):
        sums, found = _read(table, points)
        answer = sums if answer is None else sums.unless(found < table.least_found, answer)
    assert answer is not None
    return answer


def _read(table: Table, points: Tensor) -> tuple[Tensor, Tensor]:
    """The sums, and how many rows were found, (n, 1)."""
    graph, n_tilings = points.graph, len(table.tilings)
    addresses, distances = _tiles(table, *_locate(table.coder.grid, points))
    strengths = points.like(np.ones((1, n_tilings)))
    if table.linear:
        falling = (strengths - distances.apply("Sqrt")).clip(0, 1)
        strengths = falling.unless(falling.sum(1, keep=True) < 1e-12, 1)
    if table.averaged:
        strengths = strengths / strengths.sum(1, keep=True)
    rows, found = addresses, points.like(n_tilings)
    if table.addresses is not None:
        listed, count = graph.constant(table.addresses), len(table.addresses)
        rows = addresses * 0
        while count > 1:
            later = rows + count // 2
            rows, count = rows.unless(listed.take(later) <= addresses, later), count - count // 2
        present = listed.take(rows).equals(addresses).to(np.float64)
        strengths, found = strengths * present, present.sum(1, keep=True)
    weights = graph.constant(table.weights).take(rows).to(np.float64)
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
    """Addresses, and squared distances from the tiles' centres, (n, tiling)."""
    tilings, periods = table.tilings, table.coder.grid.axes["period"]
    counts = np.diff(tilings["stop"], prepend=0)
    addresses, distances = cells.like(tilings["origin"]), fractions.like(0.0)
    for k in range(counts.max()):  # The kth term of every tiling, or one that adds nothing.
        terms = table.terms[tilings["stop"] - counts + np.minimum(k, counts - 1)]
        gaps = fractions.take(terms["axis"], 1) - terms["threshold"]
        coordinates = cells.take(terms["axis"], 1) + (gaps >= 0).to(np.int64)
        if (periods > 0).any():
            coordinates = coordinates.unless(coordinates.equals(periods[terms["axis"]].clip(0)), 0)
        addresses = addresses + coordinates * (terms["stride"] * (k < counts))
        if table.linear:
            off = gaps.apply("Abs") - 0.5
            distances = distances + off * (terms["reach"] * (k < counts)) * off
    sizes = tilings["size"].clip(1)
    if (mixed := tilings["hashing"] == MIX).any():
        slots = (_scramble(addresses) >> 32) * sizes >> 32
        addresses = addresses.unless(cells.graph.constant(mixed), slots + tilings["start"])
    if (modular := tilings["hashing"] == MODULAR).any():
        slots = addresses.apply("Mod", sizes)
        addresses = addresses.unless(cells.graph.constant(modular), slots + tilings["start"])
    return addresses, distances


def _scramble(bits: Tensor) -> Tensor:
    """SplitMix64's finaliser. Signed products wrap round to the same bits as unsigned ones."""
    bits = bits.apply("BitwiseXor", bits >> 30) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = bits.apply("BitwiseXor", bits >> 27) * (0x94D049BB133111EB - 2**64)
    return bits.apply("BitwiseXor", bits >> 31)
