"""Sums over quantised values. A thread's lanes share a scale, which multiplies only their sum."""

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.formulas import infix
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import View
from wgslfuse.graph.ops.quantized import SCALED
from wgslfuse.symbolic.index import Index


def reads_blocks(group: Group) -> bool:
    return any(node.op is SCALED for node in group.nodes)


def factored(emitter: Emitter, node: Node, index: Index) -> tuple[Value, Value] | None:
    """If `node` is a product with a quantised value: that without its scale, and the scale."""
    loads = emitter.group.loads
    if node in loads or node in emitter.group.fenced or not node.op or node.op.name != "mul":
        return None
    factors = list(zip(node.operands, node.op.operand_indices(node, index), strict=True))
    for other, (value, at) in (factors, factors[::-1]):
        while value not in loads and isinstance(value.op, View) and not value.op.bounds(value, at):
            [at], [value] = value.op.operand_indices(value, at), value.operands
        if value in loads or value.op is not SCALED:
            continue
        codes, scale = map(emitter.value, value.operands, SCALED.operand_indices(value, at))
        if not scale.is_vector:
            return emitter.apply(
                infix("{x} * {y}"), {"x": emitter.value(*other), "y": codes}
            ), scale
    return None
