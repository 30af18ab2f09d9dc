"""A Group's work as text: its ops, wiring, shapes and dtypes, and neither names nor code."""

import hashlib
from dataclasses import dataclass

from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.uniforms import Field


@dataclass(frozen=True)
class Signature:
    """Groups with equal signatures have equal code."""

    work: str
    """Released tuning files hold hashes of this, so its spelling must stay as it is."""
    load_count: int
    stored_numbers: str
    fenced: frozenset[int]
    elements: tuple[ElementType, ...]

    @classmethod
    def of(cls, group: Group) -> "Signature":
        ids = {node: number for number, node in enumerate((*group.loads, *group.nodes))}
        tensors = [(ids.get(t.node), t.node.shape, t.dtype.value) for t in group.tensors]
        steps = [
            (n.op_name, n.shape, _attrs(n), [(ids.get(o), _number(o)) for o in n.operands])
            for n in group.nodes
        ]
        numbers = [_number(tensor.node) for tensor in group.stores]
        fenced = frozenset(ids[node] for node in group.fenced)
        elements = tuple(node.element for node in (*group.nodes, *(t.node for t in group.stores)))
        return cls(repr((tensors, steps)), len(group.loads), repr(numbers), fenced, elements)

    @property
    def tuning_key(self) -> str:
        return hashlib.sha256(self.work.encode()).hexdigest()[:24]


def _attrs(node: Node) -> dict[str, object]:
    if isinstance(node, Anchor):
        return {type(node.domain).__name__.lower(): node.domain, **node.attrs}
    return dict(node.attrs)


def _number(node: Node) -> object:
    return node.uniform.member if isinstance(node.uniform, Field) else node.uniform or node.constant
