"""Stores each value that follows from weights alone as a weight, if that takes no more room."""

from collections.abc import Iterable, Iterator, Mapping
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

_PRODUCTS = ("linear", "matmul", "matvec", "conv1d", "conv2d")


def fold_weights(graph: Graph, dtype: DType) -> Graph:
    uses = Uses(graph)
    folded = _named(dict(_worth_storing(uses, dtype)), uses)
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


def _worth_storing(uses: Uses, usual: DType) -> Iterator[tuple[Node, DType]]:
    """Readers first, so that each takes in as much work as it can."""
    absorbed: set[Node | None] = set()
    for node in reversed(uses.nodes):
        if node not in uses.fixed or not node.op:
            continue
        if absorbed.issuperset(uses.readers[node]):
            absorbed.add(node)
        elif not isinstance(node.op, View) and node.op is not DEQUANTIZE and uses.sources(node):
            dtype = _dtype(node, uses, usual)
            if _fits(node, dtype, uses):
                absorbed.add(node)
                yield node, dtype


def _fits(node: Node, dtype: DType, uses: Uses) -> bool:
    def room(weights: Iterable[Node]) -> int:
        return sum(nominal(uses.weights[w].dtype.bytes_for(w.size)) for w in weights)

    sources = uses.sources(node)
    # A vector may grow, to f32, or by the zeros of a missing bias.
    if _is_a_vector(node) and nominal(node.size) <= SMALL_SHARE * room(sources):
        return True
    size = nominal(dtype.bytes_for(node.size))
    return size <= room(uses.freed_by(node)) + room(sources) // SMALL_SHARE


def _is_a_vector(node: Node) -> bool:
    return sum(extent != 1 for extent in node.shape) <= 1


def _dtype(node: Node, uses: Uses, usual: DType) -> DType:
    dtypes = {uses.weights[source].dtype for source in uses.sources(node)}
    is_a_copy = all(only_moves(n) or n in uses.weights or n.constant == 0 for n in in_order([node]))
    if is_a_copy and len(dtypes) == 1 and min(dtypes).storage.element is node.element:
        return min(dtypes)
    if node.element is I32:
        return DType.BOOL if node.is_logical else DType.I32
    return usual if _may_be_rounded(node, uses, usual) else DType.F32


def _may_be_rounded(node: Node, uses: Uses, usual: DType) -> bool:
    """Unfolded, it would stay f32. Only a product's matrix is stored as its sources were."""
    matrices = [source for source in uses.sources(node) if not _is_a_vector(source)]
    is_usual = {uses.weights[matrix].dtype for matrix in matrices} == {usual}
    is_pinned = not uses.kept_in_f32.isdisjoint(in_order([node]))
    return is_usual and not (is_pinned or _is_a_vector(node)) and _is_multiplied(node, uses)


def _is_multiplied(node: Node, uses: Uses) -> bool:
    def multiplies(reader: Node | None) -> bool:
        if reader and isinstance(reader.op, View):
            return _is_multiplied(reader, uses)
        return reader is not None and reader.op_name in _PRODUCTS and node in reader.operands[:2]

    return all(map(multiplies, uses.readers[node]))


def _named(dtypes: Mapping[Node, DType], uses: Uses) -> dict[Node, Input]:
    """Joined weights are `a+b`, and others are named for their largest source."""
    folded: dict[Node, Input] = {}
    taken = {item.name for item in uses.weights.values()}
    for node in reversed(list(dtypes)):
        sources = [uses.weights[source] for source in uses.sources(node)]
        if isinstance(node.op, Concat) and len(sources) > 1:
            stem = "+".join(source.name for source in sources)
        else:
            stem = max(sources, key=lambda source: nominal(source.node.size)).name + ".folded"
        name = next(n for n in (f"{stem}.{i}" if i else stem for i in count()) if n not in taken)
        taken.add(name)
        item = Input.of(name, node.shape, dtypes[node])
        folded[node] = replace(item, role="weight", recipe=node)
    for node in (node for node in uses.nodes if node.op is DEQUANTIZE):
        if (codes := node.operands[0]) in folded:
            scales, dtype = node.operands[1], uses.storage_of(codes)
            folded[codes] = replace(folded[codes], quantized=dtype)
            folded[scales] = replace(folded[scales], name=scales_name(folded[codes].name))
    return folded
