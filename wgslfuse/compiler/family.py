"""The interface of a kernel family. `kernels/__init__.py` lists the families.

A family says four things: which primitives it takes (`match` and `schedule`), what forces a cut
(the `Domain` of the anchors that it makes), its candidate settings, and its code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, Generic, TypeVar

from wgslfuse.compiler.ir.builder import NodeBuilder
from wgslfuse.compiler.ir.domain import Anchor, Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.patterns import Match, Readers, Refusal
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.shapes import Shape

Settings = TypeVar("Settings")
"""A frozen dataclass of numbers and flags. Tuning files hold its fields by name."""
T = TypeVar("T")


class KernelFamily(ABC, Generic[Settings]):
    def match(self, node: Node, readers: Readers) -> Match | Refusal | None:
        """If `node` ends a pattern of primitives that the family computes as one."""
        return None

    def schedule(self, node: Node, scheduler: "Scheduler") -> Node | None:
        """What stands for `node`, if the family takes it, and otherwise None.

        Make anchors with `scheduler.anchor`, and any other ops around them with `scheduler.build`.
        """
        return None

    @abstractmethod
    def runs(self, domain: Domain | None) -> bool:
        """Whether a Group over this domain is the family's to write."""

    @abstractmethod
    def candidates(self, group: Group, target: Target) -> Sequence[Settings]:
        """The default first, then those that `tune` tries, the likeliest first."""

    @abstractmethod
    def write(self, group: Group, settings: Settings, target: Target) -> EntryPoint: ...


class Scheduler(NodeBuilder):
    """Offers each primitive to the families in turn, and so also whatever one of them builds."""

    def __init__(
        self,
        families: Sequence[KernelFamily[Any]],
        dtype: DType,
        target: Target,
        stored: Container[Node],
    ) -> None:
        super().__init__()
        self.dtype = dtype
        self.target = target
        self.stored = stored
        """The values that are in buffers already."""
        self.precise: set[Node] = set()
        """The primitives whose operands must keep f32's precision, whatever the dtype."""
        self._families = families
        self._decisions: dict[Hashable, Any] = {}

    def rewrite(self, node: Node) -> Node:
        for family in self._families:
            if taken := family.schedule(node, self):
                return taken
        assert node.op is None or node.op.is_pointwise, f"no kernel family takes {node}"
        return self.intern(node)

    def may_round_operands(self, node: Node) -> bool:
        """To f16, as subgroup matrices do."""
        return self.dtype is DType.F16 and node not in self.precise

    def anchor(
        self, op: Op, operands: Sequence[Node], shape: Shape, domain: Domain, **attrs: object
    ) -> Node:
        return self.intern(Anchor(shape, op, tuple(operands), attrs, domain=domain))

    def decide_once(self, key: Hashable, decide: Callable[[], T]) -> T:
        """So that anchors which could share a kernel get equal domains."""
        if key not in self._decisions:
            self._decisions[key] = decide()
        decision: T = self._decisions[key]
        return decision
