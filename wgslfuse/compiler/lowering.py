"""From ops as written to the primitives that kernels compute, with repeats merged."""

from collections.abc import Container, Hashable
from dataclasses import replace

from wgslfuse.compiler.long_rows import reduce_rows
from wgslfuse.compiler.product import Product
from wgslfuse.compiler.rows import Rows
from wgslfuse.compiler.schedules import should_store_elements
from wgslfuse.compiler.thin_products import is_thin, rows_for, terms_of
from wgslfuse.compiler.tilings import split_depth
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Composite, Concat, Op, Reduction
from wgslfuse.graph.ops import OPS, call
from wgslfuse.graph.ops.contractions import Matmul
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import Target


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
        self._products: dict[tuple[Node, Node], Product] = {}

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
        self._products.clear()

    def _build(self, op: str | Node, *arguments: object) -> Node:
        return self._primitive(op if isinstance(op, Node) else call(op, *arguments))

    def _primitive(self, node: Node) -> Node:
        match node.op:
            case None:
                return node
            case Composite(lower=lower):
                return lower(self._build, *node.operands, **node.attrs)
            case Reduction() as op:
                [x] = node.operands
                rows = Rows.of(x.shape, node.attrs["axis"])
                return self._build("reshape", self._reduce(op, x, rows), node.shape)
            case Matmul():
                return self._multiply(node)
            case Concat() if len(node.operands) != 2:
                return self._in_pairs(node.operands, node.attrs["axis"])
        return self._merge(node)

    def _multiply(self, node: Node) -> Node:
        a, b = node.operands
        a = a if len(a.shape) > 1 else self._build("reshape", a, (1, -1))
        b = b if len(b.shape) > 1 else self._build("reshape", b, (-1, 1))
        if (a, b) not in self._products:
            product = Product.of(a.shape, b.shape)
            self._products[a, b] = replace(product, chunk=split_depth(product))
        product = self._products[a, b]
        if is_thin(product):
            sums = self._reduce(OPS["sum"], terms_of(self._build, a, b), rows_for(product, b))
            return self._build("reshape", sums, node.shape)
        shape = (product.parts, *node.shape) if product.chunk else node.shape
        sums = self._merge(Node(shape, node.op, (a, b), {"product": product}))
        return self._build("sum", sums, 0) if product.chunk else sums

    def _reduce(self, op: Op, x: Node, rows: Rows) -> Node:
        if rows.length == 1:
            return x
        # Decided once, so that reductions over the same rows can always share a kernel.
        if rows not in self._oriented:
            oriented = rows.oriented_for(x, self._stored)
            stores = rows.stack == 1 and should_store_elements(oriented, self._dtype, self._target)
            self._oriented[rows] = replace(oriented, stores_elements=stores)
        rows, is_stored = self._oriented[rows], x in self._stored
        return reduce_rows(op, x, rows, self._target, self._build, self._merge, is_stored)

    def _in_pairs(self, tensors: tuple[Node, ...], axis: int) -> Node:
        """A balanced tree, so that each element takes few branches and any count can be cut."""
        if len(tensors) == 1:
            return self._build("reshape", tensors[0], tensors[0].shape)
        middle = len(tensors) // 2
        halves = [self._in_pairs(half, axis) for half in (tensors[:middle], tensors[middle:])]
        return self._build("concat", halves, axis)

    def _merge(self, node: Node) -> Node:
        operands = tuple(
            o.uniform or o if o.constant is None else o.constant.hex() for o in node.operands
        )
        key = node.op, operands, tuple(node.attrs.items())
        if key not in self._made:
            self._made[key] = node
            self._new.append(node)
        return self._made[key]
