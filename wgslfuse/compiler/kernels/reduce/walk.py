"""The order in which a kernel's threads go over its rows, and how they reach its buffers.

A thread's lanes follow the loads, however the operand was permuted on its way from them. Where the
stores lie another way, or rows would share their words, results pass through workgroup memory.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from enum import Enum

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.kernels.reduce.layout import Axis, Layout
from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.terms import reads_blocks
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import overlaps
from wgslfuse.graph.ops.patches import Windows
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal, upper_bound
from wgslfuse.symbolic.index import Index, restride
from wgslfuse.symbolic.shapes import round_up

MANY_ROWS = 1 << 14
"""Enough to fill a GPU with a thread for every few."""
SHORT_RUN = 32
"""Fewer neighbours than this leave a subgroup's accesses scattered."""
FEW_ELEMENTS = 1 << 17
STRIDED_ROW = 256
"""In a tensor with no more elements, rows this long would be left to a few workgroups."""
SECTOR_WORDS = 2
SHORT_ROW = 8
"""A thread can keep a row this long in each of its lanes."""
SLID_ROW = 12
"""From this length, ragged rows of 16-bit elements that are only read are cut from words."""
STAGED_ROW = {4: 128, 8: 64}
"""A ragged row up to this long is stored with its neighbours, by the elements in a word."""
WHOLE_WINDOW = 25
"""Up to so many taps a window is written out whole, and beyond that a line of it at a time."""
DEEP_WINDOW = 128
"""With so many taps over all channels, each load of a weight must serve more pixels."""


class Access(Enum):
    WORDS = "whole words"
    SLID = "elements cut from whole words"
    PAIRS = "pairs of elements"
    ELEMENTS = "single elements"


@dataclass(frozen=True)
class Walk:
    rows: Rows
    """With `along` set for the lanes. Across rows, each lane has a row of its own."""
    word: int
    """The elements in 16 bytes."""
    access: Access
    lanes: int
    run: Extent
    """How many elements follow each other in memory, in one row or in different ones."""
    axes: tuple[Axis, ...] = ()
    """The slowest first, if rows or columns are not taken as they are written."""
    taps: int = 1
    """The columns that are written out together, as they read overlapping pixels."""
    interleaves: bool = False
    """Whether lanes go along rows that lie across memory, since a `run` of those is short."""
    strides: bool = False
    """Whether lanes go along rows that lie across memory, since those are few and long."""
    is_short: bool = False
    """Whether lanes go across rows that lie along memory, since each is short."""
    staged_run: Extent | None = None
    """If results pass through workgroup memory: the rows that follow each other in a store."""

    @classmethod
    def of(cls, rows: Rows, word: int, run: Extent | None = None) -> "Walk":
        """By default, the operand lies in memory as it is written."""
        run = run or rows.run_of_lanes
        if run % word == 0 or (len(rows.runs) == 1 and run == rows.length):
            return cls(rows, word, Access.WORDS, word, run)
        return cls(rows, word, Access.ELEMENTS if run % QUAD else Access.WORDS, QUAD, run)

    @property
    def is_consecutive(self) -> bool:
        """Of a thread's lanes. If not, they alternate with those of its neighbours."""
        return self.access in (Access.WORDS, Access.SLID)

    @property
    def span(self) -> Extent:
        """The columns that a team goes over. In pairs, an odd row has a blank at one end."""
        return round_up(self.rows.span, 2) if self.access is Access.PAIRS else self.rows.span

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
    loads = Layout.of_loads(rows, operand, stored)
    if any(loads.only(reduced=True).distances.values()):
        return loads.along
    # A row has one value of the largest buffer, which a thread can then keep in a register.
    is_broadcast = any(loads.distances.values()) and nominal(rows.count) >= MANY_ROWS
    return rows.runs[-1][1] and not is_broadcast


def wide_stores(group: Group, rows: Rows) -> list[Tensor]:
    """Those with a value for each element, and not just for each row."""
    return [tensor for tensor in group.stores if not rows.chunk and tensor.node.size != rows.count]


def walk_for(group: Group, rows: Rows) -> Walk:
    if windows := next((node.attrs["windows"] for node in group.nodes if overlaps(node)), None):
        return _over_windows(rows, group.lanes, windows)
    if reads_blocks(group) and (walk := _over_blocks(group, rows)):
        return walk
    loads = Layout.of_loads(rows, group.anchors[0].operands[0], group.loads)
    if rows.stack > 1 or (rows.chunk and loads.along != rows.along):
        return Walk.of(rows, group.lanes)
    position = next(map(group.position_of, wide_stores(group, rows)), None)
    stores = position and Layout.of_stores(rows, loads.distances, position)
    if not all(loads.distances.values()):
        if not stores:
            return Walk.of(rows, group.lanes)
        loads = stores
    if not (stores or loads.along) and _are_few_and_long(rows):
        return Walk(replace(rows, along=True), group.lanes, Access.ELEMENTS, QUAD, 1, strides=True)
    if not stores:
        return _reading(rows, group.lanes, loads, loads)
    return _storing(group, rows, loads, stores)


def _are_few_and_long(rows: Rows) -> bool:
    """As the partial results of split rows often are. Cached, they can be read in any order."""
    count, length = nominal(rows.count), nominal(rows.length)
    return not rows.chunk and length >= STRIDED_ROW and count * length <= FEW_ELEMENTS


def _over_windows(rows: Rows, word: int, windows: Windows) -> Walk:
    down, across = windows
    taps = down.taps * across.taps if down.taps * across.taps <= WHOLE_WINDOW else across.taps
    if rows.along or rows.chunk or rows.length % taps:
        return Walk.of(rows, word)
    if nominal(rows.length) >= DEEP_WINDOW and rows.length != down.taps * across.taps:
        # Two channels' weights are whole u32s.
        taps *= 2 if rows.length % (2 * taps) == 0 and 2 * taps <= WHOLE_WINDOW else 1
        word *= 2 if rows.stack <= QUAD and across.positions % (2 * word) == 0 else 1
    return replace(Walk.of(rows, word), taps=taps)


def _over_blocks(group: Group, rows: Rows) -> Walk | None:
    """Where a row of quantised values is only summed, a load is a whole word of its codes."""
    widest = max(group.word_lengths)
    only_sums = all(anchor.op_name == "sum" for anchor in group.anchors)
    # The rows of a block have vectors of their own, and those must be read in coalesced words.
    takes_all = rows.along and not rows.chunk and not isinstance(rows, BlockRows)
    fits = rows.length % widest == 0 and rows.run_of_lanes % widest == 0
    if only_sums and takes_all and fits and not wide_stores(group, rows):
        return Walk.of(rows, widest)
    return None


def _reading(rows: Rows, word: int, loads: Layout, row_order: Layout) -> Walk:
    """The walk that reads fastest."""
    cols, kept = loads.only(reduced=True), row_order.only(reduced=False)
    axes = () if cols.is_as_written and kept.is_as_written else (*kept.axes, *cols.axes)
    run, is_fixed = loads.run, not is_dynamic(rows.length)
    walk = replace(Walk.of(replace(rows, along=loads.along), word, run), axes=axes)
    if walk.access is Access.WORDS and walk.lanes == word:
        return walk
    is_in_one_piece = loads.along and run == rows.length
    if is_in_one_piece and is_fixed and nominal(run) <= SHORT_ROW and kept.distances:
        across = loads.only(reduced=False)
        if kept.axes == across.axes and (across.run % word == 0 or across.run == rows.count):
            return replace(
                walk,
                rows=replace(rows, along=False),
                access=Access.WORDS,
                lanes=word,
                is_short=True,
            )
    if walk.access is Access.WORDS:
        return walk
    if is_in_one_piece and word > QUAD and nominal(run) >= SLID_ROW:
        return replace(walk, access=Access.SLID, lanes=word)
    is_short_run = not (loads.along or is_dynamic(run)) and nominal(run) < SHORT_RUN
    if is_short_run and nominal(rows.length) >= SHORT_ROW:
        return replace(walk, rows=replace(rows, along=True), interleaves=True)
    return walk


def _scatters_rows(rows: Rows, word: int, loads: Layout, stores: Layout) -> bool:
    """Whether rows that are neighbours when read would each be stored to a part of a sector."""
    if not stores.along or nominal(rows.length) >= SECTOR_WORDS * word:
        return False
    return loads.only(reduced=False).axes[-1] != stores.only(reduced=False).axes[-1]


def _storing(group: Group, rows: Rows, loads: Layout, stores: Layout) -> Walk:
    """For a kernel that stores a value for each element."""
    word, is_fixed = group.lanes, not is_dynamic(rows.length, loads.run, stores.run)
    if loads.along != stores.along and is_fixed and not _scatters_rows(rows, word, loads, stores):
        walk = _reading(rows, word, loads, stores if loads.along else loads)
        return replace(walk, staged_run=1 if stores.along else stores.run)
    if loads.along != stores.along or loads.axes[-1] != stores.axes[-1]:
        loads = stores
    walk = _reading(rows, word, loads, stores)
    is_in_one_piece = stores.along and stores.run == rows.length
    is_ragged = walk.is_short or walk.access is not Access.WORDS
    if is_in_one_piece and is_ragged and is_fixed and upper_bound(rows.length) <= STAGED_ROW[word]:
        return replace(walk, staged_run=1)
    if walk.interleaves:
        return walk
    direct = replace(Walk.of(replace(rows, along=stores.along), word, stores.run), axes=walk.axes)
    is_f16 = all(tensor.dtype is DType.F16 for tensor in wide_stores(group, rows))
    if direct.access is Access.ELEMENTS and is_in_one_piece and is_f16:
        return replace(direct, access=Access.PAIRS, lanes=word)
    return direct
