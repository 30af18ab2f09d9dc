"""Ops that only rearrange elements."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import prod
from typing import Literal

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Empty, Site, Translation
from wgslfuse.frontend.onnx.values import Value
from wgslfuse.graph.ops.slices import DynamicRange
from wgslfuse.graph.shape_rules import broadcast_shapes, resolve_axis
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, always_le, lower_bound, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, show_shape


def _reshape(x: Term, shape: list[Extent], *, allowzero: int = 0) -> Term:
    kept = dict(enumerate(() if allowzero else x.shape))
    return op("reshape", x, [kept.get(a, 0) if n == 0 else n for a, n in enumerate(shape)])


def _flatten(x: Term, *, axis: int) -> Term:
    if axis != x.rank:
        resolve_axis(axis, x.shape)
    return op("reshape", x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


def _squeeze(x: Term, axes: list[int] | None = None) -> Term:
    if not axes and any(lower_bound(n) == 1 != n for n in x.shape):
        raise SpecError("with no axes, its result's rank would depend on a dynamic dim")
    dropped = {resolve_axis(a, x.shape) for a in axes or ()} or {
        a for a, n in enumerate(x.shape) if n == 1
    }
    return op("reshape", x, [n for axis, n in enumerate(x.shape) if axis not in dropped])


def _unsqueeze(x: Term, axes: list[int]) -> Term:
    shape = list(x.shape)
    for axis in sorted(resolve_axis(axis, (*x.shape, *axes)) for axis in axes):
        shape.insert(axis, 1)
    return op("reshape", x, shape)


def _expand(x: Term, shape: list[Extent]) -> Term:
    return op("expand", x, broadcast_shapes([x.shape, tuple(shape)]))


def _tile(x: Term, repeats: list[Extent]) -> Term:
    if len(repeats) != x.rank:
        raise SpecError(f"{show_shape(repeats)} cannot repeat {show_shape(x.shape)}")
    pairs = list(zip(repeats, x.shape, strict=True))
    apart = op("reshape", x, [n for extent in x.shape for n in (1, extent)])
    copies = op("expand", apart, [n for pair in pairs for n in pair])
    return op("reshape", copies, list(map(prod, pairs)))


def _concat(*values: Value, axis: int) -> Term:
    filled = [value for value in values if value and 0 not in value.shape] or values[:1]
    return op("concat", [value.term for value in filled], axis)


def _split(
    x: Term, split: list[Extent] | None = None, *, axis: int, site: Site, num_outputs: int = 0
) -> list[Term | Empty]:
    extent = x.shape[axis := resolve_axis(axis, x.shape)]
    if not split:
        each = ceil_div(extent, site.outputs)
        split = [*[each] * (site.outputs - 1), extent - each * (site.outputs - 1)]
    if sum(split) != extent or len(split) != site.outputs:
        raise SpecError(f"{show_shape(split)} does not divide an axis of {extent}")
    bounds = pairwise(accumulate(split, initial=0))
    return [_part(x, {axis: DynamicRange(*ends)}) for ends in bounds]


def _slice(
    x: Term,
    starts: list[Extent],
    ends: list[Extent],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Term | Empty:
    settings = axes or range(len(starts)), starts, ends, steps or [1] * len(starts)
    if len(set(map(len, settings))) > 1:
        raise SpecError("its starts, ends, axes and steps differ in number")
    ranges = {}
    for axis, start, end, step in zip(*settings, strict=True):
        extent = x.shape[axis := resolve_axis(axis, x.shape)]
        if step < 0:  # Position p, counted from either end, is -1 - p once it is flipped.
            x, first = op("flip", x, axis), _clipped(-1 - start, extent)
            first = (
                extent - 1 if first == extent else first
            )  # A start before the axis is its first.
            ranges[axis] = DynamicRange(first, _clipped(-1 - end, extent), -step)
        else:
            ranges[axis] = DynamicRange(_clipped(start, extent), _clipped(end, extent), step)
    return _part(x, ranges)


def _clipped(position: Extent, extent: Extent) -> Extent:
    """From the start. Where the dims decide whether it is within the axis, it must be."""
    if lower_bound(position) < 0 <= upper_bound(position):
        raise SpecError(f"{position} may count from either end of an axis")
    position = position + extent if upper_bound(position) < 0 else position
    return 0 if always_le(position, 0) else extent if always_le(extent, position) else position


def _part(x: Term, ranges: Mapping[int, DynamicRange]) -> Term | Empty:
    """`ranges` is by axis."""
    shape, key = list(x.shape), [slice(None)] * (max(ranges, default=0) + 1)
    for axis, r in ranges.items():
        stop = None if r.stop == shape[axis] else r.stop
        key[axis] = slice(r.start or None, stop, None if r.step == 1 else r.step)
        shape[axis] = 0 if always_le(r.stop, r.start) else ceil_div(r.stop - r.start, r.step or 1)
    return Empty(tuple(shape)) if 0 in shape else x[tuple(key)]


def _trilu(x: Term, k: Term | None = None, *, upper: int) -> Term:
    if not k or k.node.whole is not None or x.rank < 2:
        return op("triu" if upper else "tril", x, k)
    rows, cols = (op("arange", extent) for extent in x.shape[-2:])
    return op("where", op("ge" if upper else "le", cols - rows[:, None], k), x, 0)


def _image_shape(x: Term) -> tuple[Extent, ...]:
    if x.rank != 4:
        raise SpecError(f"it takes [n, c, h, w], and not {show_shape(x.shape)}")
    return x.shape


def _depth_to_space(x: Term, *, blocksize: int, mode: Literal["DCR", "CRD"]) -> Term:
    (n, _, h, w), b = _image_shape(x), blocksize
    if mode == "DCR":
        blocks = op("permute", op("reshape", x, (n, b, b, -1, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = op("permute", op("reshape", x, (n, -1, b, b, h, w)), (0, 1, 4, 2, 5, 3))
    return op("reshape", blocks, (n, -1, h * b, w * b))


def _space_to_depth(x: Term, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Term:
    (n, c, h, w), b = _image_shape(x), max(blocksize, 1)
    blocks = op("reshape", x, (n, c, h // b, blocksize, w // b, blocksize))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return op("reshape", op("permute", blocks, order), (n, -1, h // b, w // b))


TRANSLATIONS = (
    Translation("Reshape", _reshape),
    Translation("Flatten", _flatten),
    Translation("Squeeze", _squeeze),
    Translation("Unsqueeze", _unsqueeze),
    Translation("Transpose", lambda x, *, perm=None: op("permute", x, perm or range(x.rank)[::-1])),
    Translation("Expand", _expand),
    Translation("Tile", _tile),
    Translation("Concat", _concat),
    Translation("Split", _split),
    Translation("Slice", _slice),
    Translation("Trilu", _trilu),
    Translation("DepthToSpace", _depth_to_space),
    Translation("SpaceToDepth", _space_to_depth),
)
