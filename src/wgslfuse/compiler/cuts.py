"""Chooses the values that one kernel stores for another to read. All else is fused."""

from collections.abc import Container, Sequence

from wgslfuse.graph.nodes import Node

Cuts = dict[Node, str]
"""Each value that is cut at, and the reason in plain words."""


def find_cuts(nodes: Sequence[Node], stored: Container[Node], max_bindings: int) -> Cuts:
    """The cuts among `nodes`, which come operands first. `stored` are in buffers already."""
    cuts: Cuts = {}
    while True:  # A cut changes what its earlier readers load, so go on until none is added.
        count = len(cuts)
        _cut_for_bindings(nodes, stored, cuts, max_bindings)
        if len(cuts) == count:
            return cuts


def _cut_for_bindings(
    nodes: Sequence[Node], stored: Container[Node], cuts: Cuts, max_bindings: int
) -> None:
    reason = f"its reader would need more than the {max_bindings} buffers that a kernel can bind"
    loads: dict[Node, frozenset[Node]] = {}

    def loads_for(operand: Node) -> frozenset[Node]:
        return frozenset([operand]) if operand in stored or operand in cuts else loads[operand]

    for node in nodes:
        if node in stored:
            continue
        while True:
            loads[node] = frozenset().union(*map(loads_for, node.operands))
            if len(loads[node]) < max_bindings:
                break
            widest = max(node.operands, key=lambda operand: len(loads_for(operand)))
            if len(loads_for(widest)) == 1:
                break  # Too few bindings for one op: the check against the limits says so.
            cuts[widest] = reason
