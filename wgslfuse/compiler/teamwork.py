"""Folding values together: within a thread, and across a team by way of `reduce.wgsl`."""

from collections.abc import Sequence
from functools import reduce
from math import isqrt

from wgslfuse.compiler.code import Value, float_literal
from wgslfuse.compiler.emitter import Emitter
from wgslfuse.compiler.schedules import Schedule

_MOST_READ_BY_ALL = 16
"""Up to this size, each member of a team reads every other's partial result."""

Masks = Sequence[Value | None]


class Teamwork:
    """Folds by `sum`, `max` or `min`: to one f32 along a row, or to one for each lane across."""

    def __init__(self, emitter: Emitter, schedule: Schedule) -> None:
        self.emitter = emitter
        self.schedule = schedule
        self._code = emitter.code
        self._quads = emitter.lanes.quads

    def masked(self, values: Sequence[Value], masks: Masks, identity: float) -> list[Value]:
        pairs = zip(values, masks, strict=True)
        return [self.emitter.masked(value, live, identity) for value, live in pairs]

    def in_thread(self, op: str, values: Sequence[Value]) -> Value:
        by_quad = [[value.quad(quad) for value in values] for quad in range(self._quads)]
        if self.schedule.rows.along:
            every = [text for texts in by_quad for text in texts]
            return Value.scalar(self._code.let(f"lanes_{op}({folded(op, every)})"))
        return Value(self._code.let_each([folded(op, texts) for texts in by_quad]), is_vector=True)

    def in_team(self, op: str, value: Value) -> Value:
        if self.schedule.team == 1:
            return value
        seat = "team, member" + ", can_shuffle" * (self.schedule.shuffle_width > 1)
        calls = [f"team_{op}({part}, {seat})" for part in value.parts]
        return Value(self._code.let_each(calls, op), value.is_vector)

    def variable(self, prefix: str, start: float) -> Value:
        initial = Value.scalar(float_literal(start))
        if self.schedule.rows.along:
            return self._code.declare(prefix, initial)
        return self._code.declare(prefix, Value((initial.quad(0),) * self._quads, is_vector=True))


def folded(op: str, texts: Sequence[str]) -> str:
    return " + ".join(texts) if op == "sum" else reduce(lambda a, b: f"{op}({a}, {b})", texts)


def team_template_values(schedule: Schedule) -> dict[str, object]:
    """What `rows.wgsl` and `reduce.wgsl` need to know of a schedule."""
    team, along, width = schedule.team, schedule.rows.along, schedule.shuffle_width
    apart = 1 if along else schedule.teams
    # In a large team, a few members gather first: about its square root takes the fewest reads.
    readers = team
    if team > _MOST_READ_BY_ALL:
        readers = max(size for size in range(1, isqrt(team) + 1) if team % size == 0)
    return {
        "ops": ("sum", "max", "min"),
        "type": "f32" if along else "vec4f",
        "along": along,
        "team": team,
        "teams": schedule.teams,
        "threads": schedule.threads,
        "gatherers": readers if readers < team else 0,
        "gathered_offsets": range(readers * apart, team * apart, readers * apart),
        "final_offsets": range(apart, readers * apart, apart),
        "shuffles": width > 1,
        "shuffle_width": width,
        "shuffle_masks": [1 << bit for bit in range(width.bit_length() - 1)],
        "shuffled_offsets": range(1, team // width),
    }
