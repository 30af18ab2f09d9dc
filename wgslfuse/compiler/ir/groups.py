"""Which values live in buffers, and which kernel computes what."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from wgslfuse.compiler.ir.domain import Anchor, Domain
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import View
from wgslfuse.graph.ops.writes import Placement
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Role
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import Index


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that lives in a buffer."""

    node: Node
    dtype: DType
    role: Role
    name: str | None = None
    version: int = 0
    """Of state: the number of the write that makes it. A store holds only the part written."""
    holds_scales: bool = False

    @property
    def placement(self) -> Placement | None:
        """Of a store to state."""
        return self.node.attrs.get("placement")

    @property
    def bytes(self) -> Extent:
        return self.dtype.bytes_for(self.node.size)


@dataclass
class Group:
    """The work of one kernel."""

    stores: list[Tensor]
    loads: dict[Node, Tensor]
    labels: Mapping[Node, str]
    """The user's names for values, for comments."""
    nodes: dict[Node, None] = field(default_factory=dict)
    """What it computes, operands first."""
    domain: Domain | None = None
    """That of its anchors, if it has any."""
    apart: Reason | None = None
    """Why it is not part of the kernel before it."""
    fenced: frozenset[Node] = frozenset()
    """The values that a driver must compute as written, before it computes with them."""
    positions: dict[Tensor, Index] = field(default_factory=dict)
    """For each store that follows from an anchor: the element that a thread holds."""

    def absorb(self, other: "Group") -> None:
        self.loads |= {node: load for node, load in other.loads.items() if load not in self.stores}
        self.stores += other.stores
        self.nodes |= other.nodes
        self.positions |= other.positions

    def position_of(self, store: Tensor) -> Index | None:
        """In the domain's variables, if there is one."""
        usual = self.domain.position_of(store.node) if self.domain else None
        return self.positions.get(store, usual)

    @property
    def anchors(self) -> list[Anchor]:
        return [node for node in self.nodes if isinstance(node, Anchor)]

    @property
    def tensors(self) -> list[Tensor]:
        """In binding order."""
        return [*self.loads.values(), *self.stores]

    @property
    def uses_state(self) -> bool:
        return any(tensor.role == "state" for tensor in self.tensors)

    @property
    def lanes(self) -> int:
        """Elements that a thread handles together: a word of the narrowest dtype, up to eight.

        With no anchor, only stores count: two words to a thread halve their speed.
        """
        lengths = self.word_lengths if self.anchors else {t.dtype.per_word for t in self.stores}
        return min(max(lengths), DType.F16.per_word)

    @property
    def word_lengths(self) -> set[int]:
        """The elements in a word, for each tensor that is more than a number."""
        wide = [tensor for tensor in self.loads.values() if tensor.node.size != 1]
        return {tensor.dtype.per_word for tensor in (*wide, *self.stores)}

    @property
    def bytes_moved(self) -> int:
        return sum(self.traffic.values())

    @property
    def traffic(self) -> dict[Tensor, int]:
        """In bytes, each element once. Of a tensor that is sliced, only the part that is needed."""
        directly = Counter({tensor.node: nominal(tensor.node.size) for tensor in self.stores})
        through_views: Counter[Node] = Counter()

        def needed(node: Node) -> int:
            return min(nominal(node.size), directly[node] + through_views[node])

        for node in reversed(self.nodes):
            for operand in node.operands:
                if isinstance(node.op, View):
                    through_views[operand] += needed(node)
                else:
                    count = nominal(operand.size) if isinstance(node, Anchor) else needed(node)
                    directly[operand] = max(directly[operand], count)
        return {t: nominal(t.dtype.bytes_for(needed(t.node))) for t in self.tensors}
