"""Makes the nodes of a pass, with common subexpressions merged."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from wgslfuse.compiler.ir.domain import domain_of
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import call


class NodeBuilder(ABC):
    def __init__(self) -> None:
        self._interned: dict[Hashable, Node] = {}
        self._used: dict[Node, None] = {}

    @abstractmethod
    def rewrite(self, node: Node) -> Node:
        """What the pass puts in place of an op, whose operands it has rewritten already."""

    def build(self, op: str | Node, *arguments: object) -> Node:
        """Applies the op of a name, or takes a ready Node, and rewrites that."""
        node = op if isinstance(op, Node) else call(op, *arguments)
        return self.rewrite(node) if node.op else node

    def intern(self, node: Node) -> Node:
        """`node`, or an equal one that was made before."""
        operands = tuple(
            o.uniform or o if o.constant is None else o.constant.hex() for o in node.operands
        )
        key = node.op, operands, tuple(node.attrs.items()), domain_of(node)
        found = self._interned.setdefault(key, node)
        self._used[found] = None
        return found

    def take_used(self) -> list[Node]:
        """The nodes that were made or found again since the last call, operands first."""
        used, self._used = self._used, {}
        return list(used)
