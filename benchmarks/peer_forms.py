"""Other ways to state a Graph, which a peer may run faster than it runs the ops as written."""

from collections.abc import Callable
from dataclasses import replace

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops import call
from wgslfuse.graph.reference import values_of
from wgslfuse.graph.weights.rewriting import rewritten

_LARGEST_GROUP = 16
"""More queries than this to a key head are a prompt's tokens, and not one token's heads."""


def with_fused_attention(graph: Graph) -> Graph | None:
    """With one op for each `softmax(q @ keys * scale) @ v`, if there is any."""
    return _rewritten(graph, lambda node: _as_attention(node, graph))


def with_queries_as_heads(graph: Graph) -> Graph | None:
    """Fused, and as decoding kernels expect it: one token, whose heads share key heads."""

    def as_one_token(node: Node) -> Node | None:
        if not (fused := _as_attention(node, graph)) or not 1 < node.shape[1] <= _LARGEST_GROUP:
            return None
        q, k, v, *_, scale = fused.operands
        heads = call("reshape", q, [-1, 1, q.shape[-1]])
        return call("reshape", call("attention", heads, k, v, scale=scale), list(node.shape))

    return _rewritten(graph, as_one_token)


def _rewritten(graph: Graph, rewrite: Callable[[Node], Node | None]) -> Graph | None:
    new = rewritten(graph, lambda _, node: rewrite(node))
    return None if new.outputs == graph.outputs else new


def _as_attention(node: Node, graph: Graph) -> Node | None:
    if node.op_name != "matmul" or len(node.shape) != 3:
        return None
    weights, v = node.operands
    if weights.op_name != "softmax" or weights.attrs["axis"] != (2,):
        return None
    [scores], scale = weights.operands, 1.0
    if scores.op_name in ("mul", "scale", "div") and (factor := scores.operands[1]).is_number:
        number = float(values_of([factor], replace(graph, inputs=()), {})[factor])
        scores, scale = scores.operands[0], 1 / number if scores.op_name == "div" else number
    if scores.op_name != "matmul":
        return None
    q, keys = scores.operands
    k = keys.operands[0] if _is_transposed(keys) else call("transpose", keys)
    if k.shape != v.shape or q.shape != node.shape:
        return None
    return call("attention", q, k, v, scale=scale)


def _is_transposed(node: Node) -> bool:
    return node.op_name == "transpose" and {node.attrs["a"] % 3, node.attrs["b"] % 3} == {1, 2}


def weights_of(graph: Graph) -> set[Node]:
    """The inputs that a model would hold as constants: those of its layers, and their biases."""
    if graph.weights:
        return {item.node for item in graph.weights}
    found: set[Node] = set()
    for node in graph.nodes():
        first = node.operands[0] if node.operands else None
        match node.op_name:
            case "linear" | "conv2d" | "layer_norm" | "rms_norm":
                found.update(node.operands[1:])
            case "dequantize":
                found.update(node.operands)
            case "matmul" if len(node.operands[1].shape) == 2:
                found.add(node.operands[1])
            case "matvec" if first and len(first.shape) == 2:
                found.add(first)
            case "add" if first and first.op_name in ("matmul", "matvec"):
                found.update(bias for bias in node.operands[1:] if len(bias.shape) == 1)
    return found & {item.node for item in graph.inputs}
