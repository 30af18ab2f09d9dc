"""A thread's place in a reduce kernel: its rows, and the columns that it takes at each step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from wgslfuse.compiler.kernels.reduce.schedule import Schedule
from wgslfuse.compiler.kernels.reduce.walk import Access
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import as_expr, wgsl
from wgslfuse.compiler.wgsl.loops import unseen_count
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, upper_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS, ZERO, Index, Var, restride
from wgslfuse.symbolic.shapes import ceil_div


@dataclass(frozen=True)
class Slot:
    """What one load covers: columns, and which of them lie within the row."""

    col: Index
    live: Value | None


Visit = Callable[[Index, Sequence[Slot]], None]
"""Writes one step, given the team's first column in it."""


class Seat:
    def __init__(
        self, emitter: Emitter, schedule: Schedule, workgroup: Index, target: Target
    ) -> None:
        self.emitter = emitter
        self.schedule = schedule
        self.member = Var("member", schedule.team).index
        self._team = Var("team", schedule.teams).index
        self._target = target
        self._passes = 0

        rows, walk = schedule.rows, schedule.walk
        self.part, block = self._part_and_block(workgroup)
        self.start = self.part * (rows.chunk or 0)
        """The team's first column."""
        self.first_turn = first = block * schedule.stacks_per_workgroup
        """The workgroup's first row, in the order of the walk."""
        if rows.along:
            turn, self.row_live = emitter.bounded("row", first + self._team, rows.stacks)
        elif walk.is_consecutive:
            word = first // walk.lanes + self._team
            word, _ = emitter.bounded("word", word, word.bounds[1] + 1)
            turn, self.row_live = self._share_out(ZERO, word, schedule.teams, rows.stacks)
        else:
            turn, self.row_live = self._share_out(first, self._team, schedule.teams, rows.stacks)
        self.stack = walk.row(turn)
        self.rows = [rows.in_stack(self.stack, ZERO + place) for place in range(rows.stack)]

    def over_the_row(self, visit: Visit) -> None:
        schedule, start, span = self.schedule, self.start, self.schedule.walk.span
        steps: Extent
        steps, rest = divmod(upper_bound(span), schedule.step_columns)
        if is_dynamic(span) and not schedule.is_resident:
            steps, rest = ceil_div(span, schedule.step_columns), 0
        assert not (schedule.rows.chunk and rest), "a part's last loads would reach into the next"

        def step(first: Index, columns: int) -> None:
            offsets = range(0, columns, schedule.load_columns)
            visit(first, [slot for offset in offsets for slot in self._slots(first + offset)])

        self._passes += 1
        if schedule.walk.access is Access.PAIRS and isinstance(steps, int) and steps > 1:
            # Outside the loop, the last step's values stay in registers for the next pass.
            steps, rest = steps - 1, rest + schedule.step_columns
        if rest and self._passes % 2 == 0:
            step(start + steps * schedule.step_columns, rest)
            rest = 0
        if upper_bound(steps) > 1:
            with self._loop(steps, backwards=self._passes % 2 == 0):
                step(
                    start + Var("step", steps).index * schedule.step_columns, schedule.step_columns
                )
        elif steps:
            step(start, schedule.step_columns)
        if rest:
            step(start + steps * schedule.step_columns, rest)

    def in_the_tile(self, load: int) -> tuple[Index, Index]:
        """The thread's row and column among the workgroup's, in one of a tile's loads."""
        schedule, first = self.schedule, ZERO + load * self.schedule.load_columns
        if schedule.rows.along:
            end = (load + 1) * schedule.load_columns
            return self._team, self._share_out(first, self.member, schedule.team, end)[0]
        rows = schedule.stacks_per_workgroup
        return self._share_out(ZERO, self._team, schedule.teams, rows)[0], first + self.member

    def _part_and_block(self, workgroup: Index) -> tuple[Index, Index]:
        rows, blocks = self.schedule.rows, self.schedule.workgroups_per_part
        if not rows.chunk and (rows.stores_elements or rows.stack > 1):
            return ZERO, workgroup
        # Backwards: what the kernel before wrote last, and the one after reads first, is in cache.
        last = blocks * rows.parts - 1
        turn, _ = self.emitter.bounded("turn", ZERO + last - workgroup, last + 1)
        if self.schedule.stacks_per_workgroup == 1:
            part, block = turn % rows.parts, turn // rows.parts
        else:
            part, block = turn // blocks, turn % blocks
        return self.emitter.bounded("part", part, rows.parts)[0], block

    @contextmanager
    def _loop(self, steps: Extent, backwards: bool) -> Iterator[None]:
        rows, code = self.schedule.rows, self.emitter.code
        if not backwards:
            has_many_loads = rows.stack > 1 and not rows.along
            count = unseen_count(steps, self._target) if has_many_loads else steps
            with self.emitter.block(wgsl("for (var step = 0u; step < {}; step++)", count)):
                yield
            return
        code.line("// Backwards, since what was read last is likeliest to be in cache.")
        with self.emitter.block(wgsl("for (var left = {}; left > 0u; left--)", steps)):
            code.line("let step = left - 1u;")
            yield

    def _slots(self, start: Index) -> list[Slot]:
        """Those of one load by each member, from the column `start` on."""
        walk, length = self.schedule.walk, self.schedule.rows.length
        if walk.access is Access.PAIRS:
            return [self._paired_slot(start)]
        if walk.rows.along:
            col, live = self._share_out(start, self.member, self.schedule.team, length)
            return [Slot(walk.col(col), live)]
        turn = start // walk.taps + self.member
        turn, live = self.emitter.bounded(None, turn, length // walk.taps)
        return [Slot(walk.col(turn * walk.taps + tap), live) for tap in range(walk.taps)]

    def _paired_slot(self, start: Index) -> Slot:
        """A row that starts on an odd element of the stores is taken from the one before."""
        lanes, length, step = self.emitter.lanes, self.schedule.rows.length, 2 * self.schedule.team
        walk, turn = self.schedule.walk, Var("row", self.schedule.rows.count).index
        first, row_start = start + self.member * 2, turn * length
        exact = lanes.ramp(length, first - row_start % 2, step, run=2)
        if row_start.is_multiple_of(2):
            return Slot(walk.col(exact.index), lanes.live(exact))
        # The same columns, spelled so that their addresses are seen to be even.
        [pair] = self.emitter.code.bind((as_expr(row_start // 2),), "pair")
        skew = Var(pair.text, MAX_ELEMENTS).index * 2 - row_start
        return Slot(
            walk.col(lanes.ramp(length, first + skew, step, run=2).index), lanes.live(exact)
        )

    def _share_out(
        self, start: Index, thread: Index, threads: int, extent: Extent
    ) -> tuple[Index, Value | None]:
        lanes = self.emitter.lanes
        ramp = lanes.shared_out(extent, thread, threads, start, self.schedule.walk.is_consecutive)
        return ramp.index, lanes.live(ramp)


def team_and_member(schedule: Schedule) -> dict[str, Index]:
    """Of a thread, for `rows.wgsl`."""
    thread, (members, teams) = Var("thread", schedule.threads).index, schedule.neighbours
    shape = (schedule.teams // teams, schedule.team // members, teams, members)
    return {
        "team_of_thread": restride(thread, shape, (teams, 0, 1, 0)),
        "member_of_thread": restride(thread, shape, (0, members, 0, 1)),
    }
