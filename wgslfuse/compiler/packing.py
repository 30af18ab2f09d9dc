"""Packs the tensors that must be stored into as few kernels as will hold them."""

from collections.abc import Mapping, Sequence

from wgslfuse.compiler.cuts import MOST_STAGES
from wgslfuse.compiler.domains import Domain, domain_of, product_of
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.rows import Rows, rows_of
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op import Concat
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.index import Index


def pack(stores: Sequence[Tensor], homes: Mapping[Node, Tensor], max_bindings: int) -> list[Group]:
    """Groups in running order. `homes` says which values are read from a buffer, and from which."""

    def can_wait(alone: Group) -> bool:
        """An elementwise output that nothing reads can ride along with any later kernel."""
        [tensor] = alone.stores
        return alone.domain is None and homes.get(tensor.node) is not tensor

    groups: list[Group] = []
    stored_by: dict[Tensor, int] = {}
    for alone in sorted((_group_for(tensor, homes) for tensor in stores), key=can_wait):
        latest = max((stored_by.get(load, -1) for load in alone.loads.values()), default=-1)
        for position in range(max(latest, 0), len(groups)):
            alone.apart = _obstacle(groups[position], alone, max_bindings)
            if alone.apart is None:
                groups[position].absorb(alone)
                break
        else:
            position = len(groups)
            groups.append(alone)
        stored_by[alone.stores[0]] = position
    return groups


def _group_for(tensor: Tensor, homes: Mapping[Node, Tensor]) -> Group:
    root = tensor.node
    if root in homes and homes[root].role == "input":
        return Group([tensor], {root: homes[root]})
    below = in_order(root.operands, homes)
    loads = {node: homes[node] for node in below if node in homes}
    nodes = [node for node in (*below, root) if node.op and node not in loads]
    domain = next(filter(None, map(domain_of, nodes)), None)
    return Group([tensor], loads, dict.fromkeys(nodes), domain)


def _obstacle(group: Group, alone: Group, max_bindings: int) -> str | None:
    """Why `alone` cannot join `group`, if it cannot."""
    handed_over = [tensor for tensor in alone.loads.values() if tensor in group.stores]
    domain = group.domain
    if handed_over and not (domain and _can_hand_over(group, alone, handed_over, domain)):
        return "it reads what that one stores"
    if alone.domain and alone.domain != domain:
        is_rows = isinstance(alone.domain, Rows)
        return "they do not reduce the same rows" if is_rows else "each matmul takes its own kernel"
    if domain and not alone.domain:
        if not domain.can_store(alone.stores[0].node):
            return "its result does not follow that one's rows"
        if not (handed_over or group.loads.keys() & alone.loads.keys()):
            return "they read nothing in common"
    if len({*group.tensors, *alone.tensors}) > max_bindings:
        return f"together they would need more than {max_bindings} buffers"
    return None


def _can_hand_over(group: Group, alone: Group, tensors: Sequence[Tensor], domain: Domain) -> bool:
    """Whether `alone` can take from registers what `group` stores for other kernels."""
    position = domain.own_position(alone.stores[0].node)
    reductions = sum(rows_of(node) is not None for node in group.nodes | alone.nodes)
    if position is None or reductions > MOST_STAGES:
        return False
    if any(tensor.dtype is not DType.F32 for tensor in tensors):
        return False  # Its readers must all see one value: the rounded one.
    read_at: dict[Node, set[Index | None]] = {alone.stores[0].node: {position}}
    for node in reversed(alone.nodes):
        assert node.op is not None
        for index in read_at[node]:
            indices: Sequence[Index | None]
            if rows_of(node):
                indices = [domain.own_position(node.operands[0])]
            elif index is None or product_of(node) or isinstance(node.op, Concat):
                indices = [None] * len(node.operands)
            else:
                indices = node.op.operand_indices(node, index)
            for operand, operand_index in zip(node.operands, indices, strict=True):
                read_at.setdefault(operand, set()).add(operand_index)
    return all(read_at[tensor.node] == {domain.own_position(tensor.node)} for tensor in tensors)
