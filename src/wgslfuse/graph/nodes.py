"""Values and the Graph that connects them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any

from wgslfuse.core.dtypes import DType
from wgslfuse.core.shapes import Shape

if TYPE_CHECKING:
    from wgslfuse.graph.op import Op

Attrs = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value: an input, a constant, or the result of an op. Nodes compare by identity."""

    shape: Shape
    op: Op | None = None
    operands: tuple[Node, ...] = ()
    attrs: Attrs = field(default_factory=dict)
    constant: float | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def op_name(self) -> str:
        return self.op.name if self.op else "input" if self.constant is None else "constant"

    def __repr__(self) -> str:
        return f"<{self.op_name} {self.shape}>"


def constant(value: float) -> Node:
    return Node((), constant=float(value))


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
