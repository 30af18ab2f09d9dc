"""Finds attention among primitives: a product, steps on its scores, a softmax, and a product."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from wgslfuse.compiler.ir.patterns import Match, Readers, Refusal
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.kernels.attention.domain import MAX_HEAD_SIZE, Attention, Stack
from wgslfuse.compiler.kernels.attention.softmax import logits_of
from wgslfuse.compiler.kernels.attention.steps import Steps
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Elementwise, View
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.attention import CAUSAL
from wgslfuse.graph.ops.contractions import Matmul
from wgslfuse.graph.shape_rules import broadcast_shapes
from wgslfuse.symbolic.dynamic import Extent, common_factor, is_dynamic, nominal
from wgslfuse.symbolic.shapes import Shape, broadcast_strides, row_major_strides

NEEDED_ELSEWHERE = Reason(
    "scores-needed",
    "attention's scores or weights are needed elsewhere too, so it cannot drop them",
)
WIDE_HEADS = Reason(
    "wide-heads", f"attention runs in one pass only with fixed head sizes up to {MAX_HEAD_SIZE}"
)


@dataclass(frozen=True)
class _Product:
    """A matmul, as rows of `left` times matrices of `right`."""

    left: Node
    right: Node
    left_stack: Stack
    right_stack: Stack
    """Its lines are the product's columns."""
    depth: Extent
    cols: Extent

    @property
    def rows(self) -> Shape:
        return self.left_stack.rows

    @property
    def rows_to_a_matrix(self) -> Extent:
        strides = broadcast_strides((*self.right_stack.own, 1), len(self.rows))
        sharing = takewhile(
            lambda axis: not axis[1], zip(self.rows[::-1], strides[::-1], strict=True)
        )
        return math.prod(extent for extent, _ in sharing)


def match_attention(node: Node, readers: Readers) -> Match | Refusal | None:
    found = [
        _judged(node, second, *scores, readers)
        for second in (_readings(node) if isinstance(node.op, Matmul) else ())
        for scores in _scores_under(second, readers)
    ]
    return min(found, key=lambda verdict: isinstance(verdict, Refusal), default=None)


def _readings(node: Node) -> Iterator[_Product]:
    """Of a matmul or its transpose. With one column, it is its own transpose."""
    matmul = node if isinstance(node.op, Matmul) else node.operands[0]
    a, b = matmul.operands
    *in_a, m, k = a.shape if len(a.shape) > 1 else (1, *a.shape)
    *in_b, _, n = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    batch = broadcast_shapes([tuple(in_a), tuple(in_b)])

    def stacks(count: Extent) -> tuple[Stack, Stack]:
        rows = (*batch, count)
        return Stack(rows, tuple(in_a), m * k, k, 1), Stack(rows, tuple(in_b), k * n, 1, n)

    if node is matmul:
        yield _Product(a, b, *stacks(m), k, n)
    if node is not matmul or n == 1:
        yield _Product(b, a, *stacks(n)[::-1], k, m)


def _scores_under(second: _Product, readers: Readers) -> Iterator[tuple[Node, _Product, Node]]:
    """Each product whose steps give the logits of `second.left`: it, its reading, and those."""
    count = math.prod(second.rows) * second.depth
    logits = logits_of(second.left, second.depth, readers)
    if logits is None or logits.size != count:
        return
    stack, seen = [logits], set()
    while stack:
        if (node := stack.pop()) in seen or node not in readers or node.size != count:
            continue
        seen.add(node)
        if _is_step(node):
            stack += node.operands[::-1]
        elif isinstance(node.op, Matmul) or _is_transposed_product(node, readers):
            yield from ((node, p, logits) for p in _readings(node) if p.cols == second.depth)


def _is_step(node: Node) -> bool:
    return isinstance(node.op, Elementwise) or node.op_name == "reshape"


def _is_transposed_product(node: Node, readers: Readers) -> bool:
    if not isinstance(node.op, View) or len(node.shape) < 2:
        return False
    [product], layout = node.operands, node.op.layout_of(node)
    if product not in readers or not isinstance(product.op, Matmul) or node.size != product.size:
        return False
    *batch, down, across = row_major_strides((1, *product.shape))
    is_of_matrices = all(len(operand.shape) > 1 for operand in product.operands)
    return is_of_matrices and layout.strides == (*batch[1:], across, down)


def _judged(
    result: Node, second: _Product, dots: Node, first: _Product, logits: Node, readers: Readers
) -> Match | Refusal:
    steps = _following(dots, logits)
    softmax = in_order([second.left], {logits})
    matmul = [dots] if isinstance(dots.op, Matmul) else [*dots.operands, dots]
    inside = dict.fromkeys([*matmul, *steps, *(n for n in softmax if not n.is_number)])
    if second.right in inside or not _is_private(inside, steps, result, readers):
        return Refusal(NEEDED_ELSEWHERE, inside.keys() & readers.keys())
    sizes = first.depth, second.cols
    if is_dynamic(*sizes) or max(map(nominal, sizes)) > MAX_HEAD_SIZE:
        return Refusal(WIDE_HEADS, inside)

    rows = common_factor(first.rows_to_a_matrix, second.rows_to_a_matrix)
    queries = logits.shape[-2] if len(logits.shape) > 1 else 1
    queries = queries if rows % queries == 0 else rows
    causal = _hides_later_keys(logits, (queries, second.depth))
    program, others = Steps.between(dots, steps[:-1] if causal else steps)
    values = second.right_stack
    by_key = Stack(values.rows, values.own, values.size, values.col_stride, values.line_stride)
    attention = Attention(
        batch=math.prod(second.rows) // rows,
        heads=rows // queries,
        queries=queries,
        keys=second.depth,
        depth=nominal(first.depth),
        width=nominal(second.cols),
        stacks=(first.left_stack, first.right_stack, by_key),
        steps=program,
        causal=causal,
    )
    operands = (first.left, first.right, second.right, *others)
    return Match(Node(result.shape, OPS["attention"], operands, {"domain": attention}), inside)


def _following(source: Node, last: Node) -> list[Node]:
    """All that lies between the two, and `last`."""
    found = {source: None}
    for node in in_order([last], found.keys() | ()):
        if not found.keys().isdisjoint(node.operands):
            found[node] = None
    return list(found)[1:]


def _is_private(
    inside: dict[Node, None], steps: list[Node], result: Node, readers: Readers
) -> bool:
    """Whether nothing else needs any of it, and no step needs other scores than its own."""
    allowed = {*inside, result}
    is_read_within = all(node in readers and allowed.issuperset(readers[node]) for node in inside)
    return is_read_within and all(map(_is_step, steps))


def _hides_later_keys(logits: Node, shape: Shape) -> bool:
    if logits.op_name != "where":
        return False
    may_see, _, hidden = logits.operands
    return may_see.op is CAUSAL and may_see.shape == shape and hidden.constant == -math.inf
