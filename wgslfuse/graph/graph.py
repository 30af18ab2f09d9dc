"""A Graph: the named inputs and outputs of a computation, which its nodes connect."""

from collections.abc import Mapping
from dataclasses import dataclass

from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.uniforms import Field
from wgslfuse.symbolic.shapes import Shape


@dataclass(frozen=True)
class Input:
    name: str
    node: Node
    dtype: DType
    range: tuple[float, float] | None = None

    @classmethod
    def of(
        cls, name: str, shape: Shape, dtype: DType, bounds: tuple[float, float] | None = None
    ) -> "Input":
        return cls(name, Node(shape, element=dtype.storage.element), dtype, bounds)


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
