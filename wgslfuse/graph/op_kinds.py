"""The kinds of op in the table, by the way that they are compiled."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from wgslfuse.graph.formulas import Formula
from wgslfuse.graph.nodes import Attrs, Node, Op
from wgslfuse.graph.params import Kind
from wgslfuse.graph.promotion import F32, I32, PICKS, Promotion
from wgslfuse.graph.shape_rules import (
    broadcast_shapes,
    check_rank,
    keeps_first_axis,
    keeps_rows,
    reduced_shape,
    resolve_axis,
    spans_first_axis,
)
from wgslfuse.plan.dtypes import I32_MAX, I32_MIN
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Dynamic, Extent, lower_bound, memoized, upper_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS, Index, broadcast_index, restride
from wgslfuse.symbolic.shapes import Shape, broadcast_strides, row_major_strides, show_shape

Build = Callable[..., Node]
"""Applies the op of a name to arguments, or takes a ready Node. Lowerings are written with it."""

ShapeRule = Callable[[Sequence[Node], Attrs], tuple[Shape, Attrs]]
"""Checks the operands, and gives the result's shape and the attrs in canonical form."""


@dataclass(frozen=True, eq=False)
class Elementwise(Op):
    wgsl: Formula | Callable[[Node], Formula]
    edge: Callable[..., Array] | None = None
    """For an op that jumps: the nearest value of the first operand at which it does."""

    category: str = field(default="elementwise", init=False)
    is_pointwise = True

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape = broadcast_shapes([operand.shape for operand in operands])
        node = Node(shape, self, tuple(operands), attrs)
        if node.element is I32:
            _check_literals(node)
        if all(operand.constant is not None for operand in operands):
            return _number_like(node, _folded(node))
        extent = _on_extents(self.name, operands)
        return node if extent is None else _number_like(node, extent)

    @property
    def operand_names(self) -> list[str]:
        """As its formula spells them."""
        return [param.name for param in self.params if param.kind is Kind.TENSOR]

    def jumps(self, node: Node) -> bool:
        """Whether rounding in its operands could move its result by a whole step."""
        return self.edge is not None and F32 in node.operand_types

    def formula(self, node: Node) -> Formula:
        return self.wgsl if isinstance(self.wgsl, Formula) else self.wgsl(node)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        return [broadcast_index(index, node.shape, operand.shape) for operand in node.operands]

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return [spans_first_axis(operand, node) for operand in node.operands]

    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        return keeps_rows(node)


def _folded(node: Node) -> float:
    numbers = [np.array(operand.constant) for operand in node.operands]
    with np.errstate(all="ignore"):
        folded = float(node.compute(numbers))
    if np.isnan(folded):
        raise SpecError(f"{node.op_name}({', '.join(f'{n:g}' for n in numbers)}) is not a number")
    return folded


def _number_like(node: Node, value: Extent | float) -> Node:
    """A power of whole literals is one too, as in `ids % 2**16`."""
    formula, fixed = (value, None) if isinstance(value, Dynamic) else (None, float(value))
    is_a_power = node.op_name == "pow" and all(operand.is_weak for operand in node.operands)
    is_weak = node.is_weak or (is_a_power and (fixed is None or fixed.is_integer()))
    return Node((), None, (), {}, fixed, formula, node.element, is_weak, node.is_logical)


def _check_literals(node: Node) -> None:
    """Where only the low 32 bits count, a literal may be a u32, as a hash's factors are."""
    wraps = node.op_name in ("add", "sub", "mul", "bitwise_and", "bitwise_or", "bitwise_xor")
    for operand, type in zip(node.operands, node.operand_types, strict=True):
        value = operand.constant if type is I32 and operand.is_weak else None
        if value and not I32_MIN <= value <= (2 * I32_MAX + 1 if wraps else I32_MAX):
            hint = "write it with a point, or take its low bits with `& 0xffffffff`"
            raise SpecError(f"{value:.0f} does not fit i32", hint=hint)


def _on_extents(op: str, operands: Sequence[Node]) -> Extent | None:
    """Arithmetic on dynamic dims that stays whole, so that it can be an extent too."""
    extents = [operand.whole for operand in operands if operand.whole is not None]
    if len(extents) < len(operands):
        return None
    match op, extents:
        case "neg", [a]:
            result = -a
        case "add", [a, b]:
            result = a + b
        case "sub", [a, b]:
            result = a - b
        case "mul", [a, b]:
            result = a * b
        case "div", [a, b] if lower_bound(b) > 0 and a % b == 0:
            result = a // b
        case "floor_divide", [a, b] if lower_bound(a) >= 0 and lower_bound(b) > 0:
            result = a // b
        case "remainder", [a, b] if lower_bound(a) >= 0 and lower_bound(b) > 0:
            result = a % b
        case "pow", [a, 2]:
            result = a * a
        case _:
            return None
    fits = lower_bound(result) >= -MAX_ELEMENTS and upper_bound(result) < MAX_ELEMENTS
    return result if fits else None


@dataclass(frozen=True)
class Reuse:
    """Results of a reduction that read the same values: `count` of them, each `apart` positions."""

    count: int
    apart: Extent
    run: int | None = None
    """If each stands for so many neighbours, which share other values."""
    is_of_lines: bool = False
    """Whether they are neighbouring lines of an image."""


@dataclass(frozen=True, eq=False)
class Reduction(Op):
    """A primitive that folds axes away. The compiler may give it a hint, in the attr `reuse`."""

    identity: float | None
    """What changes no result. None if that is an infinity, which no shader may rely on."""

    category: str = field(default="reduction", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape, attrs = reduced_shape(operands, attrs)
        return Node(shape, self, tuple(operands), attrs)

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return keeps_first_axis(node)

    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        return keeps_rows(node) if node.attrs["keepdims"] else [False]


@dataclass(frozen=True, eq=False)
class Composite(Op):
    """An op that is compiled as other ops. Its reference does not depend on that lowering."""

    category: str = field()
    shape_rule: ShapeRule
    lower: Callable[..., Node]
    """Called with a `Build`, the operands, then the attrs by keyword."""
    slices: Callable[[Node], Sequence[bool]] = keeps_first_axis

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape, attrs = self.shape_rule(operands, attrs)
        return Node(shape, self, tuple(operands), attrs)

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return self.slices(node)

    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        return keeps_rows(node) if self.category == "row" else super().sliced_by_rows(node)


@dataclass(frozen=True)
class Layout:
    """A view's shape, and where its elements lie in its row-major operand."""

    shape: Shape
    strides: Shape
    offset: Extent = 0


@dataclass(frozen=True, eq=False)
class View(Op):
    """A primitive that only changes the addresses of loads."""

    layout: Callable[[Shape, Attrs], Layout]
    overlaps: bool = False
    """Whether it repeats its operand's elements, as sliding windows do. It is then never stored."""

    category: str = field(default="view", init=False)
    promotion: Promotion = field(default=PICKS, init=False)
    is_pointwise = True

    def layout_of(self, node: Node) -> Layout:
        return _layout(self, node.operands[0].shape, tuple(node.attrs.items()))

    def bounds(self, node: Node, index: Index) -> list[tuple[Index, Extent]]:
        """Coordinates of an element, and their extents. Outside any of them it is 0."""
        return []

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape = _layout(self, operands[0].shape, tuple(attrs.items())).shape
        return Node(check_rank(shape), self, tuple(operands), attrs)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        layout = self.layout_of(node)
        return [restride(index, layout.shape, layout.strides) + layout.offset]


@memoized
def _layout(view: View, source: Shape, attrs: tuple[tuple[str, object], ...]) -> Layout:
    return view.layout(source, dict(attrs))


def viewed(node: Node, leaves: Container[Node] = ()) -> Node:
    """What lies under any views, or the first of the `leaves` on the way there."""
    while node not in leaves and isinstance(node.op, View):
        [node] = node.operands
    return node


def overlaps(node: Node) -> bool:
    return isinstance(node.op, View) and node.op.overlaps


@dataclass(frozen=True, eq=False)
class Concat(Op):
    category: str = field(default="view", init=False)
    promotion: Promotion = field(default=PICKS, init=False)
    is_pointwise = True

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        first = operands[0].shape
        axis = resolve_axis(attrs["axis"], first)
        for other in (operand.shape for operand in operands):
            if len(other) != len(first) or _without(other, axis) != _without(first, axis):
                raise SpecError(
                    f"cannot join {show_shape(first)} and {show_shape(other)} along axis {axis}"
                )
        joined = sum(operand.shape[axis] for operand in operands)
        shape = (*first[:axis], joined, *first[axis + 1 :])
        return Node(shape, self, tuple(operands), {"axis": axis})

    @staticmethod
    def spans(node: Node) -> list[Extent]:
        """How many consecutive elements of the result each operand gives in its turn."""
        return [prod(operand.shape[node.attrs["axis"] :]) for operand in node.operands]

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        """Wrapped into range for the operands that the element does not come from."""
        spans, indices = self.spans(node), []
        start: Extent = 0
        turn, within = index // sum(spans), index % sum(spans)
        for span in spans:
            indices.append(turn * span + (within + (span - start % span) % span) % span)
            start += span
        return indices


@dataclass(frozen=True, eq=False)
class Positions(Op):
    """The primitive whose every element is its own position."""

    category: str = field(default="making", init=False)
    is_pointwise = True

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        return Node((attrs["count"],), self, (), attrs)


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """The primitive that reads along an axis at an index, which broadcasts on the other axes."""

    category: str = field(default="look-up", init=False)
    is_pointwise = True

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        (x, index), axis = operands, attrs["axis"]
        shape = (*x.shape[:axis], index.shape[axis], *x.shape[axis + 1 :])
        return Node(shape, self, (x, index), attrs)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        """In the table, where the axis starts."""
        table, ids = node.operands
        strides = broadcast_strides(table.shape, len(node.shape))
        strides[node.attrs["axis"]] = 0
        start = restride(index, node.shape, tuple(strides))
        return [start, broadcast_index(index, node.shape, ids.shape)]

    @staticmethod
    def axis_of(node: Node) -> tuple[Extent, Extent]:
        """Its extent and its stride, in the table."""
        shape, axis = node.operands[0].shape, node.attrs["axis"]
        return shape[axis], row_major_strides(shape)[axis]


@dataclass(frozen=True, eq=False)
class Write(Op):
    """The next version of a state tensor. Its operands are the last, a value and any index."""

    lower: Callable[[Build, Node], Node]
    """Gives what a kernel stores."""

    category: str = field(default="state", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        return Node(operands[0].shape, self, tuple(operands), attrs)

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        return operands[0].element


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]
