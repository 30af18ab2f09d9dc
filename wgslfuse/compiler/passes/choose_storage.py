"""Gives each value that is cut at a tensor to live in, and so a storage type."""

from collections import defaultdict

from wgslfuse.compiler.ir.domain import domain_of
from wgslfuse.compiler.ir.fusion import Fusion, Region
from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.ir.reasons import UNFUSED
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.dtypes import DType


def choose_storage(region: Region, fusion: Fusion) -> None:
    stores: dict[Node, list[Tensor]] = defaultdict(list)
    for output in region.outputs:
        node = fusion.primitive_of[output.node]
        stores[node].append(Tensor(node, output.dtype, "output", output.name))
    precise = _worth_f32(region, fusion)
    for node in region.nodes:
        if reason := region.cuts.get(node):
            dtype = DType.F32 if node in precise and reason is not UNFUSED else fusion.dtype
            fusion.stored[node] = tensor = _tensor_among(stores[node], node, dtype)
            fusion.binding_order[tensor] = len(fusion.binding_order)
        region.stores += stores.get(node, ())
    fusion.cuts |= region.cuts


def _worth_f32(region: Region, fusion: Fusion) -> set[Node]:
    """Reductions and numbers, what follows from them alone, and the inside of written ops."""
    found: set[Node] = set()
    for node in region.nodes:
        tensors = [operand for operand in node.operands if not operand.is_number]
        is_derived = tensors and found.issuperset(tensors)
        domain = domain_of(node)
        if (domain and domain.keeps_f32) or is_derived or node.is_number:
            found.add(node)
    return found | {node for node in region.nodes if node not in fusion.written_as}


def _tensor_among(tensors: list[Tensor], node: Node, dtype: DType) -> Tensor:
    """An output that holds `node` precisely enough to read back; else a temporary, added."""
    for tensor in tensors:
        if tensor.dtype in (dtype, DType.F32):
            return tensor
    tensors.append(Tensor(node, dtype, "temp"))
    return tensors[-1]
