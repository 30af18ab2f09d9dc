"""Typed values, as a thread holds them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wgslfuse.compiler.wgsl.expr import Expr, Piece, as_expr, call, wgsl
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.elements import ElementType

QUAD = 4
"""The lanes in one WGSL vector."""


@dataclass(frozen=True)
class Codes:
    """Small integers as they were loaded, from which `helper(bits, zero)` gives floats fast."""

    helper: str
    bits: tuple[Expr, ...]
    """For each quad."""


@dataclass(frozen=True)
class Value:
    """A value across a thread's lanes: a vector for every four, or one scalar for them all."""

    type: ElementType
    parts: tuple[Expr, ...]
    is_vector: bool
    codes: Codes | None = None

    @classmethod
    def scalar(cls, type: ElementType, piece: Piece) -> "Value":
        return cls(type, (as_expr(piece),), is_vector=False)

    @classmethod
    def vector(cls, type: ElementType, quads: Iterable[Piece]) -> "Value":
        return cls(type, tuple(map(as_expr, quads)), is_vector=True)

    @property
    def first_lane(self) -> Expr:
        return wgsl("{}.x", self.parts[0]) if self.is_vector else self.parts[0]

    def lane(self, lane: int) -> Expr:
        if not self.is_vector:
            return self.parts[0]
        return wgsl("{}.{}", self.parts[lane // QUAD], "xyzw"[lane % QUAD])

    def part(self, quad: int) -> Expr:
        """For four of the lanes: a scalar, if they agree."""
        return self.parts[quad if self.is_vector else 0]

    def quad(self, quad: int) -> Expr:
        """For four of the lanes: always a vector."""
        return self.parts[quad] if self.is_vector else wgsl("{}({})", self.type.vector, *self.parts)

    def select(self, if_false: "Value", if_true: "Value", quads: int) -> "Value":
        """Of a mask, in a thread that has so many `quads`."""
        if not (self.is_vector or if_false.is_vector or if_true.is_vector):
            picked = wgsl("select({}, {}, {})", *if_false.parts, *if_true.parts, *self.parts)
            return Value.scalar(if_true.type, picked)
        picks = (
            wgsl("select({}, {}, {})", if_false.quad(quad), if_true.quad(quad), self.part(quad))
            for quad in range(quads)
        )
        return Value.vector(if_true.type, picks)


def literal(number: float, type: ElementType) -> Value:
    return Value.scalar(type, _LITERALS[type](number))


def _float_literal(number: float) -> Piece:
    """The shortest text that reads back as the f32 nearest to `number`."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    sign = "-" if np.signbit(single) else ""
    if np.isinf(single):
        return wgsl("{}{}", sign, call("infinity"))
    if abs(single) == F32_MAX:  # Its shortest decimal lies above it, which some compilers refuse.
        return f"{sign}0x1.fffffep+127f"
    return repr(float(np.format_float_scientific(single)))


def _integer_literal(number: float) -> Piece:
    return f"{number:.0f}i" if number > 0 else f"i32({int(number)})" if number else "0i"


_LITERALS = {ElementType.F32: _float_literal, ElementType.I32: _integer_literal}
