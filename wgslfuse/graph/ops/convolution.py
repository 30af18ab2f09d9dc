"""`conv2d`: a matmul of the weights by a view that repeats each pixel for every window it is in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Layout, View
from wgslfuse.graph.ops.contractions import WEIGHT_AND_BIAS, with_bias
from wgslfuse.graph.params import Kind, Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic
from wgslfuse.symbolic.index import MAX_ELEMENTS, Index, restride
from wgslfuse.symbolic.shapes import Shape, StaticShape, nominal_shape, show_shape


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one axis of an image."""

    extent: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.extent + self.after

    @property
    def positions(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    def under(self, tap: int) -> slice:
        """What one tap meets of the padded axis."""
        start = tap * self.dilation
        return slice(start, start + (self.positions - 1) * self.stride + 1, self.stride)


Windows = tuple[Window, Window]
"""Down, then across."""


@dataclass(frozen=True, eq=False)
class Patches(View):
    """Images as `[n, groups, channels and taps, positions]`, with zeros for the padding."""

    def apply_to(self, x: Node, windows: Windows, groups: int) -> Node:
        down, across = windows
        depth = x.shape[-3] // groups * down.taps * across.taps
        shape = (prod(x.shape[:-3]), groups, depth, down.positions * across.positions)
        return Node(shape, self, (x,), {"windows": windows, "groups": groups})

    def bounds(self, node: Node, index: Index) -> list[tuple[Index, Extent]]:
        down, across = node.attrs["windows"]
        shape = self.layout_of(node).shape
        y = restride(index, shape, (0, down.dilation, 0, down.stride, 0))
        x = restride(index, shape, (0, 0, across.dilation, 0, across.stride))
        return [(y - down.before, down.extent), (x - across.before, across.extent)]


def _patches_layout(source: Shape, attrs: Attrs) -> Layout:
    down, across = attrs["windows"]
    line, image = across.extent, down.extent * across.extent
    return Layout(
        (prod(source[:-2]), down.taps, across.taps, down.positions, across.positions),
        (image, down.dilation * line, across.dilation, down.stride * line, across.stride),
        -(down.before * line + across.before),
    )


def _under_each_tap(x: Array, windows: Windows, groups: int) -> Iterator[Array]:
    """Each is `[n, groups, channels, positions]`."""
    down, across = windows
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(w.before, w.after) for w in windows])
    for i, j in product(range(down.taps), range(across.taps)):
        pixels = padded[..., down.under(i), across.under(j)]
        yield pixels.reshape(-1, groups, x.shape[-3] // groups, down.positions * across.positions)


def _patches(x: Array, windows: Windows, groups: int) -> Array:
    taps = np.stack(list(_under_each_tap(x, windows, groups)), axis=3)
    return taps.reshape(*taps.shape[:2], -1, taps.shape[-1])


PATCHES = Patches(
    "patches", (Param("x"),), "the windows of x", _patches, _patches_layout, overlaps=True
)
"""Not in the table: only `conv2d` makes it."""


def _conv2d(x: Array, weight: Array, bias: Array, windows: Windows, groups: int) -> Array:
    by_tap = np.moveaxis(weight.reshape(groups, len(weight) // groups, weight.shape[1], -1), -1, 0)
    pairs = zip(np.ascontiguousarray(by_tap), _under_each_tap(x, windows, groups), strict=True)
    total = np.asarray(sum(weights @ pixels for weights, pixels in pairs))
    shape = _result_shape(x.shape, len(weight), windows)
    return np.asarray(total.reshape(nominal_shape(shape)) + bias.reshape(-1, 1, 1))


def _lower_conv2d(
    op: Build, x: Node, weight: Node, bias: Node, windows: Windows, groups: int
) -> Node:
    channels = weight.shape[0]
    matrices = op("reshape", weight, (groups, channels // groups, -1))
    sums = op("matmul", matrices, op(PATCHES.apply_to(x, windows, groups)))
    images = op("reshape", sums, _result_shape(x.shape, channels, windows))
    return with_bias(op, images, op("reshape", bias, (-1, 1, 1)) if bias.shape else bias)


def _result_shape(x: Shape, channels: Extent, windows: Windows) -> Shape:
    return (*x[:-3], channels, *(window.positions for window in windows))


def _conv2d_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, weight, bias = (operand.shape for operand in operands)
    groups = attrs["groups"]
    if len(x) not in (3, 4) or len(weight) != 4:
        raise SpecError(
            f"cannot convolve {show_shape(x)} with {show_shape(weight)}",
            hint="conv2d takes [n, in, h, w] and a weight of [out, in // groups, h, w]",
        )
    if is_dynamic(*x[-3:], *weight):
        raise SpecError(
            f"cannot convolve {show_shape(x)} with {show_shape(weight)}",
            hint="of a convolution's axes, only the batch may be dynamic",
        )
    if groups < 1 or x[-3] % groups or weight[0] % groups:
        raise SpecError(
            f"{x[-3]} channels in and {weight[0]} out do not divide into {groups} groups"
        )
    if weight[1] != x[-3] // groups:
        raise SpecError(
            f"the weight {show_shape(weight)} does not fit x, {show_shape(x)}",
            hint=f"with groups={groups}, its second extent must be {x[-3] // groups}",
        )
    if bias not in ((), (1,), weight[:1]):
        raise SpecError(f"the bias must be {show_shape(weight[:1])}, not {show_shape(bias)}")
    image, kernel = nominal_shape(x[-2:]), nominal_shape(weight[2:])
    windows = _window(0, image, kernel, attrs), _window(1, image, kernel, attrs)
    if prod(window.padded for window in windows) > MAX_ELEMENTS:
        raise SpecError(f"a padded image may have {MAX_ELEMENTS:,} pixels at most")
    return _result_shape(x, weight[0], windows), {"windows": windows, "groups": groups}


def _window(axis: int, image: StaticShape, kernel: StaticShape, attrs: Attrs) -> Window:
    """Along axis 0 or 1 of the image."""
    stride, dilation = (_for_each_axis(name, attrs[name])[axis] for name in ("stride", "dilation"))
    taps, padding = kernel[axis], attrs["padding"]
    if padding == "same" and stride != 1:
        raise SpecError("padding=same needs a stride of 1")
    if isinstance(padding, str):
        total = (taps - 1) * dilation if padding == "same" else 0
        sides = total // 2, total - total // 2
    elif len(padding) in (1, 2, 4) and min(padding) >= 0:
        sides = (padding * 4)[axis:4:2]
    else:
        raise SpecError(
            "'padding' must be a number, [h, w] or [top, left, bottom, right], and not negative"
        )
    window = Window(image[axis], taps, stride, dilation, *sides)
    if window.span > window.padded:
        raise SpecError(f"the kernel spans {window.span}, the padded image only {window.padded}")
    return window


def _for_each_axis(name: str, values: tuple[int, ...]) -> tuple[int, ...]:
    if len(values) not in (1, 2) or min(values) < 1:
        raise SpecError(f"'{name}' must be a number or [h, w], and at least 1")
    return values * 2


OPS = (
    Composite(
        "conv2d",
        (
            *WEIGHT_AND_BIAS,
            Param("stride", Kind.INTEGERS, 1),
            Param("padding", Kind.INTEGERS, 0, ("same", "valid")),
            Param("dilation", Kind.INTEGERS, 1),
            Param("groups", Kind.INTEGER, 1),
        ),
        "x convolved, in NCHW",
        _conv2d,
        "contraction",
        _conv2d_shape,
        _lower_conv2d,
        lambda node: [len(node.shape) == 4, False, False],
    ),
)
