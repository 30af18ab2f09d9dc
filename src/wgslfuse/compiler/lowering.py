"""From ops as written to the primitives that kernels compute, with repeats merged."""

from collections.abc import Hashable

from wgslfuse.graph.nodes import Node


class Lowering:
    def __init__(self) -> None:
        self.primitive_of: dict[Node, Node] = {}
        """Each written value, and the primitive that computes it."""
        self.written_as: dict[Node, Node] = {}
        """Each primitive, and the first written value that needed it."""
        self._made: dict[Hashable, Node] = {}

    def lower(self, node: Node) -> Node:
        """The primitive for `node`, whose operands must have been lowered."""
        primitive = node
        if node.op:
            operands = tuple(self.primitive_of[operand] for operand in node.operands)
            primitive = self._merge(Node(node.shape, node.op, operands, node.attrs))
        self.primitive_of[node] = primitive
        self.written_as.setdefault(primitive, node)
        return primitive

    def forget_repeats(self) -> None:
        """Keeps later ops from sharing work with earlier ones, as in an eager framework."""
        self._made.clear()

    def _merge(self, node: Node) -> Node:
        operands = tuple(o if o.constant is None else o.constant.hex() for o in node.operands)
        return self._made.setdefault((node.op, operands, tuple(node.attrs.items())), node)
