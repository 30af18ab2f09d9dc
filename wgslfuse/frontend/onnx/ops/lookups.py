"""Ops that read at positions which a tensor holds."""

from math import prod

import numpy as np

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Translation
from wgslfuse.frontend.onnx.values import Value
from wgslfuse.graph.ops.lookups import within
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, upper_bound
from wgslfuse.symbolic.shapes import row_major_strides, show_shape


def _gather(x: Term, indices: Value, *, axis: int) -> Term:
    axis = resolve_axis(axis, x.shape)
    if indices.array is not None and not indices.shape:
        return x.along(axis, indices.array.item())
    is_fixed = indices.array is not None and indices.array.dtype != object
    if is_fixed and not within(np.asarray(indices.array), upper_bound(x.shape[axis])).all():
        raise SpecError(f"an index is out of range for an axis of {x.shape[axis]}")
    if indices.term.node.is_number:
        return op("index_select", x, axis, indices.term)
    return x.along(axis, indices.term)


def _gather_nd(x: Term, indices: Term, *, batch_dims: int = 0) -> Term:
    """One look-up, along the indexed axes made one."""
    count = indices.shape[-1] if indices.shape else 0
    if not isinstance(count, int) or not 0 < count <= x.rank - batch_dims:
        raise SpecError(f"{show_shape(indices.shape)} cannot index {show_shape(x.shape)}")
    indexed, rest = x.shape[: batch_dims + count], x.shape[batch_dims + count :]
    places = [_counting(indexed[axis], indices.rank - axis - 2) for axis in range(batch_dims)]
    places += [indices[..., i] % extent for i, extent in enumerate(indexed[batch_dims:])]
    first, *others = (
        p * stride for p, stride in zip(places, row_major_strides(indexed), strict=True)
    )
    return op("index_select", op("reshape", x, (prod(indexed), *rest)), 0, sum(others, first))


def _counting(extent: Extent, later_axes: int) -> Term:
    return op("reshape", op("arange", extent), (extent, *[1] * later_axes))


def _one_hot(indices: Term, depth: float, values: Term, *, axis: int) -> Term:
    count, axis = int(depth), resolve_axis(axis, (*indices.shape, 1))
    whole = op("unsqueeze", op("cast", indices, "i32"), axis)
    places = op("where", whole < 0, whole + count, whole)
    is_hot = op("eq", places, _counting(count, indices.rank - axis))
    return op("where", is_hot, values[1], values[0])


TRANSLATIONS = (
    Translation("Gather", _gather),
    Translation("GatherElements", lambda x, indices, *, axis: op("gather", x, axis, indices)),
    Translation("GatherND", _gather_nd),
    Translation("OneHot", _one_hot),
)
