"""Values, and the ops that make values of other values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from wgslfuse.graph.params import Param
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import Dynamic, Extent
from wgslfuse.symbolic.index import Index
from wgslfuse.symbolic.shapes import Shape

Attrs = Mapping[str, Any]

_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "negative_slope": "alpha"}


@dataclass(eq=False, repr=False)
class Node:
    """One value: an input, a number, or the result of an op.

    Nodes compare by identity, and are never changed.
    """

    shape: Shape
    op: Op | None = None
    operands: tuple[Node, ...] = ()
    attrs: Attrs = field(default_factory=dict)
    constant: float | None = None
    uniform: Dynamic | Field | None = None
    """A number that is set at run time: a formula in dynamic dims, or a param."""
    element: ElementType = ElementType.F32
    """Given for an input or a number. An op decides that of its result."""
    is_number: bool = field(init=False)
    """Whether it is computed from constants and uniforms alone, and so needs no buffer."""

    def __post_init__(self) -> None:
        if self.op:
            self.element = self.op.element_type(self.operands)
            self.is_number = self.op.category == "elementwise" and all(
                operand.is_number for operand in self.operands
            )
        else:
            self.is_number = self.constant is not None or self.uniform is not None

    @cached_property
    def size(self) -> Extent:
        return prod(self.shape)

    @property
    def whole(self) -> Extent | None:
        """Its value, if it is a whole number or a formula in dims."""
        if self.constant is not None and self.constant.is_integer():
            return int(self.constant)
        return self.uniform if isinstance(self.uniform, Dynamic) else None

    @property
    def op_name(self) -> str:
        return self.op.name if self.op else "constant" if self.is_number else "input"

    def reading(self, replacements: Mapping[Node, Node]) -> Node:
        """The same op on other operands, of the same shapes."""
        operands = tuple([replacements.get(operand, operand) for operand in self.operands])
        return Node(self.shape, self.op, operands, self.attrs) if self.op else self

    def __repr__(self) -> str:
        return f"<{self.op_name} {self.shape}>"


@dataclass(frozen=True, eq=False)
class Op(ABC):
    """One record of the op table. `op_kinds.py` has a subclass for each way of compiling one."""

    name: str
    params: tuple[Param, ...]
    summary: str
    reference: Callable[..., Array]
    """The op's meaning in NumPy: called with float64 operands, then the attrs by keyword."""

    category: str = field(init=False)
    """What `wgslfuse ops` lists it under. Only an Elementwise op has "elementwise"."""
    factors: int = field(default=2, kw_only=True)
    """Of a contraction: how many of its first operands it multiplies together."""

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.params))})"

    def param(self, key: int | str) -> Param:
        """The parameter at a position, or of a name."""
        if isinstance(key, int):
            if key < len(self.params):
                return self.params[key]
            raise SpecError(f"too many arguments for {self.signature}")
        by_name = {param.name: param for param in self.params}
        if found := by_name.get(_TORCH_KEYWORDS.get(key, key)):
            return found
        raise SpecError(f"{self.name} has no parameter '{key}'", hint=suggest(key, by_name))

    @abstractmethod
    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        """The shape rule: checks the operands, and gives the result."""

    def element_type(self, operands: Sequence[Node]) -> ElementType:
        """Of the result: a float, unless the op only moves or picks its operands' elements."""
        return ElementType.F32

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        """The element of each operand that the result's element at `index` comes from."""
        raise TypeError(f"{self.name} does not map elements one to one")

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        """Which operands to slice along axis 0, to compute that slice of the result alone."""
        return [False] * len(node.operands)

    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        """The same, for the last axis but one."""
        return [False] * len(node.operands)

    def attrs_for_rows(self, node: Node, rows: slice) -> Attrs:
        """Those that `reference` takes for such a slice."""
        return node.attrs


def constant(value: float) -> Node:
    return Node((), constant=float(value))


def number(value: float | Dynamic | Field) -> Node:
    return Node((), uniform=value) if isinstance(value, Dynamic | Field) else constant(value)


def in_order(roots: Iterable[Node], leaves: Container[Node] = ()) -> list[Node]:
    """`roots` and all below them, operands first, looking no further than `leaves`."""
    done: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:  # No recursion: a chain can be thousands of ops long.
        node = stack[-1]
        expand = node not in done and node not in leaves
        if expand and (waiting := [o for o in node.operands if o not in done]):
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)
