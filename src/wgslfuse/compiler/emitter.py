"""Writes the code for any value of a Group at any position. Every skeleton is built on it."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from wgslfuse.compiler.code import Code, Value, float_literal
from wgslfuse.compiler.groups import Group
from wgslfuse.compiler.memory import Memory
from wgslfuse.compiler.shader import math_functions
from wgslfuse.core.index import Index
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Elementwise
from wgslfuse.graph.params import Kind

Element = tuple[Node, Index]
"""A value, at a row-major position in it."""

Labeller = Callable[[Node], str | None]


class Emitter:
    def __init__(self, group: Group, label: Labeller) -> None:
        self.code = Code()
        self.memory = Memory(group, self.code)
        self._loads = group.loads
        self._label = label
        self._values: ChainMap[Element, Value] = ChainMap()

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
        calls = set(re.findall(r"(\w+)\(", template))

        def fill(text: str, quad: int, splat: bool) -> str:
            pick = Value.quad if splat else Value.part
            return text.format_map({name: pick(value, quad) for name, value in operands.items()})

        if any(operand.is_vector for operand in operands.values()):
            # Arithmetic mixes scalars with vectors, and calls do not.
            quads = [fill(template, quad, splat=bool(calls)) for quad in range(self.memory.quads)]
            return Value(self.code.let_each(quads, comment=comment), is_vector=True)
        if calls & math_functions():
            is_one_call = re.fullmatch(r"\w+\([^()]*\)", template)
            scalar = fill(f"{template}.x" if is_one_call else f"({template}).x", 0, splat=True)
        else:
            narrowed = re.sub(r"vec4f\(([\d.]+)\)", r"\1", template).replace("vec4f(", "f32(")
            scalar = fill(narrowed, 0, splat=False)
        return Value.scalar(self.code.let(scalar, comment=comment))

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        """A nested scope: what is computed inside is forgotten after it."""
        self._values = self._values.new_child()
        with self.code.block(opening):
            yield
        self._values = self._values.parents

    def _operands(self, node: Node, index: Index) -> list[Element]:
        if node in self._loads or not isinstance(node.op, Elementwise):
            return []
        return list(zip(node.operands, node.op.operand_indices(node, index), strict=True))

    def _emit(self, node: Node, index: Index, operands: list[Value]) -> Value:
        if node.constant is not None:
            return Value.scalar(float_literal(node.constant))
        if node in self._loads:
            return self.memory.load(self._loads[node], index, self._label(node))
        assert isinstance(node.op, Elementwise)
        template = node.op.wgsl if isinstance(node.op.wgsl, str) else node.op.wgsl(node)
        return self.apply(template, self._label(node), **_by_name(node.op, operands))


def _by_name(op: Elementwise, operands: list[Value]) -> Mapping[str, Value]:
    names = [param.name for param in op.params if param.kind is Kind.TENSOR]
    return dict(zip(names, operands, strict=True))
