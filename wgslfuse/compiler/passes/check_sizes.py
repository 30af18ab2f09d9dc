"""Refuses values with more elements than a kernel can index."""

from collections.abc import Iterable

from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS


def check_sizes(region: Region, fusion: Fusion) -> None:
    """Values inside a pattern have no positions, and nor has a mask or bias computed for it."""
    inside = {part for op in region.ops for part in fusion.inside.get(op, ())}
    indexed = {region.ops[-1], *(output.node for output in region.outputs)}
    for op in reversed(region.ops):
        if not isinstance(op.op, Elementwise) and op not in inside:
            indexed.add(op)
        if op in indexed and op not in fusion.inside:
            indexed.update(operand for operand in op.operands if operand not in inside)
    check_indexable(indexed)


def check_indexable(nodes: Iterable[Node]) -> None:
    if (largest := max(upper_bound(node.size) for node in nodes)) > MAX_ELEMENTS:
        raise LimitError(f"a value has {largest:,} elements; kernels index up to {MAX_ELEMENTS:,}")
