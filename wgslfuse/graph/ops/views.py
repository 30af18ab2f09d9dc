"""Ops that only rearrange elements. They cost nothing: they change the addresses of loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from types import EllipsisType

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Concat, Layout, View
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.shape_rules import MAX_RANK, resolve_axis
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import (
    Dynamic,
    Extent,
    always_le,
    is_dynamic,
    lower_bound,
    nominal,
    upper_bound,
)
from wgslfuse.symbolic.shapes import (
    Shape,
    broadcast_strides,
    ceil_div,
    nominal_shape,
    row_major_strides,
    show_shape,
)

Subscript = Extent | slice | EllipsisType | None


@dataclass(frozen=True)
class DynamicRange:
    """A `range` whose ends may be dynamic."""

    start: Extent
    stop: Extent
    step: int = 1

    def __repr__(self) -> str:
        # The keys in tuning files are hashes of this text.
        return f"Stretch(start={self.start!r}, stop={self.stop!r}, step={self.step})"


Pick = Extent | range | DynamicRange | None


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


def _slice(source: Shape, attrs: Attrs) -> Layout:
    source_strides = iter(row_major_strides(source))
    shape, strides = [], []
    offset: Extent = 0
    for pick in attrs["key"]:
        stride = 0 if pick is None else next(source_strides)
        if isinstance(pick, int | Dynamic):
            offset += pick * stride
            continue
        positions = range(1) if pick is None else pick
        offset += positions.start * stride
        shape.append(ceil_div(positions.stop - positions.start, positions.step))
        strides.append(positions.step * stride)
    return Layout(tuple(shape), tuple(strides), offset)


def _slice_reference(x: Array, key: Sequence[Pick]) -> Array:
    def for_numpy(pick: Pick) -> int | slice | None:
        if isinstance(pick, range | DynamicRange):
            return slice(nominal(pick.start), nominal(pick.stop), pick.step)
        return None if pick is None else nominal(pick)

    return x[tuple(map(for_numpy, key))]


SLICE = View("slice", (Param("x"),), "x[...]", _slice_reference, _slice)
"""Not in the table, since it is written with brackets and not by name."""


EXPAND = View(
    "expand",
    (Param("x"),),
    "x, broadcast to a shape",
    lambda x, shape: np.broadcast_to(x, nominal_shape(shape)),
    lambda source, attrs: Layout(
        attrs["shape"], tuple(broadcast_strides(source, len(attrs["shape"])))
    ),
)
"""Not in the table: only lowerings make it."""


def subscript(x: Node, key: Sequence[Subscript]) -> Node:
    """`x[key]`, by NumPy's basic indexing with positive steps."""
    unnamed = len(x.shape) - sum(pick is not None and pick is not ... for pick in key)
    if unnamed < 0:
        raise SpecError(f"too many indices for {show_shape(x.shape)}")
    if key.count(...) > 1:
        raise SpecError("an index may hold one '...' at most")
    extents = iter(x.shape)
    resolved: list[Pick] = []
    for pick in key if ... in key else [*key, ...]:
        if isinstance(pick, EllipsisType):
            resolved += [_resolve(slice(None), next(extents)) for _ in range(unnamed)]
        else:
            resolved.append(None if pick is None else _resolve(pick, next(extents)))
    return SLICE.node([x], {"key": tuple(resolved)})


def _resolve(pick: Extent | slice, extent: Extent) -> Pick:
    if isinstance(pick, int | Dynamic):
        position = _from_start(pick, extent)
        if not _ascend(-1, position, extent):
            may = "may be" if is_dynamic(pick, extent) else "is"
            raise SpecError(f"index {pick} {may} out of range for an axis of {extent}")
        return position
    if pick.step is not None and pick.step < 1:
        raise SpecError("a slice's step must be positive")
    if is_dynamic(extent, pick.start, pick.stop):
        start = _from_start(pick.start or 0, extent)
        stop = _from_start(extent if pick.stop is None else pick.stop, extent)
        if not _ascend(-1, start, stop, extent + 1):
            raise SpecError(
                f"the slice {start}:{stop} may be empty, or pass the end of an axis of {extent}",
                hint="it must hold for every value of the dynamic dims, from 1 up",
            )
        return DynamicRange(start, stop, pick.step or 1)
    if not (positions := range(nominal(extent))[pick]):
        raise SpecError(f"this slice of an axis of {extent} is empty")
    return positions


def _from_start(position: Extent, extent: Extent) -> Extent:
    return position + extent if upper_bound(position) < 0 else position


def _ascend(*positions: Extent) -> bool:
    return all(always_le(a + 1, b) for a, b in pairwise(positions))


def _stack_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    first = operands[0].shape
    for other in (operand.shape for operand in operands):
        if other != first:
            raise SpecError(f"cannot stack {show_shape(first)} and {show_shape(other)}")
    if len(first) >= MAX_RANK:
        raise SpecError(f"a tensor may have at most {MAX_RANK} axes")
    axis = resolve_axis(attrs["axis"], (*first, len(operands)))
    return (*first[:axis], len(operands), *first[axis:]), {"axis": axis}


def _lower_stack(op: Build, *tensors: Node, axis: int) -> Node:
    shape = tensors[0].shape
    return op(
        "concat", [op("reshape", x, (*shape[:axis], 1, *shape[axis:])) for x in tensors], axis
    )


JOINS = (Param("tensors", Kind.TENSORS), Param("axis", Kind.INTEGER, 0))

OPS = (
    _Reshape(
        "reshape",
        (Param("x"), Param("shape", Kind.SHAPE)),
        "x in another shape; one extent may be -1",
        lambda x, shape: x.reshape(nominal_shape(shape)),
        _reshape,
    ),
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
    ),
)
