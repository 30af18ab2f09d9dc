"""Folding values together: within a thread, and across a team by way of `team.wgsl`."""

from collections.abc import Sequence
from functools import reduce
from math import gcd, isqrt
from pathlib import Path

from wgslfuse.compiler.kernels.reduce.schedule import Schedule
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, call, joined, wgsl
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.index import Index, Var

_TEMPLATE = Path(__file__).with_name("team.wgsl")
_OPS = "sum", "max", "min"
_SUFFIXES = {ElementType.F32: "", ElementType.I32: "_i32"}
_MAX_READ_BY_ALL = 16
"""Up to this size, each member of a team reads every other's partial result."""
_READS_TO_GATHER = 8
_MAX_SUBGROUPS_READ_BY_ALL = 8
"""With more in a team, their results are joined by shuffles too."""

Masks = Sequence[Value | None]


class Team:
    """Folds by `sum`, `max` or `min`: to one scalar along a row, or to one for each lane across."""

    def __init__(self, emitter: Emitter, schedule: Schedule) -> None:
        self.emitter = emitter
        self.schedule = schedule
        self._code = emitter.code
        self._quads = range(emitter.lanes.quads)

    def masked(self, values: Sequence[Value], masks: Masks, blank: Value) -> list[Value]:
        pairs = zip(values, masks, strict=True)
        return [self.emitter.masked(value, live, blank) for value, live in pairs]

    def fold_in_thread(self, op: str, values: Sequence[Value]) -> Value:
        type, by_quad = values[0].type, [[v.quad(quad) for v in values] for quad in self._quads]
        if self.schedule.rows.along:
            every = [part for parts in by_quad for part in parts]
            return self._code.let(
                Value.scalar(type, call(f"lanes_{op}{_SUFFIXES[type]}", folded(op, every)))
            )
        return self._code.let(Value.vector(type, (folded(op, parts) for parts in by_quad)))

    def fold_in_team(self, op: str, value: Value) -> Value:
        if self.schedule.team == 1:
            return value
        seat = "team, member" + ", can_shuffle" * (self.schedule.shuffle_width > 1)
        calls = tuple(call(f"team_{op}{_SUFFIXES[value.type]}", part, seat) for part in value.parts)
        return self._code.let(Value(value.type, calls, value.is_vector), op)

    def deal(self, op: str, values: Sequence[Value], places: Sequence[Index]) -> list[Value]:
        """Of a value for each row of a stack: the team's totals for this member's `places`."""
        schedule, type = self.schedule, values[0].type
        array, pitch = f"partials{_SUFFIXES[type]}", schedule.team + 1  # No two share a bank.
        first = Var("team", schedule.teams).index * (len(values) * pitch)
        for row, value in enumerate(values):
            at = first + Var("member", schedule.team).index + row * pitch
            self._code.line("{}[{}] = {};", array, at, *value.parts)
        self._code.line("workgroupBarrier();")
        totals = []
        for place in places:
            [start] = self._code.bind((as_expr(first + place * pitch),), "start")
            parts = [wgsl("{}[{} + {}]", array, start, n) for n in range(schedule.team)]
            totals.append(self._code.var(Value.scalar(type, folded(op, parts)), op))
        self._code.line("workgroupBarrier();")
        return totals

    def variable(self, prefix: str, initial: Value) -> Value:
        if not self.schedule.rows.along:
            initial = Value.vector(initial.type, map(initial.quad, self._quads))
        return self._code.var(initial, prefix)


def folded(op: str, parts: Sequence[Expr]) -> Expr:
    if op == "sum":
        return joined(" + ", parts)
    return reduce(lambda a, b: wgsl("{}({}, {})", op, a, b), parts)


def team_values(schedule: Schedule) -> dict[str, str | int]:
    """What `rows.wgsl` and `team.wgsl` both need to know of a schedule."""
    return {
        "members_adjoin": schedule.neighbours[0] > 1,
        "team": schedule.team,
        "teams": schedule.teams,
        "shuffles": schedule.shuffle_width > 1,
        "shuffle_width": schedule.shuffle_width,
    }


def partials_arrays(schedule: Schedule, types: Sequence[ElementType]) -> list[str]:
    """The declarations of the workgroup memory that teams fold in."""
    if schedule.team == 1:
        return []
    count = schedule.partials_bytes // 4 if schedule.deals else schedule.threads
    return [f"partials{_SUFFIXES[t]}: array<{_held(schedule, t)}, {count}>" for t in types]


def _held(schedule: Schedule, type: ElementType) -> str:
    return type.scalar if schedule.rows.along else type.vector


def team_helpers(schedule: Schedule, type: ElementType) -> Helpers:
    team, width = schedule.team, schedule.shuffle_width
    apart = 1 if schedule.neighbours[0] > 1 else schedule.teams
    # In a large team, a few members gather first: about its square root takes the fewest reads.
    readers = team
    if schedule.neighbours[0] == 1 and team > QUAD:
        # Side by side, members are in different subgroups, and none of their reads is shared.
        readers = _divisor_up_to(min(team // _READS_TO_GATHER, isqrt(team)), team)
    elif team > _MAX_READ_BY_ALL:
        readers = _divisor_up_to(isqrt(team), team)
    subgroups = team // width
    rejoined = gcd(subgroups, width) if subgroups > _MAX_SUBGROUPS_READ_BY_ALL else 1
    return helpers_in(
        _TEMPLATE,
        ops=_OPS,
        suffix=_SUFFIXES[type],
        scalar=type.scalar,
        vector=type.vector,
        type=_held(schedule, type),
        gatherers=readers if readers < team else 0,
        gathered_offsets=range(readers * apart, team * apart, readers * apart),
        final_offsets=range(apart, readers * apart, apart),
        shuffle_masks=_shuffle_masks(width),
        shuffled_offsets=range(1, subgroups),
        rejoined=rejoined,
        rejoined_offsets=range(rejoined, subgroups, rejoined),
        rejoined_masks=_shuffle_masks(rejoined),
        **team_values(schedule),
    )


def _shuffle_masks(width: int) -> tuple[int, ...]:
    return tuple(1 << bit for bit in range(width.bit_length() - 1))


def _divisor_up_to(most: int, number: int) -> int:
    return max(size for size in range(1, max(most, 1) + 1) if number % size == 0)
