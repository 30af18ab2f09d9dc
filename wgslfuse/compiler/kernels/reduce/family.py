"""The reduce family: a team of threads takes a row, and folds it in one or more stages."""

from dataclasses import asdict, replace

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.patterns import Match, Readers
from wgslfuse.compiler.kernels.reduce.code import folded_types, passes_over_a_row, write_entry_point
from wgslfuse.compiler.kernels.reduce.long_rows import MOMENTS, reduce_rows
from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedule import ReduceSettings, Schedule
from wgslfuse.compiler.kernels.reduce.sizes import (
    candidates_around,
    choose_schedule,
    fits_in_registers,
    is_too_long,
    with_longer_steps,
)
from wgslfuse.compiler.kernels.reduce.unrolled import should_unroll, unrolled
from wgslfuse.compiler.kernels.reduce.walk import Access, Walk, is_along, walk_for
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.storage import LOADERS
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Reduction, Reuse
from wgslfuse.graph.ops.quantized import is_quantized
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import nominal

MAX_ATOMIC_STORES = 1 << 20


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
        if (reuse := node.attrs.get("reuse")) and not _costs_atomics(reuse, node, scheduler):
            rows = replace(rows, stack=reuse.count, apart=reuse.apart)
            if reuse.run:
                rows = BlockRows(
                    rows.runs,
                    stack=reuse.count * reuse.run,
                    apart=reuse.apart,
                    run=reuse.run,
                    is_quantized=any(map(is_quantized, x.operands)),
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
        walk, target = _walk(group, target), _for_one_type(group, target)
        default = choose_schedule(walk, passes_over_a_row(group, walk.rows), target)
        if any(anchor.op in MOMENTS for anchor in group.anchors):
            default = with_longer_steps(default, target)
        return candidates_around(default, target)

    def write(self, group: Group, settings: ReduceSettings, target: Target) -> EntryPoint:
        schedule = Schedule(**asdict(settings), walk=_walk(group, target))
        return write_entry_point(group, schedule, target)


def _costs_atomics(reuse: Reuse, node: Node, scheduler: Scheduler) -> bool:
    """Whether a stack of an image's lines would share their words, which single rows do not."""
    is_ragged = reuse.is_of_lines and reuse.apart % QUAD != 0
    is_packed = LOADERS[scheduler.dtype].puts_atomically(scheduler.target)
    return is_ragged and is_packed and nominal(node.size) >= MAX_ATOMIC_STORES


def _oriented(rows: Rows, x: Node, scheduler: Scheduler) -> Rows:
    """Packed f16 takes two atomics for each element of a shared word. Reading twice is faster."""
    dtype, target = scheduler.dtype, scheduler.target
    rows = replace(rows, along=is_along(rows, x, scheduler.stored), stores_elements=rows.stack == 1)
    if not LOADERS[dtype].puts_atomically(target) or nominal(x.size) < MAX_ATOMIC_STORES:
        return rows
    as_stored = Walk.of(replace(rows, along=rows.runs[-1][1]), dtype.per_word)
    is_flat = as_stored.rows.along and as_stored.run == rows.length
    is_fast = as_stored.access is Access.WORDS or (is_flat and fits_in_registers(rows, target))
    return replace(rows, stores_elements=rows.stack == 1 and is_fast, permuted_unit=dtype.per_word)


def _walk(group: Group, target: Target) -> Walk:
    """It keeps to the direction that the rows were scheduled for, if the other needs a split."""
    rows = group.domain
    assert isinstance(rows, Rows)
    walk = walk_for(group, rows)
    has_turned = walk.rows.along != rows.along and not rows.chunk
    return Walk.of(rows, group.lanes) if has_turned and is_too_long(walk, target) else walk


def _for_one_type(group: Group, target: Target) -> Target:
    """Each type that teams fold takes its own workgroup memory."""
    share = target.limits[Limit.WORKGROUP_BYTES] // len(folded_types(group))
    return replace(target, limits={**target.limits, Limit.WORKGROUP_BYTES: share})
