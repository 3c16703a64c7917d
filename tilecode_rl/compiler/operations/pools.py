"""Objects that are changed while a varying list, or a second name, holds them.

State is normally kept by copying, and a change to one copy would miss the other. If that is ever
tried, the translation starts again, and what that expression makes lives in a pool from birth. A
Handle to it is a serial number. The pool is a ring, so that nothing is ever freed: reading an
object whose place a newer one has taken is an error.
"""

from dataclasses import dataclass
from typing import Any

from tilecode_rl.compiler.backend.ir import F64, Operand
from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.operations.sequences import CAPACITY, Items, item_at, set_item_at
from tilecode_rl.compiler.values.control_flow import fail_if
from tilecode_rl.compiler.values.memory import add, address
from tilecode_rl.compiler.values.operands import test, to_f64, to_i64
from tilecode_rl.compiler.values.symbolic import IN_MEMORY, Box, Handle, Rows, Unknown, Value
from tilecode_rl.compiler.values.tracer import Tracer


@dataclass(eq=False, repr=False)
class Pool(Rows):
    """Its memory holds the next serial number, then the objects."""

    number: int = 0  # An object may refer only to those of earlier pools, so there are no cycles.

    def read(self, t: Tracer, handle: Handle) -> Value:
        copy = item_at(t, self, self._place(t, handle))
        return copy if isinstance(copy, Unknown) else t.read(copy)

    def write(self, t: Tracer, handle: Handle, contents: Value) -> None:
        copy = Box(handle.cls, contents, t.code.block, site=handle.site, extra=handle.extra)
        t.being_copied.add(self)
        try:
            set_item_at(t, self, self._place(t, handle), copy)
        finally:
            t.being_copied.remove(self)

    def next_serial(self, t: Tracer) -> Operand:
        return to_i64(t, t.code.load(F64, address(t, self)))

    def _place(self, t: Tracer, handle: Handle) -> Operand:
        age = add(t, self.next_serial(t), handle.serial, -1)
        lost = LimitError(f"an object has outlived {self.capacity:,} newer ones of its kind")
        if not t.taints:
            fail_if(t, test(t, "ugt", age, self.capacity), lost)
        return t.code.integer("urem", handle.serial, self.capacity)


def made_by(t: Tracer, node: Any, box: Box) -> Box:
    """Note which expression made a box, and move the box to a pool if it needs one."""
    if type(box) is not Box or box.pool_hint or box.frozen:
        return box
    box.pool_hint = "pooled", node
    if box.pool_hint not in t.analysis.hints:
        return box
    pool = _pool(t, box)
    serial = pool.next_serial(t)
    handle = Handle(box.cls, IN_MEMORY, t.code.block, site=box.site, pool=pool, serial=serial)
    handle.extra = box.extra
    t.write(handle, t.read(box))
    t.code.store(F64, to_f64(t, add(t, serial, 1)), address(t, pool))
    t.write(
        box, t.unknown("an object that stores itself as it is made is not modelled", shared=True)
    )
    box.frozen = True
    return handle


def _pool(t: Tracer, box: Box) -> Pool:
    analysis, site = t.analysis, (box.pool_hint, box.cls, box.extra)
    if site not in analysis.pools:
        items = analysis.items[site] = Items(capacity=CAPACITY)
        pool = Pool(list, IN_MEMORY, site=site, size=items.size, capacity=CAPACITY)
        pool.number, analysis.pools[site] = len(analysis.pools), pool
        analysis.resident[pool], analysis.changed = (), True
    return analysis.pools[site]
