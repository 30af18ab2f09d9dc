"""A reduce kernel's code: stages of reductions over the same rows, then the stores.

Softmax, norms, variance and matvec are all this one shape. A stage is the reductions that need
only earlier stages' results. Where a row fits in registers, the emitter's merging of repeats keeps
its values there from stage to stage; where not, each stage loops over the row again.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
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
from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedules import ReduceSettings, Schedule
from wgslfuse.compiler.kernels.reduce.teams import (
    Team,
    partials_arrays,
    seat_of_a_thread,
    team_helpers,
    team_values,
)
from wgslfuse.compiler.kernels.reduce.terms import factored, reads_blocks
from wgslfuse.compiler.kernels.reduce.walk import Walk, wide_stores
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.loops import unseen_count
from wgslfuse.compiler.wgsl.templates import merged, render
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.nodes import Node
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import SUBGROUPS, Target
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, nominal, upper_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS, ONE, ZERO, Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("rows.wgsl")
_COMMENT_WIDTH = 97

READ_AGAIN = Reason(
    "read-again", "is read up to {times} times, since a row does not fit in registers"
)

_Accumulators = dict[tuple[Index, Node], AnyAccumulator]
"""By row and reduction."""


@dataclass(frozen=True)
class _Slot:
    """What one load covers: columns, and which of them lie within the row."""

    col: Index
    live: Value | None


@dataclass(frozen=True)
class _Result:
    """A row whose reductions a thread holds, and whether it is the one to store them."""

    row: Index
    is_own: Expr | None
    totals: dict[Node, Value]


def passes_over_a_row(group: Group, rows: Rows) -> int:
    return max(_stages(group).values()) + bool(wide_stores(group, rows))


def folded_types(group: Group) -> list[ElementType]:
    nodes = (node for anchor in group.anchors for node in (*anchor.operands, anchor))
    return list(dict.fromkeys(node.element for node in nodes))


def word_for(group: Group, walk: Walk) -> int:
    """The elements in a load. Where a row is only summed, that is a whole word of its codes."""
    rows, widest = walk.rows, max(group.word_lengths)
    is_one_pass = rows.along and not rows.chunk and passes_over_a_row(group, rows) == 1
    # The rows of a block have vectors of their own, and those must be read in coalesced words.
    takes_all = is_one_pass and reads_blocks(group) and not isinstance(rows, BlockRows)
    fits = rows.length % widest == 0 and walk.fills_words(widest)
    return widest if takes_all and fits else group.lanes


def write_entry_point(
    group: Group, walk: Walk, settings: ReduceSettings, target: Target
) -> EntryPoint:
    rows = walk.rows
    stage_of, wide = _stages(group), wide_stores(group, rows)
    stages, types = max(stage_of.values()), folded_types(group)
    schedule = Schedule(**asdict(settings), walk=walk, word=word_for(group, walk))
    grid = Grid.of(schedule.workgroups_per_part * rows.parts, target)
    emitter = Emitter(group, schedule.lanes, may_slide=True)
    emitter.memory.shared_spans = nominal(rows.length) + 1 if walk.is_short else 0
    writer = _Writer(emitter, schedule, grid.group, target)

    for stage in range(1, stages + 1):
        nodes = [node for node in group.nodes if stage_of[node] == stage]
        derived = [node for node in nodes if node.size == rows.count and not rows.chunk]
        writer.reduce([node for node in nodes if isinstance(node, Anchor)], derived)
    writer.store_rows([tensor for tensor in group.stores if tensor not in wide])
    writer.store_elements(wide)

    accesses, passes = emitter.memory.accesses, passes_over_a_row(group, rows)
    if passes > 1 and not schedule.is_resident:
        wide_loads = (tensor for node, tensor in group.loads.items() if node.size != rows.count)
        accesses.slow |= dict.fromkeys(wide_loads, READ_AGAIN.format(times=passes))
    code = render(
        _TEMPLATE,
        partials=partials_arrays(schedule, types),
        threads=schedule.threads,
        summary="\n// ".join(textwrap.wrap(f"{schedule}.", _COMMENT_WIDTH)),
        body=writer.emitter.code.finished(),
        **grid.template_values(),
        **team_values(schedule),
        **seat_of_a_thread(schedule),
    )
    return EntryPoint(
        code,
        grid,
        schedule.threads,
        schedule.lanes,
        f"reduce: {schedule}",
        accesses,
        schedule.workgroup_bytes * len(types),
        frozenset([SUBGROUPS] if schedule.shuffle_width > 1 else []),
        merged(team_helpers(schedule, type) for type in types),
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
    def __init__(
        self, emitter: Emitter, schedule: Schedule, workgroup: Index, target: Target
    ) -> None:
        self._target = target
        self.emitter = emitter
        self._code = emitter.code
        self._schedule = schedule
        self._rows = rows = schedule.rows
        self._team = Team(emitter, schedule)
        self._passes = 0
        self._member = Var("member", schedule.team).index

        per_part = schedule.workgroups_per_part
        self._part, _ = emitter.bounded("part", workgroup // per_part, rows.parts)
        self._start = self._part * (rows.chunk or 0)
        first = workgroup % per_part * schedule.stacks_per_workgroup
        team = Var("team", schedule.teams).index
        if rows.along:
            stack, self._row_live = emitter.bounded("row", first + team, rows.stacks)
        elif schedule.whole_words:
            word = first // schedule.lanes + team
            word, _ = emitter.bounded("word", word, word.bounds[1] + 1)
            stack, self._row_live = self._share_out(ZERO, word, schedule.teams, rows.stacks)
        else:
            stack, self._row_live = self._share_out(first, team, schedule.teams, rows.stacks)
        self._stack = schedule.walk.row(stack)
        self._own_rows = [rows.in_stack(self._stack, ZERO + place) for place in range(rows.stack)]
        self._results: list[_Result] = []

    def reduce(self, reductions: Sequence[Node], derived: Sequence[Node]) -> None:
        """`derived` have one element for each row, and are computed once, outside any loop."""
        self._code.paragraph()
        leads = {(found_together(node), node.operands[0]): node for node in reductions}
        accumulators = {
            (row, node): accumulator_for(node, row, self._start, self._team)
            for row in self._own_rows
            for node in leads.values()
        }
        self._over_the_row(partial(self._accumulate, accumulators))
        if self._schedule.deals:
            self._deal(reductions, accumulators)
            return
        is_own = Expr("member == 0u") if self._schedule.team > 1 else None
        self._results = [_Result(row, is_own, {}) for row in self._own_rows]
        for row in self._own_rows:
            totals = {key: accumulators[row, lead].totals() for key, lead in leads.items()}
            for node in reductions:
                ops = found_together(node)
                self.emitter.provide(node, totals[ops, node.operands[0]][ops.index(node.op)])
            for node in (*reductions, *derived):
                self.emitter.value(node, row)

    def _accumulate(self, accumulators: _Accumulators, slots: Sequence[_Slot]) -> None:
        cols, masks = [slot.col for slot in slots], [slot.live for slot in slots]
        if self._schedule.lanes > self.emitter.group.lanes:
            for (row, node), col in product(accumulators, cols):
                self.emitter.preload(node.operands[0], self._rows.element(row, col))
        for (row, node), accumulator in accumulators.items():
            terms, elements = node.operands[0], [self._rows.element(row, col) for col in cols]
            if node.op_name == "sum" and self._rows.along:
                pairs = [factored(self.emitter, terms, element) for element in elements]
                if isinstance(accumulator, Accumulator) and all(pairs):
                    accumulator.add_scaled(list(filter(None, pairs)), masks)
                    continue
            accumulator.add([self.emitter.value(terms, at) for at in elements], masks, cols)

    def _deal(self, reductions: Sequence[Node], accumulators: _Accumulators) -> None:
        rows, places = self._rows, []
        for first in range(0, rows.stack, self._schedule.team):
            is_own = self.emitter.lanes.inside(self._member + first, rows.stack)
            places.append((self._member + first) % rows.stack)
            row = rows.in_stack(self._stack, places[-1])
            self._results.append(_Result(row, is_own.first_lane if is_own else None, {}))
        for node in reductions:
            sums = [accumulators[row, node] for row in self._own_rows]
            partials = [each.partial for each in sums if isinstance(each, Accumulator)]
            totals = self._team.deal(node.op_name, partials, places)
            for result, total in zip(self._results, totals, strict=True):
                result.totals[node] = total

    def store_rows(self, tensors: Sequence[Tensor]) -> None:
        if not tensors:
            return
        self._code.paragraph()
        for is_own, results in groupby(self._results, lambda result: result.is_own):
            with self.emitter.only_if(is_own):
                for result, tensor in product(results, tensors):
                    for node, total in result.totals.items():
                        self.emitter.provide(node, total)
                    value = self.emitter.value(tensor.node, result.row)
                    index = self._part * self._rows.count + result.row
                    self._store(tensor, index, value, self._row_live)

    def store_elements(self, tensors: Sequence[Tensor]) -> None:
        def store(slots: Sequence[_Slot]) -> None:
            # All loads before any store: a compiler may not move a load up past a store.
            [row], position = self._own_rows, self.emitter.group.position_of(tensors[0])
            assert position
            owns_words = self._schedule.whole_words and self._fills_words_at(position)
            elements = [self._rows.at(position, row, slot.col) for slot in slots]
            values = [[self.emitter.value(t.node, at) for t in tensors] for at in elements]
            if self._schedule.walk.is_short and self._store_end_to_end(tensors, elements, values):
                return
            for slot, element, results in zip(slots, elements, values, strict=True):
                across, along = self._row_live, slot.live
                of_lanes, of_thread = (along, across) if self._rows.along else (across, along)
                with self.emitter.only_if(of_thread.first_lane if of_thread else None):
                    for tensor, value in zip(tensors, results, strict=True):
                        self.emitter.store(tensor, element, value, of_lanes, owns_words)

        if tensors:
            self._code.paragraph()
            self._over_the_row(store)

    def _fills_words_at(self, position: Index) -> bool:
        """Whether any thread's lanes are a word of a tensor that is stored so."""
        rows, walk, lanes = self._rows, self._schedule.walk, self.emitter.lanes
        row, col = Var("row", rows.count).index, Var("col", rows.length).index
        extent = rows.length if rows.along else rows.count
        ramp = lanes.ramp(extent, Var("word", ceil_div(extent, lanes.count)).index * lanes.count)
        row, col = (row, ramp.index) if rows.along else (ramp.index, col)
        first = lanes.consecutive(rows.at(position, walk.row(row), walk.col(col)))
        return first is not None and first.is_multiple_of(lanes.count)

    def _store_end_to_end(
        self, tensors: Sequence[Tensor], elements: Sequence[Index], values: Sequence[list[Value]]
    ) -> bool:
        """If the lanes' rows follow each other in the outputs, stores them as whole words."""
        lanes, length = self.emitter.lanes, len(elements)
        first, gaps = lanes.pattern(elements[0]) or (ZERO, [])
        is_dense = gaps == list(range(0, lanes.count * length, length))
        if not (
            is_dense and first.is_multiple_of(lanes.count) and elements[1] - elements[0] == ONE
        ):
            return False
        for number, tensor in enumerate(tensors):
            by_col = [results[number] for results in values]
            flat = [value.lane(lane) for lane in range(lanes.count) for value in by_col]
            for start in range(0, len(flat), lanes.count):
                type = by_col[0].type
                word = Value.vector(type, lanes.in_quads(type.vector, flat[start:]))
                ramp = lanes.ramp(tensor.node.size, first + start)
                self._store(tensor, ramp.index, self._code.let(word), lanes.live(ramp))
        return True

    def _store(self, tensor: Tensor, index: Index, value: Value, live: Value | None) -> None:
        self.emitter.store(tensor, index, value, live, self._schedule.whole_words)

    def _over_the_row(self, visit: Callable[[Sequence[_Slot]], None]) -> None:
        schedule, rows, start = self._schedule, self._rows, self._start
        steps: Extent
        span = schedule.walk.span
        steps, rest = divmod(upper_bound(span), schedule.step_columns)
        if is_dynamic(rows.span) and not schedule.is_resident:
            steps, rest = ceil_div(span, schedule.step_columns), 0
        assert not (rows.chunk and rest), "a part's last loads would reach into the next part"
        self._passes += 1
        if upper_bound(steps) > 1:
            step = Var("step", steps).index
            with self._loop(steps, backwards=self._passes % 2 == 0):
                visit(self._slots(start + step * schedule.step_columns, schedule.step_columns))
        elif steps:
            visit(self._slots(start, schedule.step_columns))
        if rest:
            visit(self._slots(start + steps * schedule.step_columns, rest))

    @contextmanager
    def _loop(self, steps: Extent, backwards: bool) -> Iterator[None]:
        if not backwards:
            has_many_loads = self._rows.stack > 1 and not self._rows.along
            count = unseen_count(steps, self._target) if has_many_loads else steps
            with self.emitter.block(wgsl("for (var step = 0u; step < {}; step++)", count)):
                yield
            return
        self._code.line("// Backwards, since what was read last is likeliest to be in cache.")
        with self.emitter.block(wgsl("for (var left = {}; left > 0u; left--)", steps)):
            self._code.line("let step = left - 1u;")
            yield

    def _slots(self, start: Index, columns: int) -> list[_Slot]:
        schedule, walk, rows = self._schedule, self._schedule.walk, self._rows
        slots = []
        for offset in range(0, columns, schedule.load_columns):
            if walk.pairs:
                slots.append(self._paired_slot(start + offset))
                continue
            if rows.along:
                col, live = self._share_out(
                    start + offset, self._member, schedule.team, rows.length
                )
                slots.append(_Slot(walk.col(col), live))
                continue
            turn = (start + offset) // walk.taps + self._member
            turn, live = self.emitter.bounded(None, turn, rows.length // walk.taps)
            slots += (_Slot(walk.col(turn * walk.taps + tap), live) for tap in range(walk.taps))
        return slots

    def _paired_slot(self, start: Index) -> _Slot:
        """A row that starts on an odd element is taken from the one before."""
        lanes, length, team = self.emitter.lanes, self._rows.length, self._schedule.team
        first, row_start = start + self._member * 2, self._stack * length
        exact = lanes.ramp(length, first - row_start % 2, 2 * team, run=2)
        live = lanes.live(exact)
        if row_start.is_multiple_of(2):
            return _Slot(exact.index, live)
        # The same columns, spelled so that their addresses are seen to be even.
        [pair] = self._code.bind((as_expr(row_start // 2),), "pair")
        skew = Var(pair.text, MAX_ELEMENTS).index * 2 - row_start
        return _Slot(lanes.ramp(length, first + skew, 2 * team, run=2).index, live)

    def _share_out(
        self, start: Index, thread: Index, threads: int, extent: Extent
    ) -> tuple[Index, Value | None]:
        """The positions of a thread's lanes, as `threads` threads share those from `start` on."""
        lanes = self.emitter.lanes
        if self._schedule.whole_words:
            ramp = lanes.ramp(extent, start + thread * lanes.count)
        else:
            ramp = lanes.ramp(extent, start + thread, step=threads)
        return ramp.index, lanes.live(ramp)
