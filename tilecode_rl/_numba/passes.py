"""From a kernel's bytecode to LLVM code, with less work than numba's own passes do.

To count references, numba keeps every variable in memory, and copies an array's seven words at
each use. A kernel counts none, so here variables stay in SSA form, and indexing and `range` become
the few instructions that they are. All else is typed and lowered by numba's own code.
"""

import contextlib
import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils, ir, typed_passes, untyped_passes
from numba.core.analysis import compute_cfg_from_blocks, dead_branch_prune
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.rewrites import rewrite_registry
from numba.core.ssa import reconstruct_ssa
from numba.core.typeinfer import TypeInferer

_WORD = cgutils.intp_t
_DATA, _SHAPE = 4, 5  # Fields of an array.
_COMPARISONS: dict[Any, Any] = {min: operator.lt, max: operator.gt}


def run_passes(state: Any) -> Any:
    """Return numba's record of the compiled function."""
    untyped_passes.TranslateByteCode().run_pass(state)
    untyped_passes.FixupArgs().run_pass(state)
    dead_branch_prune(state.func_ir, state.args)
    _rewrite(state)
    reconstruct_ssa(state.func_ir)
    state.func_ir._definitions = build_definitions(state.func_ir.blocks)

    inferer = _Inferer(state.typingctx, state.func_ir, _Unwatched())
    for place, name in enumerate(state.func_ir.arg_names):
        inferer.seed_argument(name, place, state.args[place])
    if state.return_type:
        inferer.seed_return(state.return_type)
    inferer.build_constraint()
    inferer.propagate()
    state.typemap, state.return_type, state.calltypes = inferer.unify()
    _Lowering().run_pass(state)
    typed_passes.NoPythonBackend().run_pass(state)
    return state.cr


def _rewrite(state: Any) -> None:
    """Mark constant indices and exceptions. numba would go on to find each variable's lifetime."""
    function, blocks = state.func_ir, state.func_ir.blocks
    for rewrite in (kind(state) for kind in rewrite_registry.rewrites["before-inference"]):
        for label in blocks:
            while rewrite.match(function, blocks[label], None, None):
                blocks[label] = rewrite.apply()


def _is_builtin_on_numbers(function: Any, arguments: Any) -> bool:
    """`min`, `max` or `int`, of which numba would compile a function for every type of number."""
    are_numbers = all(isinstance(each, types.Number | types.Boolean) for each in arguments)
    return are_numbers and getattr(function, "typing_key", None) in (min, max, int)


@functools.cache
def _signature(context: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """Trying each of an operator's overloads is most of numba's type inference."""
    if not _is_builtin_on_numbers(function, arguments):
        return context.resolve_function_type(function, arguments, {})
    kind = context.unify_types(*map(types.unliteral, arguments))
    is_cast = function.typing_key is int and not isinstance(kind, types.Integer)
    return (types.int64 if is_cast else kind)(*arguments)


class _Unwatched:
    """In place of numba's collector of warnings, which swaps the filters for each statement."""

    def catch_warnings(self, **place: Any) -> Any:
        return contextlib.nullcontext()


class _Inferer(TypeInferer):
    def resolve_call(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # Each literal would compile it again.
            arguments = tuple(map(types.unliteral, arguments))
        if isinstance(function, types.Function) and not keywords:
            return _signature(self.context, function, tuple(arguments))
        return super().resolve_call(function, arguments, keywords)


class _Lowering(typed_passes.NativeLowering):
    @property
    def lowering_class(self) -> Any:
        return _Lower


class _Lower(Lower):
    def init(self) -> None:
        self._values: dict[str, Any] = {}

    def loadvar(self, name: str) -> Any:
        return self._values[name]

    def storevar(self, value: Any, name: str, argidx: Any = None) -> None:
        self._values[name] = value

    def lower_function_body(self) -> Any:
        """Each block comes after those that dominate it, so its operands have values by then."""
        builder, labels = self.builder, compute_cfg_from_blocks(self.blocks).topo_order()
        self.pre_lower()
        entry, phis = builder.block, {label: _phis_of(self.blocks[label]) for label in labels}
        for label in labels:
            self.blkmap[label] = self.function.append_basic_block()
            builder.position_at_end(self.blkmap[label])
            for name in phis[label]:
                self._values[name] = builder.phi(self.context.get_value_type(self.typeof(name)))
        for label in labels:
            *body, last = self.blocks[label].body
            builder.position_at_end(self.blkmap[label])
            for statement in body:
                self._statement(statement)
            handed_on = [
                (self._values[name], self._incoming(name, phi, label))
                for successor in last.get_targets()
                for name, phi in phis[successor].items()
            ]
            for phi, value in handed_on:  # Casting them may have begun another block.
                phi.add_incoming(value, builder.block)
            self._statement(last)
        return entry

    def _incoming(self, name: str, phi: Any, label: int) -> Any:
        variable = phi.incoming_values[phi.incoming_blocks.index(label)]
        if isinstance(variable, ir.Var):
            return self._cast_var(variable, self.typeof(name))
        return self.context.get_constant_null(self.typeof(name))

    def _statement(self, statement: Any) -> None:
        self.loc = statement.loc
        if isinstance(statement, ir.Assign):
            name = statement.target.name
            if name not in self._values:  # A phi has its value already.
                self._values[name] = self.lower_assign(self.typeof(name), statement)
        else:
            self.lower_inst(statement)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        builder, op = self.builder, expression.op
        if op in ("getiter", "iternext", "pair_first", "pair_second", "getattr"):
            owner, value = self.typeof(expression.value.name), self.loadvar(expression.value.name)
            if op == "getiter" and owner == types.range_state64_type:
                start, stop, step = cgutils.unpack_tuple(builder, value, 3)
                counter = cgutils.alloca_once_value(builder, start)
                return cgutils.make_anonymous_struct(builder, [counter, stop, step, counter])
            if op == "iternext" and owner == types.range_iter64_type:
                return self._next_in_range(*cgutils.unpack_tuple(builder, value, 3))
            if op in ("pair_first", "pair_second"):
                return builder.extract_value(value, int(op == "pair_second"))
            if op == "getattr" and isinstance(owner, types.Array) and expression.attr == "shape":
                return builder.extract_value(value, _SHAPE)
        return super().lower_expr(kind, expression)

    def _next_in_range(self, counter: Any, stop: Any, step: Any) -> Any:
        builder = self.builder
        index = builder.load(counter)
        builder.store(builder.add(index, step, flags=["nsw"]), counter)
        is_inside = builder.select(
            builder.icmp_signed(">", step, _WORD(0)),
            builder.icmp_signed("<", index, stop),
            builder.icmp_signed(">", index, stop),
        )
        return cgutils.make_anonymous_struct(builder, [index, is_inside])

    def _lower_call_normal(self, function: Any, call: Any, signature: Any) -> Any:
        builder, key = self.builder, getattr(function, "typing_key", None)
        kind = signature.return_type
        if _is_builtin_on_numbers(function, signature.args):
            best, *others = (self._cast_var(each, kind) for each in call.args)
            for other in others:
                beats = self.context.get_function(_COMPARISONS[key], types.boolean(kind, kind))
                best = builder.select(beats(builder, (other, best)), other, best)
            return best
        if key is len and isinstance(signature.args[0], types.Array):
            return builder.extract_value(self.loadvar(call.args[0].name), [_SHAPE, 0])
        if key is range and kind == types.range_state64_type:
            given = [self._cast_var(each, types.int64) for each in call.args]
            fields = [_WORD(0), *given, _WORD(1)] if len(given) == 1 else [*given, _WORD(1)][:3]
            return cgutils.make_anonymous_struct(builder, fields)
        return super()._lower_call_normal(function, call, signature)

    def lower_binop(self, kind: Any, expression: Any, op: Any) -> Any:
        """numba would first seek a form for constant operands, and compile a function for `**`."""
        if op is operator.pow and repr(expression.static_rhs) in ("2", "3"):
            multiply = self.context.get_function(operator.mul, kind(kind, kind))
            factors = [self._cast_var(expression.lhs, kind)] * expression.static_rhs
            return functools.reduce(lambda *pair: multiply(self.builder, pair), factors)
        signature = self.fndesc.calltypes[expression]
        result = self._operate(op, signature, expression.lhs, expression.rhs)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_getitem(
        self, kind: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if (pointer := self._item_pointer(array, index)) is None:
            item = self._operate(operator.getitem, signature, array, index)
        else:
            item = self.context.unpack_value(self.builder, signature.args[0].dtype, pointer)
        return self.context.cast(self.builder, item, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if (pointer := self._item_pointer(array, index)) is None:
            self._operate(operator.setitem, signature, array, index, value)
        else:
            kind = signature.args[0].dtype
            self.context.pack_value(self.builder, kind, self._cast_var(value, kind), pointer)

    def _operate(self, op: Any, signature: Any, *variables: Any) -> Any:
        typing = self.context.typing_context
        function = typing.resolve_value_type(op)
        generate = self.context.get_function(function, _signature(typing, function, signature.args))
        return generate(self.builder, list(map(self._cast_var, variables, signature.args)))

    def _item_pointer(self, array: Any, index: Any) -> Any:
        """Where one item of a C-ordered array lies, or None for any other indexing."""
        builder, kind, index_kind = self.builder, self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        is_plain = isinstance(kind, types.Array) and kind.layout == "C" and kind.aligned
        are_whole = all(isinstance(each, types.Integer) for each in kinds)
        if (
            not (is_plain and are_whole and len(kinds) == kind.ndim)
            or self.context.enable_boundscheck
        ):
            return None
        fields, given, offset = self.loadvar(array.name), self.loadvar(index.name), None
        for axis, place in enumerate(cgutils.unpack_tuple(builder, given) if is_tuple else [given]):
            length = builder.extract_value(fields, [_SHAPE, axis])
            place = self.context.cast(builder, place, kinds[axis], types.intp)
            if kinds[axis].signed:
                is_from_end = builder.icmp_signed("<", place, _WORD(0))
                place = builder.select(is_from_end, builder.add(place, length), place)
            offset = builder.add(builder.mul(offset, length), place) if axis else place
        return builder.gep(builder.extract_value(fields, _DATA), [offset])


def _phis_of(block: Any) -> dict[str, Any]:
    assignments = block.find_insts(ir.Assign)
    return {x.target.name: x.value for x in assignments if getattr(x.value, "op", "") == "phi"}
