"""The order that writes to state impose. Each write makes a new version in the old one's buffer."""

import math
from collections.abc import Sequence

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Write


def in_running_order(nodes: Sequence[Node]) -> list[Node]:
    """Each write comes after all that can be computed without it. `nodes` are operands first."""
    times = _times(nodes)
    return sorted(nodes, key=lambda node: (times[node], not isinstance(node.op, Write)))


def outliving_their_state(nodes: Sequence[Node]) -> set[Node]:
    """The values that are computed from a version, and needed when that is being overwritten."""
    times, found = _times(nodes), set()
    overwritten = {node.operands[0]: times[node] for node in nodes if isinstance(node.op, Write)}
    deadlines: dict[Node, float] = {}
    for node in nodes:
        is_write = isinstance(node.op, Write)
        operands = node.operands[is_write:]
        found |= {operand for operand in operands if deadlines[operand] <= times[node]}
        fused = [] if is_write else [deadlines[o] for o in operands if o not in found]
        deadlines[node] = min([overwritten.get(node, math.inf), *fused])
    return found


def _times(nodes: Sequence[Node]) -> dict[Node, int]:
    """For each value, the number of the last write that it needs, counted from 1."""
    times: dict[Node, int] = {}
    for node in nodes:
        own = node.attrs["number"] if isinstance(node.op, Write) else 0
        times[node] = max([own, *(times[operand] for operand in node.operands)])
    return times
