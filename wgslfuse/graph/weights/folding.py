"""Stores each value that follows from weights alone as a weight, if that takes no more room."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from wgslfuse.graph.graph import Graph, Input
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Concat, View
from wgslfuse.graph.ops.quantized import DEQUANTIZE
from wgslfuse.graph.promotion import I32
from wgslfuse.graph.weights.rewriting import Uses, rewritten
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import scales_name
from wgslfuse.symbolic.dynamic import nominal

SMALL_SHARE = 16
"""What is this many times smaller than its sources is stored even where they are needed too."""


def fold_weights(graph: Graph) -> Graph:
    uses = Uses(graph)
    folded = _named(list(_worth_storing(uses)), uses)
    graph = rewritten(graph, lambda node, _: folded[node].node if node in folded else None)
    needed = set(graph.nodes())
    places = {item.node: place for place, item in enumerate(graph.inputs)}
    kept = [item for item in graph.inputs if item.role != "weight" or item.node in needed]
    inputs = sorted(
        [*kept, *folded.values()],
        key=lambda item: places[uses.sources(item.recipe)[0] if item.recipe else item.node],
    )
    labels = {**graph.labels, **{item.node: item.name for item in folded.values()}}
    return replace(graph, inputs=tuple(inputs), labels=labels)


def only_moves(node: Node) -> bool:
    """Whether its op leaves each element as it is."""
    return isinstance(node.op, View | Concat)


def _worth_storing(uses: Uses) -> Iterator[Node]:
    """Readers first, so that each takes in as much work as it can."""
    absorbed: set[Node | None] = set()
    for node in reversed(uses.nodes):
        if node not in uses.fixed or not node.op:
            continue
        if absorbed.issuperset(uses.readers[node]):
            absorbed.add(node)
        elif not isinstance(node.op, View) and node.op is not DEQUANTIZE and _fits(node, uses):
            absorbed.add(node)
            yield node


def _fits(node: Node, uses: Uses) -> bool:
    def room(weights: Iterable[Node]) -> int:
        return sum(nominal(uses.weights[w].dtype.bytes_for(w.size)) for w in weights)

    if not (sources := uses.sources(node)):
        return False
    # A vector may grow, to f32, or by the zeros of a missing bias.
    if _is_a_vector(node) and nominal(node.size) <= SMALL_SHARE * room(sources):
        return True
    size = nominal(_dtype(node, uses).bytes_for(node.size))
    return size <= room(uses.freed_by(node)) + room(sources) // SMALL_SHARE


def _is_a_vector(node: Node) -> bool:
    return sum(extent != 1 for extent in node.shape) <= 1


def _dtype(node: Node, uses: Uses) -> DType:
    dtypes = {uses.weights[source].dtype for source in uses.sources(node)}
    is_a_copy = all(only_moves(n) or n in uses.weights or n.constant == 0 for n in in_order([node]))
    if is_a_copy and len(dtypes) == 1 and min(dtypes).storage.element is node.element:
        return min(dtypes)
    if node.element is I32:
        return DType.BOOL if node.is_logical else DType.I32
    largest = uses.storage_of(node)
    return (
        DType.F32 if _is_a_vector(node) or largest.is_integer or largest.is_quantized else largest
    )


def _named(nodes: list[Node], uses: Uses) -> dict[Node, Input]:
    """Joined weights are `a+b`, and others are named for their largest source."""
    folded: dict[Node, Input] = {}
    taken = {item.name for item in uses.weights.values()}
    for node in reversed(nodes):
        sources = [uses.weights[source] for source in uses.sources(node)]
        if isinstance(node.op, Concat) and len(sources) > 1:
            stem = "+".join(source.name for source in sources)
        else:
            stem = max(sources, key=lambda source: nominal(source.node.size)).name + ".folded"
        name = next(n for n in (f"{stem}.{i}" if i else stem for i in count()) if n not in taken)
        taken.add(name)
        item = Input.of(name, node.shape, _dtype(node, uses))
        folded[node] = replace(item, role="weight", recipe=node)
    for node in (node for node in uses.nodes if node.op is DEQUANTIZE):
        if (codes := node.operands[0]) in folded:
            scales, dtype = node.operands[1], uses.storage_of(codes)
            folded[codes] = replace(folded[codes], quantized=dtype)
            folded[scales] = replace(folded[scales], name=scales_name(folded[codes].name))
    return folded
