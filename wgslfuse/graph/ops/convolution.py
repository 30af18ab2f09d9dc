"""Convolutions: a matmul of the weights by the patches of an image."""

from collections.abc import Sequence

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite
from wgslfuse.graph.ops.contractions import WEIGHT_AND_BIAS, with_bias
from wgslfuse.graph.ops.patches import (
    PATCHES,
    Window,
    Windows,
    check_padded,
    check_span,
    for_each_axis,
    under_each_tap,
)
from wgslfuse.graph.params import Kind, Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic
from wgslfuse.symbolic.shapes import Shape, StaticShape, nominal_shape, show_shape


def _conv2d(x: Array, weight: Array, bias: Array, windows: Windows, groups: int) -> Array:
    by_tap = np.moveaxis(weight.reshape(groups, len(weight) // groups, weight.shape[1], -1), -1, 0)
    pairs = zip(np.ascontiguousarray(by_tap), under_each_tap(x, windows, groups), strict=True)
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


def _check_fixed(x: Shape, weight: Shape) -> None:
    if is_dynamic(*x[1 - len(weight) :], *weight):
        raise SpecError(
            f"cannot convolve {show_shape(x)} with {show_shape(weight)}",
            hint="of a convolution's axes, only the batch may be dynamic",
        )


def _conv2d_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, weight, bias = (operand.shape for operand in operands)
    groups = attrs["groups"]
    if len(x) not in (3, 4) or len(weight) != 4:
        raise SpecError(
            f"cannot convolve {show_shape(x)} with {show_shape(weight)}",
            hint="conv2d takes [n, in, h, w] and a weight of [out, in // groups, h, w]",
        )
    _check_fixed(x, weight)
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
    check_padded(windows)
    return _result_shape(x, weight[0], windows), {"windows": windows, "groups": groups}


def _window(axis: int, image: StaticShape, kernel: StaticShape, attrs: Attrs) -> Window:
    """Along axis 0 or 1 of the image."""
    stride, dilation = (for_each_axis(name, attrs[name])[axis] for name in ("stride", "dilation"))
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
    return check_span(Window(image[axis], taps, stride, dilation, *sides))


def _conv1d_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    """That of a `conv2d` on images of one line."""
    x, weight, bias = operands
    if len(x.shape) not in (2, 3) or len(weight.shape) != 3:
        raise SpecError(
            f"cannot convolve {show_shape(x.shape)} with {show_shape(weight.shape)}",
            hint="conv1d takes [n, in, w] and a weight of [out, in // groups, w]",
        )
    _check_fixed(x.shape, weight.shape)
    padding = attrs["padding"]
    if not isinstance(padding, str):
        if len(padding) not in (1, 2) or min(padding) < 0:
            raise SpecError("'padding' must be a number or [left, right], and not negative")
        padding = (0, padding[0], 0, padding[-1])
    steps = {name: (1, attrs[name]) for name in ("stride", "dilation")}
    lines = [Node(_as_a_line(operand.shape)) for operand in (x, weight)]
    shape, attrs = _conv2d_shape([*lines, bias], {**attrs, **steps, "padding": padding})
    return (*shape[:-2], shape[-1]), attrs


def _as_a_line(shape: Shape) -> Shape:
    return (*shape[:-1], 1, shape[-1])


def _conv1d(x: Array, weight: Array, bias: Array, windows: Windows, groups: int) -> Array:
    return _conv2d(x[..., None, :], weight[..., None, :], bias, windows, groups)[..., 0, :]


def _lower_conv1d(
    op: Build, x: Node, weight: Node, bias: Node, windows: Windows, groups: int
) -> Node:
    line = op("reshape", x, _as_a_line(x.shape))
    return op("squeeze", _lower_conv2d(op, line, weight, bias, windows, groups), -2)


OPS = (
    Composite(
        "conv1d",
        (
            *WEIGHT_AND_BIAS,
            Param("stride", Kind.INTEGER, 1),
            Param("padding", Kind.INTEGERS, 0, ("same", "valid")),
            Param("dilation", Kind.INTEGER, 1),
            Param("groups", Kind.INTEGER, 1),
        ),
        "x convolved along its last axis",
        _conv1d,
        "contraction",
        _conv1d_shape,
        _lower_conv1d,
        lambda node: [len(node.shape) == 3, False, False],
    ),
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
