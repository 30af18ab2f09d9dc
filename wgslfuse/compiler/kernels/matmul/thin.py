"""Matmuls that would leave a tile mostly empty. They are handed on as sums of products."""

from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.matmul.product import Product, Role
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Reuse
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.graph.ops.quantized import is_quantized
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.index import ONE, ZERO
from wgslfuse.symbolic.shapes import Shape

FEW = 4
"""Up to this many rows or columns, each use of the other operand can have a sum in registers."""
TINY = 4096
"""Multiplications in one product of a batch."""
FEW_QUANTIZED = 8
"""Up to this many, a tile of quantised weights pays only on subgroup matrices."""
BLOCK_ROWS = (4, 2, 1)
"""The rows of a quantised matrix that a thread may take, to load its vectors once for them all."""


FEW_CHANNELS = 8
FEW_VECTORS = 16
DEEP = 256
MIN_VECTORS = 2
BLOCK_SUMS = 32


def _most_vectors(a: Node, b: Node) -> int:
    return FEW_QUANTIZED if is_quantized(a) or is_quantized(b) else FEW_VECTORS


def _is_along_depth(product: Product, a: Node, b: Node) -> bool:
    steps = [(a, ONE), (b, ZERO + product.b_pitch)]
    return all(distances(operand, [step], ()) == [1] for operand, step in steps)


def is_thin(product: Product, a: Node, b: Node, on_matrices: bool) -> bool:
    work = upper_bound(product.rows * product.cols * product.depth)
    narrower = min(nominal(product.rows), nominal(product.cols))
    has_blocks = (block := _block_reuse(product, a, b)) is not None and block.run is not None
    few = FEW
    if not on_matrices:
        few = (
            _most_vectors(a, b)
            if has_blocks
            else FEW_CHANNELS
            if isinstance(b.op, Patches)
            else FEW
        )
    return narrower <= few or product.depth == 1 or work <= TINY


def as_sum_of_terms(op: Build, a: Node, b: Node, product: Product, shape: Shape) -> Node:
    rows = op("reshape", a, (*a.shape[:-1], 1, a.shape[-1]))
    cols = op("reshape", op("transpose", b), (*b.shape[:-2], 1, b.shape[-1], b.shape[-2]))
    terms = op("mul", rows, cols)
    attrs = {"axis": (len(terms.shape) - 1,), "keepdims": False, "reuse": _reuse(product, a, b)}
    return op(Node(shape, OPS["sum"], (terms,), attrs))


def _reuse(product: Product, a: Node, b: Node) -> Reuse | None:
    """The few results that read the same values of the larger operand."""
    if block := _block_reuse(product, a, b):
        return block
    has_fewer_rows = nominal(product.rows) <= nominal(product.cols)
    axes = product.axes_of(Role.ROW if has_fewer_rows else Role.COL)
    if axes and isinstance(extent := axes[-1].extent, int) and extent <= max(FEW, FEW_CHANNELS):
        return Reuse(extent, axes[-1].strides[2])
    if isinstance(b.op, Patches) and product.rows == 1:
        return b.op.reuse(b.attrs["windows"], product.depth)
    return None


def _block_reuse(product: Product, a: Node, b: Node) -> Reuse | None:
    """Where the larger operand is quantised: some of its rows, by all the few vectors."""
    matrix, own, other = (b, Role.COL, Role.ROW)
    if nominal(product.rows) > nominal(product.cols):
        matrix, own, other = (a, Role.ROW, Role.COL)
    if not (lines := product.axes_of(own)):
        return None
    if not is_quantized(matrix):
        vectors = product.axes_of(other)
        if len(vectors) != 1 or not isinstance(count := vectors[0].extent, int):
            return None
        if (
            not MIN_VECTORS <= count <= FEW_VECTORS
            or nominal(product.depth) < DEEP
            or product.depth % 8
            or not _is_along_depth(product, a, b)
        ):
            return None
        rows = next(
            n for n in (8, 4, 2, 1) if lines[-1].extent % n == 0 and n * count <= BLOCK_SUMS
        )
        if lines[-1].strides[2] == 1:
            return Reuse(count, vectors[0].strides[2], run=rows)
        return Reuse(rows, lines[-1].strides[2], run=count) if vectors[0].strides[2] == 1 else None
    rows = next(count for count in BLOCK_ROWS if lines[-1].extent % count == 0)
    apart, vectors = lines[-1].strides[2], product.axes_of(other)[-1:]
    if not vectors or not isinstance(count := vectors[0].extent, int) or count > FEW_QUANTIZED:
        return Reuse(rows, apart)
    if apart == 1:
        return Reuse(count, vectors[0].strides[2], run=rows)
    return Reuse(rows, apart, run=count) if vectors[0].strides[2] == 1 else None
