"""A reduce kernel's code: stages of reductions over the same rows, then the stores.

Softmax, norms, variance and matvec are all this one shape. A stage is the reductions that need
only earlier stages' results. Where a row fits in registers, the emitter's merging of repeats keeps
its values there from stage to stage; where not, each stage loops over the row again.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from pathlib import Path

from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.kernels.reduce.accumulators import (
    Accumulator,
    AnyAccumulator,
    accumulator_for,
    found_together,
)
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.kernels.reduce.schedule import Schedule
from wgslfuse.compiler.kernels.reduce.seat import Seat, Slot, team_and_member
from wgslfuse.compiler.kernels.reduce.stores import ElementStores
from wgslfuse.compiler.kernels.reduce.teams import Team, partials_arrays, team_helpers, team_values
from wgslfuse.compiler.kernels.reduce.terms import factored, reads_blocks
from wgslfuse.compiler.kernels.reduce.walk import wide_stores
from wgslfuse.compiler.wgsl.code import Condition
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import merged, render
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import SUBGROUPS, Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.index import Index, Var

READ_AGAIN = Reason("read-again", "is read up to {times} times, as a row does not fit in registers")

_TEMPLATE = Path(__file__).with_name("rows.wgsl")
_COMMENT_WIDTH = 97
_MAX_KEPT_VALUES = 128

_Accumulators = dict[tuple[Index, Node], AnyAccumulator]
"""By row and reduction."""


@dataclass(frozen=True)
class _Result:
    """A row whose reductions a thread holds, and whether it is the one to store them."""

    row: Index
    is_own: Condition
    totals: dict[Node, Value]
    """Those that the emitter has not been given yet."""


def passes_over_a_row(group: Group, rows: Rows) -> int:
    return max(_stages(group).values()) + bool(wide_stores(group, rows))


def folded_types(group: Group) -> list[ElementType]:
    nodes = (node for anchor in group.anchors for node in (*anchor.operands, anchor))
    return list(dict.fromkeys(node.element for node in nodes))


def write_entry_point(group: Group, schedule: Schedule, target: Target) -> EntryPoint:
    rows, tile, types = schedule.rows, schedule.tile, folded_types(group)
    stage_of, wide = _stages(group), wide_stores(group, rows)
    grid = Grid.of(schedule.workgroups_per_part * rows.parts, target)
    emitter = Emitter(group, schedule.lanes, may_slide=True)
    emitter.memory.shared_spans = nominal(rows.length) + 1 if schedule.walk.is_short else 0
    seat = Seat(emitter, schedule, grid.group, target)
    writer = _Writer(seat)

    for stage in range(1, max(stage_of.values()) + 1):
        nodes = [node for node in group.nodes if stage_of[node] == stage]
        derived = [node for node in nodes if node.size == rows.count and not rows.chunk]
        writer.reduce([node for node in nodes if isinstance(node, Anchor)], derived)
    writer.store([tensor for tensor in group.stores if tensor not in wide])
    if wide:
        ElementStores(seat, wide).write()

    accesses, passes = emitter.memory.accesses, passes_over_a_row(group, rows)
    if passes > 1 and not schedule.is_resident:
        wide_loads = (tensor for node, tensor in group.loads.items() if node.size != rows.count)
        accesses.slow |= dict.fromkeys(wide_loads, READ_AGAIN.format(times=passes))
    code = render(
        _TEMPLATE,
        partials=partials_arrays(schedule, types),
        threads=schedule.threads,
        summary="\n// ".join(textwrap.wrap(f"{schedule}.", _COMMENT_WIDTH)),
        body=emitter.code.finished(),
        **grid.template_values(),
        **team_values(schedule),
        **team_and_member(schedule),
    )
    return EntryPoint(
        code,
        grid,
        schedule.threads,
        schedule.lanes,
        f"reduce: {schedule}",
        accesses,
        schedule.partials_bytes * len(types) + (tile.workgroup_bytes if tile else 0),
        frozenset([SUBGROUPS] if schedule.shuffle_width > 1 else []),
        merged([*(team_helpers(schedule, type) for type in types), tile.helpers if tile else {}]),
        reads_bits=reads_blocks(group),
    )


def _stages(group: Group) -> dict[Node, int]:
    """For each value, the stage after which it can be computed."""
    stage_of: dict[Node, int] = {}
    for node in group.nodes:
        earlier = max((stage_of.get(operand, 0) for operand in node.operands), default=0)
        stage_of[node] = earlier + isinstance(node, Anchor)
    return stage_of


class _Writer:
    """Of the reductions, and of the stores that have one value for each row."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._emitter = seat.emitter
        self._schedule = seat.schedule
        self._rows = seat.schedule.rows
        self._team = Team(seat.emitter, seat.schedule)
        self._results: list[_Result] = []

    def reduce(self, reductions: Sequence[Node], derived: Sequence[Node]) -> None:
        """`derived` have one element for each row, and are computed once, outside any loop."""
        emitter, seat = self._emitter, self._seat
        emitter.code.paragraph()
        found_with = {node: found_together(node, reductions) for node in reductions}
        leads = {(ops, node.operands[0]): node for node, ops in found_with.items()}
        accumulators = {
            (row, node): accumulator_for(found_with[node], node, row, seat.start, self._team)
            for row, node in product(seat.rows, leads.values())
        }
        self._load_what_no_step_changes(reductions)
        seat.over_the_row(partial(self._accumulate, accumulators))
        if self._schedule.deals:
            self._deal(reductions, accumulators)
            return
        is_own = Expr("member == 0u") if self._schedule.team > 1 else None
        self._results = [_Result(row, is_own, {}) for row in seat.rows]
        for row in seat.rows:
            totals = {key: accumulators[row, lead].totals() for key, lead in leads.items()}
            for node in reductions:
                ops = found_with[node]
                emitter.provide(node, totals[ops, node.operands[0]][ops.index(node.op)])
            for node in (*reductions, *derived):
                emitter.value(node, row)

    def store(self, tensors: Sequence[Tensor]) -> None:
        if not tensors:
            return
        emitter, seat, rows = self._emitter, self._seat, self._rows
        emitter.code.paragraph()
        is_aligned = not rows.chunk or rows.count % emitter.lanes.count == 0
        owns_words = self._schedule.walk.is_consecutive and is_aligned
        for is_own, results in groupby(self._results, lambda result: result.is_own):
            with emitter.only_if(is_own):
                for result, tensor in product(results, tensors):
                    for node, total in result.totals.items():
                        emitter.provide(node, total)
                    value = emitter.value(tensor.node, result.row)
                    index = seat.part * rows.count + result.row
                    emitter.store(tensor, index, value, seat.row_live, owns_words)

    def _load_what_no_step_changes(self, reductions: Sequence[Node]) -> None:
        """Across rows, as a point's coordinates are the same for every centre."""
        if self._rows.along or self._rows.stack > 1 or self._schedule.is_resident:
            return
        col = Var("col", self._rows.length)
        at = self._rows.element(self._seat.stack, col.index)
        loads = {e: None for node in reductions for e in self._emitter.loads(node.operands[0], at)}
        kept = [(node, index) for node, index in loads if col not in index.variables]
        for node, index in kept[: _MAX_KEPT_VALUES // self._emitter.lanes.count]:
            self._emitter.value(node, index)

    def _accumulate(self, accumulators: _Accumulators, _: Index, slots: Sequence[Slot]) -> None:
        emitter, rows = self._emitter, self._rows
        cols, masks = [slot.col for slot in slots], [slot.live for slot in slots]
        if rows.along and self._schedule.lanes > emitter.group.lanes:
            for (row, node), col in product(accumulators, cols):
                emitter.preload(node.operands[0], rows.element(row, col))
        for (row, node), accumulator in accumulators.items():
            terms, elements = node.operands[0], [rows.element(row, col) for col in cols]
            if node.op_name == "sum" and rows.along:
                pairs = [factored(emitter, terms, element) for element in elements]
                if isinstance(accumulator, Accumulator) and all(pairs):
                    accumulator.add_scaled(list(filter(None, pairs)), masks)
                    continue
            accumulator.add([emitter.value(terms, at) for at in elements], masks, cols)

    def _deal(self, reductions: Sequence[Node], accumulators: _Accumulators) -> None:
        seat, rows, places = self._seat, self._rows, []
        for first in range(0, rows.stack, self._schedule.team):
            is_own = self._emitter.lanes.inside(seat.member + first, rows.stack)
            places.append((seat.member + first) % rows.stack)
            row = rows.in_stack(seat.stack, places[-1])
            self._results.append(_Result(row, is_own, {}))
        for node in reductions:
            sums = [accumulators[row, node] for row in seat.rows]
            partials = [each.partial for each in sums if isinstance(each, Accumulator)]
            totals = self._team.deal(node.op_name, partials, places)
            for result, total in zip(self._results, totals, strict=True):
                result.totals[node] = total
