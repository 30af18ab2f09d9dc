"""The row program: stages of reductions over the same rows, then the stores.

Softmax, norms, variance and matvec are all this one skeleton. A stage is the reductions that need
only earlier stages' results. Where a row fits in registers, the emitter's merging of repeats keeps
its values there from stage to stage; where not, each stage loops over the row again.
"""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wgslfuse.compiler.accumulators import accumulator_for
from wgslfuse.compiler.code import Value
from wgslfuse.compiler.emitter import Emitter, Labeller
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.kernel import Kernel, fold_grid
from wgslfuse.compiler.preprocessor import render
from wgslfuse.compiler.rows import Rows, rows_of
from wgslfuse.compiler.schedules import Schedule, choose_schedule
from wgslfuse.compiler.teamwork import Teamwork, team_template_values
from wgslfuse.core.index import Index, Var
from wgslfuse.core.shapes import ceil_div
from wgslfuse.core.target import SUBGROUPS, Target
from wgslfuse.graph.nodes import Node

_COMMENT_WIDTH = 97


@dataclass(frozen=True)
class _Slot:
    """What one load covers: elements of the operand, and which of them lie within the row."""

    element: Index
    live: Value | None


def row_kernel(group: Group, rows: Rows, target: Target, label: Labeller) -> Kernel:
    stage_of = _stages(group)
    wide = [t for t in group.stores if not rows.chunk and t.node.size != rows.count]
    stages = max(stage_of.values())
    schedule = choose_schedule(rows, group.lanes, stages + bool(wide), target)
    per_part = ceil_div(rows.count, schedule.rows_per_workgroup)
    grid = fold_grid(per_part * rows.parts, target)
    writer = _Writer(Emitter(group, label, schedule.lanes), schedule, grid[0] * grid[1])

    for stage in range(1, stages + 1):
        nodes = [node for node in group.nodes if stage_of[node] == stage]
        writer.reduce([node for node in nodes if rows_of(node)])
        writer.derive([node for node in nodes if node.size == rows.count and not rows.chunk])
    writer.store_rows([tensor for tensor in group.stores if tensor not in wide])
    writer.store_elements(wide)

    code = render(
        "rows.wgsl",
        summary="\n// ".join(textwrap.wrap(f"{schedule}.", _COMMENT_WIDTH)),
        folded=grid[1] > 1,
        workgroups_across=grid[0],
        body=writer.emitter.code,
        **team_template_values(schedule),
    )
    return Kernel(
        code,
        grid,
        schedule.threads,
        f"row program: {schedule}",
        writer.emitter.memory.in_words,
        schedule.workgroup_bytes,
        frozenset([SUBGROUPS] if schedule.shuffle_width > 1 else []),
    )


def _stages(group: Group) -> dict[Node, int]:
    """For each value, the stage after which it can be computed."""
    stage_of: dict[Node, int] = {}
    for node in group.nodes:
        earlier = max(stage_of.get(operand, 0) for operand in node.operands)
        stage_of[node] = earlier + (rows_of(node) is not None)
    return stage_of


class _Writer:
    def __init__(self, emitter: Emitter, schedule: Schedule, workgroups: int) -> None:
        self.emitter = emitter
        self._code = emitter.code
        self._schedule = schedule
        self._rows = rows = schedule.rows
        self._teamwork = Teamwork(emitter, schedule)
        self._passes = 0
        self._member = Var("member", schedule.team).index

        per_part = ceil_div(rows.count, schedule.rows_per_workgroup)
        workgroup = Var("group", workgroups).index
        if (
            workgroups > per_part * rows.parts
        ):  # The same for a whole workgroup, so barriers allow it.
            with self._code.block(f"if (group >= {per_part * rows.parts}u)"):
                self._code.line("return;")
            workgroup = Var("group", per_part * rows.parts).index
        self._part = self._named("part", workgroup // per_part)
        first, team = (
            workgroup % per_part * schedule.rows_per_workgroup,
            Var("team", schedule.teams).index,
        )
        if rows.along:
            self._row, self._row_live = self._bounded("row", first + team, rows.count)
        else:
            self._row, self._row_live = self._spread(first, team, schedule.teams, rows.count)

    def reduce(self, reductions: Sequence[Node]) -> None:
        self._code.paragraph()
        accumulators = [accumulator_for(node, self._teamwork) for node in reductions]

        def add(slots: Sequence[_Slot]) -> None:
            for node, accumulator in zip(reductions, accumulators, strict=True):
                values = [self.emitter.value(node.operands[0], slot.element) for slot in slots]
                accumulator.add(values, [slot.live for slot in slots])

        self._over_the_row(add)
        for node, accumulator in zip(reductions, accumulators, strict=True):
            self.emitter.provide(node, accumulator.total())

    def derive(self, nodes: Sequence[Node]) -> None:
        """Values with one element for each row are computed once, outside any loop."""
        for node in nodes:
            self.emitter.value(node, self._row)

    def store_rows(self, tensors: Sequence[Tensor]) -> None:
        if not tensors:
            return
        self._code.paragraph()
        index = self._part * self._rows.count + self._row
        with self.emitter.only_if("member == 0u" if self._schedule.team > 1 else None):
            for tensor in tensors:
                value = self.emitter.value(tensor.node, self._row)
                self.emitter.memory.store(tensor, index, value, self._row_live)

    def store_elements(self, tensors: Sequence[Tensor]) -> None:
        def store(slots: Sequence[_Slot]) -> None:
            # All loads before any store: a compiler may not move a load up past a store.
            values = [[self.emitter.value(t.node, slot.element) for t in tensors] for slot in slots]
            for slot, results in zip(slots, values, strict=True):
                across, along = self._row_live, slot.live
                of_lanes, of_thread = (along, across) if self._rows.along else (across, along)
                with self.emitter.only_if(of_thread.parts[0] if of_thread else None):
                    for tensor, value in zip(tensors, results, strict=True):
                        self.emitter.memory.store(tensor, slot.element, value, of_lanes)

        if tensors:
            self._code.paragraph()
            self._over_the_row(store)

    def _over_the_row(self, visit: Callable[[Sequence[_Slot]], None]) -> None:
        schedule, rows = self._schedule, self._rows
        start = self._part * (rows.chunk or 0)
        steps, rest = divmod(rows.chunk or rows.length, schedule.step_columns)
        assert not (rows.chunk and rest), "a part's last loads would reach into the next part"
        self._passes += 1
        if steps > 1:
            step = Var("step", steps).index
            if self._passes % 2 == 0:  # What the last pass read last is likeliest to be in cache.
                step = Index((), steps - 1) - step
            with self.emitter.block(f"for (var step = 0u; step < {steps}u; step++)"):
                visit(self._slots(start + step * schedule.step_columns, schedule.step_columns))
        elif steps:
            visit(self._slots(start, schedule.step_columns))
        if rest:
            visit(self._slots(start + steps * schedule.step_columns, rest))

    def _slots(self, start: Index, columns: int) -> list[_Slot]:
        schedule, rows = self._schedule, self._rows
        slots = []
        for offset in range(0, columns, schedule.load_columns):
            if rows.along:
                col, live = self._spread(start + offset, self._member, schedule.team, rows.length)
            else:
                col, live = self._bounded(None, start + offset + self._member, rows.length)
            slots.append(_Slot(rows.element(self._row, col), live))
        return slots

    def _spread(
        self, start: Index, thread: Index, threads: int, extent: int
    ) -> tuple[Index, Value | None]:
        """The positions of a thread's lanes, as `threads` threads share those from `start` on."""
        lanes = self.emitter.lanes
        if self._schedule.whole_words:
            var = lanes.spread(extent, start + thread * lanes.count)
        else:
            var = lanes.spread(extent, start + thread, step=threads)
        return var.index, lanes.live(var)

    def _bounded(self, name: str | None, index: Index, extent: int) -> tuple[Index, Value | None]:
        """A position that is the same in all lanes, and whether it lies within `extent`."""
        if name and extent > 1:
            self._code.line(f"let {name} = {index};")
        variable = name or self._code.let(str(index), "col")
        live = None if index.within(extent) else Value.scalar(f"{variable} < {extent}u")
        return Var(variable, extent).index, live

    def _named(self, name: str, index: Index) -> Index:
        return self._bounded(name, index, index.bounds[1] + 1)[0]
