"""What the op table records of an op, by the way that it is compiled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node, constant, number
from wgslfuse.graph.params import ALL_AXES, REQUIRED, Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import is_dynamic, least, most
from wgslfuse.symbolic.index import MAX_ELEMENTS, Index, broadcast_index, restride
from wgslfuse.symbolic.rules import OPERATIONS
from wgslfuse.symbolic.shapes import Shape, show_shape

MAX_RANK = 16

Build = Callable[..., Node]
"""Applies the op of a name to arguments, or takes a ready Node. Lowerings are written with it."""

ShapeRule = Callable[[Sequence[Node], Attrs], tuple[Shape, Attrs]]
"""Checks the operands, and gives the result's shape and the attrs in canonical form."""

_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "negative_slope": "alpha"}


@dataclass(frozen=True, eq=False)
class Op(ABC):
    name: str
    params: tuple[Param, ...]
    summary: str
    reference: Callable[..., Array]
    """The op's meaning in NumPy: called with float64 operands, then the attrs by keyword."""

    family: str = field(init=False)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.params))})"

    def param(self, key: int | str) -> Param:
        """The parameter at a position, or of a name."""
        if isinstance(key, int):
            if key < len(self.params):
                return self.params[key]
            raise SpecError(f"too many arguments for {self.signature}")
        by_name = {param.name: param for param in self.params}
        if found := by_name.get(_TORCH_KEYWORDS.get(key, key)):
            return found
        raise SpecError(f"{self.name} has no parameter '{key}'", hint=suggest(key, by_name))

    def apply(self, arguments: Mapping[str, object]) -> Node:
        """The result of this op on arguments given by parameter name."""
        operands: list[Node] = []
        attrs: dict[str, Any] = {}
        for param in self.params:
            if param.name not in arguments and param.default is REQUIRED:
                raise SpecError(f"missing argument '{param.name}' of {self.signature}")
            value = param.read(arguments.get(param.name))
            if isinstance(value, Node):
                operands.append(value)
            elif isinstance(value, list):
                operands += value
            else:
                attrs[param.name] = value
        return self.node(operands, attrs)

    @abstractmethod
    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        """The shape rule: checks the operands, and gives the result."""

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        """The element of each operand that the result's element at `index` comes from."""
        raise TypeError(f"{self.name} does not map elements one to one")

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        """Which operands to slice along axis 0, to compute that slice of the result alone."""
        return [False] * len(node.operands)


@dataclass(frozen=True, eq=False)
class Elementwise(Op):
    wgsl: str | Callable[[Node], str]
    """An expression on `vec4f`, with `{name}` for each operand. It may call `math.wgsl`."""
    edge: Callable[..., Array] | None = None
    """For an op that jumps: the nearest value of the first operand at which it does."""

    family: str = field(default="elementwise", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        if any(operand.constant is None for operand in operands):
            if (formula := _formula(self.name, operands)) is not None:
                return number(formula)
            shape = broadcast_shapes([operand.shape for operand in operands])
            return Node(shape, self, tuple(operands), attrs)
        numbers = [np.array(operand.constant) for operand in operands]
        with np.errstate(all="ignore"):
            folded = float(self.reference(*numbers, **attrs))
        if np.isnan(folded):
            raise SpecError(f"{self.name}({', '.join(f'{n:g}' for n in numbers)}) is not a number")
        return constant(folded)

    def template(self, node: Node) -> str:
        return self.wgsl if isinstance(self.wgsl, str) else self.wgsl(node)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        return [broadcast_index(index, node.shape, operand.shape) for operand in node.operands]

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return [spans_first_axis(operand, node) for operand in node.operands]


def _formula(op: str, operands: Sequence[Node]) -> int | None:
    """Arithmetic on dynamic dims that stays whole, so that it can be an extent too."""
    match op, [operand.whole for operand in operands]:
        case "neg", [int(a)]:
            result = -a
        case "add" | "sub" | "mul", [int(a), int(b)]:
            result = OPERATIONS[op](a, b)
        case "div", [int(a), int(b)] if least(b) > 0 and a % b == 0:
            result = a // b
        case "pow", [int(a), 2]:
            result = a * a
        case _:
            return None
    return result if least(result) >= -MAX_ELEMENTS and most(result) < MAX_ELEMENTS else None


def keeps_first_axis(node: Node) -> list[bool]:
    x, *others = node.operands
    kept = bool(x.shape) and 0 not in node.attrs["axis"]
    return [kept, *(kept and spans_first_axis(other, node) for other in others)]


@dataclass(frozen=True, eq=False)
class Reduction(Op):
    """A primitive, which `reduce.wgsl` computes."""

    identity: float

    family: str = field(default="reduction", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape, attrs = reduced_shape(operands, attrs)
        return Node(shape, self, tuple(operands), attrs)

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return keeps_first_axis(node)


@dataclass(frozen=True, eq=False)
class Composite(Op):
    """An op that is compiled as other ops. Its reference does not depend on that lowering."""

    family: str = field()
    shape_rule: ShapeRule
    lower: Callable[..., Node]
    """Called with a `Build`, the operands, then the attrs by keyword."""
    slices: Callable[[Node], Sequence[bool]] = keeps_first_axis

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape, attrs = self.shape_rule(operands, attrs)
        return Node(shape, self, tuple(operands), attrs)

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return self.slices(node)


@dataclass(frozen=True)
class Layout:
    """A view's shape, and where its elements lie in its row-major operand."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0


@dataclass(frozen=True, eq=False)
class View(Op):
    layout: Callable[[Shape, Attrs], Layout]

    family: str = field(default="view", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        shape = self.layout(operands[0].shape, attrs).shape
        if len(shape) > MAX_RANK:
            raise SpecError(f"a tensor may have at most {MAX_RANK} axes")
        return Node(shape, self, tuple(operands), attrs)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        layout = self.layout(node.operands[0].shape, node.attrs)
        return [restride(index, layout.shape, layout.strides) + layout.offset]


@dataclass(frozen=True, eq=False)
class Concat(Op):
    family: str = field(default="view", init=False)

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
    def spans(node: Node) -> list[int]:
        """How many consecutive elements of the result each operand gives in its turn."""
        return [prod(operand.shape[node.attrs["axis"] :]) for operand in node.operands]

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        """Wrapped into range for the operands that the element does not come from."""
        spans, start, indices = self.spans(node), 0, []
        turn, within = index // sum(spans), index % sum(spans)
        for span in spans:
            indices.append(turn * span + (within + (span - start % span) % span) % span)
            start += span
        return indices


def resolve_axis(axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise SpecError(f"axis {axis} is out of range for the shape {show_shape(shape)}")
    return axis % len(shape)


def reduced_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    source = operands[0].shape
    if attrs["axis"] == ALL_AXES or (not source and attrs["axis"] in ((0,), (-1,))):
        axes = list(range(len(source)))
    else:
        axes = sorted(resolve_axis(axis, source) for axis in attrs["axis"])
    if len(set(axes)) < len(axes):
        raise SpecError("an axis is named twice")
    if source and not axes:
        raise SpecError("the list of axes is empty", hint="leave it out to take them all")
    kept = [1 if axis in axes else extent for axis, extent in enumerate(source)]
    shape = kept if attrs["keepdims"] else [e for axis, e in enumerate(source) if axis not in axes]
    return tuple(shape), {**attrs, "axis": tuple(axes)}


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def spans_first_axis(operand: Node, node: Node) -> bool:
    return len(operand.shape) == len(node.shape) > 0 and operand.shape[0] == node.shape[0]


def check_fits(shape: Shape, whole: Shape, name: str) -> None:
    if broadcast_shapes([whole, shape]) != whole:
        raise SpecError(f"{show_shape(shape)} does not fit {name}, {show_shape(whole)}")


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: list[int] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            raise SpecError(
                f"shapes {' and '.join(show_shape(s) for s in shapes if s)} do not broadcast",
                hint="counting from the last axis, extents must be equal or 1"
                + ", whatever the dynamic dims are" * is_dynamic(*extents),
            )
        result.append(extents.pop() if extents else 1)
    return tuple(result)
