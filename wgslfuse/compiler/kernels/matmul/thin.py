"""Matmuls that would leave a tile mostly empty. They are handed on as sums of products."""

from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.matmul.norms import Norm
from wgslfuse.compiler.kernels.matmul.product import Product, Role
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Reuse
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.graph.ops.quantized import is_quantized
from wgslfuse.graph.shape_rules import broadcast_shapes
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.index import ONE, ZERO
from wgslfuse.symbolic.shapes import Shape

FEW = 4
"""Up to this many rows or columns, each use of the other operand can have a sum in registers."""
TINY = 4096
"""Multiplications in one product of a batch."""
FEW_QUANTIZED = 8
"""Up to this many, a tile of quantised weights pays only on subgroup matrices."""
FEW_VECTORS = 12
"""The same, for a large matrix that lies along the depth, as in a `linear`."""
FEW_ACROSS = 8
"""The same, for one that lies across it, and for the patches of a large image."""
LARGE_MATRIX = 1 << 20
MANY_COLUMNS = 1 << 11
MANY_PIXELS = 1 << 15
DEEP = 256
BLOCK_ROWS = (4, 2, 1)
"""The rows of a matrix that a thread may take, to load its vectors once for them all."""
BLOCK_SUMS = 48
"""The most that a thread keeps in registers."""
MAX_WORK_WITH_A_NORM = 1 << 21
"""Multiplications. With more, summing the squares again costs more than their dispatch did."""
MANY_PAIRS = 512


def is_thin(product: Product, a: Node, b: Node, on_matrices: bool) -> bool:
    work = upper_bound(product.rows * product.cols * product.depth)
    narrower = min(nominal(product.rows), nominal(product.cols))
    few = FEW if on_matrices else _most_rows(product, a, b, _block_reuse(product, a, b))
    return narrower <= few or product.depth == 1 or work <= TINY


def _most_rows(product: Product, a: Node, b: Node, block: Reuse | None) -> int:
    if block and block.run:
        return FEW_QUANTIZED if is_quantized(a) or is_quantized(b) else FEW_VECTORS
    if isinstance(b.op, Patches):
        is_large = nominal(product.cols * product.batch) >= MANY_PIXELS
    else:
        is_by_columns = distances(b, [ONE], ()) == [1]
        is_large = (
            is_by_columns
            and nominal(product.cols) >= MANY_COLUMNS
            and nominal(product.depth) >= DEEP
        )
    is_stack = isinstance(product.rows, int) and len(product.axes_of(Role.ROW)) == 1
    return FEW_ACROSS if is_large and is_stack else FEW


def as_sum_of_terms(
    op: Build, a: Node, b: Node, product: Product, shape: Shape, norm: Norm | None
) -> Node:
    """`norm` is that of the rows of `a`, if they have one."""
    cols = op("reshape", op("transpose", b), (*b.shape[:-2], 1, b.shape[-1], b.shape[-2]))
    reuse = _reuse(product, a, b)
    if not _may_take_a_norm(product, reuse):
        norm = None
    if norm and not reuse and nominal(product.cols) >= MANY_PAIRS and product.fills_words(2):
        reuse = Reuse(2, 1)  # Two results share their loads of x and of the gain.

    def spread(rows: Node) -> Node:
        return op("reshape", rows, (*a.shape[:-1], 1, a.shape[-1]))

    def summed(terms: Node) -> Node:
        attrs = {"axis": (len(terms.shape) - 1,), "keepdims": False, "reuse": reuse}
        return op(Node(shape, OPS["sum"], (terms,), attrs))

    if not norm:
        return summed(op("mul", spread(a), cols))
    # The gain comes once x is spread, or the kernel before would store x both ways.
    spread_out = broadcast_shapes([(*a.shape[:-1], 1, 1), cols.shape])
    x, squares = (op("expand", spread(rows), spread_out) for rows in (norm.x, norm.squares))
    if gain := norm.gain:
        x = op("mul", x, op("unsqueeze", gain, -2) if gain.shape else gain)
    return op("mul", summed(op("mul", x, cols)), norm.scale(op, summed(squares)))


def _may_take_a_norm(product: Product, reuse: Reuse | None) -> bool:
    has_few_sums = not reuse or reuse.count * (reuse.run or 1) <= FEW
    return has_few_sums and nominal(product.size * product.depth) <= MAX_WORK_WITH_A_NORM


def _reuse(product: Product, a: Node, b: Node) -> Reuse | None:
    """The few results that read the same values of the larger operand."""
    if block := _block_reuse(product, a, b):
        return block
    has_fewer_rows = nominal(product.rows) <= nominal(product.cols)
    most = _most_rows(product, a, b, None)
    axes = product.axes_of(Role.ROW if has_fewer_rows else Role.COL)
    if axes and isinstance(extent := axes[-1].extent, int) and extent <= most:
        return Reuse(extent, axes[-1].strides[2])
    if isinstance(b.op, Patches) and product.rows == 1:
        return b.op.reuse(b.attrs["windows"], product.depth)
    return None


def _block_reuse(product: Product, a: Node, b: Node) -> Reuse | None:
    """Where the larger operand is quantised or read by rows: some of those, by all the vectors."""
    matrix, own, other = (b, Role.COL, Role.ROW)
    if nominal(product.rows) > nominal(product.cols):
        matrix, own, other = (a, Role.ROW, Role.COL)
    lines, vectors, has_blocks = product.axes_of(own), product.axes_of(other), is_quantized(matrix)
    if not lines or not (has_blocks or (len(vectors) == 1 and _is_read_by_rows(product, a, b))):
        return None
    count, apart = vectors[-1].extent if vectors else None, lines[-1].strides[2]
    choices = [rows for rows in BLOCK_ROWS if lines[-1].extent % rows == 0]
    if not isinstance(count, int) or count > (FEW_QUANTIZED if has_blocks else FEW_VECTORS):
        return Reuse(choices[0], apart) if has_blocks else None
    rows = next(rows for rows in choices if rows * count <= BLOCK_SUMS)
    if apart == 1:
        return Reuse(count, vectors[-1].strides[2], run=rows)
    return Reuse(rows, apart, run=count) if vectors[-1].strides[2] == 1 else None


def _is_read_by_rows(product: Product, a: Node, b: Node) -> bool:
    """Whether the matrix is large, and both operands lie along a long depth in whole words."""
    depth = nominal(product.depth)
    if depth * max(nominal(product.rows), nominal(product.cols)) < LARGE_MATRIX:
        return False
    steps = (a, ONE), (b, ZERO + product.b_pitch)
    is_along = all(distances(operand, [step], ()) == [1] for operand, step in steps)
    return is_along and depth >= DEEP and product.depth % DType.F16.per_word == 0
