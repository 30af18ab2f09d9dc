"""The top-k family: a team finds a bar that few values pass, and ranks those by counting.

A long row takes rounds: each part gives its best, and those are the next round's row. They stay in
the order of their parts, so of equals the one with the lower index still comes first.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from wgslfuse.compiler.family import KernelFamily, Scheduler
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.topk.selection import Selection
from wgslfuse.compiler.kernels.topk.shortlist import best_by_shortlist, run_length
from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.graph.formulas import CHEAP, exact, helper
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.ops.searching import TOPK
from wgslfuse.graph.params import Param
from wgslfuse.graph.promotion import F32, GIVES_INTEGERS, I32, Promotion
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

THREADS = (128, 256, 64)

_BATCH = 16
"""The reads of workgroup memory in one turn of a loop, so that it does not wait for each."""
_TEMPLATE = Path(__file__).with_name("topk.wgsl")


def _conversion(name: str, promotion: Promotion) -> Elementwise:
    """No reference ever runs it."""
    formula = exact(helper(name, cost=CHEAP))
    return Elementwise(name, (Param("x"),), name, np.asarray, formula, promotion=promotion)


_TO_KEY = _conversion("order_key", GIVES_INTEGERS)
_FROM_KEY = _conversion("from_order_key", Promotion(others=None))


@dataclass(frozen=True)
class TopKSettings:
    teams: int
    """To a workgroup."""


class TopKFamily(KernelFamily[TopKSettings]):
    def schedule(self, node: Node, scheduler: Scheduler) -> Node | None:
        if node.op is not TOPK:
            return None
        [x], k = node.operands, node.attrs["k"]
        keys = x if x.element is I32 else scheduler.build(Node(x.shape, _TO_KEY, (x,)))
        if run := run_length(keys, k):
            keys, indices = best_by_shortlist(scheduler.build, keys, k, run)
        else:
            keys, indices = _best_in_rounds(scheduler, keys, k)
        if node.attrs["gives"] == "indices":
            return indices
        return scheduler.build(Node(node.shape, _FROM_KEY, (keys,))) if x.element is F32 else keys

    def runs(self, domain: Domain | None) -> bool:
        return isinstance(domain, Selection)

    def candidates(self, group: Group, target: Target) -> list[TopKSettings]:
        selection = group.domain
        assert isinstance(selection, Selection)
        team, problems = selection.team, upper_bound(selection.count * selection.parts)
        counts = [min(threads // team, problems) for threads in THREADS if threads > team]
        fitting = [n for n in counts if target.holds(n * team, selection.workgroup_bytes(n))]
        return list(map(TopKSettings, dict.fromkeys([*fitting, 1])))

    def write(self, group: Group, settings: TopKSettings, target: Target) -> EntryPoint:
        selection, teams = group.domain, settings.teams
        assert isinstance(selection, Selection)
        problems = selection.count * selection.parts
        problem = Var("problem", problems).index
        load, finish = Emitter(group, group.lanes), Emitter(group, group.lanes)
        quads = _write_load(load, selection, problem)
        _write_finish(finish, selection, problem)

        grid, threads = Grid.of(ceil_div(problems, teams), target), teams * selection.team
        rows = f"{selection.count:,} row{'s' * (selection.count != 1)} of {selection.length:,}"
        split = f", each split into {selection.parts:,} parts" * selection.is_split
        schedule = f"the best {selection.k} of {rows}{split}; {selection.team} threads to each"
        sizes = {"team": selection.team, "capacity": selection.capacity, "k": selection.k}
        code = render(
            _TEMPLATE,
            summary=schedule,
            teams=teams,
            threads=threads,
            problems=as_expr(problems),
            quads=range(quads),
            quad_count=quads,
            lanes=tuple("xyzw"),
            batch=min(selection.team, _BATCH),
            in_a_batch=range(min(selection.team, _BATCH)),
            eight=range(8),
            load=load.code.finished(),
            finish=finish.code.finished(),
            **sizes,
            **grid.template_values(),
        )
        accesses = Accesses.of(emitter.memory.accesses for emitter in (load, finish))
        shared = selection.workgroup_bytes(teams)
        return EntryPoint(code, grid, threads, group.lanes, f"top-k: {schedule}", accesses, shared)


def _best_in_rounds(scheduler: Scheduler, keys: Node, k: int) -> tuple[Node, Node]:
    """The best keys, and their indices."""
    origins: list[Node] = []
    while True:
        *rows, length = keys.shape
        count = keys.size // length
        choose = partial(Selection.of, count, length, k, bool(origins), scheduler.target)
        selection = scheduler.decide_once((keys, k), choose)
        shape = (*rows, selection.parts * k)
        origins = [scheduler.anchor(TOPK, [keys, *origins], shape, selection, gives="indices")]
        keys = scheduler.anchor(TOPK, [keys], shape, selection, gives="values")
        if not selection.is_split:
            return keys, origins[0]


def _write_load(emitter: Emitter, selection: Selection, problem: Index) -> int:
    """Fills `held`, and gives the count of its quads."""
    lanes, keys, count = emitter.lanes, emitter.group.anchors[0].operands[0], 0
    row, part = problem // selection.parts, problem % selection.parts
    step, apart = (selection.team, 1) if selection.interleaved else (1, lanes.count)
    first = part * selection.chunk + Var("member", selection.team).index * apart
    columns = min(selection.chunk, upper_bound(selection.length))
    for offset in range(0, columns, selection.team * lanes.count):
        ramp = lanes.ramp(selection.length, first + offset, step)
        values = emitter.value(keys, row * selection.length + ramp.index)
        for quad in range(lanes.quads):
            start = first + offset + quad * QUAD * step
            entries = wgsl(
                "entries({}, {}, {}, {})", values.quad(quad), start, step, selection.length
            )
            emitter.code.line(f"held[{count}] = {{}};", entries)
            count += 1
    return count


def _write_finish(emitter: Emitter, selection: Selection, problem: Index) -> None:
    """The epilogue and the stores, for the winner at `rank`, which has `key` and was at `col`."""
    for anchor in emitter.group.anchors:
        value = Value.scalar(I32, "key" if anchor.attrs["gives"] == "values" else "i32(col)")
        for origins in anchor.operands[1:]:
            row = problem // selection.parts
            value = emitter.value(
                origins, row * selection.length + Var("col", selection.length).index
            )
        emitter.provide(anchor, value)
    index = problem * selection.k + Var("rank", selection.k).index
    for tensor in emitter.group.stores:
        emitter.store(tensor, index, emitter.value(tensor.node, index), None, owns_words=False)
