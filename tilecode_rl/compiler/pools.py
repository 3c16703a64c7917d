"""Objects that are changed while a varying list, or a second name, holds them.

State is normally kept by copying, and a change to one copy would miss the other. If that is ever
tried, the translation starts again, and what that expression makes lives in a pool from birth. A
Handle to it is a serial number. The pool is a ring, so that nothing is ever freed: reading an
object whose place a newer one has taken is an error.
"""

from dataclasses import dataclass
from typing import Any

from tilecode_rl.compiler.emitting import REAL, WHOLE, Operand
from tilecode_rl.compiler.flow import fail_if
from tilecode_rl.compiler.memory import add, address
from tilecode_rl.compiler.registers import real, test, whole
from tilecode_rl.compiler.sequences import CAPACITY, Items, item_at, set_item_at
from tilecode_rl.compiler.trace import Limit, Trace
from tilecode_rl.compiler.values import IN_MEMORY, Box, Handle, Rows, Unknown, Value


@dataclass(eq=False, repr=False)
class Pool(Rows):
    """Its memory holds the next serial number, then the objects."""

    number: int = 0  # An object may refer only to those of earlier pools, so there are no cycles.

    def read(self, t: Trace, handle: Handle) -> Value:
        copy = item_at(t, self, self._place(t, handle))
        return copy if isinstance(copy, Unknown) else t.read(copy)

    def write(self, t: Trace, handle: Handle, contents: Value) -> None:
        copy = Box(handle.cls, contents, t.code.block, site=handle.site, extra=handle.extra)
        t.being_copied.add(self)
        try:
            set_item_at(t, self, self._place(t, handle), copy)
        finally:
            t.being_copied.remove(self)

    def next_serial(self, t: Trace) -> Operand:
        return whole(t, t.code.load(REAL, address(t, self)))

    def _place(self, t: Trace, handle: Handle) -> Operand:
        age = add(t, self.next_serial(t), handle.serial, -1)
        lost = Limit(f"an object has outlived {self.capacity:,} newer ones of its kind")
        if not t.doubts:
            fail_if(t, test(t, "ugt", age, self.capacity), lost)
        return t.code.compute(WHOLE, "urem i64 {}, {}", handle.serial, self.capacity)


def made_by(t: Trace, node: Any, box: Box) -> Box:
    """Note which expression made a box, and move the box to a pool if it needs one."""
    if type(box) is not Box or box.maker or box.frozen:
        return box
    box.maker = "pooled", node
    if box.maker not in t.findings.hints:
        return box
    pool = _pool(t, box)
    serial = pool.next_serial(t)
    handle = Handle(box.cls, IN_MEMORY, t.code.block, site=box.site, pool=pool, serial=serial)
    handle.extra = box.extra
    t.write(handle, t.read(box))
    t.code.store(REAL, real(t, add(t, serial, 1)), address(t, pool))
    t.write(
        box, t.unknown("an object that stores itself as it is made is not modelled", shared=True)
    )
    box.frozen = True
    return handle


def _pool(t: Trace, box: Box) -> Pool:
    findings, site = t.findings, (box.maker, box.cls, box.extra)
    if site not in findings.pools:
        items = findings.items[site] = Items(capacity=CAPACITY)
        pool = Pool(list, IN_MEMORY, site=site, size=items.size, capacity=CAPACITY)
        pool.number, findings.pools[site] = len(findings.pools), pool
        findings.homes[pool], findings.changed = (), True
    return findings.pools[site]
