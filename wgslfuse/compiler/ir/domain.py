"""All that the passes know of a kernel family's work: its anchors, and their domains."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from wgslfuse.compiler.ir.reasons import NO_EPILOGUE, Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.index import Index


class Domain(ABC):
    """What a kernel's threads go over, such as the rows of a reduction.

    Anchors can share a kernel only if their domains are equal. Make it a frozen dataclass, and keep
    its name and fields once it is released: the keys in tuning files are hashes of its `repr`.
    """

    noun: ClassVar[str]
    """For one of its anchors, as in "a matmul"."""
    why_apart: ClassVar[Reason]
    """Why one of its anchors does not join a kernel over another domain."""
    streams_operands: ClassVar[bool]
    """Whether an anchor takes each element of an operand in the thread that `position_of` gives.

    Then it can follow another anchor in one kernel. If not, its workgroups share their operands.
    """
    max_stages: ClassVar[int] = 1
    """Of anchors in one kernel that each need the one before."""
    keeps_f32: ClassVar[bool] = False
    """Whether its anchors' results are few enough to store in f32, whatever the case's dtype."""
    rounds_operands_to: ClassVar[DType | None] = None
    """If its anchors compute on something coarser than f32. The check then does so too."""

    def __init_subclass__(cls) -> None:
        for name in ("noun", "why_apart", "streams_operands"):
            assert hasattr(cls, name), f"{cls.__name__} must set `{name}`"

    @abstractmethod
    def position_of(self, node: Node) -> Index | None:
        """Which element of `node` a thread holds, or None if no such kernel can hold it.

        Its variables stand for a thread's place. The passes only compare such indices.
        """

    def can_store(self, node: Node) -> bool:
        return self.position_of(node) is not None

    def position_from(self, reader: Node, held: Mapping[Node, Index]) -> Index | None:
        """Which element of a pointwise `reader` a thread computes, where it holds these operands'.

        Any other than `position_of` gives, the family must store as `Group.position_of` says.
        """
        return self.position_of(reader) if self.can_store(reader) else None

    def position_held(self, node: Node, held: Mapping[Node, Index]) -> Index | None:
        """Of an anchor, or of any reader of the `held` values."""
        is_anchor = isinstance(node, Anchor)
        return self.position_of(node) if is_anchor else self.position_from(node, held)

    @property
    def forced_cut(self) -> Reason | None:
        """Why its anchors must be stored whoever reads them, if they must."""
        return None

    def why_cut(self, value: Node, reader: Node) -> Reason:
        """For a value of its kernel that `reader` needs where another thread holds it."""
        return NO_EPILOGUE.format(source=self.noun)

    def is_worth_redoing(self, value: Node, reader: Node) -> bool:
        """Where `reader` forces a cut: whether to store the smaller values that make `value`."""
        return False

    def operand_reuse(self, position: int) -> int:
        """How many workgroups compute each element of an anchor's operand."""
        return 1

    @property
    def flops(self) -> int:
        """Its multiplications and additions, if they and not the bytes bound the time."""
        return 0


@dataclass(eq=False, repr=False)
class Anchor(Node):
    """A value that only its family can compute, such as a reduction. Other ops fuse around it."""

    domain: Domain = field(kw_only=True)


def domain_of(node: Node) -> Domain | None:
    return node.domain if isinstance(node, Anchor) else None
