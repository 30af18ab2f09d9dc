"""The elementwise ops on bits and whole numbers, and `cast`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wgslfuse.graph.formulas import CHEAP, Formula, builtin, exact, helper, infix, picks
from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.ops.elementwise import XY, X
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import BITS, F32, I32, KEEPS, Promotion
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError

_WIDTH = 32


def _unless_by_zero(divide: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda x, y: np.where(y == 0, 0, divide(x, np.where(y == 0, 1, y)))


def _division_wgsl(name: str, by_a_power_of_two: Callable[[int], str]) -> Callable[[Node], Formula]:
    def formula(node: Node) -> Formula:
        divisor = node.operands[1].whole
        if node.element is F32:
            return helper(name, "{x}, {y}")
        if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
            return builtin(by_a_power_of_two(divisor))
        return helper(f"{name}_i32", "{x}, {y}", CHEAP if divisor else None)

    return formula


def _nearest_multiple(x: Array, y: Array) -> Array:
    return np.asarray(np.round(x / y) * y)


@dataclass(frozen=True, eq=False)
class _Bitwise(Elementwise):
    is_logic: bool = False
    """Whether it gives 1 or 0 for those."""

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        if not all(o.element is I32 or o.is_weak or o.is_logical for o in operands):
            is_xor = self.name == "bitwise_xor"
            hint = "a power is written **" if is_xor else "compare it, or write cast(x, i32)"
            raise SpecError(f"{self.name} takes integers and comparisons, not floats", hint=hint)
        if self.name == "bitwise_not":
            attrs = {"is_logical": operands[0].is_logical}
        elif not self.is_logic and not 0 <= (operands[1].constant or 0) <= _WIDTH:
            raise SpecError(f"a shift must be from 0 to {_WIDTH} bits")
        return super().node(operands, attrs)

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        """A float would lose bits. So only logic, and literals that fold, may give one."""
        has_bits = any(not o.is_logical and o.constant is None for o in operands)
        return I32 if has_bits else super().element_type(operands, attrs)

    def gives_logic(self, node: Node) -> bool:
        return self.is_logic and all(operand.is_logical for operand in node.operands)


def _logic(name: str, symbol: str, reference: Callable[..., Array]) -> Elementwise:
    formula, summary = builtin(f"{{x}} {symbol} {{y}}"), f"x {symbol} y, bit by bit"
    return _Bitwise(name, XY, summary, reference, formula, is_logic=True, promotion=BITS)


def _shift(name: str, symbol: str, shift: Callable[..., Array]) -> Elementwise:
    def reference(x: Array, y: Array) -> Array:
        return shift(x, np.where(y < 0, _WIDTH, np.minimum(y, _WIDTH)))

    formula = helper(name, "{x}, {y}", CHEAP)
    return _Bitwise(name, XY, f"x {symbol} y", reference, formula, promotion=BITS)


@dataclass(frozen=True, eq=False)
class _Cast(Elementwise):
    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        [x] = operands
        if x.is_weak and x.uniform is not None and attrs["dtype"] is DType.I32:
            return Node((), uniform=x.uniform, element=I32)  # By way of f32, it could round.
        return super().node(operands, attrs)

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        return DType(attrs["dtype"]).storage.element

    def gives_logic(self, node: Node) -> bool:
        return node.attrs["dtype"] is DType.BOOL

    def jumps(self, node: Node) -> bool:
        return node.element is I32 and super().jumps(node)


def _cast(x: Array, dtype: DType) -> Array:
    return x if dtype is DType.F32 else to_storage(np.asarray(x), dtype)


def cast_formula(source: ElementType, dtype: DType) -> Formula:
    if dtype is DType.BOOL:
        return exact(builtin("{convert}({x} != {zero})"))
    if dtype is DType.I32 and source is F32:
        return helper("truncated", cost=CHEAP)
    if dtype in (DType.F32, DType.I32):
        return picks("{x}" if source is dtype.storage.element else "{convert}({x})")
    if not dtype.is_integer:
        return helper(f"as_{dtype}", "vec4f({x})", CHEAP)
    point = ".0" * (source is F32)
    ends = (int(dtype.storage.least), int(dtype.storage.largest))
    low, high = (f"{{zero}} + {end}{point}" for end in ends)
    return builtin(f"{{convert}}(clamp({{x}}, {low}, {high}))")


CAST = _Cast(
    "cast",
    (*X, Param("dtype", Kind.DTYPE)),
    "x as a dtype holds it: toward zero and saturated, for an integer",
    _cast,
    lambda node: cast_formula(node.operands[0].element, node.attrs["dtype"]),
    edge=lambda x, dtype: np.where(dtype is DType.BOOL, 0, np.round(x)),
    promotion=Promotion(others=None),
)

MIRRORED = Elementwise(
    "mirrored",
    (*X, Param("last")),
    "a position, reflected at 0 and at the last",
    lambda x, last: last - np.abs(last - np.abs(x)),
    builtin("{last} - abs({last} - abs({x}))"),
    promotion=KEEPS,
)
"""Not in the table: only `pad` makes it."""

OPS = (
    Elementwise(
        "floor_divide",
        XY,
        "x // y, rounded down; 0 where y is 0",
        _unless_by_zero(np.floor_divide),
        _division_wgsl("floor_divide", lambda n: f"{{x}} >> {{unsigned}}({n.bit_length() - 1}u)"),
        edge=_nearest_multiple,
        promotion=KEEPS,
    ),
    Elementwise(
        "remainder",
        XY,
        "x % y, with the sign of y; 0 where y is 0",
        _unless_by_zero(np.remainder),
        _division_wgsl("floor_remainder", lambda n: f"{{x}} & {{convert}}({n - 1})"),
        edge=_nearest_multiple,
        promotion=KEEPS,
    ),
    _logic("bitwise_and", "&", np.bitwise_and),
    _logic("bitwise_or", "|", np.bitwise_or),
    _logic("bitwise_xor", "^", np.bitwise_xor),
    _Bitwise(
        "bitwise_not",
        X,
        "~x; of a comparison or a bool, its opposite",
        lambda x, is_logical: 1 - x if is_logical else ~x,
        lambda node: infix("1 - {x}" if node.attrs["is_logical"] else "~{x}"),
        is_logic=True,
        promotion=BITS,
    ),
    _shift("bitwise_left_shift", "<<", np.left_shift),
    _shift("bitwise_right_shift", ">>", np.right_shift),
    CAST,
)
