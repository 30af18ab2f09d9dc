"""Joins the parts of an attention whose keys are split. Each is scaled to the highest peak."""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.kernels.attention.results import write_result
from wgslfuse.compiler.wgsl.accesses import Accesses
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import bracketed
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("merge.wgsl")
_PART_BYTES = 2 * WORD_BYTES


@dataclass(frozen=True)
class Merging:
    """A `team` of threads shares the parts of one word of the result."""

    team: int
    teams: int


def write_entry_point(
    group: Group, attention: Attention, settings: Merging, target: Target
) -> EntryPoint:
    rows, words = attention.batch * attention.rows, ceil_div(attention.width, QUAD)
    row, col = Var("row", rows).index, Var("word", words).index * QUAD
    loader, finisher = Emitter(group, QUAD), Emitter(group, QUAD)
    _write_load(loader, attention, row, col)
    write_result(finisher, attention, row, col, Value.vector(ElementType.F32, ["sums"]))

    team, threads = settings.team, settings.team * settings.teams
    grid = Grid.of(ceil_div(rows * words, settings.teams), target)
    schedule = f"{rows:,} rows from {attention.parts:,} parts each; "
    schedule += f"{team} thread{'s' * (team > 1)} to a word"
    code = render(
        _TEMPLATE,
        summary=schedule,
        **vars(settings),
        threads=threads,
        shares=team > 1,
        members=range(team),
        turns=range(0, upper_bound(attention.parts), team),
        gain=attention.steps.binary_gain,
        rows=bracketed(rows),
        words=words,
        parts=bracketed(attention.parts),
        load=loader.code.finished(),
        finish=finisher.code.finished(),
        **grid.template_values(),
    )
    accesses = Accesses.of(emitter.memory.accesses for emitter in (loader, finisher))
    workgroup_bytes = _PART_BYTES * threads if team > 1 else 0
    schedule = f"attention's merge: {schedule}"
    return EntryPoint(code, grid, threads, QUAD, schedule, accesses, workgroup_bytes)


def _write_load(emitter: Emitter, attention: Attention, row: Index, col: Index) -> None:
    [parts] = emitter.group.anchors[0].operands
    [sums], [weights] = (
        emitter.value(
            parts, emitter.lanes.ramp(parts.size, attention.in_parts(row) + at).index
        ).parts
        for at in (col, attention.peak_col)
    )
    emitter.code.line("return Part({0} * exists, {1}.x, {1}.y * exists);", sums, weights)
