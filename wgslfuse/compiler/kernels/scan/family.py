"""The scan family: a team of threads goes along a line in steps, and carries the sum so far."""

from math import prod

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.scan.code import write_entry_point
from wgslfuse.compiler.kernels.scan.lines import Lines, ScanSettings, settings_for
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.resampling import Sampling, resample
from wgslfuse.graph.ops.searching import Scan
from wgslfuse.plan.target import Target


class ScanFamily(KernelFamily[ScanSettings]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Scan):
            return None
        [x], axis, shape = node.operands, node.attrs["axis"], node.shape
        if shape[axis] == 1:
            return scheduler.build("reshape", x, shape)
        lines = Lines(prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])).split()
        ends = [_sums_to_each_end(x, lines, lines.chunk, scheduler)] if lines.chunk else []
        return scheduler.anchor(node.op, [x, *ends], shape, lines)

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Lines)

    def candidates(self, group: Group, target: Target) -> list[ScanSettings]:
        assert isinstance(group.domain, Lines)
        return list(dict.fromkeys(settings_for(group.domain, group.lanes, target)))

    def write(self, group: Group, settings: ScanSettings, target: Target) -> EntryPoint:
        assert isinstance(group.domain, Lines)
        return write_entry_point(group, group.domain, settings, target)


def _sums_to_each_end(x: Node, lines: Lines, chunk: int, scheduler: Scheduler) -> Node:
    """The running sum at the end of each part, as `[outer, parts, inner]`."""
    build = scheduler.build
    x = build("reshape", x, (lines.outer, lines.length, lines.inner))
    if lines.length % chunk != 0:
        x = resample(build, x, Sampling(lines.parts * chunk), Sampling(lines.inner))
    parts = build("reshape", x, (lines.outer, lines.parts, chunk, lines.inner))
    return build("cumsum", build("sum", parts, 2), 1)
