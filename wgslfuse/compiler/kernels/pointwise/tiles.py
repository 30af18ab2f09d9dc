"""The order of threads where an input is permuted or shifted, so that neighbours share loads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from wgslfuse.compiler.ir.strides import slowest_first
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import Index, Var, restride
from wgslfuse.symbolic.shapes import ceil_div, round_up

LONG_RUN = 16
"""So many words in a row are read at full speed, wherever the next ones lie."""
UNCUT_LINE = 64
"""In words. A transpose within lines this long shares its loads best in the outputs' own order."""


@dataclass(frozen=True)
class Axis:
    """Of the outputs."""

    extent: Extent
    step: Extent
    distance: int
    """Between its neighbours, in an input."""


def _as_in_memory(axes: Sequence[Axis]) -> list[Axis]:
    return slowest_first({axis: axis.distance for axis in axes})


@dataclass(frozen=True)
class Tiles:
    """The outputs as lines of `length` elements, which are taken in the input's order.

    A line has the words that start in it.
    """

    axes: Sequence[Axis]
    """Those that number the lines."""
    length: Extent
    lanes: int
    width: int
    height: int
    block: Sequence[Extent] = (0,)
    """From a thread's first word to each of its words."""

    @classmethod
    def of(cls, axes: Sequence[Axis], lanes: int, width: int, height: int) -> "Tiles | None":
        """If the outputs' own order would leave an input's sectors partly used."""
        read = [axis for axis in axes if axis.distance]
        if not read or read == _as_in_memory(read):
            return None
        if read[-1].distance == 1 and nominal(read[-1].extent) >= LONG_RUN * lanes:
            return None
        outer = [axis for axis in axes if nominal(axis.step) >= width * lanes]
        if not outer:
            return None
        is_within_lines = _as_in_memory(read[:-1])[-1] not in outer
        if is_within_lines and nominal(outer[-1].step) >= UNCUT_LINE * lanes:
            return None
        lines = nominal(prod(axis.extent for axis in outer))
        tall = min(height, lines)
        return cls(_as_in_memory(outer), outer[-1].step, lanes, width, tall)

    def in_blocks(self) -> "Tiles | None":
        """A thread takes as many lines as it has lanes, and so uses whole words of the input."""
        lanes, (*outer, inner) = self.lanes, self.axes
        if inner.distance != 1 or inner.extent % lanes != 0 or self.length % lanes != 0:
            return None
        return replace(
            self,
            axes=[*outer, Axis(inner.extent // lanes, inner.step * lanes, lanes)],
            height=min(self.height, nominal(self.lines // lanes)),
            block=[line * inner.step // lanes for line in range(lanes)],
        )

    @property
    def lines(self) -> Extent:
        return prod(axis.extent for axis in self.axes)

    @property
    def across(self) -> Extent:
        return ceil_div(self.length, self.lanes * self.width)

    @property
    def threads(self) -> Extent:
        return round_up(self.lines, self.height) * self.across * self.width

    @property
    def start(self) -> Index:
        """The position of a thread's line."""
        extents, steps = zip(*((axis.extent, axis.step) for axis in self.axes), strict=True)
        return restride(Var("line", self.lines).index, extents, steps)

    @property
    def word(self) -> Index:
        column = Var("column", ceil_div(self.length, self.lanes)).index
        return (self.start + (self.lanes - 1)) // self.lanes + column

    def template_values(self) -> dict[str, object]:
        return {
            **{name: bracketed(getattr(self, name)) for name in ("lines", "across")},
            "columns": bracketed(ceil_div(self.length, self.lanes)),
            "tiled_word": as_expr(self.word),
            "line_end": as_expr((self.start + self.length + (self.lanes - 1)) // self.lanes),
            "width": self.width,
            "height": self.height,
        }
