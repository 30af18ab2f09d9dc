"""The reduce family: a team of threads takes a row, and folds it in one or more stages."""

from dataclasses import replace

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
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
    should_store_elements,
    spread_out,
)
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.target import Limit, Target


class ReduceFamily(KernelFamily[ReduceSettings]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Reduction):
            return None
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
        rows = group.domain
        assert isinstance(rows, Rows)
        # Each type that teams fold takes its own workgroup memory.
        share = target.limits[Limit.WORKGROUP_BYTES] // len(folded_types(group))
        target = replace(target, limits={**target.limits, Limit.WORKGROUP_BYTES: share})
        default = choose_schedule(
            rows, word_for(group, rows), passes_over_a_row(group, rows), target
        )
        return candidates_around(spread_out(default), target)

    def write(self, group: Group, settings: ReduceSettings, target: Target) -> EntryPoint:
        rows = group.domain
        assert isinstance(rows, Rows)
        return write_entry_point(group, rows, settings, target)


def _oriented(rows: Rows, x: Node, scheduler: Scheduler) -> Rows:
    rows = rows.oriented_for(x, scheduler.stored)
    stores = rows.stack == 1 and should_store_elements(rows, scheduler.dtype, scheduler.target)
    return replace(rows, stores_elements=stores)
