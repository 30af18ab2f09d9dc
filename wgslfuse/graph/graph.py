"""A Graph: the named inputs and outputs of a computation, which its nodes connect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.state import in_running_order
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.uniforms import Field
from wgslfuse.symbolic.conditions import Condition
from wgslfuse.symbolic.shapes import Shape

Range = tuple[float, float]
InputRole = Literal["input", "state", "weight"]


@dataclass(frozen=True)
class Input:
    """What one buffer holds when a run starts."""

    name: str
    node: Node
    dtype: DType
    range: Range | None = None
    role: InputRole = "input"
    quantized: DType | None = None
    """If it holds the codes of a tensor of this dtype. The next input holds their scales."""
    source: str | None = None
    """Of a weight as it is declared: its name in a checkpoint."""
    recipe: Node | None = None
    """Of a weight that is folded, joined or laid out anew: its value, from the declared ones."""

    @classmethod
    def of(cls, name: str, shape: Shape, dtype: DType, bounds: Range | None = None) -> "Input":
        node = Node(shape, element=dtype.storage.element, is_logical=dtype is DType.BOOL)
        return cls(name, node, dtype, bounds)


@dataclass(frozen=True)
class Output:
    name: str
    node: Node
    dtype: DType


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Input, ...]
    """State and weights are among them."""
    outputs: tuple[Output, ...]
    labels: Mapping[Node, str]
    """The names that the user gave to values."""
    uniforms: tuple[Field, ...] = ()
    temporaries: Mapping[Node, DType] = field(default_factory=dict)
    """The storage type that the user chose for a value, should it be stored between kernels."""
    steps: tuple[tuple[Node, str], ...] = ()
    """The value of each of a spec's steps, and where that step is."""
    writes: tuple[Output, ...] = ()
    """Each new version of a state tensor, in order."""
    conditions: tuple[Condition, ...] = ()
    as_written: "Graph | None" = None
    """Of a model: the same computation, on the weights as they are declared."""

    @property
    def weights(self) -> list[Input]:
        return [item for item in self.inputs if item.role == "weight"]

    @property
    def results(self) -> tuple[Output, ...]:
        """All that a run leaves: its outputs, and the last version of each state tensor."""
        state = {i.name: Output(i.name, i.node, i.dtype) for i in self.inputs if i.role == "state"}
        state |= {write.name: write for write in self.writes}
        return (*self.outputs, *state.values())

    @property
    def roundings(self) -> set[DType]:
        """The dtypes to which its own ops round: casts, and writes to state."""
        return {node.attrs["dtype"] for node in self.nodes() if "dtype" in node.attrs}

    def describe(self, node: Node) -> str:
        """For a message: the user's name for a value, or its op, and the step that computes it."""
        what = f"'{self.labels[node]}'" if node in self.labels else f"the {node.op_name}"
        seen: set[Node] = set()
        for step, where in self.steps:
            seen.update(in_order([step], seen))
            if node in seen:
                return f"{what} in {where}"
        return what

    def nodes(self) -> list[Node]:
        """What the results depend on, operands first. Dead code is not among them."""
        nodes = in_order(result.node for result in self.results)
        return in_running_order(nodes) if self.writes else nodes
