"""Values and the Graph that connects them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.uniforms import Field
from wgslfuse.symbolic.dynamic import Dynamic
from wgslfuse.symbolic.shapes import Shape

if TYPE_CHECKING:
    from wgslfuse.graph.op import Op

Attrs = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value: an input, a number, or the result of an op. Nodes compare by identity."""

    shape: Shape
    op: Op | None = None
    operands: tuple[Node, ...] = ()
    attrs: Attrs = field(default_factory=dict)
    constant: float | None = None
    uniform: Dynamic | Field | None = None
    """A number that is set at run time: a formula in dynamic dims, or a param."""
    is_number: bool = field(init=False)
    """Whether it is computed from constants and uniforms alone, and so needs no buffer."""

    def __post_init__(self) -> None:
        if self.op and self.op.family == "elementwise":
            is_number = all(operand.is_number for operand in self.operands)
        else:
            is_number = self.constant is not None or self.uniform is not None
        object.__setattr__(self, "is_number", is_number)

    @property
    def whole(self) -> int | None:
        """Its value, if it is a whole number or a formula in dims."""
        if self.constant is not None and self.constant.is_integer():
            return int(self.constant)
        return self.uniform if isinstance(self.uniform, Dynamic) else None

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def op_name(self) -> str:
        return self.op.name if self.op else "constant" if self.is_number else "input"

    def __repr__(self) -> str:
        return f"<{self.op_name} {self.shape}>"


def constant(value: float) -> Node:
    return Node((), constant=float(value))


def number(value: float | Field) -> Node:
    return Node((), uniform=value) if isinstance(value, Dynamic | Field) else constant(value)


@dataclass(frozen=True)
class Input:
    name: str
    node: Node
    dtype: DType
    range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Output:
    name: str
    node: Node
    dtype: DType


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    labels: Mapping[Node, str]
    """The names that the user gave to values."""
    uniforms: tuple[Field, ...] = ()

    def nodes(self) -> list[Node]:
        """What the outputs depend on, operands first. Dead code is not among them."""
        return in_order(output.node for output in self.outputs)


def in_order(roots: Iterable[Node], leaves: Container[Node] = ()) -> list[Node]:
    """`roots` and all below them, operands first, looking no further than `leaves`."""
    done: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:  # No recursion: a chain can be thousands of ops long.
        node = stack[-1]
        expand = node not in done and node not in leaves
        if expand and (waiting := [o for o in node.operands if o not in done]):
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)
