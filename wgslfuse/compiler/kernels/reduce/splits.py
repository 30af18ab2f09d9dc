"""Rows that are reduced in two rounds: each part of a row to a partial result, and then those."""

from dataclasses import dataclass, replace

from wgslfuse.compiler.family import Scheduler
from wgslfuse.compiler.kernels.reduce.along import STREAMING
from wgslfuse.compiler.kernels.reduce.rows import PartialRows, Rows
from wgslfuse.compiler.kernels.reduce.sizes import choose_schedule, fits_in_registers, is_too_long
from wgslfuse.compiler.kernels.reduce.threads import ENOUGH_WORKGROUPS, FILL
from wgslfuse.compiler.kernels.reduce.walk import Walk
from wgslfuse.compiler.wgsl.hardware import WARP
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.ops.making import POSITIONS
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, power_of_two

MAX_PARTS = 4096
SHORTEST_SPLIT = 512
PART_ELEMENTS = 1 << 14
MAX_PART_ELEMENTS = 1 << 16
"""Across rows, each part writes many partials, so a large tensor takes larger parts."""
LARGE = 1 << 22
"""With fewer elements, a tensor gains less from filling a GPU than further dispatches cost."""
ENOUGH_WORDS = 1024
"""Across so many words of rows, the widest teams fill a GPU with no split."""
ENOUGH_RAGGED_ROWS = 1 << 14
"""The same, for rows that are read in single elements: more lie side by side in a workgroup."""
PART_TEAM = 16
SHORTEST_PART = 64
SHORT_RUNS = 32, 256
"""Runs of a row are short below the first if they are whole words, and else below the second."""
MIN_OUTER_LENGTH = 32
"""With fewer values in each, partial results would take too large a share of the bytes."""


@dataclass(frozen=True)
class Split:
    """Partial results have the shape `[parts, rows, inner]`. An unsplit row is its only part."""

    scheduler: Scheduler
    rows: Rows
    first: Rows
    """What the first round reduces."""

    @classmethod
    def of(cls, rows: Rows, scheduler: Scheduler, keeps_columns: bool) -> "Split":
        """If it `keeps_columns`, the first round numbers them as `rows` does."""
        word = scheduler.dtype.per_word
        first = rows if keeps_columns else _outer_runs(rows, word, scheduler.target)
        return cls(
            scheduler, rows, replace(first, chunk=split_chunk(first, word, scheduler.target))
        )

    @property
    def is_split(self) -> bool:
        return self.first != self.rows

    def partials(self, op: Op, x: Node) -> Node:
        first = self.first
        shape = (first.parts, first.count) if first.chunk else (first.count,)
        partials = self.scheduler.anchor(op, [x], shape, first)
        return self._reshaped(partials, first.parts, self._inner) if self._inner != 1 else partials

    def merged(self, op: Op, partials: Node) -> Node:
        if not self.is_split:
            return partials
        count, inner = self.rows.count, self._inner
        parts = Rows.of((self.first.parts, count, inner), [0, 2])
        parts = replace(parts, along=count == 1 or inner != 1)
        return self.scheduler.anchor(op, [partials], (count,), parts)

    def reduced(self, op: Op, x: Node) -> Node:
        return self.merged(op, self.partials(op, x))

    def for_each_part(self, by_row: Node) -> Node:
        """So that it broadcasts against partial results."""
        if self._inner != 1:
            return self._reshaped(by_row, 1, 1)
        return self.scheduler.build("reshape", by_row, (self.rows.count,))

    def part_lengths(self) -> Node | Extent:
        first, build = self.first, self.scheduler.build
        if not first.chunk or first.length % first.chunk == 0:
            return first.span
        starts = build("mul", build(POSITIONS.node([], {"count": first.parts})), first.chunk)
        lengths = build("minimum", build("sub", first.length, starts), first.chunk)
        return build("reshape", lengths, (-1, 1, 1) if self._inner != 1 else (-1, 1))

    @property
    def _inner(self) -> Extent:
        return self.first.count // self.rows.count

    def _reshaped(self, x: Node, parts: Extent, inner: Extent) -> Node:
        return self.scheduler.build("reshape", x, (parts, self.rows.count, inner))


def split_chunk(rows: Rows, word: int, target: Target) -> int | None:
    """The columns in each part, if a workgroup for each row would be too few or take too long."""
    is_large = nominal(rows.stacks * rows.length) >= LARGE
    if is_large and not rows.along and rows.stack == 1:
        chunk, pays = _parts_by_threads(rows, word)
    else:
        chunk, pays = _parts_by_workgroups(rows, word, is_large, target)
    chunk = power_of_two(max(chunk, ceil_div(upper_bound(rows.length), MAX_PARTS)))
    return chunk if pays or is_too_long(Walk.of(rows, 2 * QUAD), target) else None


def _parts_by_threads(rows: Rows, word: int) -> tuple[int, bool]:
    """The chunk that just fills a GPU, and whether splitting pays."""
    words = ceil_div(nominal(rows.count), word)
    chunk = nominal(rows.length) * words * PART_TEAM // FILL
    is_ragged = rows.run_of_lanes % QUAD != 0
    enough = ENOUGH_RAGGED_ROWS // word if is_ragged else ENOUGH_WORDS
    return min(max(chunk, SHORTEST_PART), PART_ELEMENTS), words < enough


def _parts_by_workgroups(rows: Rows, word: int, is_large: bool, target: Target) -> tuple[int, bool]:
    """The chunk that is worth a workgroup, and whether splitting pays."""
    walk, stacks, length = Walk.of(rows, 2 * QUAD), nominal(rows.stacks), nominal(rows.length)
    together = choose_schedule(walk, 1, target).teams if rows.along else WARP * walk.lanes
    workgroups = ceil_div(stacks, together)
    # A stack joins and writes a partial for each of its rows, so its parts are longer.
    share = min(stacks * length // (2 * ENOUGH_WORKGROUPS), MAX_PART_ELEMENTS)
    elements = PART_ELEMENTS if rows.along else max(share * min(rows.stack, QUAD), PART_ELEMENTS)
    chunk = power_of_two(elements // min(stacks, together))
    threads = workgroups * min(STREAMING[word][0], target.max_threads)
    idles = is_large and threads <= FILL // 2 and length >= 2 * chunk
    pays_from = max(SHORTEST_SPLIT, chunk * max(2, workgroups // 8))
    return chunk, idles or (workgroups < ENOUGH_WORKGROUPS and length > pays_from)


def _outer_runs(rows: Rows, word: int, target: Target) -> Rows:
    """If a row is many short runs: the rows that each take one place of all of those."""
    if len(rows.runs) < 3 or not (rows.along and rows.runs[-1][1]) or rows.stack > 1:
        return rows
    *outer, (between, _), (run, _) = rows.runs
    if is_dynamic(run) or nominal(run) >= SHORT_RUNS[run % word != 0]:
        return rows
    reads_well = word == QUAD and nominal(run) >= SHORT_RUNS[0]
    are_many = nominal(rows.count) >= ENOUGH_WORKGROUPS
    if reads_well and are_many and not fits_in_registers(rows, target):
        return rows  # A loop finds its row in cache the second time.
    is_large = nominal(rows.count * rows.length) >= LARGE
    if is_large and nominal(rows.length // run) >= MIN_OUTER_LENGTH:
        return PartialRows((*outer, (between * run, False)), along=False)
    return rows
