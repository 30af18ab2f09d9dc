"""From ops as written to the primitives that kernels compute, with repeats merged."""

from collections.abc import Container, Hashable
from dataclasses import replace

from wgslfuse.compiler.long_rows import reduce_rows
from wgslfuse.compiler.rows import Rows
from wgslfuse.compiler.schedules import should_store_elements
from wgslfuse.core.dtypes import DType
from wgslfuse.core.target import Target
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Composite, Concat, Reduction
from wgslfuse.graph.ops import call


class Lowering:
    def __init__(self, dtype: DType, target: Target, stored: Container[Node]) -> None:
        self.primitive_of: dict[Node, Node] = {}
        """Each written value, and the primitive that computes it."""
        self.written_as: dict[Node, Node] = {}
        """Each primitive, and the first written value that needed it."""
        self.results: dict[Node, Node] = {}
        """Each primitive that is a written value, and not just a step towards one."""
        self._dtype = dtype
        self._target = target
        self._stored = stored
        self._made: dict[Hashable, Node] = {}
        self._new: list[Node] = []
        self._oriented: dict[Rows, Rows] = {}

    def lower(self, node: Node) -> Node:
        """The primitive for `node`, whose operands must have been lowered."""
        primitive = node
        if node.op:
            operands = tuple(self.primitive_of[operand] for operand in node.operands)
            primitive = self._primitive(Node(node.shape, node.op, operands, node.attrs))
        self.primitive_of[node] = primitive
        self.results.setdefault(primitive, node)
        for made in (*self._new, primitive):
            self.written_as.setdefault(made, node)
        self._new.clear()
        return primitive

    def forget_repeats(self) -> None:
        """Keeps later ops from sharing work with earlier ones, as in an eager framework."""
        self._made.clear()
        self._oriented.clear()

    def _build(self, name: str, *arguments: object) -> Node:
        return self._primitive(call(name, *arguments))

    def _primitive(self, node: Node) -> Node:
        match node.op:
            case None:
                return node
            case Composite(lower=lower):
                return lower(self._build, *node.operands, **node.attrs)
            case Reduction():
                return self._build("reshape", self._reduce(node), node.shape)
            case Concat() if len(node.operands) != 2:
                return self._in_pairs(node.operands, node.attrs["axis"])
        return self._merge(node)

    def _reduce(self, node: Node) -> Node:
        assert node.op is not None
        [x] = node.operands
        rows = Rows.of(x.shape, node.attrs["axis"])
        if rows.length == 1:
            return x
        # Decided once, so that reductions over the same rows can always share a kernel.
        if rows not in self._oriented:
            oriented = rows.oriented_for(x, self._stored)
            stores = should_store_elements(oriented, self._dtype, self._target)
            self._oriented[rows] = replace(oriented, stores_elements=stores)
        rows, is_stored = self._oriented[rows], x in self._stored
        return reduce_rows(node.op, x, rows, self._target, self._build, self._merge, is_stored)

    def _in_pairs(self, tensors: tuple[Node, ...], axis: int) -> Node:
        """A balanced tree, so that each element takes few branches and any count can be cut."""
        if len(tensors) == 1:
            return self._build("reshape", tensors[0], tensors[0].shape)
        middle = len(tensors) // 2
        halves = [self._in_pairs(half, axis) for half in (tensors[:middle], tensors[middle:])]
        return self._build("concat", halves, axis)

    def _merge(self, node: Node) -> Node:
        operands = tuple(o if o.constant is None else o.constant.hex() for o in node.operands)
        key = node.op, operands, tuple(node.attrs.items())
        if key not in self._made:
            self._made[key] = node
            self._new.append(node)
        return self._made[key]
