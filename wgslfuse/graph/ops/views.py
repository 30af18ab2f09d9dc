"""Ops that only rearrange elements. They cost nothing: they change the addresses of loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Concat, Layout, View
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import PICKS
from wgslfuse.graph.shape_rules import check_rank, resolve_axis
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import (
    lower_bound,
)
from wgslfuse.symbolic.shapes import (
    Shape,
    broadcast_strides,
    nominal_shape,
    row_major_strides,
    show_shape,
)


@dataclass(frozen=True, eq=False)
class _Reshape(View):
    def sliced_by_rows(self, node: Node) -> Sequence[bool]:
        return [len(node.shape) > 1 and node.shape[-2:] == node.operands[0].shape[-2:]]

    def attrs_for_rows(self, node: Node, rows: slice) -> Attrs:
        return {"shape": (*node.shape[:-2], -1, node.shape[-1])}


def _reshape(source: Shape, attrs: Attrs) -> Layout:
    wanted, size = attrs["shape"], prod(source)
    known = prod(extent for extent in wanted if extent != -1)
    inferred = size // known if lower_bound(known) > 0 else 0
    shape = tuple(inferred if extent == -1 else extent for extent in wanted)
    if wanted.count(-1) > 1 or prod(shape) != size or min(map(lower_bound, shape), default=1) < 1:
        raise SpecError(f"cannot reshape {show_shape(source)} to {show_shape(wanted)}")
    return Layout(shape, row_major_strides(shape))


def _permute(source: Shape, attrs: Attrs) -> Layout:
    axes = [resolve_axis(axis, source) for axis in attrs["axes"]]
    if sorted(axes) != list(range(len(source))):
        raise SpecError(f"'axes' must name each axis of {show_shape(source)} once")
    strides = row_major_strides(source)
    return Layout(tuple(source[axis] for axis in axes), tuple(strides[axis] for axis in axes))


def _transpose(source: Shape, attrs: Attrs) -> Layout:
    axes = list(range(len(source)))
    a, b = (resolve_axis(attrs[name], source) for name in "ab")
    axes[a], axes[b] = b, a
    return _permute(source, {"axes": axes})


def _expanded(source: Shape, wanted: Shape) -> Shape:
    """-1 keeps an extent."""
    own = (0,) * (len(wanted) - len(source)) + source
    shape = tuple(old if new == -1 else new for old, new in zip(own, wanted, strict=False))
    pairs = zip(own, shape, strict=False)
    if len(own) > len(shape) or any(
        old not in (0, 1, new) or lower_bound(new) < 1 for old, new in pairs
    ):
        raise SpecError(f"cannot expand {show_shape(source)} to {show_shape(wanted)}")
    return shape


def _expand(source: Shape, attrs: Attrs) -> Layout:
    shape = _expanded(source, attrs["shape"])
    return Layout(shape, tuple(broadcast_strides(source, len(shape))))


def _flip(source: Shape, attrs: Attrs) -> Layout:
    axes = {resolve_axis(axis, source) for axis in attrs["axes"]}
    if len(axes) < len(attrs["axes"]):
        raise SpecError("an axis is named twice")
    strides = row_major_strides(source)
    flipped = tuple(-stride if axis in axes else stride for axis, stride in enumerate(strides))
    return Layout(source, flipped, sum((source[axis] - 1) * strides[axis] for axis in axes))


def _stack_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    first = operands[0].shape
    for other in (operand.shape for operand in operands):
        if other != first:
            raise SpecError(f"cannot stack {show_shape(first)} and {show_shape(other)}")
    axis = resolve_axis(attrs["axis"], check_rank((*first, len(operands))))
    return (*first[:axis], len(operands), *first[axis:]), {"axis": axis}


def _lower_stack(op: Build, *tensors: Node, axis: int) -> Node:
    shape = tensors[0].shape
    return op(
        "concat", [op("reshape", x, (*shape[:axis], 1, *shape[axis:])) for x in tensors], axis
    )


RESHAPE = _Reshape(
    "reshape",
    (Param("x"), Param("shape", Kind.SHAPE)),
    "x in another shape; one extent may be -1",
    lambda x, shape: x.reshape(nominal_shape(shape)),
    _reshape,
)

JOINS = (Param("tensors", Kind.TENSORS), Param("axis", Kind.INTEGER, 0))

OPS = (
    RESHAPE,
    View(
        "transpose",
        (Param("x"), Param("a", Kind.INTEGER, -2), Param("b", Kind.INTEGER, -1)),
        "x with two axes swapped",
        lambda x, a, b: x.swapaxes(a, b),
        _transpose,
    ),
    View(
        "permute",
        (Param("x"), Param("axes", Kind.INTEGERS)),
        "x with its axes in this order",
        np.transpose,
        _permute,
    ),
    View(
        "expand",
        (Param("x"), Param("shape", Kind.SHAPE)),
        "x broadcast to a shape; -1 keeps an extent",
        lambda x, shape: np.broadcast_to(
            x, nominal_shape(_expanded(x.shape, nominal_shape(shape)))
        ),
        _expand,
    ),
    View(
        "flip",
        (Param("x"), Param("axes", Kind.INTEGERS)),
        "x backwards along these axes",
        lambda x, axes: np.flip(x, axes),
        _flip,
    ),
    Concat(
        "concat",
        JOINS,
        "the tensors, joined along an axis",
        lambda *tensors, axis: np.concatenate(tensors, axis),
    ),
    Composite(
        "stack",
        JOINS,
        "the tensors, side by side along a new axis",
        lambda *tensors, axis: np.stack(tensors, axis),
        "view",
        _stack_shape,
        _lower_stack,
        lambda node: [node.attrs["axis"] > 0] * len(node.operands),
        promotion=PICKS,
    ),
)
