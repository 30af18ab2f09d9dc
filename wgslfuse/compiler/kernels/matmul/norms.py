"""An RMS norm before a small thin product, which then needs no dispatch of its own.

The norm scales a whole row, so it can scale that row's results instead. Each team sums the squares
again beside its products, from the values that it loads anyway.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Self

from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build, Elementwise


@dataclass(frozen=True)
class Norm:
    """Of rows that are `x * scale * gain`, where `scale` follows from the sum of `squares`."""

    x: Node
    gain: Node | None
    squares: Node
    steps: tuple[Node, ...]
    """From that sum to the scale. Each has it as its first operand, and else numbers."""

    @classmethod
    def find(cls, rows: Node, stored: Container[Node]) -> Self | None:
        if not _is_a_product(rows, stored):
            return None
        scaled, gain = rows.operands
        with_gain = cls._of(scaled, gain, stored) if scaled.shape == rows.shape else None
        return with_gain or cls._of(rows, None, stored)

    @classmethod
    def _of(cls, scaled: Node, gain: Node | None, stored: Container[Node]) -> Self | None:
        if not _is_a_product(scaled, stored):
            return None
        (x, total), steps = scaled.operands, []
        if total.shape != (*x.shape[:-1], 1):
            return None
        while total not in stored and _keeps_its_place(total):
            if isinstance(total.op, Elementwise):
                steps.append(total)
            total = total.operands[0]
        if total in stored or not _sums_each_row(total, x):
            return None
        return cls(x, gain, total.operands[0], tuple(reversed(steps)))

    def scale(self, op: Build, total: Node) -> Node:
        for step in self.steps:
            assert step.op
            total = op(step.op.node([total, *step.operands[1:]], step.attrs))
        return total


def _is_a_product(node: Node, stored: Container[Node]) -> bool:
    return node.op_name == "mul" and node not in stored


def _keeps_its_place(node: Node) -> bool:
    is_plain = isinstance(node.op, Elementwise) or node.op_name == "reshape"
    return is_plain and all(operand.is_number for operand in node.operands[1:])


def _sums_each_row(total: Node, x: Node) -> bool:
    if not isinstance(total, Anchor) or total.op_name != "sum":
        return False
    [squares] = total.operands
    if squares.op_name != "square" or squares.operands[0] is not x:
        return False
    element = total.domain.position_of(squares)
    return element is not None and element // x.shape[-1] == total.domain.position_of(total)
