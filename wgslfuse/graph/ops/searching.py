"""Ops that say where the greatest values are, and running sums."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wgslfuse.graph.nodes import Attrs, Bound, Node, Op, Several
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops.reductions import REDUCES
from wgslfuse.graph.params import ALL_AXES, Kind, Param
from wgslfuse.graph.promotion import GIVES_INTEGERS, I32, KEEPS, Promotion
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.shapes import show_shape

MAX_K = 128


@dataclass(frozen=True, eq=False)
class ArgReduction(Reduction):
    """The first position at which `extreme`, "max" or "min", is found."""

    extreme: str

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        if attrs["axis"] != ALL_AXES and len(attrs["axis"]) != 1:
            raise SpecError(f"{self.name} takes one axis, or all")
        return super().node(operands, attrs)


def _search(name: str, extreme: str, superlative: str) -> ArgReduction:
    def reference(x: Array, axis: tuple[int, ...], keepdims: bool) -> Array:
        along = axis[0] if len(axis) == 1 else None
        return np.asarray(getattr(np, name)(x, along, keepdims=keepdims))

    summary = f"where the {superlative} value first is"
    return ArgReduction(name, REDUCES, summary, reference, None, extreme, promotion=GIVES_INTEGERS)


def ranking(x: Array, count: int) -> Array:
    """Where the `count` greatest of each row are, in order. Of equals, the first comes first."""
    return np.argsort(-x, axis=-1, kind="stable")[..., :count]


def _topk(x: Array, k: int, gives: str) -> Array:
    places = ranking(x, k)
    return places if gives == "indices" else np.take_along_axis(x, places, -1)


@dataclass(frozen=True, eq=False)
class TopK(Several):
    """Each result is a node of this op, whose attr `gives` is "values" or "indices"."""

    category: str = field(default="searching", init=False)

    def results(self, operands: Sequence[Node], attrs: Attrs) -> tuple[Node, ...]:
        [x], k = operands, attrs["k"]
        if not 1 <= k <= MAX_K:
            raise SpecError(f"'k' must be from 1 to {MAX_K}")
        if not x.shape or k > upper_bound(x.shape[-1]):
            raise SpecError(f"the last axis of {show_shape(x.shape)} has fewer than {k} values")
        shape = (*x.shape[:-1], k)
        return tuple(Node(shape, self, (x,), {"k": k, "gives": it}) for it in ("values", "indices"))

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        return I32 if attrs["gives"] == "indices" else operands[0].element

    def bounds_needed(self, node: Node) -> list[Bound]:
        return [Bound(node.attrs["k"], len(node.shape) - 1)]

    def call_of(self, node: Node) -> Hashable:
        return self, node.operands, node.attrs["k"]

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return [len(node.shape) > 1]


@dataclass(frozen=True, eq=False)
class Scan(Op):
    category: str = field(default="scan", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        [x] = operands
        return Node(x.shape, self, (x,), {"axis": resolve_axis(attrs["axis"], x.shape)})

    def sliced_operands(self, node: Node) -> Sequence[bool]:
        return [node.attrs["axis"] > 0]


TOPK = TopK(
    "topk",
    (Param("x"), Param("k", Kind.INTEGER)),
    "the k greatest on the last axis, in order, and their indices",
    _topk,
    promotion=Promotion(others=None),
)

OPS = (
    _search("argmax", "max", "greatest"),
    _search("argmin", "min", "least"),
    TOPK,
    Scan(
        "cumsum",
        (Param("x"), Param("axis", Kind.INTEGER)),
        "the running sum along an axis",
        np.cumsum,
        promotion=KEEPS,
    ),
)
