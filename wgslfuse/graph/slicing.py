"""How the reference divides each value, to compute it a slice at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from wgslfuse.graph.nodes import Node
from wgslfuse.symbolic.dynamic import nominal

FIRST_AXIS, ROWS = 0, -2

_WIDE = 1 << 20
"""Elements in a matrix, or at one position of a first axis before it. A head of scores has more."""
_MIN_SHRINKAGE = 4
_LEAST_ROWS = 16


@dataclass(frozen=True)
class Slicing:
    axis: int
    operands: Sequence[bool]
    """Which to slice along that axis too. With none, the value is computed at once."""

    @property
    def is_sliced(self) -> bool:
        return any(self.operands)

    @property
    def least(self) -> int:
        """The positions in a slice. Each slice of a product's rows reads all its other operand."""
        return _LEAST_ROWS if self.axis == ROWS else 1


def slicings(nodes: Sequence[Node]) -> dict[Node, Slicing]:
    """Along the first axis; but by rows where a product makes a wide value much smaller."""
    found: dict[Node, Slicing] = {}
    by_rows: set[Node] = set()
    for node in reversed(nodes):
        if not node.op:
            continue
        rows = node.op.sliced_by_rows(node)
        wide = [o for o, sliced in zip(node.operands, rows, strict=True) if sliced and _is_wide(o)]
        shrinks = any(nominal(o.size) > _MIN_SHRINKAGE * nominal(node.size) for o in wide)
        if shrinks or (node in by_rows and any(rows)):
            found[node] = Slicing(ROWS, rows)
            by_rows.update(wide)
        else:
            found[node] = Slicing(FIRST_AXIS, node.op.sliced_operands(node))
    return found


def kept_whole(slicings: dict[Node, Slicing]) -> set[Node]:
    """The values that have no slices, or a reader that does not go by the same ones."""
    whole = {node for node, slicing in slicings.items() if not slicing.is_sliced}
    for node, slicing in slicings.items():
        for operand, sliced in zip(node.operands, slicing.operands, strict=True):
            own = slicings.get(operand, slicing).axis
            if not sliced or (own != slicing.axis and len(operand.shape) != 2):
                whole.add(operand)
    return whole


def _is_wide(node: Node) -> bool:
    matrices = nominal(node.shape[0]) if len(node.shape) > 2 else 1
    return bool(node.op) and nominal(node.size) > _WIDE * matrices
