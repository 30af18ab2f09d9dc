"""The tensors that a spec declares at one size, with those of every round."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from wgslfuse.frontend.yaml.blocks import Repeat
from wgslfuse.frontend.yaml.declarations import InputDeclaration
from wgslfuse.frontend.yaml.scope import Scope
from wgslfuse.graph.graph import Input
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.plan import Case


@dataclass(frozen=True)
class Round:
    """Where steps run. Outside any `repeat`, it has no numbers."""

    numbers: tuple[int, ...] = ()
    """The outermost first."""
    indices: Mapping[str, int] = field(default_factory=dict)
    prefix: str | None = None
    """Of its weights' names in a checkpoint."""

    def inner(self, number: int, step: Repeat, scope: Scope) -> "Round":
        indices = {**self.indices, step.index.text: number} if step.index else self.indices
        prefix = (self.prefix or "") + step.prefix.at(scope) if step.prefix else None
        return Round((*self.numbers, number), indices, prefix or self.prefix)

    def name_of(self, tensor: InputDeclaration) -> str:
        return ".".join([tensor.name.text, *map(str, self.numbers)])

    def source_of(self, weight: InputDeclaration, scope: Scope) -> str:
        if weight.source:
            return (self.prefix or "") + weight.source.at(scope)
        return self.prefix + weight.name.text if self.prefix else self.name_of(weight)

    def __str__(self) -> str:
        return f"round {'.'.join(map(str, self.numbers))}"


class Inventory:
    def __init__(self, case: Case) -> None:
        self.inputs: dict[str, Input] = {}
        self.labels: dict[Node, str] = {}
        self.axes: dict[Node, list[str]] = {}
        """The user's own words for each tensor's extents."""
        self._case = case
        self._weights: dict[Hashable, tuple[Input, Node]] = {}

    def add(self, tensor: InputDeclaration, scope: Scope, where: Round) -> tuple[Input, Node]:
        """Its first buffer, and its value. Weights that are one tensor of a checkpoint are one."""
        name, dims = where.name_of(tensor), {**self._case.dims, **where.indices}
        if name in self.inputs:
            raise tensor.name.span.error(
                f"an earlier `repeat` has a '{name}' too", "give this one another name"
            )
        (first, *others), value = tensor.at(name, scope, dims, self._case.dtype)
        if tensor.role == "weight":
            first = replace(first, source=where.source_of(tensor, scope))
            key = first.source, first.quantized, first.dtype, value.shape
            if (twin := self._weights.setdefault(key, (first, value)))[0] is not first:
                return twin
        for item in (first, *others):
            self.inputs[item.name], self.labels[item.node] = item, item.name
        self.labels[value], self.axes[value] = name, [extent.text for extent in tensor.shape]
        return first, value
