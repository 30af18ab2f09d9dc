"""Finds attention among primitives: a product, steps on its scores, a softmax, and a product."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from wgslfuse.compiler.ir.patterns import Match, Readers, Refusal
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.kernels.attention.domain import MAX_HEAD_SIZE, Attention, Stack
from wgslfuse.compiler.kernels.attention.softmax import Softmaxes, keeps_order
from wgslfuse.compiler.kernels.attention.steps import Steps
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Elementwise, View
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.attention import CAUSAL
from wgslfuse.graph.ops.contractions import Matmul
from wgslfuse.graph.shape_rules import broadcast_shapes
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.traversal import reachable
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
        axes = reversed(list(zip(self.rows, strides, strict=True)))
        return math.prod(extent for extent, _ in takewhile(lambda axis: not axis[1], axes))


def match_attention(node: Node, readers: Readers) -> Match | Refusal | None:
    found = [
        _judged(node, ending, second, logits, *first, readers)
        for ending, second, logits in _endings(node, readers)
        for first in _products_under(logits, readers)
    ]
    return min(found, key=lambda verdict: isinstance(verdict, Refusal), default=None)


def _endings(node: Node, readers: Readers) -> Iterator[tuple[list[Node], _Product, Node]]:
    """Where it is `softmax(x) @ v`: what lies between it and `x`, that product, and `x`.

    The softmax's division may come after the product.
    """
    softmaxes = Softmaxes(readers)
    for matmul, total in [(node, None), *softmaxes.fractions(node)]:
        if matmul not in readers or not isinstance(matmul.op, Matmul) or matmul.size != node.size:
            continue
        for second in _readings(matmul):
            logits = softmaxes.logits_of(second.left, total)
            rows_match = not total or second.left.shape[:-1] == node.shape[:-1]
            if logits and rows_match and _are_scores_of(logits, second):
                divisors = [operand for operand in node.operands if total and operand is not matmul]
                between = in_order([second.left, *divisors], {logits}) + [matmul] * bool(total)
                yield [part for part in between if not part.is_number], second, logits


def _are_scores_of(logits: Node, second: _Product) -> bool:
    count = math.prod(second.rows) * second.depth
    return logits.size == count and logits.shape[-1] == second.depth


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


def _products_under(logits: Node, readers: Readers) -> Iterator[tuple[Node, _Product]]:
    """Each product from which steps lead to `logits`, and how to read it."""

    def may_be_scores(node: Node) -> bool:
        return node in readers and node.size == logits.size

    def before(node: Node) -> Sequence[Node]:
        return node.operands if may_be_scores(node) and _is_step(node) else ()

    for node in filter(may_be_scores, reachable([logits], before)):
        is_product = isinstance(node.op, Matmul) or _is_transposed_product(node, readers)
        if is_product and not _is_step(node):  # With one column, a reshape passes for a transpose.
            yield from ((node, p) for p in _readings(node) if p.cols == logits.shape[-1])


def _is_step(node: Node) -> bool:
    is_float = node.element is ElementType.F32
    return is_float and (isinstance(node.op, Elementwise) or keeps_order(node))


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
    result: Node,
    ending: list[Node],
    second: _Product,
    logits: Node,
    dots: Node,
    first: _Product,
    readers: Readers,
) -> Match | Refusal:
    steps = _following(dots, logits)
    matmul = [dots] if isinstance(dots.op, Matmul) else [*dots.operands, dots]
    inside = dict.fromkeys([*matmul, *steps, *ending])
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
    for node in in_order([last], {source}):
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
