"""Gives each value that is cut at a tensor to live in, and so a storage type."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace

from wgslfuse.compiler.ir.domain import domain_of
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.ir.reasons import OUTLIVES_STATE, UNFUSED, Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType


def choose_storage(region: Region, fusion: Fusion) -> None:
    stores: dict[Node, list[Tensor]] = defaultdict(list)
    for output in region.outputs:
        node = fusion.primitive_of[output.node]
        if version := fusion.versions.get(output.node):
            stores[node].append(replace(fusion.stored[version], node=node))
        else:
            stores[node].append(Tensor(node, output.dtype, "output", output.name))
    dtypes = _dtypes_at_cuts(region, fusion)
    for node in region.nodes:
        if dtype := dtypes.get(node):
            fusion.stored[node] = tensor = _tensor_among(stores[node], node, dtype)
            fusion.binding_order[tensor] = len(fusion.binding_order)
        region.stores += stores.get(node, ())
    fusion.cuts |= region.cuts


def _dtypes_at_cuts(region: Region, fusion: Fusion) -> dict[Node, DType]:
    written = [(node, op) for op in region.ops for node in fusion.holders_of(op)]
    holders = {node for node, _ in written}
    pins = {node: fusion.pins[op] for node, op in written if op in fusion.pins}
    tensors = {node: pins[node] for node in region.cuts if node in pins}
    tensors |= {node: fusion.stored[node].dtype for node in region.nodes if node in fusion.stored}
    f32_tensors = {node for node, dtype in tensors.items() if dtype is DType.F32}
    f32_tensors |= {node for node in region.nodes if node.element is ElementType.I32}
    reductions = {n for n in region.nodes if (domain := domain_of(n)) and domain.keeps_f32}
    from_f32 = _computed_from(f32_tensors, region.nodes, tensors)
    from_reductions = _computed_from(f32_tensors | reductions, region.nodes, tensors)

    def dtype_of(node: Node, reason: Reason) -> DType:
        if node.element is ElementType.I32:
            return pins.get(node) or _narrowest_integers(node)
        if node not in holders or reason is OUTLIVES_STATE:  # As if it were not stored.
            return pins.get(node, DType.F32)
        precise = from_f32 if reason is UNFUSED else from_reductions
        return pins.get(node, DType.F32 if node in precise else fusion.dtype)

    return {node: dtype_of(node, reason) for node, reason in region.cuts.items()}


def _narrowest_integers(node: Node) -> DType:
    if node.is_logical:
        return DType.BOOL
    return DType(node.attrs["dtype"]) if node.op_name == "cast" else DType.I32


def _computed_from(sources: set[Node], nodes: Iterable[Node], leaves: Container[Node]) -> set[Node]:
    """`sources`, numbers, and what follows from them alone."""
    found = set(sources)
    for node in nodes:
        if node not in leaves and found.issuperset(node.operands):
            found.add(node)
    return found


def _tensor_among(tensors: list[Tensor], node: Node, dtype: DType) -> Tensor:
    """An output that holds `node` precisely enough to read back; else a temporary, added."""
    for tensor in tensors:
        if tensor.dtype in (dtype, DType(node.element.scalar)):
            return tensor
    tensors.append(Tensor(node, dtype, "temp"))
    return tensors[-1]
