"""The order of threads where an input is permuted, so that both sides use whole sectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.strides import slowest_first
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, Quotient, Remainder, Var, restride
from wgslfuse.symbolic.shapes import ceil_div, round_up

MAX_PLANES = 4
LONG_RUN = 16
"""So many words in a row are read at full speed, wherever the next ones lie."""


@dataclass(frozen=True)
class Axis:
    """Of the outputs."""

    extent: Extent
    step: Extent
    distance: int
    """Between its neighbours, in an input."""


def input_layouts(group: Group, size: Extent) -> list[list[Axis]]:
    """How each input of about the outputs' size lies against them."""
    probe, position = Emitter(group, group.lanes), Var("position", size)
    stores = (tensor.node for tensor in group.stores if tensor.node.size == size)
    addresses = dict(load for node in stores for load in probe.loads(node, position.index))
    large = (node for node in addresses if 2 * nominal(node.size) > nominal(size))
    return [_axes_of(addresses[node], position) for node in large]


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
    start = address.substitute({position: ZERO})
    ends = (address.substitute({position: ZERO + step}) - start for _, step in pairs)
    return [
        Axis(outer // step, step, abs(nominal(end.offset)))
        for (outer, step), end in zip(pairs, ends, strict=True)
    ]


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
        lines = nominal(prod(axis.extent for axis in outer))
        tall = min(height, lines)
        return cls(_as_in_memory(outer), outer[-1].step, lanes, width, tall)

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
