"""The order in which a kernel's threads go over its rows, so that they follow its buffers.

A permutation before or after a row program changes which elements are neighbours in memory. A
thread's lanes follow the stores, or the loads if it stores only results of rows. Where the loads
lie another way, neighbouring threads follow those, and so both sides use whole sectors.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from math import inf, prod

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import overlaps
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal
from wgslfuse.symbolic.index import ZERO, Index, restride
from wgslfuse.symbolic.shapes import Shape

MANY_ROWS = 1 << 14
"""Enough to fill a GPU with a thread for every few."""
SHORT_RUN = 32
"""Fewer neighbours than this leave a subgroup's loads scattered."""
SHORT_ROW = 8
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

    @classmethod
    def of(cls, rows: Rows) -> "Walk":
        """Where the operand lies in memory as it is written."""
        return cls(rows, rows.run_of_lanes)

    def fills_words(self, lanes: int) -> bool:
        """Whether threads can take `lanes` consecutive elements each, and never share a word."""
        return self.run % lanes == 0 or (len(self.rows.runs) == 1 and not self.axes)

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
    if rows.chunk and along != rows.along:
        return Walk.of(rows)
    crossing = nominal(_run(loads)) if _nearest(loads).is_reduced != along else 0
    is_ragged = run % group.lanes != 0 and not (crossing or rows.chunk or is_dynamic(run))
    if is_ragged and not along and nominal(run) < SHORT_RUN and nominal(rows.length) >= SHORT_ROW:
        along, run, crossing = True, 1, nominal(run)
    axes = [a for a in _slowest_first(loads) if a.is_reduced != along]
    axes += [a for a in _slowest_first(leading) if a.is_reduced == along]
    is_as_written = sorted(axes, key=_is_reduced) == sorted(loads, key=_is_reduced)
    return Walk(replace(rows, along=along), run, crossing, () if is_as_written else tuple(axes))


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
    wide = (t for t in group.stores if not rows.chunk and t.node.size != rows.count)
    if not (position := next(map(group.position_of, wide), None)):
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
