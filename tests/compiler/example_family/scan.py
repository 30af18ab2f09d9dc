"""A whole kernel family, for docs/extending.md: a running maximum, with one thread to each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import literal
from wgslfuse.graph.nodes import Attrs, Node, Op
from wgslfuse.graph.params import Param
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("scan.wgsl")


@dataclass(frozen=True, eq=False)
class Scan(Op):
    """A new kind of primitive. It would lie in `graph/ops/`."""

    category: str = field(default="scan", init=False)

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        return Node(operands[0].shape, self, tuple(operands), attrs)


CUMMAX = Scan(
    "cummax", (Param("x"),), "the greatest so far", lambda x: np.maximum.accumulate(x, -1)
)


@dataclass(frozen=True)
class ScannedRows(Domain):
    noun = "a scan"
    why_apart = Reason("scans-differ", "they do not scan the same rows")
    streams_operands = True

    count: Extent
    length: Extent

    @property
    def position(self) -> Index:
        return Var("row", self.count).index * self.length + Var("col", self.length).index

    def position_of(self, node: Node) -> Index | None:
        return self.position if node.size == self.count * self.length else None

    def why_cut(self, value: Node, reader: Node) -> Reason:
        return Reason("scan-order", "it comes from a scan, and is read in another order")


@dataclass(frozen=True)
class ScanSettings:
    threads: int


class ScanFamily(KernelFamily[ScanSettings]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if not isinstance(node.op, Scan):
            return None
        rows = ScannedRows(prod(node.shape[:-1]), node.shape[-1])
        return scheduler.anchor(node.op, node.operands, node.shape, rows)

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, ScannedRows)

    def candidates(self, group: Group, target: Target) -> list[ScanSettings]:
        return [ScanSettings(64), ScanSettings(256)]

    def write(self, group: Group, settings: ScanSettings, target: Target) -> EntryPoint:
        rows, emitter = group.domain, Emitter(group, lanes=4)
        assert isinstance(rows, ScannedRows)
        code, position = emitter.code, rows.position
        peaks = {scan: code.var(literal(-F32_MAX, scan.element), "peak") for scan in group.anchors}
        with emitter.block(wgsl("for (var col = 0u; col < {}; col++)", rows.length)):
            for scan, peak in peaks.items():
                term = emitter.value(scan.operands[0], position)
                code.line("{0} = max({0}, {1});", peak.first_lane, term.first_lane)
                emitter.provide(scan, peak)
            for tensor in group.stores:
                value = emitter.value(tensor.node, position)
                emitter.memory.store(tensor, position, value, live=None, owns_words=False)
        grid = Grid.of(ceil_div(rows.count, settings.threads), target)
        values = {"threads": settings.threads, "rows": as_expr(rows.count), "body": code.finished()}
        text = render(_TEMPLATE, **values, **grid.template_values())
        schedule = "scan: a thread to each row"
        return EntryPoint(text, grid, settings.threads, 4, schedule, emitter.memory.accesses)
