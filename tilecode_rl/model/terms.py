"""Tiles found one tiling at a time, for tables that are sparse or whose tiles taper.

A tile's address is `origin + Σ stride · coordinate`, modulo 2⁶⁴, which a hashed tiling then maps
into its slice. The exported C and ONNX find every table's tiles in this way.
"""

import math
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Floats, Ints, inline, kernel
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.coder import TileCoder
from tilecode_rl.tiling.kernel import REFUSED, Grid, locate, scramble

UNHASHED, MIX, MODULAR = range(3)

TERM = np.dtype(
    [
        ("axis", "u8"),
        ("threshold", "f8"),  # From this fraction of a cell on, the coordinate is the next cell.
        ("stride", "i8"),
        ("reach", "f8"),  # Makes the squared distance from a tile's centre to its corner 1.
    ]
)
TILING = np.dtype(
    [
        ("stop", "i8"),  # Its terms follow those of the tiling before, up to here.
        ("origin", "i8"),
        ("hashing", "i8"),
        ("start", "i8"),  # The slice of a hashed tiling.
        ("size", "i8"),
    ]
)


class Finder(NamedTuple):
    """A table's tilings as kernels read them, with room for one point's tiles."""

    grid: Grid
    tilings: Array  # TILING records
    terms: Array  # TERM records
    tapers: bool  # Whether its kernel is "linear".
    addresses: Ints  # Each row's. Empty if the table is dense.
    slots: Ints  # A hash table of the rows.
    cells: Ints
    fractions: Floats
    rows: Ints  # -1 for a tile that has none
    strengths: Floats


def terms_of(coder: TileCoder, strides: Ints | None) -> tuple[Array, Array]:
    """TILING and TERM records. With no `strides`, the addresses are the coder's indices."""
    grid, members = coder.grid, coder.layout.members
    sizes, numbers = [len(group) for group in members], np.arange(coder.n_active)
    tilings = np.zeros(coder.n_active, TILING)
    tilings["stop"] = np.cumsum(sizes)
    tilings["origin"] = grid.origins[: coder.n_active] if strides is None else numbers
    for slot in grid.hashed if strides is None else ():
        hashing = MIX if slot["mix"] else MODULAR
        tilings[["hashing", "start", "size"]][slot["tiling"]] = hashing, slot["start"], slot["size"]
    axis, owner = np.concatenate(members), np.repeat(numbers, sizes)
    terms, shifted = np.zeros(len(axis), TERM), ~grid.axes["discrete"][axis]
    terms["axis"], terms["threshold"] = axis, grid.thresholds[axis, owner]
    terms["stride"] = (grid.strides if strides is None else strides)[axis, owner]
    terms["reach"] = shifted * (4 / np.bincount(owner, shifted).clip(1))[owner]
    return tilings, terms


@inline
def find_rows(finder: Finder, inputs: Floats) -> float:
    """Write each tiling's row and strength. Return the strengths' sum, or -1 for a refusal."""
    for j in range(len(finder.cells)):
        status, finder.cells[j], _, finder.fractions[j] = locate(finder.grid, j, inputs)
        if status == REFUSED:
            return -1.0
    first, total = 0, 0.0
    for t in range(len(finder.tilings)):
        tiling = finder.tilings[t]
        address, distance, strength = tiling.origin, 0.0, 1.0
        for i in range(first, tiling.stop):
            term = finder.terms[np.uint64(i)]
            axis, cell = finder.grid.axes[term.axis], finder.cells[term.axis]
            fraction = finder.fractions[term.axis]
            off = abs(fraction - term.threshold) - 0.5  # from the tile's centre
            distance += term.reach * off * off
            cell += fraction >= term.threshold
            address += (0 if cell == axis.period else cell) * term.stride
        if tiling.hashing == MIX:
            top = scramble(np.uint64(address)) >> np.uint64(32)
            address = tiling.start + np.int64(top * np.uint64(tiling.size) >> np.uint64(32))
        elif tiling.hashing == MODULAR:
            address = tiling.start + address % tiling.size
        if len(finder.addresses):
            address = finder.slots[_slot(finder.slots, finder.addresses, address)]
        if finder.tapers:
            strength = max(1.0 - math.sqrt(distance), 0.0)
        finder.rows[t], finder.strengths[t] = address, strength
        first, total = tiling.stop, total + strength
    if finder.tapers and total < 1e-12:  # The point is on every tile's corner.
        for t in range(len(finder.strengths)):
            finder.strengths[t] = 1.0
        total = len(finder.strengths)
    return total


def index_rows(addresses: Ints) -> Ints:
    """The `slots` for these addresses."""
    slots = np.full(1 << (2 * len(addresses)).bit_length(), -1, np.int64)
    _fill_slots(slots, addresses)
    return slots


@inline
def _slot(slots: Ints, addresses: Ints, address: int) -> np.uint64:
    """The slot that holds this address's row, or the empty one where it belongs."""
    last = np.uint64(len(slots) - 1)
    slot = scramble(np.uint64(address)) & last
    while slots[slot] >= 0 and addresses[np.uint64(slots[slot])] != address:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _fill_slots(slots: Ints, addresses: Ints) -> None:
    for row in range(len(addresses)):
        slots[_slot(slots, addresses, addresses[row])] = row
