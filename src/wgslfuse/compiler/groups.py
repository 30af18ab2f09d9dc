"""What fusion decides: which values live in buffers, and which kernel computes what."""

from dataclasses import dataclass, field

from wgslfuse.core.dtypes import DType
from wgslfuse.core.plan import Role
from wgslfuse.graph.nodes import Node


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that lives in a buffer."""

    node: Node
    dtype: DType
    role: Role
    name: str | None = None

    @property
    def bytes(self) -> int:
        return self.node.size * self.dtype.itemsize


@dataclass
class Group:
    """The work of one kernel."""

    stores: list[Tensor] = field(default_factory=list)
    loads: dict[Node, Tensor] = field(default_factory=dict)
    nodes: dict[Node, None] = field(default_factory=dict)
    """What it computes, operands first."""

    @property
    def tensors(self) -> list[Tensor]:
        """In binding order."""
        return [*self.loads.values(), *self.stores]

    @property
    def lanes(self) -> int:
        """Elements that a thread handles together: a whole word of the narrowest dtype."""
        tensors = [tensor for tensor in self.tensors if tensor.node.size > 1] or self.tensors
        return max(tensor.dtype.per_word for tensor in [*tensors, *self.stores])

    @property
    def bytes_moved(self) -> int:
        return sum(tensor.bytes for tensor in self.tensors)
