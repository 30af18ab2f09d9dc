"""Rewrites of one product and its weights. `fold_weights` then computes what they leave fixed."""

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node, constant
from wgslfuse.graph.op_kinds import viewed
from wgslfuse.graph.ops import call
from wgslfuse.graph.weights.rewriting import Uses, rewritten

_BATCHED_RANKS = {"linear": 2, "conv1d": 3, "conv2d": 4}
"""At these, a product's channels are axis 1, as those of `batch_norm` are."""


def lay_out_matrices(graph: Graph) -> Graph:
    """A few rows are multiplied fastest by rows of weights, and tiles take either way."""
    uses = Uses(graph)

    def as_linear(node: Node, same: Node) -> Node | None:
        if node.op_name != "matmul" or len((weight := node.operands[1]).shape) != 2:
            return None
        if not uses.is_private(weight) or node.operands[0] in uses.fixed:
            return None
        x, matrix = same.operands
        if weight.op_name == "transpose" and (weight.attrs["a"] - weight.attrs["b"]) % 2:
            return call("linear", x, matrix.operands[0])
        if not uses.is_private_float(weight) or viewed(weight).size != weight.size:
            return None
        return call("linear", x, call("concat", [call("transpose", matrix)]))  # A copy, not a view.

    return rewritten(graph, as_linear)


def absorb_batch_norms(graph: Graph) -> Graph:
    uses = Uses(graph)

    def absorbed(node: Node, same: Node) -> Node | None:
        if node.op_name != "batch_norm" or not uses.fixed.issuperset(node.operands[1:]):
            return None
        x, mean, variance, gain, shift, eps = same.operands
        scale = call("mul", call("rsqrt", call("add", variance, eps)), gain)
        if not _can_absorb(node.operands[0], uses) or node.operands[0] in graph.temporaries:
            return same.on([x, mean, constant(1.0), scale, shift, constant(0.0)])
        images, weight, bias = x.operands
        by_channel = call("reshape", scale, (-1, *[1] * (len(weight.shape) - 1)))
        bias = call("add", shift, call("mul", call("sub", bias, mean), scale))
        return x.on([images, call("mul", weight, by_channel), bias])

    return rewritten(graph, absorbed)


def _can_absorb(product: Node, uses: Uses) -> bool:
    if _BATCHED_RANKS.get(product.op_name) != len(product.shape) or len(uses.readers[product]) > 1:
        return False
    _, weight, bias = product.operands
    return uses.is_private_float(weight) and bias in uses.fixed and len(bias.shape) <= 1
