"""Refuses values with more elements than a kernel can index."""

from collections.abc import Iterable

from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.graph.nodes import Node
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS


def check_sizes(region: Region, fusion: Fusion) -> None:
    """Those inside a pattern have no positions, and so may be any size."""
    inside = {part for op in region.ops for part in fusion.inside.get(op, ())}
    check_indexable(op for op in region.ops if op not in inside)


def check_indexable(nodes: Iterable[Node]) -> None:
    if (largest := max(upper_bound(node.size) for node in nodes)) > MAX_ELEMENTS:
        raise LimitError(f"a value has {largest:,} elements; kernels index up to {MAX_ELEMENTS:,}")
