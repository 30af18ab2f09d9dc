"""Recognises a softmax along the last axis, as the op lowers or as a user spells it out."""

from collections.abc import Container

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.reductions import TINY
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.symbolic.dynamic import Extent


def logits_of(weights: Node, length: Extent, within: Container[Node]) -> Node | None:
    """`x`, if `weights` is `softmax(x)` over rows of `length`. It looks only `within`."""

    def operands(node: Node, op: str) -> tuple[Node, ...]:
        return node.operands if node in within and node.op_name == op else ()

    def is_over_rows(node: Node, op: str, x: Node, floor: float) -> bool:
        """Whether it is `op(x, -1, keepdims=true)`, perhaps held above a floor."""
        shape = node.shape
        if (bounded := operands(node, "maximum")) and bounded[1].constant == floor:
            node = bounded[0]
        while node in within and node.size == x.size // length and _only_adds_axes(node):
            [node] = node.operands
        is_of_rows = operands(node, op) == (x,) and node.attrs["axis"] == (len(x.shape) - 1,)
        return is_of_rows and (1,) * (len(x.shape) - len(shape)) + shape == (*x.shape[:-1], 1)

    while reshaped := operands(weights, "reshape"):
        [weights] = reshaped
    factors = operands(weights, "mul")
    fractions = [
        (a, *operands(b, "reciprocal")) for a, b in zip(factors, factors[::-1], strict=True)
    ]
    for fraction in (operands(weights, "div"), *fractions):
        if len(fraction) != 2 or not (exponent := operands(fraction[0], "exp")):
            continue
        [x] = exponent
        if x.shape[-1:] == (length,) and is_over_rows(fraction[1], "sum", fraction[0], TINY):
            while (terms := operands(x, "sub")) and is_over_rows(
                terms[1], "max", terms[0], -F32_MAX
            ):
                x = terms[0]
            return x
    return None


def _only_adds_axes(node: Node) -> bool:
    """As `total[..., None]` does."""
    return node.op_name in ("reshape", "slice") and node.size == node.operands[0].size
