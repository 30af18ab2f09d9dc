"""Matmuls that would leave a tile mostly empty. They are handed on as sums of products."""

from wgslfuse.compiler.kernels.matmul.product import Product, Role
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Reuse, View
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.graph.ops.quantized import SCALED
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import Shape

FEW = 4
"""Up to this many rows or columns, each use of the other operand can have a sum in registers."""
TINY = 4096
"""Multiplications in one product of a batch."""
BLOCK_ROWS = (4, 2)
"""The rows of a quantised matrix that a thread may take, to unpack its vector once for them all."""


def is_thin(product: Product) -> bool:
    work = upper_bound(product.rows * product.cols * product.depth)
    narrower = min(nominal(product.rows), nominal(product.cols))
    return narrower <= FEW or product.depth == 1 or work <= TINY


def as_sum_of_terms(op: Build, a: Node, b: Node, product: Product, shape: Shape) -> Node:
    rows = op("reshape", a, (*a.shape[:-1], 1, a.shape[-1]))
    cols = op("reshape", op("transpose", b), (*b.shape[:-2], 1, b.shape[-1], b.shape[-2]))
    terms = op("mul", rows, cols)
    attrs = {"axis": (len(terms.shape) - 1,), "keepdims": False, "reuse": _reuse(product, a, b)}
    return op(Node(shape, OPS["sum"], (terms,), attrs))


def _reuse(product: Product, a: Node, b: Node) -> Reuse | None:
    """The few results that read the same values of the larger operand."""
    has_fewer_rows = nominal(product.rows) <= nominal(product.cols)
    axes = product.axes_of(Role.ROW if has_fewer_rows else Role.COL)
    if axes and isinstance(extent := axes[-1].extent, int) and extent <= FEW:
        return Reuse(extent, axes[-1].strides[2])
    if isinstance(b.op, Patches) and product.rows == 1:
        return b.op.reuse(b.attrs["windows"], product.depth)
    matrix, lines = (b, Role.COL) if has_fewer_rows else (a, Role.ROW)
    if not axes and _is_quantized(matrix) and (last := product.axes_of(lines)[-1:]):
        counts = (count for count in BLOCK_ROWS if last[0].extent % count == 0)
        return next((Reuse(count, last[0].strides[2]) for count in counts), None)
    return None


def _is_quantized(node: Node) -> bool:
    while isinstance(node.op, View):
        [node] = node.operands
    return node.op is SCALED
