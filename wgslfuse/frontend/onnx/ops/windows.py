"""Convolutions and pools, on one axis or two."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Literal

import numpy as np

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Site, Translation
from wgslfuse.frontend.onnx.values import constant
from wgslfuse.graph.ops.patches import Window
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal
from wgslfuse.symbolic.shapes import ceil_div

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = list[int] | None


def _windows(
    x: Term, kernel: Sequence[Extent], strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad
) -> list[Window]:
    count = x.rank - 2
    if count not in (1, 2):
        raise SpecError(f"it takes images of 1 or 2 axes, and these have {count}")
    if is_dynamic(*x.shape[2:], *kernel):
        raise SpecError("the size of its images cannot be dynamic")
    strides, dilations, pads = (
        strides or [1] * count,
        dilations or [1] * count,
        pads or [0] * 2 * count,
    )
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {count} or min(
        *strides, *dilations, *map(nominal, kernel)
    ) < 1:
        raise SpecError(f"its attributes do not fit images of {count} axes")
    windows = []
    for axis in range(count):
        settings = nominal(x.shape[2 + axis]), nominal(kernel[axis]), strides[axis], dilations[axis]
        bare, sides = Window(*settings, 0, 0), (pads[axis], pads[count + axis])
        if auto_pad.startswith("SAME"):
            last_start = (ceil_div(bare.extent, bare.stride) - 1) * bare.stride
            sides = _halves(max(last_start + bare.span - bare.extent, 0), auto_pad)
        windows.append(Window(*settings, *sides))
    return windows


def _halves(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    less, more = total // 2, total - total // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def _each(windows: Sequence[Window], name: str) -> int | list[int]:
    """A setting of each, or one number if all share it."""
    values: list[int] = [getattr(window, name) for window in windows]
    return values[0] if len(set(values)) == 1 else values


def _conv(
    x: Term,
    weight: Term,
    bias: Term | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Term:
    windows = _windows(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    padding = _each(windows, "before")
    if any(window.before != window.after for window in windows):
        padding = [*(window.before for window in windows), *(window.after for window in windows)]
    stride, dilation = _each(windows, "stride"), _each(windows, "dilation")
    return op(f"conv{len(windows)}d", x, weight, bias, stride, padding, dilation, group)


def _conv_transpose(
    x: Term,
    weight: Term,
    bias: Term | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Term:
    """A convolution, by the flipped kernel, of an image with zeros between its pixels."""
    windows = _windows(x, weight.shape[2:], strides, dilations, pads, "NOTSET")
    if any(len(given) < len(windows) for given in (output_padding, output_shape) if given):
        raise SpecError(f"its attributes do not fit images of {len(windows)} axes")
    amounts: list[int] = []
    for axis, w in enumerate(windows, start=-len(windows)):
        extra = output_padding[axis] if output_padding else 0
        whole, (before, after) = (w.extent - 1) * w.stride + w.span + extra, (w.before, w.after)
        if output_shape or auto_pad.startswith("SAME"):
            cut = whole - (output_shape[axis] if output_shape else w.extent * w.stride)
            if cut < 0 and not output_shape:  # The standard and ONNX Runtime differ on this.
                raise SpecError(f"{auto_pad} needs a kernel that spans its stride")
            before, after = _halves(cut, auto_pad) if cut > 0 else (0, cut)
        spaced = op("pad", op("unsqueeze", x, axis), [*[0, 0] * (-axis - 1), 0, w.stride - 1])
        x = op("flatten", spaced, axis - 1, axis)
        amounts = [w.span - 1 - before, w.span - w.stride - after + extra, *amounts]
    ins, outs, *taps = weight.shape
    by_group = op("transpose", op("reshape", weight, (group, -1, outs, *taps)), 1, 2)
    flipped = op("flip", op("reshape", by_group, (-1, ins // group, *taps)), range(2, x.rank))
    dilation = _each(windows, "dilation")
    return op(
        f"conv{len(windows)}d",
        op("pad", x, amounts),
        flipped,
        bias,
        dilation=dilation,
        groups=group,
    )


def _pooled(x: Term, windows: list[Window], pool: Callable[[Term, list[Window]], Term]) -> Term:
    """A line is pooled as an image of one row."""
    if len(windows) == 2:
        return pool(x, windows)
    return pool(x[:, :, None], [Window(1, 1, 1, 1, 0, 0), *windows])[:, :, 0]


def _is_pytorchs(windows: Sequence[Window]) -> bool:
    return all(w.before == w.after and 2 * w.before <= w.taps for w in windows)


def _padded(x: Term, windows: Sequence[Window], ceil_mode: int, value: float) -> Term:
    """So that its last window ends at its edge."""
    amounts: list[int] = []
    for w in reversed(windows):
        amounts += (
            w.before,
            (_positions(w, ceil_mode) - 1) * w.stride + w.span - w.before - w.extent,
        )
    return op("pad", x, amounts, value=value)


def _positions(window: Window, ceil_mode: int) -> int:
    """With `ceil_mode`, a last window may hang over the padding, but may not start in it."""
    starts_inside = window.positions * window.stride < window.before + window.extent
    leaves_some = (window.padded - window.span) % window.stride > 0
    return window.positions + bool(ceil_mode and starts_inside and leaves_some)


def _window_means(x: Term, windows: Sequence[Window], ceil_mode: int) -> Term:
    """Of all taps, with zeros past the image."""
    if any(window.dilation != 1 for window in windows):
        raise SpecError("dilations are not supported")
    padded = _padded(x, windows, ceil_mode, 0)
    return op("avg_pool2d", padded, _each(windows, "taps"), _each(windows, "stride"))


def _max_pool(
    x: Term,
    *,
    auto_pad: AutoPad,
    ceil_mode: int,
    kernel_shape: list[int],
    site: Site,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Term:
    def pool(image: Term, windows: list[Window]) -> Term:
        taps, stride, dilation = (_each(windows, name) for name in ("taps", "stride", "dilation"))
        if _is_pytorchs(windows):
            padding = _each(windows, "before")
            return op("max_pool2d", image, taps, stride, padding, dilation, bool(ceil_mode))
        return op("max_pool2d", _padded(image, windows, ceil_mode, -inf), taps, stride, 0, dilation)

    peaks = _pooled(x, _windows(x, kernel_shape, strides, dilations, pads, auto_pad), pool)
    return op("cast", peaks, site.dtype.value) if site.dtype.is_integer else peaks


def _average_pool(
    x: Term,
    *,
    auto_pad: AutoPad,
    ceil_mode: int,
    kernel_shape: list[int],
    count_include_pad: int,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Term:
    def share_counted(w: Window) -> Term:
        starts = np.arange(_positions(w, ceil_mode)) * w.stride
        counted = (0, w.padded) if count_include_pad else (w.before, w.before + w.extent)
        first, last = np.clip([starts, starts + w.taps], *counted)
        return constant((last - first) / w.taps, DType.F32)

    def pool(image: Term, windows: list[Window]) -> Term:
        if _is_pytorchs(windows) and _each(windows, "dilation") == 1:
            settings = (_each(windows, name) for name in ("taps", "stride", "before"))
            return op("avg_pool2d", image, *settings, bool(ceil_mode), bool(count_include_pad))
        down, across = map(share_counted, windows)
        return _window_means(image, windows, ceil_mode) / (down[:, None] * across)

    return _pooled(x, _windows(x, kernel_shape, strides, dilations, pads, auto_pad), pool)


def _lp_pool(
    x: Term,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    p: int,
    ceil_mode: int = 0,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Term:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    means = _pooled(op("abs", x) ** p, windows, partial(_window_means, ceil_mode=ceil_mode))
    return (means * prod(kernel_shape)) ** op("reciprocal", p)


def _globally(spec_op: str, x: Term) -> Term:
    return op(spec_op, x, range(2, x.rank), True)


TRANSLATIONS = (
    Translation("Conv", _conv),
    Translation("ConvTranspose", _conv_transpose),
    Translation("MaxPool", _max_pool),
    Translation("AveragePool", _average_pool),
    Translation("LpPool", _lp_pool),
    Translation("GlobalMaxPool", lambda x: _globally("max", x)),
    Translation("GlobalAveragePool", lambda x: _globally("mean", x)),
    Translation(
        "GlobalLpPool", lambda x, *, p: _globally("sum", op("abs", x) ** p) ** op("reciprocal", p)
    ),
)
