"""How much host memory checking a case takes. The figures err on the high side."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.symbolic.dynamic import nominal

_FLOAT64_BYTES = 8
_COPIES_IN_AN_OP = 5
"""Arrays as large as an operand or the result, that NumPy holds while it computes one op."""
_COPIES_IN_AN_ELEMENTWISE_OP = 12


def stored_bytes(tensors: Iterable[Input | Output]) -> int:
    return sum(nominal(tensor.node.size) * tensor.dtype.host_itemsize for tensor in tensors)


def float64_bytes(nodes: Iterable[Node]) -> int:
    return sum(nominal(node.size) for node in nodes) * _FLOAT64_BYTES


def reference_bytes(graph: Graph) -> int:
    """For `reference.evaluate`: the values that it keeps whole, its work, and what it gives."""
    nodes = [node for node in graph.nodes() if node.op]
    unsliced = {operand for node in nodes for operand in _unsliced_operands(node)}
    whole = unsliced | {output.node for output in graph.outputs}
    kept = [node for node in nodes if node in whole or not _is_sliced(node)]
    work = _peak_work(nodes) * _FLOAT64_BYTES
    return float64_bytes([*kept, *unsliced]) + work + stored_bytes(graph.outputs)


def _peak_work(nodes: Sequence[Node]) -> int:
    """The most elements in use at once: an op's own, and the slices that await a later op."""
    uses = Counter(operand for node in nodes for operand in node.operands)
    live = peak = 0
    for node in nodes:
        if _is_sliced(node):
            sliced = set(node.operands) - set(_unsliced_operands(node))
            largest = max(map(_in_slices, [node, *sliced]))
        else:
            largest = max(nominal(value.size) for value in (node, *node.operands))
        is_elementwise = node.op is not None and node.op.category == "elementwise"
        copies = _COPIES_IN_AN_ELEMENTWISE_OP if is_elementwise else _COPIES_IN_AN_OP
        peak = max(peak, live + copies * largest)
        uses.subtract(node.operands)
        spent = [operand for operand in set(node.operands) if operand.op and not uses[operand]]
        live += _in_slices(node) - sum(map(_in_slices, spent))
    return peak


def _in_slices(node: Node) -> int:
    """Each thread takes at least one position along the first axis."""
    count = nominal(node.shape[0]) if node.shape else 1
    return nominal(node.size) // count * min(count, os.cpu_count() or 1)


def _is_sliced(node: Node) -> bool:
    return len(_unsliced_operands(node)) < len(node.operands)


def _unsliced_operands(node: Node) -> list[Node]:
    assert node.op
    pairs = zip(node.operands, node.op.sliced_operands(node), strict=True)
    return [operand for operand, is_sliced in pairs if not is_sliced]
