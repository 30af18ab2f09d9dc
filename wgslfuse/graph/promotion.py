"""Which ops keep integers, and which make floats of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from wgslfuse.plan.elements import ElementType

F32, I32 = ElementType.F32, ElementType.I32


class Typed(Protocol):
    element: ElementType
    is_weak: bool
    is_logical: bool
    constant: float | None


@dataclass(frozen=True)
class Promotion:
    """The result is an integer if its `joined` operands are. They are all converted to its type."""

    joined: range = range(0)
    result: ElementType = F32
    """If none is joined."""
    others: ElementType | None = F32
    """What the other operands are converted to. None leaves them as they are."""
    computes_in: ElementType | None = None
    """If the joined operands are converted to this, whatever the result's type."""
    picks: bool = False
    """Whether each element of the result is one of a joined operand's, or 0."""

    def result_type(self, operands: Sequence[Typed]) -> ElementType:
        if not self.joined:
            return self.result
        are_whole = all(o.element is I32 or o.is_weak for o in self.joined_among(operands))
        return I32 if are_whole and any(o.element is I32 for o in operands) else F32

    def operand_types(self, result: ElementType, operands: Sequence[Typed]) -> list[ElementType]:
        return [
            (self.computes_in or result) if i in self.joined else (self.others or operand.element)
            for i, operand in enumerate(operands)
        ]

    def gives_logic(self, operands: Sequence[Typed]) -> bool:
        tensors = [o for o in self.joined_among(operands) if o.constant not in (0, 1)]
        return self.picks and bool(tensors) and all(operand.is_logical for operand in tensors)

    def joined_among(self, operands: Sequence[Typed]) -> Sequence[Typed]:
        return operands[self.joined.start : self.joined.stop]


_ALL = 1 << 31

FLOATS = Promotion()
KEEPS = Promotion(range(_ALL))
PICKS = Promotion(range(_ALL), picks=True)
BITS = Promotion(range(_ALL), computes_in=I32)
CHOOSES = Promotion(range(1, _ALL), others=None, picks=True)
"""The first operand picks among the others."""
LOOKS_UP = Promotion(range(1), others=I32, picks=True)
"""The others pick from the first."""
GIVES_INTEGERS = Promotion(result=I32, others=None)
