"""The view that repeats each pixel for every window that it is in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Layout, Reuse, View
from wgslfuse.graph.params import Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import MAX_ELEMENTS, Index, restride
from wgslfuse.symbolic.shapes import Shape

_IMAGE_LINES = (4, 2)
_ODD_LINES = (7, 5)
_SMALL_WINDOW = 9
"""On ragged lines each tap is a load of its own, so a larger window takes more lines."""
_MAX_TAPS = 200
_MAX_RAGGED_TAPS = 350
"""Over all the lines that one thread takes."""
_LOOPED_TAPS = 64
"""A window with more is a loop, which is never written out whole."""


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

    @staticmethod
    def reuse(windows: Windows, depth: Extent) -> Reuse | None:
        """The lines of results that one thread may take, since their windows overlap."""
        down, across = windows
        overlap = down.span - down.stride
        if overlap <= 0 and down.stride > 1:
            return None
        taps, most = nominal(depth), _MAX_TAPS
        choices = _IMAGE_LINES[down.stride > 1 :]
        if across.positions % 4 and down.stride == 1 and taps > _SMALL_WINDOW:
            choices, most = (*_ODD_LINES, *choices), _MAX_RAGGED_TAPS
        for lines in (lines for lines in choices if down.positions % lines == 0):
            if lines * taps <= most or taps > _LOOPED_TAPS:
                return Reuse(lines, across.positions, is_of_lines=True)
        return None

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


def tap_images(x: Array, windows: Windows, blank: float = 0) -> Iterator[Array]:
    """For each tap, the pixel that it meets in every window. The padding holds `blank`."""
    down, across = windows
    widths = [(0, 0)] * (x.ndim - 2) + [(w.before, w.after) for w in windows]
    padded = np.pad(x, widths, constant_values=blank)
    for i, j in product(range(down.taps), range(across.taps)):
        yield padded[..., down.under(i), across.under(j)]


def under_each_tap(x: Array, windows: Windows, groups: int) -> Iterator[Array]:
    """Each is `[n, groups, channels, positions]`."""
    shape = -1, groups, x.shape[-3] // groups, prod(window.positions for window in windows)
    return (pixels.reshape(shape) for pixels in tap_images(x, windows))


def _patches(x: Array, windows: Windows, groups: int) -> Array:
    taps = np.stack(list(under_each_tap(x, windows, groups)), axis=3)
    return taps.reshape(*taps.shape[:2], -1, taps.shape[-1])


PATCHES = Patches(
    "patches", (Param("x"),), "the windows of x", _patches, _patches_layout, overlaps=True
)
"""Not in the table: only convolutions and pooling make it."""


def for_each_axis(name: str, values: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
    if len(values) not in (1, 2) or min(values) < least:
        raise SpecError(f"'{name}' must be a number or [h, w], and at least {least}")
    return (values * 2)[:2]


def check_span(window: Window) -> Window:
    if window.span > window.padded:
        raise SpecError(f"the kernel spans {window.span}, the padded image only {window.padded}")
    return window


def check_padded(windows: Windows) -> None:
    if prod(window.padded for window in windows) > MAX_ELEMENTS:
        raise SpecError(f"a padded image may have {MAX_ELEMENTS:,} pixels at most")
