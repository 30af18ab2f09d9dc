"""Values, and the ops that make values of other values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from wgslfuse.graph.params import Param
from wgslfuse.graph.promotion import F32, FLOATS, I32, Promotion
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import Dynamic, Extent
from wgslfuse.symbolic.index import Index
from wgslfuse.symbolic.shapes import Shape

Attrs = Mapping[str, Any]

_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "negative_slope": "alpha", "dims": "axes"}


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
    is_weak: bool = False
    """Whether it is made of dims and whole literals: an integer beside one, and else a float."""
    is_logical: bool = False
    """Whether it is a comparison or a bool, so that `~` gives its opposite."""
    is_number: bool = field(init=False)
    """Whether it is computed from constants and uniforms alone, and so needs no buffer."""

    def __post_init__(self) -> None:
        if self.op:
            self.element = self.op.element_type(self.operands, self.attrs)
            self.is_number = self.op.category == "elementwise" and all(
                operand.is_number for operand in self.operands
            )
            keeps_whole = self.is_number and self.element is F32 and bool(self.op.promotion.joined)
            self.is_weak = keeps_whole and all(operand.is_weak for operand in self.operands)
            self.is_logical = self.op.gives_logic(self)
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
        return self.on([replacements.get(operand, operand) for operand in self.operands])

    def on(self, operands: Sequence[Node]) -> Node:
        """It keeps its type, whatever theirs are."""
        if not self.op:
            return self
        twin = Node(self.shape, self.op, tuple(operands), self.attrs)
        twin.element, twin.is_logical = self.element, self.is_logical
        return twin

    @property
    def operand_types(self) -> list[ElementType]:
        """What its op converts them to."""
        return self.op.promotion.operand_types(self.element, self.operands) if self.op else []

    def compute(self, operands: Sequence[Array], attrs: Attrs | None = None) -> Array:
        """Its op's reference. Every value is held in float64, and integers wrap as an i32 does."""
        assert self.op
        types = zip(operands, self.operands, self.operand_types, strict=True)
        typed = (_converted(values, operand.element, type) for values, operand, type in types)
        result = np.asarray(self.op.reference(*typed, **(attrs or self.attrs)))
        if self.element is I32:
            result = result.astype(np.int64).astype(np.int32)
        return result.astype(np.float64, copy=False)

    def __repr__(self) -> str:
        return f"<{self.op_name} {self.shape}>"


def _converted(values: Array, source: ElementType, wanted: ElementType) -> Array:
    if wanted is I32:
        return np.asarray(np.clip(values, -(2.0**53), 2.0**53), np.int64)
    return values if source is F32 else values.astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class Bound:
    """An op needs this many elements along an axis of its first operand."""

    needed: Extent
    axis: int


@dataclass(frozen=True, eq=False)
class Op(ABC):
    """One record of the op table. `op_kinds.py` has a subclass for each way of compiling one."""

    name: str
    params: tuple[Param, ...]
    summary: str
    reference: Callable[..., Array]
    """The op's meaning in NumPy: it takes float64 or int64 operands, then attrs by keyword."""

    category: str = field(init=False)
    """What `wgslfuse ops` lists it under. Only an Elementwise op has "elementwise"."""
    factors: int = field(default=2, kw_only=True)
    """Of a contraction: how many of its first operands it multiplies together."""
    promotion: Promotion = field(default=FLOATS, kw_only=True)

    is_pointwise: ClassVar[bool] = False
    """Whether a thread can compute any of its elements alone, so that no kernel family need."""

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

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        """Of the result."""
        return self.promotion.result_type(operands)

    def gives_logic(self, node: Node) -> bool:
        """For `Node.is_logical`."""
        return self.promotion.gives_logic(node.operands)

    def bounds_needed(self, node: Node) -> list[Bound]:
        """Where dynamic dims could break one, the host checks it before each run."""
        return []

    def call_of(self, node: Node) -> Hashable:
        """Equal for the results of one call, which the unfused plan computes together."""
        return node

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


@dataclass(frozen=True, eq=False)
class Several(Op):
    """An op with several results, as in `a, b = split(x, 4)`."""

    @abstractmethod
    def results(self, operands: Sequence[Node], attrs: Attrs) -> tuple[Node, ...]: ...

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        hint = f"name them, as in `a, b = {self.name}(...)`"
        raise SpecError(f"{self.name} has several results", hint=hint)


def constant(value: float) -> Node:
    return Node((), constant=float(value), is_weak=isinstance(value, int))


def number(value: float | Dynamic | Field) -> Node:
    if isinstance(value, Dynamic | Field):
        return Node((), uniform=value, is_weak=isinstance(value, Dynamic))
    return constant(value)


class _HasOperands(Protocol):
    @property
    def operands(self) -> Sequence[Self]: ...


_Value = TypeVar("_Value", bound=_HasOperands)


def in_order(roots: Iterable[_Value], leaves: Container[_Value] = ()) -> list[_Value]:
    """`roots` and all below them, operands first, looking no further than `leaves`."""
    done: dict[_Value, None] = {}
    stack = list(roots)[::-1]
    while stack:  # No recursion: a chain can be thousands of ops long.
        node = stack[-1]
        expand = node not in done and node not in leaves
        if expand and (waiting := [o for o in node.operands if o not in done]):
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)
