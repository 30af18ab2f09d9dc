"""A Graph: the named inputs and outputs of a computation, which its nodes connect."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
    temporaries: Mapping[Node, DType] = field(default_factory=dict)
    """The storage type that the user chose for a value, should it be stored between kernels."""
    steps: tuple[Node, ...] = ()
    """The value of each of a spec's steps."""

    def describe(self, node: Node) -> str:
        """For a message: the user's name for a value, or its op, and the step that computes it."""
        what = f"'{self.labels[node]}'" if node in self.labels else f"the {node.op_name}"
        seen: set[Node] = set()
        for number, step in enumerate(self.steps, start=1):
            seen.update(in_order([step], seen))
            if node in seen:
                return f"{what} in step {number}"
        return what

    def nodes(self) -> list[Node]:
        """What the outputs depend on, operands first. Dead code is not among them."""
        return in_order(output.node for output in self.outputs)
