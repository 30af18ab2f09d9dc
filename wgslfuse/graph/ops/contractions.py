"""Products of matrices and vectors. `matmul` is the primitive, and the others are built on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node, Op
from wgslfuse.graph.op_kinds import Build, Composite
from wgslfuse.graph.params import Param
from wgslfuse.graph.shape_rules import broadcast_shapes, check_fits, spans_first_axis
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.shapes import Shape, show_shape

WEIGHT_AND_BIAS = (Param("x"), Param("weight"), Param("bias", default=0.0))


@dataclass(frozen=True, eq=False)
class Matmul(Op):
    category: str = field(default="contraction", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        a, b = (operand.shape for operand in operands)
        if not a or not b or a[-1] != b[-min(len(b), 2)]:
            raise _mismatch(a, b, "matmul takes [..., m, k] or [k], and [..., k, n] or [k]")
        columns = b[-1:] if len(b) > 1 else ()
        shape = (*broadcast_shapes([a[:-2], b[:-2]]), *a[-2:-1], *columns)
        return Node(shape, self, tuple(operands), attrs)

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        a, b = (operand.shape for operand in node.operands)
        rank = max(len(a), len(b))
        return [
            len(a) == rank > 1 and a[0] == node.shape[0],
            len(b) == rank > 2 and b[0] == node.shape[0],
        ]

    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        return [all(len(operand.shape) > 1 for operand in node.operands), False]


def with_bias(op: Build, x: Node, bias: Node) -> Node:
    return x if bias.constant == 0 else op("add", x, bias)


def _mismatch(a: Shape, b: Shape, hint: str) -> SpecError:
    return SpecError(f"cannot multiply {show_shape(a)} by {show_shape(b)}", hint=hint)


def _matvec_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    matrix, vector = (operand.shape for operand in operands)
    if len(matrix) < 2 or matrix[-1:] != vector[-1:]:
        raise _mismatch(matrix, vector, "matvec takes [..., n, k] and [..., k]")
    return (*broadcast_shapes([matrix[:-2], vector[:-1]]), matrix[-2]), attrs


def _lower_matvec(op: Build, m: Node, v: Node) -> Node:
    product = op("matmul", m, op("reshape", v, (*v.shape, 1)))
    return op("reshape", product, product.shape[:-1])


def _matvec_slices(node: Node) -> list[bool]:
    matrix, vector = node.operands
    matrix_spans = len(matrix.shape) == len(node.shape) + 1 and matrix.shape[0] == node.shape[0]
    return [matrix_spans, len(vector.shape) > 1 and spans_first_axis(vector, node)]


def _linear_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, weight, bias = (operand.shape for operand in operands)
    if len(weight) != 2 or x[-1:] != weight[-1:]:
        raise _mismatch(x, weight, "linear takes [..., in] and a weight of [out, in]")
    shape = (*x[:-1], weight[0])
    check_fits(bias, shape, "the result")
    return shape, attrs


def _lower_linear(op: Build, x: Node, weight: Node, bias: Node) -> Node:
    return with_bias(op, op("matmul", x, op("transpose", weight)), bias)


def _linear_slices(node: Node) -> list[bool]:
    has_rows = len(node.shape) > 1
    return [has_rows, False, has_rows and spans_first_axis(node.operands[2], node)]


MATMUL = Matmul("matmul", (Param("a"), Param("b")), "a @ b, with NumPy's batch rules", np.matmul)

OPS = (
    MATMUL,
    Composite(
        "matvec",
        (Param("m"), Param("v")),
        "[..., n, k] times [..., k]",
        lambda m, v: (m @ v[..., None])[..., 0],
        "contraction",
        _matvec_shape,
        _lower_matvec,
        _matvec_slices,
    ),
    Composite(
        "linear",
        WEIGHT_AND_BIAS,
        "x @ transpose(weight) + bias",
        lambda x, weight, bias: x @ weight.T + bias,
        "contraction",
        _linear_shape,
        _lower_linear,
        _linear_slices,
    ),
)
