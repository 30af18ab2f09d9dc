"""Writes the code for any value of a Group at any position. Every skeleton is built on it."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from wgslfuse.compiler.code import Code, Value, float_literal
from wgslfuse.compiler.costs import calls_in, math_functions
from wgslfuse.compiler.groups import Group
from wgslfuse.compiler.lanes import Lanes
from wgslfuse.compiler.memory import Memory
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Concat, Elementwise, View
from wgslfuse.graph.ops.convolution import Patches
from wgslfuse.graph.params import Kind
from wgslfuse.plan.uniforms import Field
from wgslfuse.symbolic.dynamic import Dynamic, common_factor, least, u32
from wgslfuse.symbolic.index import Index, Var

Element = tuple[Node, Index]
"""A value, at a row-major position in it."""

Labeller = Callable[[Node], str | None]


class Emitter:
    def __init__(self, group: Group, label: Labeller, lanes: int) -> None:
        self.code = Code()
        self.lanes = Lanes(lanes, self.code)
        self.memory = Memory(group, self.code, self.lanes)
        self._provided: dict[Node, Value] = {}
        self._loads = group.loads
        self._label = label
        self._values: ChainMap[Element, Value] = ChainMap()

    def provide(self, node: Node, value: Value) -> None:
        """Gives a value that the skeleton computed. Fusion sees that it is read only in place."""
        self._provided[node] = value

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

    def apply(self, template: str, comment: str | None = None, /, **operands: Value) -> Value:
        """Binds an op table expression, written for `vec4f`, on operands of any width."""
        calls = calls_in(template)

        def fill(text: str, quad: int, splat: bool) -> str:
            pick = Value.quad if splat else Value.part
            return text.format_map({name: pick(value, quad) for name, value in operands.items()})

        if any(operand.is_vector for operand in operands.values()):
            # Arithmetic mixes scalars with vectors, and calls do not.
            quads = [fill(template, quad, splat=bool(calls)) for quad in range(self.lanes.quads)]
            return Value(self.code.let_each(quads, comment=comment), is_vector=True)
        if calls & math_functions():
            is_one_call = re.fullmatch(r"\w+\([^()]*\)", template)
            scalar = fill(f"{template}.x" if is_one_call else f"({template}).x", 0, splat=True)
        else:
            narrowed = re.sub(r"vec4f\(([\d.]+)\)", r"\1", template).replace("vec4f(", "f32(")
            scalar = fill(narrowed, 0, splat=False)
        return Value.scalar(self.code.let(scalar, comment=comment))

    def masked(self, value: Value, live: Value | None, blank: float = 0.0) -> Value:
        """`value`, with `blank` in the lanes that are not `live`."""
        if live is None:
            return value
        filler = Value.scalar(float_literal(blank))
        if not (value.is_vector or live.is_vector):
            return self.apply("select({a}, {b}, {live})", a=filler, b=value, live=live)
        picks = [
            f"select({filler.quad(quad)}, {value.quad(quad)}, {live.part(quad)})"
            for quad in range(self.lanes.quads)
        ]
        return Value(self.code.let_each(picks), is_vector=True)

    def bounded(self, name: str | None, index: Index, extent: int) -> tuple[Index, Value | None]:
        """A position that is the same in all lanes, and whether it lies within `extent`."""
        is_within = index.within(extent)
        if is_within and not index.terms:
            return index, None
        if name:
            self.code.line(f"let {name} = {index};")
        variable = name or self.code.let(str(index), "col")
        live = None if is_within else Value.scalar(f"{variable} < {u32(extent)}")
        return Var(variable, extent).index, live

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        """A nested scope: what is computed inside is forgotten after it."""
        self._values = self._values.new_child()
        with self.code.block(opening):
            yield
        self._values = self._values.parents

    def only_if(self, condition: str | None) -> AbstractContextManager[None]:
        return self.block(f"if ({condition})") if condition else nullcontext()

    def _operands(self, node: Node, index: Index) -> list[Element]:
        if node in self._loads or not isinstance(node.op, Elementwise | View):
            return []
        return list(zip(node.operands, node.op.operand_indices(node, index), strict=True))

    def _emit(self, node: Node, index: Index, operands: list[Value]) -> Value:
        if node.constant is not None:
            return Value.scalar(float_literal(node.constant))
        if node.uniform is not None:
            return Value.scalar(self.code.let(_as_f32(node.uniform), comment=_name(node.uniform)))
        if node in self._loads:
            return self.memory.load(self._loads[node], index, self._label(node))
        match node.op:
            case Elementwise() as op:
                return self.apply(op.template(node), self._label(node), **_by_name(op, operands))
            case Patches() as op:
                [value] = operands
                for coordinate, extent in op.coordinates(node, index):
                    value = self.masked(value, self.lanes.inside(coordinate, extent))
                return value
            case View() if node.operands[0].constant is not None:
                # Left a literal, WGSL would fold the ops on it, and refuse any that overflow.
                return Value.scalar(self.code.let(operands[0].part(0)))
            case View():
                return operands[0]
            case Concat() as op:
                return self._concat(op, node, index)
        return self._provided[node]

    def _concat(self, op: Concat, node: Node, index: Index) -> Value:
        first, second = zip(node.operands, op.operand_indices(node, index), strict=True)
        spans = op.spans(node)
        unit = common_factor(*spans)
        is_first = self.lanes.below(index % sum(spans) // unit, spans[0] // unit)
        if is_first.is_vector:
            a, b = self.value(*first), self.value(*second)
            return self.apply("select({b}, {a}, {is_first})", a=a, b=b, is_first=is_first)
        # The lanes agree, so a branch saves loading both sides.
        is_vector = self.lanes.uniform(index) is None
        blank = Value(("vec4f()",) * self.lanes.quads, True) if is_vector else Value.scalar("0.0")
        result = self.code.declare("v", blank)
        for opening, element in ((f"if ({is_first.parts[0]})", first), ("else", second)):
            with self.block(opening):
                self.code.assign(result, self.value(*element))
        return result


def _as_f32(uniform: Dynamic | Field) -> str:
    if isinstance(uniform, Field):
        return uniform.wgsl
    return f"f32(bitcast<i32>({u32(uniform)}))" if least(uniform) < 0 else f"f32({u32(uniform)})"


def _name(uniform: Dynamic | Field) -> str:
    return uniform.name if isinstance(uniform, Field) else str(uniform)


def _by_name(op: Elementwise, operands: list[Value]) -> Mapping[str, Value]:
    names = [param.name for param in op.params if param.kind is Kind.TENSOR]
    return dict(zip(names, operands, strict=True))
