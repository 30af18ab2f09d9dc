"""The order in which a kernel's threads go over its rows, so that they follow its buffers.

A permutation before or after a row program changes which elements are neighbours in memory. A
thread's lanes follow the stores, or the loads if it stores only results of rows. Where the loads
lie another way, neighbouring threads follow those, and so both sides use whole sectors.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from math import inf, prod

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import overlaps
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, restride
from wgslfuse.symbolic.shapes import Shape, round_up

MANY_ROWS = 1 << 14
"""Enough to fill a GPU with a thread for every few."""
SHORT_RUN = 32
"""Fewer neighbours than this leave a subgroup's loads scattered."""
SHORT_ROW = 8
SHORT_ROWS_VALUES = 64
SLIDING_ROW = 64
PAIRED_ROW = 24
WHOLE_WINDOW = 25
"""Up to so many taps a window is written out whole, and beyond that a line of it at a time."""


@dataclass(frozen=True)
class Axis:
    extent: Extent
    is_reduced: bool
    step: Extent
    """Between its neighbours: in columns if it is reduced, and otherwise in rows."""

    @property
    def unit(self) -> tuple[Index, Index]:
        """The row and the column of one step along it."""
        return (ZERO, ZERO + self.step) if self.is_reduced else (ZERO + self.step, ZERO)


Distances = dict[Axis, int]
"""In a buffer, between neighbours along each axis. They are in the operand's order."""


@dataclass(frozen=True)
class Walk:
    rows: Rows
    """With `along` set for the lanes."""
    run: Extent
    """How many elements in the lanes' direction are neighbours in memory."""
    crossing: int = 0
    """If the loads' neighbours lie in the other direction: how many."""
    axes: tuple[Axis, ...] = ()
    """The slowest first, if not as they are written."""
    taps: int = 1
    """The columns that are written out together, as they read overlapping pixels."""

    is_short: bool = False
    """Whether a thread takes whole rows that lie end to end, one in each lane."""
    slides: bool = False
    """Whether ragged rows are loaded as words, from which the lanes are cut."""
    pairs: bool = False
    """Whether ragged rows of f16 are loaded and stored two elements at a time."""

    @classmethod
    def of(cls, rows: Rows) -> "Walk":
        """Where the operand lies in memory as it is written."""
        return cls(rows, rows.run_of_lanes)

    def fills_words(self, lanes: int) -> bool:
        """Whether threads can take `lanes` consecutive elements each, and never share a word."""
        return self.slides or self.run % lanes == 0 or (len(self.rows.runs) == 1 and not self.axes)

    @property
    def span(self) -> Extent:
        """The columns that a team goes over. In pairs, an odd row has a blank at one end."""
        return round_up(self.rows.span, 2) if self.pairs else self.rows.span

    def row(self, turn: Index) -> Index:
        return self._ordered(turn, is_reduced=False)

    def col(self, turn: Index) -> Index:
        return self._ordered(turn, is_reduced=True)

    def _ordered(self, turn: Index, is_reduced: bool) -> Index:
        if not (axes := [axis for axis in self.axes if axis.is_reduced == is_reduced]):
            return turn
        return restride(turn, tuple(a.extent for a in axes), tuple(a.step for a in axes))


def is_along(rows: Rows, operand: Node, stored: Container[Node]) -> bool:
    """Whether loads go better along a row than across rows."""
    loads = _load_distances(rows, operand, stored)
    if any(distance for axis, distance in loads.items() if axis.is_reduced):
        return _nearest(loads).is_reduced
    # A row has one value of the largest buffer, which a thread can then keep in a register.
    return rows.runs[-1][1] and not (any(loads.values()) and nominal(rows.count) >= MANY_ROWS)


def walk_for(group: Group, rows: Rows) -> Walk:
    operand = group.anchors[0].operands[0]
    if windows := next((node.attrs["windows"] for node in group.nodes if overlaps(node)), None):
        return replace(Walk.of(rows), taps=_taps(rows, *(window.taps for window in windows)))
    loads = _load_distances(rows, operand, group.loads)
    if rows.stack > 1 or not all(loads.values()):
        return Walk.of(rows)
    stores = _store_distances(group, rows, list(loads))
    leading = stores or loads
    along, run = _nearest(leading).is_reduced, _run(leading)
    is_short = not rows.chunk and upper_bound(rows.length) * group.lanes <= SHORT_ROWS_VALUES
    if is_short and (short := _short_rows(rows, loads, leading, group.lanes)):
        return short
    if rows.chunk and along != rows.along:
        return Walk.of(rows)
    crossing = nominal(_run(loads)) if _nearest(loads).is_reduced != along else 0
    is_ragged = run % group.lanes != 0 and not (crossing or rows.chunk or is_dynamic(run))
    if is_ragged and not along and nominal(run) < SHORT_RUN and nominal(rows.length) >= SHORT_ROW:
        along, run, crossing = True, 1, nominal(run)
    walk = Walk(replace(rows, along=along), run, crossing, _order(along, loads, leading))
    if not along or crossing or run != rows.length or walk.fills_words(group.lanes):
        return walk
    if not stores:
        return replace(walk, slides=group.lanes > QUAD and nominal(run) >= SLIDING_ROW)
    is_f16 = all(tensor.dtype is DType.F16 for tensor in wide_stores(group, rows))
    is_plain = stores == loads and not walk.axes and len(rows.runs) == 2
    return replace(walk, pairs=is_f16 and is_plain and nominal(run) >= PAIRED_ROW)


def wide_stores(group: Group, rows: Rows) -> list[Tensor]:
    """Those with a value for each element, and not just for each row."""
    return [tensor for tensor in group.stores if not rows.chunk and tensor.node.size != rows.count]


def _short_rows(rows: Rows, loads: Distances, leading: Distances, lanes: int) -> Walk | None:
    """If a row is no load of its own on both sides, and lies in one piece on either."""
    in_pieces = [_nearest(apart).is_reduced for apart in (loads, leading)]
    if not any(in_pieces) or (all(in_pieces) and rows.length % lanes == 0):
        return None
    if is_dynamic(rows.length) or len([axis for axis in loads if axis.is_reduced]) > 1:
        return None
    if not (kept := {axis: apart for axis, apart in leading.items() if not axis.is_reduced}):
        return None
    run = _run(kept)
    if in_pieces[1] and run == rows.count:
        run = round_up(run, lanes)  # The last word may spill into the padding.
    if in_pieces[1] and run % lanes:
        return None
    return Walk(replace(rows, along=False), run, axes=_order(False, loads, leading), is_short=True)


def _order(along: bool, loads: Distances, leading: Distances) -> tuple[Axis, ...]:
    axes = [axis for axis in _slowest_first(loads) if axis.is_reduced != along]
    axes += [axis for axis in _slowest_first(leading) if axis.is_reduced == along]
    return () if sorted(axes, key=_is_reduced) == sorted(loads, key=_is_reduced) else tuple(axes)


def _taps(rows: Rows, down: int, across: int) -> int:
    taps = down * across if down * across <= WHOLE_WINDOW else across
    return taps if rows.length % taps == 0 and not (rows.along or rows.chunk) else 1


def _axes(rows: Rows, shape: Shape) -> list[Axis]:
    """Those of the operand, which may divide a run of `rows`."""
    runs, axes = list(rows.runs), list[Axis]()
    for extent in (extent for extent in reversed(shape) if extent != 1):
        left, is_reduced = runs.pop()
        step = prod(axis.extent for axis in axes if axis.is_reduced == is_reduced)
        axes.append(Axis(extent, is_reduced, step))
        runs += [(left // extent, is_reduced)] if left != extent else []
    return axes[::-1]


def _load_distances(rows: Rows, operand: Node, stored: Container[Node]) -> Distances:
    axes = _axes(rows, operand.shape)
    found = distances(operand, [rows.element(*axis.unit) for axis in axes], stored)
    return dict(zip(axes, found, strict=True))


def _store_distances(group: Group, rows: Rows, axes: Sequence[Axis]) -> Distances | None:
    """If it stores a value for each element."""
    if not (position := next(map(group.position_of, wide_stores(group, rows)), None)):
        return None
    return {axis: nominal(rows.at(position, *axis.unit).offset) for axis in axes}


def _slowest_first(apart: Distances) -> list[Axis]:
    return sorted(apart, key=lambda axis: -(apart[axis] or inf))


def _nearest(apart: Distances) -> Axis:
    return _slowest_first(apart)[-1]


def _run(apart: Distances) -> Extent:
    """The nearest axes of one kind that continue each other."""
    first, *others = reversed(_slowest_first(apart))
    run = first.extent
    for axis in others:
        if axis.is_reduced != first.is_reduced or apart[axis] != nominal(run) * apart[first]:
            break
        run *= axis.extent
    return run


def _is_reduced(axis: Axis) -> bool:
    return axis.is_reduced
