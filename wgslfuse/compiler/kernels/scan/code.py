"""A scan kernel's code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.scan.lines import SLOTS, Lines, ScanSettings
from wgslfuse.compiler.wgsl.emitter import Emitter, Results
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, call, joined, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.staging import Destination, Held, Tile
from wgslfuse.compiler.wgsl.templates import helpers_in, merged, render
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.formulas import infix
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, Var
from wgslfuse.symbolic.shapes import ceil_div

FEW_SEATS = 32
"""Across lines, fewer threads to a part would leave some of each subgroup idle."""

_HERE = Path(__file__).parent

_Place = tuple[Index, Value | None]
"""Of a load, and which of its lanes lie within the line."""


def write_entry_point(
    group: Group, lines: Lines, settings: ScanSettings, target: Target
) -> EntryPoint:
    lanes = lines.lanes(group.lanes)
    emitter = Emitter(group, lanes, may_slide=True)
    team, teams, tile = settings.team, settings.teams, lines.tile(settings, lanes)
    seats = ceil_div(lines.count, 1 if lines.along else lanes)
    if lines.chunk and not (lines.along or tile) and isinstance(seats, int) and seats < FEW_SEATS:
        # A workgroup goes on into the next part, where some of its threads would idle.
        grid = Grid.of(ceil_div(seats * lines.parts, teams), target)
        seat = grid.group * teams + Var("team", teams).index
        emitter.code.line("if ({} >= {}) {{ return; }}", seat, seats * lines.parts)
        part, _ = emitter.bounded("part", seat // seats, lines.parts)
        writer = _Writer(emitter, lines, ScanSettings(1, seats), part, ZERO, seat % seats)
    else:
        per_part = ceil_div(seats, teams)
        grid = Grid.of(per_part * lines.parts, target)
        part, _ = emitter.bounded("part", grid.group // per_part, lines.parts)
        first = grid.group % per_part * teams
        writer = _Writer(emitter, lines, settings, part, first, Var("team", teams).index)
    if lines.along:
        writer.along()
    else:
        writer.across()

    split = f", each split over {lines.parts:,} workgroups" * bool(lines.chunk)
    share = (
        f"{team} thread{'s' * (team > 1)} to a line" if lines.along else "coalesced across lines"
    )
    schedule = f"{lines.count:,} line{'s' * (lines.count != 1)} of {lines.length:,}{split}; {share}"
    threads, type = team * teams, writer.type
    code = render(
        _HERE / "scan.wgsl",
        summary=schedule,
        threads=threads,
        team=team,
        body=emitter.code.finished(),
        **grid.template_values(),
    )
    rounds = {"reaches": tuple(4**n for n in range(team.bit_length() // 2)), "backs": (1, 2, 3)}
    sizes = {"threads": threads, "team": team, "teams": teams}
    helpers = helpers_in(_HERE / "team.wgsl", vector=type.vector, **sizes, **rounds)
    helpers = merged([helpers, tile.helpers if tile else {}])
    shared = lines.workgroup_bytes(settings, lanes)
    accesses = emitter.memory.accesses
    return EntryPoint(
        code, grid, threads, lanes, f"scan: {schedule}", accesses, shared, helpers=helpers
    )


class _Writer:
    def __init__(
        self,
        emitter: Emitter,
        lines: Lines,
        settings: ScanSettings,
        part: Index,
        first_seat: Index,
        team: Index,
    ) -> None:
        [self._scan] = emitter.group.anchors
        self.type = self._scan.element
        self._emitter = emitter
        self._code = emitter.code
        self._lines = lines
        self._settings = settings
        self._part = part
        self._first_seat = first_seat
        self._team = team

    def along(self) -> None:
        """A thread sums within each of its loads, and the team scans those loads' totals."""
        emitter, lines, lanes = self._emitter, self._lines, self._emitter.lanes
        line, is_a_line = emitter.bounded("line", self._first_seat + self._team, lines.count)
        team = self._settings.team
        carry = self._code.var(self._sum_before(line), "carry")
        width = team * lanes.count
        slots = range(min(SLOTS, ceil_div(upper_bound(lines.span), width)))

        def own_words(extent: Extent, start: Index | int) -> Var:
            return lanes.shared_out(extent, Var("member", team).index, team, start, True)

        with self._steps(len(slots) * width) as start:
            ramps = [own_words(lines.length, start + slot * width) for slot in slots]
            places = [(lines.element(line, r.index, lines.length), lanes.live(r)) for r in ramps]
            own = [self._within_lanes(self._term(*place)) for place in places]
            totals = [wgsl("{}.w", sums.parts[-1]) for sums in own] + ["0"] * (SLOTS - len(slots))
            mine = wgsl("{}({})", self.type.vector, joined(", ", totals))
            [scanned] = self._code.bind((call("team_scan", mine, "team, member"),), "scanned")
            sums, so_far = [], carry
            for within, slot in zip(own, "xyzw", strict=False):
                before = self._add(so_far, self._field(scanned, "before", slot))
                sums.append(self._add(within, before))
                so_far = self._add(so_far, self._field(scanned, "total", slot))
            if tile := lines.tile(self._settings, lanes.count):
                results, loads = self._results(places, sums), ceil_div(tile.columns, width)
                cols = [own_words(loads * width, n * width).index for n in range(loads)]
                for n in slots[::loads]:
                    seats = [
                        (self._team, col, live)
                        for col, (_, live) in zip(cols, places[n:], strict=False)
                    ]
                    self._stage(tile, self._first_seat, start + n * width, seats, results[n:])
            else:
                self._store(places, sums, is_a_line, owns_words=True)
            self._code.assign(carry, so_far)

    def across(self) -> None:
        """A thread takes its lanes' lines alone."""
        emitter, lines, lanes = self._emitter, self._lines, self._emitter.lanes
        tile, first = lines.tile(self._settings, lanes.count), self._first_seat * lanes.count
        in_words = lines.inner % lanes.count == 0
        ramp = lanes.shared_out(lines.count, self._team, self._settings.teams, first, in_words)
        before, live = self._sum_before(ramp.index), lanes.live(ramp)
        carry = self._code.var(
            Value.vector(self.type, map(before.quad, range(lanes.quads))), "carry"
        )
        slots = range(min(lines.slots, upper_bound(lines.span)))
        with self._steps(len(slots)) as start:
            cols = [emitter.bounded(None, start + slot, lines.length) for slot in slots]
            places = [(lines.element(ramp.index, col, lines.length), live) for col, _ in cols]
            terms = [self._term(index, None) for index, _ in places]
            sums = list(accumulate(terms, self._add, initial=carry))[1:]
            if tile:
                own = lanes.shared_out(tile.rows, self._team, self._settings.teams, 0, in_words)
                seats = [(own.index, ZERO + slot, None) for slot in slots]
                self._stage(tile, first, start, seats, self._results(places, sums))
            else:
                for place, total, (_, is_a_col) in zip(places, sums, cols, strict=True):
                    self._store([place], [total], is_a_col, in_words)
            self._code.assign(carry, sums[-1])

    @contextmanager
    def _steps(self, columns: int) -> Iterator[Index]:
        """Gives the column at which a step starts."""
        steps = ceil_div(self._lines.span, columns)
        with self._emitter.block(wgsl("for (var step = 0u; step < {}; step++)", steps)):
            yield self._part * (self._lines.chunk or 0) + Var("step", steps).index * columns

    def _sum_before(self, line: Index) -> Value:
        """Of the parts before this one."""
        lines = self._lines
        if not lines.chunk or self._part == ZERO:
            return literal(0, self.type)
        self._code.line("let previous = max(part, 1u) - 1u;")
        at = lines.element(line, Var("previous", lines.parts).index, lines.parts)
        ends = self._emitter.value(self._scan.operands[1], at)
        return self._emitter.masked(ends, self._emitter.lanes.inside(self._part - 1, lines.parts))

    def _term(self, index: Index, live: Value | None) -> Value:
        return self._emitter.masked(self._emitter.value(self._scan.operands[0], index), live)

    def _within_lanes(self, terms: Value) -> Value:
        quads: list[Expr] = []
        for number in range(self._emitter.lanes.quads):
            sums = call("running", terms.quad(number))
            quads += self._code.bind((wgsl("{} + {}.w", sums, quads[-1]) if quads else sums,))
        return Value.vector(self.type, quads)

    def _field(self, scanned: Expr, field: str, slot: str) -> Value:
        return Value.scalar(self.type, wgsl("{}.{}.{}", scanned, field, slot))

    def _add(self, a: Value, b: Value) -> Value:
        return self._emitter.apply(infix("{a} + {b}"), {"a": a, "b": b}, self.type)

    def _results(self, places: Sequence[_Place], sums: Sequence[Value]) -> list[Results]:
        emitter, results = self._emitter, []
        for (index, _), total in zip(places, sums, strict=True):
            emitter.provide(self._scan, total)
            results.append(emitter.results(emitter.group.stores, index))
        return results

    def _stage(
        self,
        tile: Tile,
        first_line: Index,
        first_col: Index,
        seats: Sequence[tuple[Index, Index, Value | None]],
        results: Sequence[Results],
    ) -> None:
        """Each of the `seats` is a load's row and column in the tile, and its live lanes."""
        lines = self._lines
        address = partial(lines.element, length=lines.length)
        to = Destination(address, first_line, first_col, lines.count, lines.length)
        for tensor in self._emitter.group.stores:
            pairs = zip(seats, results, strict=False)
            held = [Held(row, col, values[tensor], live) for (row, col, live), values in pairs]
            tile.store(self._emitter, tensor, held, to)

    def _store(
        self,
        places: Sequence[_Place],
        sums: Sequence[Value],
        is_live: Value | None,
        owns_words: bool,
    ) -> None:
        results = self._results(places, sums)
        with self._emitter.only_if(is_live):
            for (index, live), values in zip(places, results, strict=True):
                self._emitter.store_all(values, index, live, owns_words)
