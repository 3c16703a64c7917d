"""Evaluate expressions: one method for each kind of node."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from tilecode_rl.compiler.errors import Location
from tilecode_rl.compiler.frontend import scopes, set_order
from tilecode_rl.compiler.frontend.scopes import Scope
from tilecode_rl.compiler.operations import operators, sequences
from tilecode_rl.compiler.operations.attributes import Super, get_attribute, set_attribute
from tilecode_rl.compiler.operations.indexing import get_item, set_item
from tilecode_rl.compiler.operations.iteration import (
    SET_ORDER,
    each_option,
    indexed,
    is_varying_set,
    iterate,
    iterate_set,
    unpack,
)
from tilecode_rl.compiler.operations.mappings import new_mapping
from tilecode_rl.compiler.operations.operators import truth
from tilecode_rl.compiler.operations.pools import made_by
from tilecode_rl.compiler.values.control_flow import branch, cover, fail_if, may_raise, split, throw
from tilecode_rl.compiler.values.operands import test, to_i64
from tilecode_rl.compiler.values.symbolic import (
    Box,
    Closure,
    LazyIterator,
    Number,
    Rows,
    Unknown,
    Value,
    Variables,
    Variant,
)
from tilecode_rl.compiler.values.tracer import Tracer

_MOST_TEXTS = 64  # An f-string is modelled if it has no more possible results.
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_MAKERS = (ast.Call, ast.BinOp, ast.List, ast.Dict, ast.ListComp, ast.DictComp)


class Expressions:
    """Evaluates the nodes of one scope."""

    def __init__(self, t: Tracer, scope: Scope) -> None:
        self.t, self.scope = t, scope

    def visit(self, node: Any) -> Value:
        t = self.t
        outer = t.node, t.place
        t.node = node
        t.analysis.work += 1
        if not self.scope.is_ours:
            t.place = Location(self.scope.function.__code__.co_filename, node.lineno, node)
        method = getattr(self, type(node).__name__, None)
        if method is None:
            raise t.refusal(f"{type(node).__name__} is not modelled")
        result = method(node)
        if isinstance(result, Unknown) and isinstance(node, ast.Call | ast.Subscript | ast.BinOp):
            may_raise(t, result)
        if isinstance(result, Box) and isinstance(node, _MAKERS) and not self.scope.is_ours:
            result = made_by(t, node, result)
        t.node, t.place = outer
        return result

    def decide(
        self, node: Any, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]
    ) -> Value:
        """A branch of the user's. Training notes each arm that it takes, to have it checked."""
        if not isinstance(condition, Number) or self.scope.is_ours:
            return branch(self.t, condition, yes, no)

        def arm(function: Callable[[], Value], side: bool) -> Value:
            cover(self.t, (node, side))
            return function()

        return branch(self.t, condition, lambda: arm(yes, True), lambda: arm(no, False))

    def condition(self, node: Any) -> Value:
        """The truth of an expression, whose own value is not needed."""
        if isinstance(node, ast.BoolOp):
            return self._chain(isinstance(node.op, ast.And), node.values, self.condition, True)
        return truth(self.t, self.visit(node))

    def bind(self, target: Any, value: Value) -> None:
        t = self.t
        if isinstance(target, ast.Name):
            scopes.store(t, self.scope, target.id, value)
        elif isinstance(target, ast.Attribute):
            set_attribute(t, self.visit(target.value), self.scope.mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            set_item(t, self.visit(target.value), self.visit(target.slice), value)
        elif isinstance(value, Variant) and sequences.contents_of(t, value) is None:
            split(t, value, lambda option: self.bind(target, option))
        else:
            for part, item in zip(target.elts, self._unpacked(target.elts, value), strict=True):
                self.bind(part.value if isinstance(part, ast.Starred) else part, item)

    def _unpacked(self, targets: list[Any], value: Value) -> list[Value]:
        t, wrong = self.t, ValueError("wrong number of values to unpack")
        stars = [k for k, part in enumerate(targets) if isinstance(part, ast.Starred)]
        if isinstance(value, Rows) and not stars:
            rows = indexed(t, value)
            if not isinstance(length := rows.length(), Unknown):
                fail_if(t, test(t, "ne", to_i64(t, length), len(targets)), wrong)
                return [rows.item(k) for k in range(len(targets))]
        if isinstance(items := unpack(t, value), Unknown):
            return [get_item(t, items, 0)] * len(targets)
        parts = list(items)
        if stars and len(parts) >= len(targets) - 1:
            rest = slice(stars[0], len(parts) - (len(targets) - 1 - stars[0]))
            parts[rest] = [sequences.new_sequence(t, list, parts[rest])]
        if len(parts) != len(targets):
            raise throw(t, wrong)
        return parts

    def Constant(self, node: ast.Constant) -> Value:
        return node.value

    def Name(self, node: ast.Name) -> Value:
        return scopes.load(self.t, self.scope, node.id)

    def Attribute(self, node: ast.Attribute) -> Value:
        return get_attribute(self.t, self.visit(node.value), self.scope.mangled(node.attr))

    def Subscript(self, node: ast.Subscript) -> Value:
        return get_item(self.t, self.visit(node.value), self.visit(node.slice))

    def Slice(self, node: ast.Slice) -> Value:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.bind(node.target, value := self.visit(node.value))
        return value

    def UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return operators.negate(self.t, self.condition(node.operand))
        return operators.unary(self.t, OPERATORS[type(node.op)], self.visit(node.operand))

    def BinOp(self, node: ast.BinOp) -> Value:
        left, right = self.visit(node.left), self.visit(node.right)
        return operators.binary(self.t, OPERATORS[type(node.op)], left, right)

    def BoolOp(self, node: ast.BoolOp) -> Value:
        return self._chain(isinstance(node.op, ast.And), node.values, self.visit)

    def _chain(
        self,
        is_and: bool,
        parts: list[Any],
        evaluate: Callable[[Any], Value],
        as_truth: bool = False,
    ) -> Value:
        first = evaluate(parts[0])
        if len(parts) == 1:
            return first
        arms = (
            (lambda: self._chain(is_and, parts[1:], evaluate, as_truth)),
            (lambda: not is_and if as_truth else first),
        )
        return branch(self.t, truth(self.t, first), *(arms if is_and else arms[::-1]))

    def Compare(self, node: ast.Compare) -> Value:
        t, operands = self.t, [self.visit(node.left)]

        def link(k: int) -> Value:
            operands.append(self.visit(node.comparators[k]))
            op, left, right = node.ops[k], *operands[-2:]
            if isinstance(op, ast.Is | ast.IsNot):
                result = operators.identical(t, left, right)
            elif isinstance(op, ast.In | ast.NotIn):
                result = operators.contains(t, right, left)
            else:
                return operators.binary(t, OPERATORS[type(op)], left, right)
            return operators.negate(t, result) if isinstance(op, ast.IsNot | ast.NotIn) else result

        return self._chain(True, list(range(len(node.ops))), link)

    def IfExp(self, node: ast.IfExp) -> Value:
        arms = (lambda: self.visit(node.body)), (lambda: self.visit(node.orelse))
        return self.decide(node, self.condition(node.test), *arms)

    def JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts, text = [self.visit(part) for part in node.values], ""
        if math.prod(len(getattr(part, "options", "1")) for part in parts) > _MOST_TEXTS:
            return self.t.unknown("this text is not modelled")
        for part in parts:
            text = operators.binary(self.t, operator.add, text, part)
        return text

    def FormattedValue(self, node: ast.FormattedValue) -> Value:
        t, value = self.t, self.visit(node.value)
        if isinstance(value, Variant) and len(value.options) > _MOST_TEXTS:
            return t.unknown("this text is not modelled")
        if convert := {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion):
            value = t.call(convert, value)
        return t.call(format, value, self.visit(node.format_spec) if node.format_spec else "")

    def Tuple(self, node: Any) -> Value:
        return self._items(node.elts)

    def List(self, node: ast.List) -> Value:
        items = self._items(node.elts)
        return sequences.new_sequence(self.t, list, items) if isinstance(items, tuple) else items

    def Set(self, node: ast.Set) -> Value:
        return self.t.call(set, self._items(node.elts))

    def _items(self, nodes: list[Any]) -> tuple[Value, ...] | Unknown:
        starred = [isinstance(node, ast.Starred) for node in nodes]
        groups = [
            unpack(self.t, self.visit(node.value)) if star else (self.visit(node),)
            for node, star in zip(nodes, starred, strict=True)
        ]
        unknown = next((group for group in groups if isinstance(group, Unknown)), None)
        return unknown or tuple(item for group in groups for item in group)  # type: ignore[union-attr]

    def Dict(self, node: ast.Dict) -> Value:
        result = new_mapping(self.t, dict)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self.t.call(dict.update, result, self.visit(value))
            else:
                set_item(self.t, result, self.visit(key), self.visit(value))
        return result

    def ListComp(self, node: ast.ListComp) -> Value:
        def build(outermost: Value) -> Value:
            self.t.node = node
            result = sequences.new_sequence(self.t, list, ())
            run = self._comprehension(node, node.elt, outermost)
            run(lambda item: sequences.append(self.t, result, item))
            return result

        return each_option(self.t, self.visit(node.generators[0].iter), build)

    def SetComp(self, node: ast.SetComp) -> Value:
        self.t.any_order.add(node)
        return self.t.call(set, self.GeneratorExp(node))

    def DictComp(self, node: ast.DictComp) -> Value:
        result = new_mapping(self.t, dict)
        pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node.key)
        self._comprehension(node, pair, self.visit(node.generators[0].iter))(
            lambda item: set_item(self.t, result, *item)
        )
        return result

    def GeneratorExp(self, node: Any) -> Value:
        self.scope.captured = True
        run = self._comprehension(node, node.elt, self.visit(node.generators[0].iter))
        return LazyIterator(run, self.t.new(dict, {"used": False}))

    def _comprehension(self, node: Any, element: Any, outermost: Value) -> Callable[..., None]:
        t = self.t
        targets = (part for clause in node.generators for part in ast.walk(clause.target))
        names = frozenset(part.id for part in targets if isinstance(part, ast.Name))

        def run(consume: Callable[[Value], None]) -> None:
            outer = self.scope
            scope = Scope(outer.function, names, t.new(Variables, {}), outer, outer.is_ours)
            scope.first_argument, inner = outer.first_argument, Expressions(t, scope)

            def clause(k: int) -> None:
                if k == len(node.generators):
                    return consume(inner.visit(element))
                this = node.generators[k]

                def body(item: Value) -> None:
                    inner.bind(this.target, item)
                    wanted = inner._chain(True, this.ifs, inner.condition) if this.ifs else True
                    branch(t, wanted, lambda: clause(k + 1))

                t.node = this
                items = inner.visit(this.iter) if k else outermost
                if node in t.any_order and is_varying_set(t, items):
                    return iterate_set(t, items, body)
                return iterate(t, items, body)

            clause(0)
            t.node = node
            if not scope.captured:
                t.store.pop(scope.variables, None)

        return run

    def Lambda(self, node: Any) -> Value:
        scope: Scope | None = self.scope
        while scope:
            scope.captured, scope = True, scope.parent
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults = tuple(self.visit(default) for default in node.args.defaults)
        return Closure(node, self.scope, defaults, {k.arg: self.visit(v) for k, v in named if v})

    def Yield(self, node: ast.Yield) -> None:
        self.scope.consume(self.visit(node.value) if node.value else None)

    def YieldFrom(self, node: ast.YieldFrom) -> None:
        iterate(self.t, self.visit(node.value), self.scope.consume)

    def Call(self, node: ast.Call) -> Value:
        t, function = self.t, self.visit(node.func)
        if set_order.reduces(function, node):
            t.any_order.add(node.args[0])
        arguments, keywords = self._items(node.args), {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(keys := unpack(t, value), Unknown):
                raise t.refusal(keys)
            else:
                keywords |= {key: get_item(t, value, key) for key in keys}
        if isinstance(arguments, Unknown):
            raise t.refusal(arguments)
        if function is super:
            own = arguments or (scopes.load(t, self.scope, "__class__"), self.scope.first_argument)
            return Super(*own)
        if t.set_loops and not self.scope.is_ours:
            with t.without_effects(SET_ORDER):
                return t.call(function, *arguments, **keywords)
        return t.call(function, *arguments, **keywords)
