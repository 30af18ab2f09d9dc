"""Pooling: a reduction over the windows that a convolution would read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite
from wgslfuse.graph.ops import reductions
from wgslfuse.graph.ops.patches import (
    PATCHES,
    Window,
    Windows,
    check_padded,
    check_span,
    for_each_axis,
    tap_images,
)
from wgslfuse.graph.ops.slices import subscript
from wgslfuse.graph.params import Kind, Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import is_dynamic, nominal
from wgslfuse.symbolic.shapes import Shape, ceil_div, show_shape

_WINDOW = (
    Param("x"),
    Param("kernel_size", Kind.INTEGERS),
    Param("stride", Kind.INTEGERS, None),
    Param("padding", Kind.INTEGERS, 0),
)
_REDUCTIONS = {op.name: op for op in reductions.OPS}
_CEIL_MODE = Param("ceil_mode", Kind.FLAG, False)


def _pool_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x = operands[0].shape
    if len(x) not in (3, 4) or is_dynamic(*x[-2:]):
        raise SpecError(
            f"cannot pool {show_shape(x)}", hint="it takes [n, c, h, w], with h and w fixed"
        )
    settings = zip(
        map(nominal, x[-2:]),
        for_each_axis("kernel_size", attrs["kernel_size"]),
        for_each_axis("stride", attrs["stride"] or attrs["kernel_size"]),
        for_each_axis("dilation", attrs.get("dilation", (1,))),
        for_each_axis("padding", attrs["padding"], least=0),
        strict=True,
    )
    down, across = (_window(Window(*axis, axis[-1]), attrs["ceil_mode"]) for axis in settings)
    check_padded((down, across))
    options = {name: attrs[name] for name in attrs.keys() & {"count_include_pad"}}
    return (*x[:-2], down.positions, across.positions), {"windows": (down, across), **options}


def _window(window: Window, ceil_mode: bool) -> Window:
    """With `ceil_mode`, a last window may hang over the padding, but may not start in it."""
    if 2 * window.before > window.taps:
        raise SpecError(f"a padding of {window.before} is more than half of {window.taps}")
    last_start = ceil_div(window.padded - window.span, window.stride) * window.stride
    if ceil_mode and 0 <= last_start < window.before + window.extent:
        window = replace(window, after=last_start + window.span - window.before - window.extent)
    return check_span(window)


def _counted(window: Window, count_include_pad: bool) -> tuple[int, int]:
    """The part of the padded axis that an average counts."""
    if count_include_pad:
        return 0, window.extent + 2 * window.before
    return window.before, window.before + window.extent


def _avg_pool2d(x: Array, windows: Windows, count_include_pad: bool) -> Array:
    counts = []
    for window in windows:
        starts = np.arange(window.positions) * window.stride
        ends = np.clip([starts, starts + window.taps], *_counted(window, count_include_pad))
        counts.append(ends[1] - ends[0])
    return np.asarray(sum(tap_images(x, windows)) / np.outer(*counts))


def _lower_avg_pool2d(op: Build, x: Node, windows: Windows, count_include_pad: bool) -> Node:
    def count(window: Window) -> Node:
        low, high = _counted(window, count_include_pad)
        stop = window.positions * window.stride
        if low == 0 and stop - window.stride + window.taps <= high:
            return op("expand", float(window.taps), window.positions)
        starts = op("arange", 0, stop, window.stride)
        return op(
            "sub", op("minimum", op("add", starts, window.taps), high), op("maximum", starts, low)
        )

    down, across = map(count, windows)
    total = _reduced(op, "sum", _patches(op, x, windows), x.shape, windows)
    return op("div", total, op("mul", op("unsqueeze", down, 1), across))


def _lower_max_pool2d(op: Build, x: Node, windows: Windows) -> Node:
    taps = _patches(op, x, windows)
    if any(window.before or window.after for window in windows):
        is_inside = _patches(op, op("expand", 1.0, (1, *x.shape[-2:])), windows)
        taps = op("where", is_inside, taps, _in_every_window(op, x, windows))
    return _reduced(op, "max", taps, x.shape, windows)


def _in_every_window(op: Build, x: Node, windows: Windows) -> Node | float:
    """What changes no maximum: a tap that never meets the padding, so that none is an infinity."""
    key = []
    for window in windows:
        first = -window.before % window.dilation
        last = first + (window.positions - 1) * window.stride
        if last >= window.extent:
            return -math.inf
        key.append(slice(first, last + 1, window.stride))
    tap = op(subscript(x, [..., *key]))
    return op("reshape", tap, (-1, 1, 1, windows[0].positions * windows[1].positions))


def _patches(op: Build, x: Node, windows: Windows) -> Node:
    return op(PATCHES.apply_to(op("reshape", x, (-1, 1, *x.shape[-2:])), windows, groups=1))


def _reduced(op: Build, name: str, taps: Node, image: Shape, windows: Windows) -> Node:
    attrs = {"axis": (2,), "keepdims": False, "reuse": PATCHES.reuse(windows, taps.shape[2])}
    reduction = op(_REDUCTIONS[name].node([taps], attrs))
    return op("reshape", reduction, (*image[:-2], *(window.positions for window in windows)))


OPS = (
    Composite(
        "max_pool2d",
        (*_WINDOW, Param("dilation", Kind.INTEGERS, 1), _CEIL_MODE),
        "the greatest value of each window, in NCHW",
        lambda x, windows: reduce(np.maximum, tap_images(x, windows, -math.inf)),
        "window",
        _pool_shape,
        _lower_max_pool2d,
        lambda node: [True],
    ),
    Composite(
        "avg_pool2d",
        (*_WINDOW, _CEIL_MODE, Param("count_include_pad", Kind.FLAG, True)),
        "the mean of each window, in NCHW",
        _avg_pool2d,
        "window",
        _pool_shape,
        _lower_avg_pool2d,
        lambda node: [True],
    ),
)
