"""Rough costs of primitives, for deciding what is worth recomputing."""

from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.graph.formulas import CHEAP, COSTLY
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Concat, Elementwise, Lookup, View, overlaps
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.index import Var

_MAX_BROADCAST_REPEATS = 15
_MAX_OPERAND_REPEATS = 3
_FEW_ELEMENTS = 1 << 16


def cost_of(node: Node) -> int:
    if isinstance(node.op, Elementwise):
        return node.op.formula(node).cost
    return COSTLY if isinstance(node.op, Concat) else CHEAP if isinstance(node.op, Lookup) else 0


def wasteful_repeats(node: Node, operand: Node, is_in_a_loop: bool) -> int | None:
    """How often `node` would compute each element of `operand`, if too often for costly work."""
    repeats, limit = nominal(node.size) // nominal(operand.size), _MAX_OPERAND_REPEATS
    if isinstance(node, Anchor):
        repeats = node.domain.operand_reuse(node.operands.index(operand))
    elif is_in_a_loop and isinstance(node.op, Elementwise):
        varies_within_a_thread = operand.shape[-1:] not in ((), (1,))
        is_worth_a_dispatch = nominal(node.size) >= _FEW_ELEMENTS
        if not (varies_within_a_thread and is_worth_a_dispatch):
            return None
        limit = _MAX_BROADCAST_REPEATS
    elif not (overlaps(node) or (isinstance(node.op, Lookup) and operand is node.operands[0])):
        return None
    return repeats if repeats > limit else None


def index_repeats(node: Node) -> int:
    """How many times the index that `node` is read at appears in its operand's."""
    if isinstance(node.op, Lookup):
        return len(node.operands)
    if not isinstance(node.op, View | Concat):
        return 1
    source = node.op.operand_indices(node, Var("i", node.size).index)[0]
    return max(len(source.terms), len(node.operands))
