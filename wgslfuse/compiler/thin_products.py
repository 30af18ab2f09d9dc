"""Matmuls that would leave a tile mostly empty. They are sums of products, in a row program."""

from dataclasses import replace

from wgslfuse.compiler.product import Product, Role
from wgslfuse.compiler.rows import Rows
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Build
from wgslfuse.graph.ops.convolution import Patches
from wgslfuse.symbolic.dynamic import is_dynamic, most

FEW = 4
"""Up to this many rows or columns, each use of the other operand can have a sum in registers."""
TINY = 4096
"""Multiplications in one product of a batch."""
IMAGE_LINES = (4, 2)
"""The lines of a depthwise convolution that one thread may take, since their windows overlap."""
MOST_TAPS = 64
"""Over all of those lines."""


def is_thin(product: Product) -> bool:
    work = most(product.rows * product.cols * product.depth)
    return min(product.rows, product.cols) <= FEW or product.depth == 1 or work <= TINY


def terms_of(op: Build, a: Node, b: Node) -> Node:
    """The products that a matmul sums, along the last axis."""
    rows = op("reshape", a, (*a.shape[:-1], 1, a.shape[-1]))
    cols = op("reshape", op("transpose", b), (*b.shape[:-2], 1, b.shape[-1], b.shape[-2]))
    return op("mul", rows, cols)


def rows_for(product: Product, b: Node) -> Rows:
    """Stacked, if a few of them read the same values of the larger operand."""
    rows = Rows.of((product.size, product.depth), [1])
    axes = product.axes_of(Role.ROW if product.rows <= product.cols else Role.COL)
    if axes and axes[-1].extent <= FEW and not is_dynamic(axes[-1].extent):
        return replace(rows, stack=axes[-1].extent, apart=axes[-1].strides[2])
    if isinstance(b.op, Patches) and product.rows == 1:
        down, across = b.attrs["windows"]
        for lines in IMAGE_LINES:
            if down.positions % lines == 0 and lines * product.depth <= MOST_TAPS:
                return replace(rows, stack=lines, apart=across.positions)
    return rows
