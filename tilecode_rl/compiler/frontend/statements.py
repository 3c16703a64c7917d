"""Execute statements: one method for each kind of node."""

import ast
import importlib.util
import operator
import sys
from collections.abc import Callable
from typing import Any

from tilecode_rl.compiler.errors import LimitError
from tilecode_rl.compiler.frontend import scopes, set_order
from tilecode_rl.compiler.frontend.expressions import OPERATORS, Expressions
from tilecode_rl.compiler.library import load_library
from tilecode_rl.compiler.operations import operators, registry
from tilecode_rl.compiler.operations.attributes import get_attribute, set_attribute
from tilecode_rl.compiler.operations.indexing import get_item, set_item
from tilecode_rl.compiler.operations.iteration import (
    SET_ORDER,
    entries,
    is_varying_set,
    iterate,
    iterate_set,
)
from tilecode_rl.compiler.operations.lifting import known
from tilecode_rl.compiler.values.control_flow import branch, follow, join, leave, split, throw
from tilecode_rl.compiler.values.loops import repeat
from tilecode_rl.compiler.values.symbolic import MISSING, Unknown, Value
from tilecode_rl.compiler.values.tracer import FlowPath, Unreachable


class Statements(Expressions):
    def run(self, body: list[Any]) -> None:
        for statement in body:
            self.t.check_size()
            self.visit(statement)

    def Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def Pass(self, node: Any) -> None:
        """Declarations too do nothing: `scopes.store` refuses to change what lies outside."""

    Global = Nonlocal = Pass

    def Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.bind(target, value)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.visit(node.value))

    def AugAssign(self, node: ast.AugAssign) -> None:
        t, target = self.t, node.target

        def updated(old: Value) -> Value:
            return operators.in_place(t, OPERATORS[type(node.op)], old, self.visit(node.value))

        if isinstance(target, ast.Name):
            self.bind(target, updated(scopes.load(t, self.scope, target.id)))
        elif isinstance(target, ast.Attribute):
            owner, name = self.visit(target.value), self.scope.mangled(target.attr)
            set_attribute(t, owner, name, updated(get_attribute(t, owner, name)))
        else:
            owner, key = self.visit(target.value), self.visit(target.slice)
            set_item(t, owner, key, updated(get_item(t, owner, key)))

    def Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.bind(target, MISSING)

    def Return(self, node: ast.Return) -> None:
        raise self._jump(self.scope.returns, self.visit(node.value) if node.value else None)

    def Break(self, node: ast.Break) -> None:
        raise self._jump(self.scope.loops[-1][0], None)

    def Continue(self, node: ast.Continue) -> None:
        raise leave(self.t, self.scope.loops[-1][1])

    def _jump(self, exits: list[FlowPath], value: Value) -> Unreachable:
        self.scope.jumps += 1
        return leave(self.t, exits, value)

    def If(self, node: ast.If) -> None:
        arms = (lambda: self.run(node.body)), (lambda: self.run(node.orelse))
        self.decide(node, self.condition(node.test), *arms)

    def While(self, node: ast.While) -> None:
        def loop(body: Callable[[], None], jumps: Callable[[], int]) -> None:
            repeat(self.t, lambda: self.condition(node.test), body, jumps=jumps)

        self._loop(node, loop)

    def For(self, node: ast.For) -> None:
        t, iterable = self.t, self._iterable(node.iter)
        last_set = set_order.temporaries(node) if is_varying_set(t, iterable) else None

        def forget() -> None:
            for name in sorted(last_set or ()):
                scopes.store(t, self.scope, name, t.unknown(SET_ORDER, shared=True))

        def loop(body: Callable[[], None], jumps: Callable[[], int]) -> None:
            def turn(item: Value) -> None:
                forget()
                self.bind(node.target, item)
                body()

            (iterate if last_set is None else iterate_set)(t, iterable, turn, jumps)
            forget()

        self._loop(node, loop)
        forget()

    def _iterable(self, node: ast.expr) -> Value:
        match node:
            case ast.Call(ast.Attribute(owner, "items" | "values" as name), [], []):
                return entries(self.t, self.visit(owner), name)
        return self.visit(node)

    def _loop(self, node: Any, loop: Callable[..., None]) -> None:
        t, loops = self.t, self.scope.loops
        breaks: list[FlowPath] = []

        def body() -> None:
            continues: list[FlowPath] = []
            loops.append((breaks, continues))
            follow(t, lambda: self.run(node.body), continues)
            loops.pop()
            join(t, continues)

        def whole() -> None:
            loop(body, lambda: self.scope.jumps)
            self.run(node.orelse)

        follow(t, whole, breaks)
        join(t, breaks)

    def Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            raise throw(self.t, AssertionError())

        branch(self.t, self.condition(node.test), lambda: None, fail)

    def Raise(self, node: ast.Raise) -> None:
        def raise_(error: Value) -> None:
            if isinstance(error, Unknown):
                raise self.t.refusal(error)
            if self.scope.is_ours and isinstance(error, NotImplementedError):
                error = LimitError(str(error))
            raise throw(self.t, self.t.call(error) if isinstance(error, type) else error)

        split(self.t, self.visit(node.exc) if node.exc else self.scope.handling[-1], raise_)

    def Try(self, node: ast.Try) -> None:
        t, exits = self.t, list[FlowPath]()
        jumps = (isinstance(x, ast.Return | ast.Break | ast.Continue) for x in ast.walk(node))
        if node.finalbody and (t.handlers or any(jumps)):
            raise t.refusal("`finally` after a jump or within another `try` is not modelled")
        handlers = [(self._caught(handler), list[FlowPath]()) for handler in node.handlers]

        def attempt() -> None:
            outer, t.handlers = t.handlers, [*t.handlers, *handlers[::-1]]
            try:
                self.run(node.body)
            finally:
                t.handlers = outer
            self.run(node.orelse)

        def handle(handler: ast.ExceptHandler, raised: list[FlowPath]) -> None:
            self.scope.handling.append(error := join(t, raised))
            if handler.name:
                scopes.store(t, self.scope, handler.name, error)
            try:
                self.run(handler.body)
            finally:
                self.scope.handling.pop()

        follow(t, attempt, exits)
        for handler, (_, raised) in zip(node.handlers, handlers, strict=True):
            follow(t, lambda h=handler, r=raised: handle(h, r), exits)  # type: ignore[misc]
        join(t, exits)
        self.run(node.finalbody)

    def _caught(self, handler: ast.ExceptHandler) -> Any:
        return known(self.t, self.visit(handler.type), "this") if handler.type else BaseException

    def With(self, node: ast.With) -> None:
        for item in node.items:
            if self.visit(item.context_expr) is not registry.IDLE_CONTEXT or item.optional_vars:
                raise self.t.refusal("this context manager is not modelled")
        self.run(node.body)

    def Match(self, node: ast.Match) -> None:
        subject = self.visit(node.subject)

        def case(k: int) -> None:
            if k < len(node.cases):
                this = node.cases[k]
                fits = self._matches(this.pattern, subject)
                if guard := this.guard:
                    fits = branch(self.t, fits, lambda: self.condition(guard), lambda: False)
                self.decide(this, fits, lambda: self.run(this.body), lambda: case(k + 1))

        case(0)

    def _matches(self, pattern: Any, subject: Value) -> Value:
        t = self.t
        if isinstance(pattern, ast.MatchValue):
            return operators.truth(
                t, operators.binary(t, operator.eq, subject, self.visit(pattern.value))
            )
        if isinstance(pattern, ast.MatchSingleton):
            return operators.identical(t, subject, pattern.value)
        if isinstance(pattern, ast.MatchOr):
            return self._chain(False, pattern.patterns, lambda each: self._matches(each, subject))
        if not isinstance(pattern, ast.MatchAs) or pattern.pattern:
            raise t.refusal("this pattern is not modelled")
        if pattern.name:
            scopes.store(t, self.scope, pattern.name, subject)
        return True

    def FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.t.call(self.visit(decorator), function)
        scopes.store(self.t, self.scope, node.name, function)

    def Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self._module(alias.name), alias.name.partition(".")[0]
            bound = module if alias.asname else sys.modules[top]
            scopes.store(self.t, self.scope, alias.asname or top, bound)

    def ImportFrom(self, node: ast.ImportFrom) -> None:
        package = self.scope.function.__globals__.get("__package__")
        module = self._module(
            importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        )
        for alias in node.names:
            member = get_attribute(self.t, module, alias.name)
            scopes.store(self.t, self.scope, alias.asname or alias.name, member)

    def _module(self, name: str) -> Any:
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise throw(self.t, error) from None
        load_library()
        return module
