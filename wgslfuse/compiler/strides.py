"""Which way a value lies in memory, so that neighbouring threads can read neighbouring bytes."""

from collections.abc import Container, Sequence

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Elementwise, View
from wgslfuse.graph.ops.convolution import Patches
from wgslfuse.symbolic.index import Index

ZERO, ONE = Index(), Index((), 1)

_DEEPEST_PROBE = 64


def distances(node: Node, positions: Sequence[Index], stored: Container[Node]) -> list[int]:
    """How far from `node`'s first element each position lies, in the largest buffer under it.

    Patches count as a buffer: a window's taps are adjacent too, but only for a few steps.
    """
    probes = [ZERO, *positions]
    for _ in range(_DEEPEST_PROBE):
        op = node.op
        if node in stored or isinstance(op, Patches) or not isinstance(op, Elementwise | View):
            break
        sizes = [operand.size for operand in node.operands]
        largest = sizes.index(max(sizes))
        probes = [op.operand_indices(node, probe)[largest] for probe in probes]
        node = node.operands[largest]
    return [abs(probe.offset - probes[0].offset) for probe in probes[1:]]
