"""The reduce family: a team of threads takes a row, and folds it in one or more stages."""

from dataclasses import replace

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.patterns import Match, Readers
from wgslfuse.compiler.kernels.reduce import walk as walk_module
from wgslfuse.compiler.kernels.reduce.code import (
    folded_types,
    passes_over_a_row,
    word_for,
    write_entry_point,
)
from wgslfuse.compiler.kernels.reduce.long_rows import reduce_rows
from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedules import (
    ReduceSettings,
    candidates_around,
    choose_schedule,
    is_too_long,
    spread_out,
    unit_of_stores,
)
from wgslfuse.compiler.kernels.reduce.unrolled import should_unroll, unrolled
from wgslfuse.compiler.kernels.reduce.walk import Walk, is_along, walk_for
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import nominal


class ReduceFamily(KernelFamily[ReduceSettings]):
    def match(self, node: Node, readers: Readers) -> Match | None:
        if not should_unroll(node, readers):
            return None
        return Match(Node(node.shape, node.op, node.operands, {**node.attrs, "unrolled": True}), ())

    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Reduction):
            return None
        if "unrolled" in node.attrs:
            return unrolled(scheduler.build, node)
        [x] = node.operands
        rows = Rows.of(x.shape, node.attrs["axis"])
        if reuse := node.attrs.get("reuse"):
            rows = replace(rows, stack=reuse.count, apart=reuse.apart)
            if reuse.run:
                rows = BlockRows(
                    rows.runs, stack=reuse.count * reuse.run, apart=reuse.apart, run=reuse.run
                )
        if rows.length == 1 and isinstance(node.op, ArgReduction):
            x = scheduler.build("expand", scheduler.build("cast", 0, "i32"), x.shape)
        elif rows.length != 1:
            oriented = scheduler.decide_once(rows, lambda: _oriented(rows, x, scheduler))
            x = reduce_rows(node.op, x, oriented, scheduler)
        return scheduler.build("reshape", x, node.shape)

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Rows)

    def candidates(self, group: Group, target: Target) -> list[ReduceSettings]:
        walk = _walk(group, target)
        # Each type that teams fold takes its own workgroup memory.
        share = target.limits[Limit.WORKGROUP_BYTES] // len(folded_types(group))
        target = replace(target, limits={**target.limits, Limit.WORKGROUP_BYTES: share})
        passes = passes_over_a_row(group, walk.rows)
        default = choose_schedule(walk, word_for(group, walk), passes, target)
        return candidates_around(spread_out(default), target)

    def write(self, group: Group, settings: ReduceSettings, target: Target) -> EntryPoint:
        return write_entry_point(group, _walk(group, target), settings, target)


def _oriented(rows: Rows, x: Node, scheduler: Scheduler) -> Rows:
    rows = replace(rows, along=is_along(rows, x, scheduler.stored))
    unit = unit_of_stores(rows, scheduler.dtype, scheduler.target)
    as_stored = Walk.of(replace(rows, along=rows.runs[-1][1]))
    is_flat = len(rows.runs) == 2 and rows.runs[-1][1]
    length = nominal(rows.length)
    shares_few = is_flat and (
        length >= walk_module.PAIRED_ROW or length * 8 <= walk_module.SHORT_ROWS_VALUES
    )
    stores = rows.stack == 1 and (as_stored.fills_words(unit) or shares_few)
    return replace(rows, stores_elements=stores, permuted_unit=unit)


def _walk(group: Group, target: Target) -> Walk:
    """It keeps to the direction that the rows were scheduled for, if the other needs a split."""
    rows = group.domain
    assert isinstance(rows, Rows)
    walk = walk_for(group, rows)
    return Walk.of(rows) if not rows.chunk and is_too_long(walk, target) else walk
