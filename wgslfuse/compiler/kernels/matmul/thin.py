"""Matmuls that would leave a tile mostly empty. They are handed on as sums of products."""

from wgslfuse.compiler.kernels.matmul.product import Product, Role
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Reuse
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.convolution import Patches
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import Shape

FEW = 4
"""Up to this many rows or columns, each use of the other operand can have a sum in registers."""
TINY = 4096
"""Multiplications in one product of a batch."""
IMAGE_LINES = (4, 2)
"""The lines of a depthwise convolution that one thread may take, since their windows overlap."""
MAX_TAPS = 64
"""Over all of those lines."""


def is_thin(product: Product) -> bool:
    work = upper_bound(product.rows * product.cols * product.depth)
    narrower = min(nominal(product.rows), nominal(product.cols))
    return narrower <= FEW or product.depth == 1 or work <= TINY


def as_sum_of_terms(op: Build, a: Node, b: Node, product: Product, shape: Shape) -> Node:
    rows = op("reshape", a, (*a.shape[:-1], 1, a.shape[-1]))
    cols = op("reshape", op("transpose", b), (*b.shape[:-2], 1, b.shape[-1], b.shape[-2]))
    terms = op("mul", rows, cols)
    attrs = {"axis": (len(terms.shape) - 1,), "keepdims": False, "reuse": _reuse(product, b)}
    return op(Node(shape, OPS["sum"], (terms,), attrs))


def _reuse(product: Product, b: Node) -> Reuse | None:
    """The few results that read the same values of the larger operand."""
    has_fewer_rows = nominal(product.rows) <= nominal(product.cols)
    axes = product.axes_of(Role.ROW if has_fewer_rows else Role.COL)
    if axes and isinstance(extent := axes[-1].extent, int) and extent <= FEW:
        return Reuse(extent, axes[-1].strides[2])
    if isinstance(b.op, Patches) and product.rows == 1:
        down, across = b.attrs["windows"]
        for lines in IMAGE_LINES:
            if down.positions % lines == 0 and lines * nominal(product.depth) <= MAX_TAPS:
                return Reuse(lines, across.positions)
    return None
