"""Which way a value lies in memory, so that neighbouring threads can read neighbouring bytes."""

from collections.abc import Container, Mapping, Sequence
from math import inf
from typing import TypeVar

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise, Lookup, View, overlaps
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.index import ZERO, Index

_DEEPEST_PROBE = 64

_Axis = TypeVar("_Axis")


def distances(node: Node, positions: Sequence[Index], stored: Container[Node]) -> list[int]:
    """How far from `node`'s first element each position lies, in the largest buffer under it.

    Sliding windows count as a buffer: a window's taps are adjacent too, but only for a few steps.
    """
    probes = [ZERO, *positions]
    for _ in range(_DEEPEST_PROBE):
        if isinstance(node.op, Lookup) and node not in stored:
            return _looked_up(node, probes, stored)
        if node in stored or overlaps(node) or not isinstance(node.op, Elementwise | View):
            break
        sizes = [nominal(operand.size) for operand in node.operands]
        largest = sizes.index(max(sizes))
        probes = [node.op.operand_indices(node, probe)[largest] for probe in probes]
        node = node.operands[largest]
    return [abs(nominal(probe.offset - probes[0].offset)) for probe in probes[1:]]


def slowest_first(apart: Mapping[_Axis, int]) -> list[_Axis]:
    """Axes by their distances. One that is broadcast is the slowest of all."""
    return sorted(apart, key=lambda axis: -(apart[axis] or inf))


def _looked_up(node: Node, probes: Sequence[Index], stored: Container[Node]) -> list[int]:
    """As if the indices counted up."""
    assert isinstance(node.op, Lookup)
    pairs = [node.op.operand_indices(node, probe) for probe in probes]
    stride = node.op.axis_of(node)[1]
    first, *others = (start + (place != pairs[0][1]) * stride for start, place in pairs)
    return distances(node.operands[0], [other - first for other in others], stored)
