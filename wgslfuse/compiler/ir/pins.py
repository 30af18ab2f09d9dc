"""The precision that a Graph asks for: of stored values, and of the operands of products."""

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Concat, Elementwise, View
from wgslfuse.graph.reference import Use
from wgslfuse.plan.dtypes import DType


def storage_pins(graph: Graph) -> dict[Node, DType]:
    """A value and its views are pinned together, since a cut may fall at any of them."""
    source = view_sources(graph)
    nodes = list(source)
    pins = dict.fromkeys(_tested_for_non_finite(nodes), DType.F32)
    pins |= {source[node]: dtype for node, dtype in graph.temporaries.items() if node in source}
    pinned = {node: pins[source[node]] for node in nodes if source[node] in pins}
    return {node: dtype for node, dtype in pinned.items() if dtype.storage.element is node.element}


def precise_uses(graph: Graph) -> set[Use]:
    """The operands that a product must not round."""
    source = view_sources(graph)
    nodes = list(source)
    pins = [(item.node, item.dtype) for item in graph.inputs]
    pins += [(output.node, output.dtype) for output in (*graph.outputs, *graph.writes)]
    pins += [(source[node], dtype) for node, dtype in graph.temporaries.items() if node in source]
    in_f32 = {node for node, dtype in pins if dtype in (DType.F32, DType.I32)}
    for node in nodes:
        tensors = [operand for operand in node.operands if not operand.is_number]
        pinned = [operand for operand in tensors if operand in in_f32]
        keeps_elements = isinstance(node.op, Concat) or (
            isinstance(node.op, Elementwise) and any(o.size == node.size for o in pinned)
        )
        if pinned and (keeps_elements or pinned == tensors):
            in_f32.add(node)
    tested = set(_tested_for_non_finite(nodes))
    return {Use(n, o) for n in nodes for o in n.operands if o in in_f32 or n in tested}


def view_sources(graph: Graph) -> dict[Node, Node]:
    """For each node, the value that it is a view of, or else itself."""
    source: dict[Node, Node] = {}
    for node in graph.nodes():
        source[node] = source[node.operands[0]] if isinstance(node.op, View) else node
    return source


def _tested_for_non_finite(nodes: list[Node]) -> list[Node]:
    """And all that leads to them. Rounding one to f16 would turn NaN and +inf into 65504."""
    return in_order(filter(_tests_for_non_finite, nodes))


def _tests_for_non_finite(node: Node) -> bool:
    compares_with_itself = node.op_name in ("eq", "ne") and len(set(node.operands)) == 1
    return compares_with_itself or node.op_name in ("isnan", "isinf")
