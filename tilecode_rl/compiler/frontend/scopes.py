"""A running function's variables, and how a name is looked up."""

import builtins
from dataclasses import dataclass, field
from typing import Any

from tilecode_rl.compiler.operations.attributes import global_value
from tilecode_rl.compiler.operations.lifting import lift
from tilecode_rl.compiler.values.control_flow import present, throw
from tilecode_rl.compiler.values.symbolic import MISSING, Box, Value
from tilecode_rl.compiler.values.tracer import FlowPath, Tracer


@dataclass(eq=False)
class Scope:
    """One call of a function, or one run of a comprehension."""

    function: Any  # The real function that this is, or lies in. It has the globals and the file.
    names: frozenset[str]
    variables: Box
    parent: "Scope | None" = None
    is_ours: bool = False  # Our library's or Gymnasium's spaces': errors name the caller instead.
    first_argument: Value = None
    captured: bool = False  # An inner function may outlive the call.
    returns: list[FlowPath] = field(default_factory=list)
    # Each running loop's breaks and continues.
    loops: list[tuple[list[FlowPath], list[FlowPath]]] = field(default_factory=list)
    consume: Any = None  # What a generator yields to.
    handling: list[Value] = field(default_factory=list)  # Exceptions, for a bare `raise`.
    jumps: int = 0

    def holder(self, name: str) -> "Scope | None":
        return self if name in self.names else self.parent.holder(name) if self.parent else None

    def mangled(self, name: str) -> str:
        """Python renames `__x` inside a class."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        names = self.function.__code__.co_names
        return next((n for n in names if n.endswith(name) and n[0] == "_" and n != name), name)


def load(t: Tracer, scope: Scope, name: str) -> Value:
    def unbound() -> Value:
        raise throw(t, UnboundLocalError(f"{name} has no value"))

    if holder := scope.holder(name):
        return present(t, t.read(holder.variables).get(name, MISSING), unbound)
    function = scope.function
    if name in function.__code__.co_freevars:
        return lift(
            t, function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
        )
    for namespace in (function.__globals__, vars(builtins)):
        if name in namespace:
            return global_value(t, namespace, name, namespace[name])
    raise throw(t, NameError(f"name {name!r} is not defined"))


def store(t: Tracer, scope: Scope, name: str, value: Value) -> None:
    if (holder := scope.holder(name)) is None:
        raise t.refusal(
            f"it changes {name}, which lies outside the environment; keep it in an attribute"
        )
    t.set_field(holder.variables, name, value)
