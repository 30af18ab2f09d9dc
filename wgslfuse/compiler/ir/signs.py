"""Which of a kernel's values cannot be negative, whatever it loads."""

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.elements import ElementType

_ALWAYS = ("abs", "exp", "relu", "sigmoid", "square")
_IF_ALL_OPERANDS = ("add", "div", "mul", "reciprocal", "reshape", "scale")


def never_negative(group: Group) -> set[Node]:
    """It looks no further back than the loads, since equal Groups share their code."""
    found: set[Node] = set()
    for node in (node for node in group.nodes if node.element is ElementType.F32):  # Others wrap.
        known = [o in found or (o.constant is not None and o.constant >= 0) for o in node.operands]
        if (
            node.op_name in _ALWAYS
            or (node.op_name in _IF_ALL_OPERANDS and all(known))
            or (node.op_name == "maximum" and any(known))
        ):
            found.add(node)
    return found
