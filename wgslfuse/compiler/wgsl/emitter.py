"""Writes the code for any value of a Group at any position. Every kernel family is built on it."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.wgsl.code import Code, Condition, if_clause
from wgslfuse.compiler.wgsl.expr import UNIFORMS, Expr, Piece, call, filled, joined, named, wgsl
from wgslfuse.compiler.wgsl.indirect import Picked
from wgslfuse.compiler.wgsl.lanes import Lanes, less_than
from wgslfuse.compiler.wgsl.memory import Memory
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.formulas import Formula, builtin
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Concat, Elementwise, Lookup, Positions, View
from wgslfuse.graph.ops.integers import cast_formula
from wgslfuse.graph.ops.making import Literal
from wgslfuse.graph.ops.quantized import CENTRED
from wgslfuse.graph.ops.writes import Placement
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.traversal import reachable
from wgslfuse.symbolic.dynamic import Dynamic, Extent, common_factor, lower_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS, Index, Var, restride

Element = tuple[Node, Index]
"""A value, at a row-major position in it."""

Results = Mapping[Tensor, Value]
"""What a thread is about to store, all at one position."""

_MAX_CHOICES = 16


class Emitter:
    def __init__(self, group: Group, lanes: int, may_slide: bool = False) -> None:
        """An index with no `Lanes.ramp` in it gives one element, a scalar.

        If it `may_slide`, lanes that straddle words at a varying place are still loaded as words.
        """
        self.code = Code()
        self.lanes = Lanes(lanes, self.code)
        self.memory = Memory(group, self.code, self.lanes, may_slide)
        self.group = group
        self._provided: dict[Node, Value] = {}
        self._values: ChainMap[Element, Value] = ChainMap()

    def provide(self, anchor: Node, value: Value) -> None:
        """Gives what the family computed: the element at `Domain.position_of(anchor)`.

        `value` then gives it whatever the index, since the `cut` pass lets no reader need another.
        """
        self._provided[anchor] = value

    def value(self, node: Node, index: Index) -> Value:
        stack = [(node, index)]
        while stack:  # No recursion: a chain can be thousands of ops long.
            element = stack[-1]
            if element in self._values:
                stack.pop()
                continue
            operands = self._operands(*element)
            if waiting := [operand for operand in operands if operand not in self._values]:
                stack.extend(reversed(waiting))
            else:
                self._values[element] = self._emit(*element, [self._values[o] for o in operands])
        return self._values[node, index]

    def loads(self, node: Node, index: Index) -> list[Element]:
        """Those that an element needs, whatever branches it takes."""
        needed = reachable([(node, index)], lambda element: self._operands(*element))
        return [element for element in needed if element[0] in self.group.loads]

    def preload(self, node: Node, index: Index) -> None:
        """Writes the loads that an element needs, so that they are in flight together."""
        for element in self.loads(node, index):
            self.value(*element)

    def apply(
        self,
        formula: Formula,
        operands: Mapping[str, Value],
        type: ElementType = ElementType.F32,
        comment: str | None = None,
        is_fenced: bool = False,
    ) -> Value:
        """Binds `formula` on operands of any width. `type` is that of its result."""
        is_vector = any(operand.is_vector for operand in operands.values())
        in_vectors = is_vector or formula.helper is not None
        pick = Value.quad if in_vectors and not formula.mixes_widths else Value.part
        values = {**operands, "zero": literal(0, next(iter(operands.values())).type)}

        def at(quad: int) -> Expr:
            pieces: dict[str, Piece] = {name: pick(value, quad) for name, value in values.items()}
            for name, named_type in (("convert", type), ("unsigned", ElementType.U32)):
                pieces[name] = named_type.vector if in_vectors else named_type.scalar
            expr = filled(formula.text, pieces)
            return replace(expr, uses=expr.uses | {formula.helper}) if formula.helper else expr

        if is_vector:
            result = Value.vector(type, map(at, range(self.lanes.quads)))
        elif formula.helper:
            result = Value.scalar(type, wgsl("{}.x" if formula.is_one_call else "({}).x", at(0)))
        else:
            result = Value.scalar(type, at(0))
        return self.code.let(_fenced(result) if is_fenced else result, comment=comment)

    def results(self, tensors: Iterable[Tensor], index: Index) -> Results:
        """Ask for all of a thread's before storing any: a compiler may not move a load up."""
        return {tensor: self.value(tensor.node, index) for tensor in tensors}

    def store_all(
        self, results: Results, index: Index, live: Value | None, owns_words: bool
    ) -> None:
        for tensor, value in results.items():
            self.store(tensor, index, value, live, owns_words)

    def store(
        self, tensor: Tensor, index: Index, value: Value, live: Value | None, owns_words: bool
    ) -> None:
        """As `Memory.store`, for a value of any type, and for a part of a state tensor."""
        if value.type is not (element := tensor.dtype.storage.element):
            dtype = tensor.dtype if tensor.dtype.is_integer else DType.F32
            value = self.apply(cast_formula(value.type, dtype), {"x": value}, element)
        if placement := tensor.placement:
            owns_words = owns_words and placement.keeps_words(self.lanes.count)
            index, is_within = self._placed(tensor.node, placement, index)
            live = self.lanes.both(live, is_within)
        self.memory.store(tensor, index, value, live, owns_words)

    def masked(self, value: Value, live: Value | None, blank: Value | None = None) -> Value:
        """`value`, with `blank`, or else 0, in the lanes that are not `live`."""
        if live is None:
            return value
        return self.code.let(live.select(blank or literal(0, value.type), value, self.lanes.quads))

    def integers(self, index: Index) -> Value:
        """A position, as a value to compute with."""
        positions = self.lanes.positions(index)
        type = ElementType.I32
        name = type.vector if positions.is_vector else type.scalar
        parts = tuple(wgsl("{}({})", name, part) for part in positions.parts)
        return self.code.let(Value(type, parts, positions.is_vector))

    def bounded(self, name: str | None, index: Index, extent: Extent) -> tuple[Index, Value | None]:
        """A position that is the same in all lanes, and whether it lies within `extent`."""
        is_within = index.within(extent)
        if is_within and not index.terms:
            return index, None
        if name:
            self.code.line("let {} = {};", name, index)
        else:
            name = self.code.let(Value.scalar(ElementType.U32, index), "col").first_lane.text
        return Var(name, extent).index, None if is_within else less_than(name, extent)

    @contextmanager
    def block(self, opening: Piece) -> Iterator[None]:
        """A nested scope: what is computed inside is forgotten after it."""
        self._values = self._values.new_child()
        with self.code.block(opening):
            yield
        self._values = self._values.parents

    def only_if(self, condition: Condition) -> AbstractContextManager[None]:
        return nullcontext() if condition is None else self.block(if_clause(condition))

    def _operands(self, node: Node, index: Index) -> list[Element]:
        """Those whose positions are known before any is computed."""
        if node in self.group.loads or not isinstance(node.op, Elementwise | View | Lookup):
            return []
        elements = list(zip(node.operands, node.op.operand_indices(node, index), strict=True))
        return elements[1:] if isinstance(node.op, Lookup) else elements

    def _emit(self, node: Node, index: Index, operands: list[Value]) -> Value:
        if node.constant is not None:
            return literal(node.constant, node.element)
        if node.uniform is not None:
            return self._uniform(node.uniform, node.element)
        label = self.group.labels.get(node)
        if node in self.group.loads:
            return self.memory.load(self.group.loads[node], index, label)
        match node.op:
            case Elementwise() if node.op is CENTRED and (codes := operands[0].codes):
                zero = literal(node.attrs["zero"], node.element).first_lane
                quads = (call(codes.helper, bits, zero) for bits in codes.bits)
                return self.code.let(Value.vector(node.element, quads))
            case Elementwise() as op:
                by_name = dict(zip(op.operand_names, operands, strict=True))
                is_fenced = node in self.group.fenced
                return self.apply(op.formula(node), by_name, node.element, label, is_fenced)
            case View() as op:
                [value] = operands
                for coordinate, extent in op.bounds(node, index):
                    value = self.masked(value, self.lanes.inside(coordinate, extent))
                # Left a literal, WGSL would fold the ops on it, and refuse any that overflow.
                return value if node.operands[0].constant is None else self.code.let(value)
            case Concat() as op:
                return self._concat(op, node, index)
            case Lookup() as op:
                return self._look_up(op, node, index, *operands)
            case Positions():
                return self.integers(index)
            case Literal():
                return self._literal(node, index)
        return self._provided[node]

    def _look_up(self, op: Lookup, node: Node, index: Index, ids: Value) -> Value:
        table, (extent, stride) = node.operands[0], op.axis_of(node)
        picked = Picked.of(self.code, ids, extent, node.attrs["is_within"])
        start = op.operand_indices(node, index)[0]
        address = picked.address(self.lanes, start, stride, table.size)
        return self.masked(self.value(table, address), picked.live)

    def _placed(self, node: Node, placement: Placement, index: Index) -> tuple[Index, Value | None]:
        """Where an element of a write goes, and whether that is within its state tensor."""
        layout = placement.layout
        address = restride(index, layout.shape, layout.strides) + layout.offset
        if not placement.picked:
            return address, None
        extent, stride = placement.picked
        picked = Picked.of(self.code, self.value(*self._operands(node, index)[1]), extent)
        return picked.address(self.lanes, address, stride, MAX_ELEMENTS), picked.live

    def _literal(self, node: Node, index: Index) -> Value:
        """A few are chosen among, since a driver may keep an array that is indexed in memory."""
        numbers = [literal(number, node.element) for number in node.attrs["values"]]
        at = self.lanes.uniform(index)
        if at is not None and not at.terms and isinstance(at.offset, int):
            return self.code.let(numbers[at.offset % len(numbers)])
        position, value = self.lanes.positions(index), numbers[0]
        if len(numbers) <= _MAX_CHOICES:
            for place, number in enumerate(numbers[1:], start=1):
                choice = builtin(f"select({{a}}, {{b}}, {{at}} == {{unsigned}}({place}u))")
                value = self.apply(choice, {"a": value, "b": number, "at": position}, node.element)
            return self.code.let(value)
        listed = wgsl("array({})", joined(", ", (number.first_lane for number in numbers)))
        [table] = self.code.var(Value.scalar(node.element, listed), "table").parts
        reads = ", ".join(f"{{0}}[{{1}}.{lane}]" for lane in "xyzw")
        template = f"vec4({reads})" if position.is_vector else "{0}[{1}]"
        parts = tuple(wgsl(template, table, part) for part in position.parts)
        return self.code.let(Value(node.element, parts, position.is_vector))

    def _uniform(self, uniform: Dynamic | Field, type: ElementType) -> Value:
        if isinstance(uniform, Field):
            read, name = wgsl("{}.{}", named(UNIFORMS), uniform.member), uniform.name
        else:
            signed = wgsl("bitcast<i32>({})", uniform) if lower_bound(uniform) < 0 else uniform
            read, name = wgsl("{}({})", type.scalar, signed), str(uniform)
        return self.code.let(Value.scalar(type, read), comment=name)

    def _concat(self, op: Concat, node: Node, index: Index) -> Value:
        first, second = zip(node.operands, op.operand_indices(node, index), strict=True)
        spans = op.spans(node)
        unit = common_factor(*spans)
        is_first = self.lanes.below(index % sum(spans) // unit, spans[0] // unit)
        if is_first.is_vector:
            a, b = self.value(*first), self.value(*second)
            return self.code.let(is_first.select(b, a, self.lanes.quads))
        # The lanes agree, so a branch saves loading both sides. But a thread waits in a branch
        # for its loads, so those that both sides need come before it.
        for_second = set(self.loads(*second))
        for element in filter(for_second.__contains__, self.loads(*first)):
            self.value(*element)
        blank = literal(0, node.element)
        if self.lanes.uniform(index) is None:
            blank = Value.vector(node.element, [f"{node.element.vector}()"] * self.lanes.quads)
        result = self.code.var(blank)
        for opening, element in ((if_clause(is_first), first), ("else", second)):
            with self.block(opening):
                self.code.assign(result, self.value(*element))
        return result


def _fenced(value: Value) -> Value:
    fence = "fence_i32" if value.type is ElementType.I32 else "fence"
    if value.is_vector:
        return Value.vector(value.type, (call(fence, quad) for quad in value.parts))
    return Value.scalar(value.type, wgsl("{}.x", call(fence, value.quad(0))))
