"""Which ops, as written, each kernel is said to compute."""

from wgslfuse.compiler.ir.fusion import Fusion
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import View


def credited_ops(fusion: Fusion) -> list[list[str]]:
    """For each Group, operands first.

    A kernel that only reads the result of a `linear` through that op's last view is not said to
    compute it, unless it does nothing else.
    """
    served = [_ops_served(fusion, group) for group in fusion.groups]
    worked = [{op for node, op in s.items() if not isinstance(node.op, View)} for s in served]
    worked_anywhere = set().union(*worked)
    credited = []
    for serves, here in zip(served, worked, strict=True):
        ops = list(dict.fromkeys(reversed(serves.values())))
        own = [op for op in ops if op in here or op not in worked_anywhere]
        whole = (part for op in own or ops for part in (*fusion.inside.get(op, ()), op))
        credited.append([op.op_name for op in whole])
    return credited


def _ops_served(fusion: Fusion, group: Group) -> dict[Node, Node]:
    """Each primitive, and the op that it is here for: others may share it, as with tied weights."""
    serves: dict[Node, Node] = {}
    present: set[Node] = set()
    read: set[Node] = set()
    for node in reversed(group.nodes):
        needers = fusion.part_of[node]
        results = [op for op in needers if fusion.primitive_of[op] is node]
        wanted = [op for op in results if op in read] or [op for op in needers if op in present]
        serves[node] = op = (wanted or results or needers)[0]
        present.add(op)
        read.update(op.operands)
    return serves
