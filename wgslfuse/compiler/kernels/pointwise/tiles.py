"""The order of threads where an input is permuted or shifted, so that neighbours share loads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.strides import slowest_first
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, Quotient, Remainder, Var, restride
from wgslfuse.symbolic.shapes import ceil_div, round_up, row_major_strides

MAX_PLANES = 4
LONG_RUN = 16
"""So many words in a row are read at full speed, wherever the next ones lie."""
UNCUT_LINE = 64
"""In words. A transpose within lines this long shares its loads best in the outputs' own order."""
LONG_LINE = 128
"""In words. Of shorter ones, a workgroup has several even in the outputs' own order."""
MAX_SHIFT = 4
"""In lines. Views that lie further apart would seldom meet in one tile."""

_Views = list[Index]


@dataclass(frozen=True)
class Axis:
    """Of the outputs."""

    extent: Extent
    step: Extent
    distance: int
    """Between its neighbours, in an input."""


def input_layouts(group: Group, size: Extent) -> list[list[Axis]]:
    """How each input lies against the outputs: the large ones, then any that lanes stride over."""
    position = Var("position", size)
    large, small = _addresses(group, position)
    others = (_axes_of(views[-1], position) for views in small)
    strided = [axes for axes in others if axes and axes[-1].distance > 1]
    return [_axes_of(views[-1], position) for views in large] + strided


def large_layouts(group: Group, size: Extent) -> list[list[Axis]]:
    """Those of the inputs of about the outputs' size."""
    position = Var("position", size)
    return [_axes_of(views[-1], position) for views in _addresses(group, position)[0]]


def shifted_lines(group: Group) -> Axis | None:
    """If views of one input lie a few long lines apart, as a stencil's do: those lines."""
    output = group.stores[0].node
    position = Var("position", output.size)
    for first, *others in _addresses(group, position)[0]:
        shifts = [_at(other - first, position, 0) for other in others]
        for step in reversed(row_major_strides(output.shape)[:-1] if shifts else ()):
            apart = _distance(first, position, step)
            if any(apart < 2 * abs(shift) <= 2 * MAX_SHIFT * apart for shift in shifts):
                is_long = nominal(step) >= LONG_LINE * group.lanes
                return Axis(output.size // step, step, apart) if is_long else None
    return None


def _addresses(group: Group, position: Var) -> tuple[list[_Views], list[_Views]]:
    """Those at which each input is read: of inputs of about the outputs' size, and of the rest."""
    probe, size, found = Emitter(group, group.lanes), position.extent, defaultdict(list)
    for tensor in (tensor for tensor in group.stores if tensor.node.size == size):
        for node, address in probe.loads(tensor.node, position.index):
            found[node].append(address)
    large = [node for node in found if 2 * nominal(node.size) > nominal(size)]
    return [found.pop(node) for node in large], list(found.values())


def _at(address: Index, position: Var, value: Extent) -> int:
    return nominal(address.substitute({position: ZERO + value}).offset)


def _distance(address: Index, position: Var, step: Extent) -> int:
    return abs(_at(address, position, step) - _at(address, position, 0))


def planes_of(layouts: Sequence[Sequence[Axis]], group: Group) -> Axis | None:
    """If an input's few channels go to planes of whole words. One thread then takes them all."""
    if len({tensor.node.size for tensor in group.stores}) > 1:
        return None
    channels = (axis for axes in layouts for axis in axes if axis.distance == 1)
    few = (axis for axis in channels if axis.extent in range(2, MAX_PLANES + 1))
    return next((axis for axis in few if axis.step % group.lanes == 0), None)


def _axes_of(address: Index, position: Var) -> list[Axis]:
    """The slowest first, as the divisions in an input's address show them."""
    steps: dict[Extent, None] = {1: None, position.extent: None}
    for atom in address.atoms:
        if isinstance(atom, Quotient) and atom.of == position.index:
            steps[atom.by] = None
        elif isinstance(atom, Remainder):
            below = next((s for s in _divisors(atom) if atom.of == position.index // s), 0)
            steps |= dict.fromkeys([below, below * atom.by] if below else [])
    pairs = list(pairwise(sorted(steps, key=upper_bound, reverse=True)))
    if any(outer % step for outer, step in pairs):
        return []
    return [Axis(outer // step, step, _distance(address, position, step)) for outer, step in pairs]


def _divisors(atom: Remainder) -> list[Extent]:
    return [1, *(inner.by for inner, _ in atom.of.terms if isinstance(inner, Quotient))]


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
