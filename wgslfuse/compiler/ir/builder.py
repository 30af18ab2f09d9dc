"""Makes the nodes of a pass, with common subexpressions merged."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from wgslfuse.compiler.ir.domain import domain_of
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import call
from wgslfuse.plan.dtypes import I32_MIN
from wgslfuse.plan.elements import ElementType


class NodeBuilder(ABC):
    def __init__(self) -> None:
        self._interned: dict[Hashable, Node] = {}
        self._used: dict[Node, None] = {}

    @abstractmethod
    def rewrite(self, node: Node) -> Node:
        """What the pass puts in place of an op, whose operands it has rewritten already."""

    def build(self, op: str | Node, *arguments: object) -> Node:
        """Applies the op of a name, or takes a ready Node, and rewrites that.

        Conversions become casts here, so that kernel families meet only the types that they expect.
        """
        node = op if isinstance(op, Node) else call(op, *arguments)
        if not node.op:
            return node
        operands = tuple(map(self._converted, node.operands, node.operand_types))
        if node.op.promotion.computes_in:
            typed = Node(node.shape, node.op, operands, node.attrs)
        else:
            typed = node if operands == node.operands else node.on(operands)
        return self._converted(self.rewrite(typed), node.element)

    def intern(self, node: Node) -> Node:
        """`node`, or an equal one that was made before."""
        operands = tuple(
            o.uniform or o if o.constant is None else o.constant.hex() for o in node.operands
        )
        key = node.op, node.element, operands, tuple(node.attrs.items()), domain_of(node)
        found = self._interned.setdefault(key, node)
        self._used[found] = None
        return found

    def take_used(self) -> list[Node]:
        """The nodes that were made or found again since the last call, operands first."""
        used, self._used = self._used, {}
        return list(used)

    def _converted(self, node: Node, type: ElementType) -> Node:
        if node.element is type:
            return node
        if node.is_weak and node.op:
            operands = tuple(self._converted(operand, type) for operand in node.operands)
            return self.build(Node((), node.op, operands, node.attrs))
        if node.is_weak and node.constant is not None:
            wrapped = (node.constant - I32_MIN) % 2**32 + I32_MIN
            return Node((), constant=wrapped, element=type)
        return self.build("cast", node, type.scalar)
