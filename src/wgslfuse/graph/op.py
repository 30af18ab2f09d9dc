"""What the op table records of an op, by the way that it is compiled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wgslfuse.core.arrays import Array
from wgslfuse.core.errors import SpecError, suggest
from wgslfuse.core.index import Index, broadcast_index
from wgslfuse.core.shapes import Shape, show_shape
from wgslfuse.graph.nodes import Attrs, Node, constant
from wgslfuse.graph.params import REQUIRED, Param

_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "negative_slope": "alpha"}


@dataclass(frozen=True, eq=False)
class Op(ABC):
    name: str
    params: tuple[Param, ...]
    summary: str
    reference: Callable[..., Array]
    """The op's meaning in NumPy: called with float64 operands, then the attrs by keyword."""

    family: ClassVar[str]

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
            else:
                attrs[param.name] = value
        return self.node(operands, attrs)

    @abstractmethod
    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        """The shape rule: checks the operands, and gives the result."""

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        """Which operands to slice along axis 0, to compute that slice of the result alone."""
        return [False] * len(node.operands)


@dataclass(frozen=True, eq=False)
class Elementwise(Op):
    wgsl: str | Callable[[Node], str]
    """An expression on `vec4f`, with `{name}` for each operand. It may call `math.wgsl`."""
    edge: Callable[..., Array] | None = None
    """For an op that jumps: the nearest value of the first operand at which it does."""

    family = "elementwise"

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        if any(operand.constant is None for operand in operands):
            shape = broadcast_shapes([operand.shape for operand in operands])
            return Node(shape, self, tuple(operands), attrs)
        numbers = [np.array(operand.constant) for operand in operands]
        with np.errstate(all="ignore"):
            folded = float(self.reference(*numbers, **attrs))
        if np.isnan(folded):
            raise SpecError(f"{self.name}({', '.join(f'{n:g}' for n in numbers)}) is not a number")
        return constant(folded)

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        return [broadcast_index(index, node.shape, operand.shape) for operand in node.operands]

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return [spans_first_axis(operand, node) for operand in node.operands]


def spans_first_axis(operand: Node, node: Node) -> bool:
    return len(operand.shape) == len(node.shape) > 0 and operand.shape[0] == node.shape[0]


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: list[int] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            raise SpecError(
                f"shapes {' and '.join(show_shape(s) for s in shapes if s)} do not broadcast",
                hint="counting from the last axis, extents must be equal or 1",
            )
        result.append(extents.pop() if extents else 1)
    return tuple(result)
