"""Ops that only rearrange elements. They cost nothing: they change the addresses of loads."""

from collections.abc import Sequence
from math import prod
from types import EllipsisType

import numpy as np

from wgslfuse.core.arrays import Array
from wgslfuse.core.errors import SpecError
from wgslfuse.core.shapes import Shape, row_major_strides, show_shape
from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op import Concat, Layout, View, resolve_axis
from wgslfuse.graph.params import Kind, Param

Subscript = int | slice | EllipsisType | None


def _reshape(source: Shape, attrs: Attrs) -> Layout:
    wanted, size = attrs["shape"], prod(source)
    known = prod(extent for extent in wanted if extent != -1)
    shape = tuple(size // max(known, 1) if extent == -1 else extent for extent in wanted)
    if wanted.count(-1) > 1 or prod(shape) != size or min(shape, default=1) < 1:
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
    shape, strides, offset = [], [], 0
    for pick in attrs["key"]:
        stride = 0 if pick is None else next(source_strides)
        if isinstance(pick, int):
            offset += pick * stride
            continue
        positions = range(1) if pick is None else pick
        offset += positions.start * stride
        shape.append(len(positions))
        strides.append(positions.step * stride)
    return Layout(tuple(shape), tuple(strides), offset)


def _slice_reference(x: Array, key: Sequence[int | range | None]) -> Array:
    return x[tuple(slice(p.start, p.stop, p.step) if isinstance(p, range) else p for p in key)]


SLICE = View("slice", (Param("x"),), "x[...]", _slice_reference, _slice)
"""Not in the table, since it is written with brackets and not by name."""


def subscript(x: Node, key: Sequence[Subscript]) -> Node:
    """`x[key]`, by NumPy's basic indexing with positive steps."""
    unnamed = len(x.shape) - sum(pick is not None and pick is not ... for pick in key)
    if unnamed < 0:
        raise SpecError(f"too many indices for {show_shape(x.shape)}")
    if key.count(...) > 1:
        raise SpecError("an index may hold one '...' at most")
    extents = iter(x.shape)
    resolved: list[int | range | None] = []
    for pick in key if ... in key else [*key, ...]:
        if isinstance(pick, EllipsisType):
            resolved += [range(next(extents)) for _ in range(unnamed)]
        else:
            resolved.append(None if pick is None else _resolve(pick, next(extents)))
    return SLICE.node([x], {"key": tuple(resolved)})


def _resolve(pick: int | slice, extent: int) -> int | range:
    if isinstance(pick, int):
        if not -extent <= pick < extent:
            raise SpecError(f"index {pick} is out of range for an axis of {extent}")
        return pick % extent
    if pick.step is not None and pick.step < 1:
        raise SpecError("a slice's step must be positive")
    if not (positions := range(extent)[pick]):
        raise SpecError(f"this slice of an axis of {extent} is empty")
    return positions


OPS = (
    View(
        "reshape",
        (Param("x"), Param("shape", Kind.INTEGERS)),
        "x in another shape; one extent may be -1",
        lambda x, shape: x.reshape(shape),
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
        (Param("tensors", Kind.TENSORS), Param("axis", Kind.INTEGER, 0)),
        "the tensors, joined along an axis",
        lambda *tensors, axis: np.concatenate(tensors, axis),
    ),
)
