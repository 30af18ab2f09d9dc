"""Packs the tensors that must be stored into as few kernels as will hold them."""

from collections.abc import Sequence

from wgslfuse.compiler.ir import reasons
from wgslfuse.compiler.ir.domain import Anchor, Domain, domain_of
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Elementwise, View
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import GIVEN_ROLES
from wgslfuse.symbolic.index import Index


def group(region: Region, fusion: Fusion) -> None:
    def can_wait(alone: Group) -> bool:
        """An elementwise output that nothing reads can ride along with any later kernel."""
        [tensor] = alone.stores
        return alone.domain is None and fusion.stored.get(tensor.node) is not tensor

    singles = [_group_for(tensor, fusion) for tensor in region.stores]
    times = _times(singles)
    singles.sort(key=lambda g: (times[g.stores[0]], not g.stores[0].version, can_wait(g)))
    groups = _first_fit(singles, fusion.target.max_bindings)
    _undo_needless_cuts(groups, region, fusion)
    for packed in groups:
        loads = sorted(packed.loads.values(), key=fusion.binding_order.__getitem__)
        packed.loads = {tensor.node: tensor for tensor in loads}
    fusion.groups += groups


def _times(singles: Sequence[Group]) -> dict[Tensor, int]:
    """For each store, the last write to state that it needs. It must run before the next one."""
    times: dict[Tensor, int] = {}
    for alone in singles:
        times[alone.stores[0]] = max(times.get(tensor, tensor.version) for tensor in alone.tensors)
    return times


def _group_for(tensor: Tensor, fusion: Fusion) -> Group:
    """The kernel that would store this tensor alone."""
    root, stored = tensor.node, fusion.stored
    if root in stored and stored[root].role in GIVEN_ROLES:
        return Group([tensor], {root: stored[root]}, fusion.labels)
    below = in_order(root.operands, stored)
    loads = {node: stored[node] for node in below if node in stored}
    nodes = [node for node in (*below, root) if node.op and node not in loads]
    domain = next(filter(None, map(domain_of, nodes)), None)
    held = _held_positions(domain, nodes) if domain else {}
    positions = {tensor: held[root]} if root in held else {}
    return Group([tensor], loads, fusion.labels, dict.fromkeys(nodes), domain, positions=positions)


def _held_positions(domain: Domain, nodes: Sequence[Node]) -> dict[Node, Index]:
    held: dict[Node, Index] = {}
    for node in nodes:
        below = {operand: held[operand] for operand in node.operands if operand in held}
        if (below or isinstance(node, Anchor)) and (position := domain.position_held(node, below)):
            held[node] = position
    return held


def _first_fit(singles: Sequence[Group], max_bindings: int) -> list[Group]:
    """Each joins the earliest kernel that can take it, once all that it reads is stored."""
    groups: list[Group] = []
    stored_by: dict[Tensor, int] = {}
    for alone in singles:
        earliest = max((stored_by.get(load, 0) for load in alone.loads.values()), default=0)
        if alone.uses_state:
            clashes = (at for at, host in enumerate(groups) if _share_written_state(host, alone))
            earliest = max([earliest, *clashes])
        for position in range(earliest, len(groups)):
            alone.apart = _obstacle(groups[position], alone, max_bindings)
            if alone.apart is None:
                groups[position].absorb(alone)
                break
        else:
            position = len(groups)
            groups.append(alone)
        stored_by[alone.stores[0]] = position
    return groups


def _obstacle(host: Group, alone: Group, max_bindings: int) -> Reason | None:
    """Why `alone` cannot join `host`, if it cannot."""
    if alone.uses_state and _share_written_state(host, alone):
        return reasons.USES_ITS_STATE
    handed_over = [tensor for tensor in alone.loads.values() if tensor in host.stores]
    domain = host.domain
    if handed_over and not (domain and _can_hand_over(host, alone, handed_over, domain)):
        return reasons.READS_ITS_RESULT
    if alone.domain and alone.domain != domain:
        return alone.domain.why_apart
    if domain and not alone.domain:
        if not domain.can_store(alone.stores[0].node):
            return reasons.OTHER_POSITIONS
        if not (handed_over or host.loads.keys() & alone.loads.keys()):
            return reasons.NOTHING_IN_COMMON
    if domain and not _is_stored_alike(host, alone, domain):
        return reasons.OTHER_POSITIONS
    if len({*host.tensors, *alone.tensors}) > max_bindings:
        return reasons.TOO_MANY_BUFFERS.format(limit=max_bindings)
    return None


def _is_stored_alike(host: Group, alone: Group, domain: Domain) -> bool:
    """Threads can follow only one order, and stores in any other would be scattered."""
    [store] = alone.stores
    position = alone.position_of(store) or domain.position_of(store.node)
    others = (other for other in host.stores if other.node.size == store.node.size)
    return all(host.position_of(other) == position for other in others)


def _share_written_state(a: Group, b: Group) -> bool:
    """A kernel cannot bind a buffer that it writes a second time."""
    return any(
        store.role == other.role == "state" and store.name == other.name
        for writer, user in ((a, b), (b, a))
        for store in writer.stores
        for other in user.tensors
    )


def _can_hand_over(host: Group, alone: Group, tensors: Sequence[Tensor], domain: Domain) -> bool:
    """Whether `alone` can take from registers what `host` stores for other kernels."""
    position = alone.position_of(alone.stores[0]) or domain.position_of(alone.stores[0].node)
    if position is None or len({*host.anchors, *alone.anchors}) > domain.max_stages:
        return False
    if any(tensor.dtype not in (DType.F32, DType.I32) for tensor in tensors):
        return False  # Its readers must all see one value: the rounded one.
    read_at: dict[Node, set[Index | None]] = {alone.stores[0].node: {position}}
    for node in reversed(alone.nodes):
        assert node.op is not None
        for index in read_at[node]:
            indices: Sequence[Index | None]
            if isinstance(node, Anchor) and node.domain.streams_operands:
                indices = list(map(domain.position_of, node.operands))
            elif index is None or not isinstance(node.op, Elementwise | View):
                indices = [None] * len(node.operands)
            else:
                indices = node.op.operand_indices(node, index)
            for operand, operand_index in zip(node.operands, indices, strict=True):
                read_at.setdefault(operand, set()).add(operand_index)
    return all(read_at[tensor.node] == {host.position_of(tensor)} for tensor in tensors)


def _undo_needless_cuts(groups: Sequence[Group], region: Region, fusion: Fusion) -> None:
    """Where all of a value's readers joined the kernel that computes it, it stays in registers."""
    loaded = {node for packed in groups for node in packed.loads}
    for_later = reasons.UNFUSED, reasons.OUTLIVES_STATE
    needless = {node for node, why in region.cuts.items() if why not in for_later} - loaded
    for node in needless:
        del fusion.cuts[node], fusion.stored[node]
    for packed in groups:
        packed.stores = [t for t in packed.stores if t.role != "temp" or t.node not in needless]
