"""How much host memory checking a case takes. The figures err on the high side."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.slicing import Slicing, kept_whole, slicings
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
    sliced_as = slicings(nodes)
    shared = {o for node in nodes for o in node.operands if o not in _sliced(node, sliced_as)}
    whole = kept_whole(sliced_as) | {output.node for output in graph.results}
    kept = [node for node in nodes if node in whole]
    work = _peak_work(nodes, sliced_as) * _FLOAT64_BYTES
    return float64_bytes([*kept, *shared]) + work + stored_bytes(graph.results)


def _peak_work(nodes: Sequence[Node], sliced_as: Mapping[Node, Slicing]) -> int:
    """The most elements in use at once: an op's own, and the slices that await a later op."""
    uses = Counter(operand for node in nodes for operand in node.operands)
    live = peak = 0
    for node in nodes:
        slicing = sliced_as[node]
        if slicing.is_sliced:
            largest = max(_in_slices(value, slicing) for value in (node, *_sliced(node, sliced_as)))
        else:
            largest = max(nominal(value.size) for value in (node, *node.operands))
        is_elementwise = node.op is not None and node.op.category == "elementwise"
        copies = _COPIES_IN_AN_ELEMENTWISE_OP if is_elementwise else _COPIES_IN_AN_OP
        peak = max(peak, live + copies * largest)
        uses.subtract(node.operands)
        spent = [operand for operand in set(node.operands) if operand.op and not uses[operand]]
        live += _in_slices(node, slicing) - sum(_in_slices(o, sliced_as[o]) for o in spent)
    return peak


def _in_slices(node: Node, slicing: Slicing) -> int:
    """Each thread takes one."""
    count = nominal(node.shape[slicing.axis]) if node.shape else 1
    return nominal(node.size) // count * min(count, slicing.least * (os.cpu_count() or 1))


def _sliced(node: Node, sliced_as: Mapping[Node, Slicing]) -> set[Node]:
    """Those of its operands that it never needs whole."""
    pairs = zip(node.operands, sliced_as[node].operands, strict=True)
    return set(node.operands) - {operand for operand, is_sliced in pairs if not is_sliced}
