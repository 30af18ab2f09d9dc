"""`pad` and `interpolate`. They only change where loads read, so they fuse as views do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import floor, inf

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Layout, View
from wgslfuse.graph.ops.integers import MIRRORED
from wgslfuse.graph.ops.lookups import select_along
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import PICKS
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import (
    Extent,
    always_le,
    common_factor,
    is_dynamic,
    lower_bound,
    nominal,
    upper_bound,
)
from wgslfuse.symbolic.index import MAX_ELEMENTS, ZERO, Index
from wgslfuse.symbolic.shapes import Shape, row_major_strides, show_shape

_MAX_DENOMINATOR = 1000
"""A `scale_factor` is taken as the nearest such fraction, so that positions are exact."""


@dataclass(frozen=True)
class Sampling:
    """Along one axis, position `i` of `count` reads `(i * times + plus) // over - back`."""

    count: Extent
    back: Extent = 0
    times: Extent = 1
    plus: Extent = 0
    over: Extent = 1

    def source(self, position: Index) -> Index:
        return (position * self.times + self.plus) // self.over - self.back

    def numerators(self) -> Array:
        return np.arange(nominal(self.count)) * nominal(self.times) + nominal(self.plus)

    def sources(self) -> Array:
        return np.asarray(self.numerators() // nominal(self.over) - nominal(self.back))


Samplings = tuple[Sampling, ...]
"""For the last axes."""


@dataclass(frozen=True, eq=False)
class _Resample(View):
    def bounds(self, node: Node, index: Index) -> list[tuple[Index, Extent]]:
        samplings, found = node.attrs["samplings"], []
        for axis, stride in list(enumerate(row_major_strides(node.shape)))[-len(samplings) :]:
            position = index // stride % node.shape[axis]
            sampling = samplings[axis - len(node.shape)]
            found.append((sampling.source(position), node.operands[0].shape[axis]))
        return found

    def operand_indices(self, node: Node, index: Index) -> list[Index]:
        count, address = len(node.attrs["samplings"]), ZERO
        if count < len(node.shape):
            address = index // row_major_strides(node.shape)[-count - 1]
        for position, extent in self.bounds(node, index):
            address = address * extent + position
        return [address]


def _resampled(x: Array, samplings: Samplings) -> Array:
    for axis, sampling in enumerate(samplings, start=-len(samplings)):
        sources = sampling.sources()
        is_inside = (sources >= 0) & (sources < x.shape[axis])
        x = np.where(_along(is_inside, axis), np.take(x, sources, axis, mode="clip"), 0)
    return x


def _along(values: Array, axis: int) -> Array:
    return values.reshape(-1, *[1] * (-axis - 1))


def _resampled_shape(source: Shape, samplings: Samplings) -> Shape:
    return (*source[: -len(samplings)], *(sampling.count for sampling in samplings))


RESAMPLE = _Resample(
    "resample",
    (Param("x"),),
    "x at other positions, and 0 outside it",
    _resampled,
    lambda source, attrs: Layout(_resampled_shape(source, attrs["samplings"]), strides=()),
)
"""Not in the table: only lowerings make it. No strides can say where it reads."""


def resample(op: Build, x: Node, *samplings: Sampling) -> Node:
    return op(RESAMPLE.node([x], {"samplings": samplings}))


def _is_inside(op: Build, shape: Shape, *samplings: Sampling) -> Node:
    return resample(op, op("expand", 1.0, shape[-len(samplings) :]), *samplings)


def pad_with(op: Build, x: Node, value: Node | float, *samplings: Sampling) -> Node:
    padded = resample(op, x, *samplings)
    return op("where", _is_inside(op, x.shape, *samplings), padded, value)


def _pad_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    (x, value), amounts, mode = operands, attrs["pad"], attrs["mode"]
    if len(amounts) % 2 or not 0 < len(amounts) <= 2 * len(x.shape):
        raise SpecError(
            f"{show_shape(amounts)} cannot pad {show_shape(x.shape)}",
            hint="'pad' holds a pair for each axis, from the last: [left, right, top, bottom]",
        )
    if value.shape or (mode != "constant" and value.constant != 0):
        raise SpecError("'value' must be one number, and is only for mode=constant")
    samplings = []
    for extent, before, after in zip(x.shape[::-1], amounts[::2], amounts[1::2], strict=False):
        if lower_bound(before + extent + after) < 1:
            raise SpecError(f"padding {extent} by {before} and {after} may leave nothing")
        if mode == "reflect" and not all(always_le(n + 1, extent) for n in (before, after)):
            raise SpecError(f"an axis of {extent} is too short to reflect {before} and {after}")
        samplings.append(Sampling(before + extent + after, back=before))
    found = tuple(reversed(samplings))
    return _resampled_shape(x.shape, found), {"samplings": found, "mode": mode}


def _pad(x: Array, value: Array, samplings: Samplings, mode: str) -> Array:
    for axis, sampling in enumerate(samplings, start=-len(samplings)):
        before, count = nominal(sampling.back), nominal(sampling.count)
        widths = [(0, 0)] * x.ndim
        widths[axis] = max(before, 0), max(count - before - x.shape[axis], 0)
        if mode == "constant":
            x = np.pad(x, widths, constant_values=value)
        else:
            x = np.pad(x, widths, "reflect" if mode == "reflect" else "edge")
        x = np.take(x, np.arange(count) + max(-before, 0), axis)
    return x


def _lower_pad(op: Build, x: Node, value: Node, samplings: Samplings, mode: str) -> Node:
    if mode == "constant":
        if value.constant == 0:
            return resample(op, x, *samplings)
        return pad_with(op, x, value, *samplings)
    for axis, sampling in reversed(list(enumerate(samplings, start=-len(samplings)))):
        places = op("arange", -sampling.back, sampling.count - sampling.back)
        last = op("cast", x.shape[axis] - 1, "i32")
        if mode == "reflect":
            places = op(MIRRORED.node([places, last], {}))
        else:
            places = op("clamp", places, 0, last)
        x = select_along(op, x, places, axis, is_within=True)
    return x


def _interpolate_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    source, mode, size = operands[0].shape, attrs["mode"], attrs["size"]
    extents = source[2:]
    if len(source) not in ((4,) if mode == "bilinear" else (3, 4, 5)):
        raise SpecError(
            f"cannot interpolate {show_shape(source)} with mode={mode}",
            hint="it takes [n, c, h, w], and nearest also [n, c, w] and [n, c, d, h, w]",
        )
    if attrs["align_corners"] and mode == "nearest":
        raise SpecError("align_corners is only for mode=bilinear")
    if (size is None) == (attrs["scale_factor"] is None):
        raise SpecError("interpolate takes either 'size' or 'scale_factor'")
    given = attrs["scale_factor"] if size is None else size
    if len(given) not in (1, len(extents)):
        raise SpecError(f"give one size or factor, or one for each of {show_shape(extents)}")
    samplings = []
    for extent, wish in zip(extents, given * len(extents), strict=False):
        count, times, over = _scaled(extent, wish) if size is None else (wish, extent, wish)
        if lower_bound(count) < 1:
            raise SpecError(f"an axis of {extent} would become {count}, and must be at least 1")
        if count == extent and mode == "bilinear":
            times = over = 1  # PyTorch copies such an axis, whatever the factor.
        samplings.append(_sampling(extent, count, times, over, mode, attrs["align_corners"]))
    found = tuple(samplings)
    return _resampled_shape(source, found), {"samplings": found, "mode": mode}


def _scaled(extent: Extent, factor: float) -> tuple[Extent, int, int]:
    """The new extent, and the step from one position to the next as a fraction."""
    if not 1 / _MAX_DENOMINATOR <= factor < inf:
        raise SpecError(f"'scale_factor' must be finite, and at least {1 / _MAX_DENOMINATOR}")
    over, times = Fraction(factor).limit_denominator(_MAX_DENOMINATOR).as_integer_ratio()
    count = floor(extent * factor) if isinstance(extent, int) else extent * over // times
    return count, times, over


def _sampling(
    extent: Extent, count: Extent, times: Extent, over: Extent, mode: str, align_corners: bool
) -> Sampling:
    """A bilinear one reads the pixel before each point. What its division leaves is the weight."""
    plus, back = 0 * over, 0
    if align_corners:
        times, over = (0, 1) if count == 1 else (extent - 1, count - 1)
    elif mode == "bilinear":
        times, plus, over, back = 2 * times, times + over, 2 * over, 1
    if lower_bound(over) < 1 or upper_bound(count * times + plus) >= MAX_ELEMENTS:
        why = "may be too short" if is_dynamic(over) and lower_bound(over) < 1 else "is too long"
        raise SpecError(f"an axis of {extent} {why} to interpolate to {count}")
    shared = common_factor(common_factor(over, times), plus) if lower_bound(times) else 1
    return Sampling(count, back, times // shared, plus // shared, over // shared)


def _interpolate(x: Array, samplings: Samplings, mode: str) -> Array:
    for axis, sampling in enumerate(samplings, start=-len(samplings)):
        before, after = (np.take(x, sampling.sources() + n, axis, mode="clip") for n in (0, 1))
        weight = _along(sampling.numerators() / nominal(sampling.over) % 1, axis)
        x = before if mode == "nearest" else before * (1 - weight) + after * weight
    return x


def _lower_interpolate(op: Build, x: Node, samplings: Samplings, mode: str) -> Node:
    if mode == "nearest":
        return resample(op, x, *samplings)
    down, across = samplings

    def split(sampling: Sampling) -> tuple[Node, Node]:
        places = op("add", op("mul", op("arange", sampling.count), sampling.times), sampling.plus)
        before = op("sub", op("floor_divide", places, sampling.over), sampling.back)
        return before, op("div", op("remainder", places, sampling.over), sampling.over)

    def blend(a: Node, b: Node, weight: Node) -> Node:
        return op("add", op("mul", a, op("sub", 1.0, weight)), op("mul", b, weight))

    def column(side: Sampling) -> Node:
        """A thread's lanes share their rows, so those are looked up. Columns are views."""
        row, weight = split(down)
        rows = (op("clamp", op("add", row, n), 0, x.shape[2] - 1) for n in (0, 1))
        above, below = (select_along(op, resample(op, x, side), r, 2, is_within=True) for r in rows)
        return blend(above, below, op("unsqueeze", weight, 1))

    sides = across, replace(across, back=across.back - 1)
    left, right = map(column, sides)
    has_left, has_right = (_is_inside(op, x.shape, side) for side in sides)
    left, right = op("where", has_left, left, right), op("where", has_right, right, left)
    return blend(left, right, split(across)[1])


OPS = (
    Composite(
        "pad",
        (
            Param("x"),
            Param("pad", Kind.SHAPE),
            Param("mode", Kind.CHOICE, "constant", ("constant", "reflect", "replicate")),
            Param("value", default=0),
        ),
        "x with more before and after its last axes, or less",
        _pad,
        "resampling",
        _pad_shape,
        _lower_pad,
        lambda node: [len(node.shape) > len(node.attrs["samplings"]), False],
        promotion=PICKS,
    ),
    Composite(
        "interpolate",
        (
            Param("x"),
            Param("size", Kind.SHAPE, None),
            Param("scale_factor", Kind.NUMBERS, None),
            Param("mode", Kind.CHOICE, "nearest", ("nearest", "bilinear")),
            Param("align_corners", Kind.FLAG, False),
        ),
        "images in NCHW, at another size",
        _interpolate,
        "resampling",
        _interpolate_shape,
        _lower_interpolate,
        lambda node: [True],
    ),
)
