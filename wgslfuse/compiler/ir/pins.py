"""The storage types that a Graph asks for, should its values be stored between kernels."""

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import View
from wgslfuse.plan.dtypes import DType


def storage_pins(graph: Graph) -> dict[Node, DType]:
    """A value and its views are pinned together, since a cut may fall at any of them."""
    source = view_sources(graph)
    nodes = list(source)
    # An f16 store would turn NaN and +inf into 65504.
    pins = dict.fromkeys(in_order(filter(_tests_for_non_finite, nodes)), DType.F32)
    pins |= {source[node]: dtype for node, dtype in graph.temporaries.items() if node in source}
    return {node: pins[source[node]] for node in nodes if source[node] in pins}


def view_sources(graph: Graph) -> dict[Node, Node]:
    """For each node, the value that it is a view of, or else itself."""
    source: dict[Node, Node] = {}
    for node in graph.nodes():
        source[node] = source[node.operands[0]] if isinstance(node.op, View) else node
    return source


def _tests_for_non_finite(node: Node) -> bool:
    compares_with_itself = node.op_name in ("eq", "ne") and len(set(node.operands)) == 1
    return compares_with_itself or node.op_name in ("isnan", "isinf")
