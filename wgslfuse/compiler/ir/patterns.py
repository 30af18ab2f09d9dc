"""Several primitives that a kernel family computes as one, such as those of attention."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.graph.nodes import Node

Readers = Mapping[Node, Collection[Node | None]]
"""Each primitive that may be part of a pattern, and those that read it. None is an output."""


@dataclass(frozen=True)
class Match:
    primitive: Node
    """It stands for the pattern's last node, and is then scheduled as any other is."""
    inside: Collection[Node]
    """The pattern's other nodes. No kernel computes them, and nothing else reads them."""


@dataclass(frozen=True)
class Refusal:
    """The pattern is there, but its primitives must run one by one."""

    reason: Reason
    inside: Collection[Node]
    """Any of these that is stored is so for that reason."""
