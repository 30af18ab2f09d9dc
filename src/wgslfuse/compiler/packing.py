"""Packs the tensors that must be stored into as few kernels as will hold them."""

from collections.abc import Mapping, Sequence

from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.graph.nodes import Node, in_order


def pack(stores: Sequence[Tensor], homes: Mapping[Node, Tensor], max_bindings: int) -> list[Group]:
    """Groups in running order. `homes` says which values are read from a buffer, and from which."""
    groups: list[Group] = []
    stored_by: dict[Tensor, int] = {}
    for tensor in stores:
        alone = _group_for(tensor, homes)
        earliest = max((stored_by.get(load, -1) for load in alone.loads.values()), default=-1) + 1
        fitting = (
            position
            for position in range(earliest, len(groups))
            if _can_join(groups[position], alone, max_bindings)
        )
        position = stored_by[tensor] = next(fitting, len(groups))
        if position == len(groups):
            groups.append(Group())
        groups[position].stores.append(tensor)
        groups[position].loads |= alone.loads
        groups[position].nodes |= alone.nodes

    rank = {tensor: position for position, tensor in enumerate(homes.values())}
    for group in groups:
        group.loads = dict(sorted(group.loads.items(), key=lambda load: rank[load[1]]))
    return groups


def _group_for(tensor: Tensor, homes: Mapping[Node, Tensor]) -> Group:
    root = tensor.node
    if root in homes and homes[root].role == "input":
        return Group([tensor], {root: homes[root]})
    below = in_order(root.operands, homes)
    loads = {node: homes[node] for node in below if node in homes}
    nodes = [node for node in (*below, root) if node.op and node not in loads]
    return Group([tensor], loads, dict.fromkeys(nodes))


def _can_join(group: Group, other: Group, max_bindings: int) -> bool:
    bindings = len(group.loads.keys() | other.loads.keys()) + len(group.stores) + len(other.stores)
    return bindings <= max_bindings
