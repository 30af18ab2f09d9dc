"""How a row program's work is divided among threads. Every tuned number for rows is here."""

from dataclasses import dataclass, replace
from math import gcd

from wgslfuse.compiler.code import QUAD
from wgslfuse.compiler.kernel import most_threads
from wgslfuse.compiler.rows import Rows
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import SUBGROUPS, Limit, Target
from wgslfuse.symbolic.dynamic import always_le, most
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

THREADS = 256
MOST_THREADS = 1024
VALUES = 16
"""The values that a thread should have in flight, to hide the latency of memory."""
MOST_VALUES = 32
"""The values of a row that a thread can keep in registers."""
STREAMING = {4: (1024, 32), 8: (512, 32)}
"""Threads and values for a row that is read more than once, by the elements in a word."""
WARP = 32
"""The subgroup width that teams are sized for. On a narrower one, a team may not shuffle."""
NARROWEST = 8
"""The fewest threads to a row that is read in single elements."""
STACK_THREADS = 128
STACK_UNROLL = 2
"""A stack has a load in flight for each of its rows, and so needs more registers."""
ACROSS = 32
"""Threads side by side across rows: enough that each access covers whole cache lines."""
SHORT_ACROSS = 64
MANY_ROWS = 1 << 14
"""Across many short rows, such as a convolution's windows, a thread takes whole ones."""

MOST_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MOST_GROWTH = 64
"""A dynamic row is planned at this share of its longest or more, so its loops stay short."""
MOST_PARTS = 4096
SHORTEST_SPLIT = 512
PART_ELEMENTS = 1 << 14
MOST_PART_ELEMENTS = 1 << 16
"""Across rows, each part writes many partials, so a large tensor takes larger parts."""
ENOUGH_WORKGROUPS = 512
MOST_ATOMIC_STORES = 1 << 20

_SCRATCH_BYTES_PER_THREAD = 16

_Sizes = tuple[int, int, int]
"""`team`, `teams` and `unroll`."""


@dataclass(frozen=True)
class Division:
    """A row program's settings. A workgroup is `teams` teams of `team` threads."""

    team: int
    teams: int
    unroll: int
    """The loads that a thread makes in one step."""
    shuffles: bool


@dataclass(frozen=True)
class Schedule(Division):
    """A team works on one row at a time, or on one stack of rows.

    Across rows, a thread's lanes are neighbouring rows, so a team works on `lanes` of them.
    """

    rows: Rows
    word: int
    """The elements in 16 bytes."""

    @property
    def whole_words(self) -> bool:
        """Lanes are consecutive. If not, they interleave with the neighbouring threads' lanes."""
        return self.rows.fills_words(self.word)

    @property
    def lanes(self) -> int:
        return _lanes(self.rows, self.word)

    @property
    def shuffle_width(self) -> int:
        """How many of a team join their results by shuffles, where subgroups are that wide."""
        return gcd(self.team, WARP) if self.shuffles else 1

    @property
    def workgroup_bytes(self) -> int:
        partials = self.threads * (4 if self.rows.along else 4 * QUAD) if self.team > 1 else 0
        return round_up(partials, 16)  # As WebGPU counts a variable.

    @property
    def threads(self) -> int:
        return self.team * self.teams

    @property
    def load_columns(self) -> int:
        """The columns that a team covers with one load each."""
        return self.team * (self.lanes if self.rows.along else 1)

    @property
    def step_columns(self) -> int:
        return self.load_columns * self.unroll

    @property
    def is_resident(self) -> bool:
        """One step covers all, so values stay in registers from one stage to the next."""
        return always_le(self.rows.span, self.step_columns)

    @property
    def stacks_per_workgroup(self) -> int:
        return self.teams * (1 if self.rows.along else self.lanes)

    @property
    def workgroups_per_part(self) -> int:
        return ceil_div(self.rows.stacks, self.stacks_per_workgroup)

    def __str__(self) -> str:
        rows = self.rows
        if rows.chunk:
            holding = f"each split over {rows.parts:,} workgroups, into f32 partials"
        else:
            holding = "held in registers" if self.is_resident else "streamed in a loop"
        share = "a row" if rows.stack == 1 else f"{rows.stack} rows that share their loads,"
        return (
            f"{rows.count:,} row{'s' * (rows.count != 1)} of {rows.length:,}, {holding}; "
            f"{self.team} thread{'s' * (self.team > 1)} to {share} and "
            f"{min(self.stacks_per_workgroup, most(rows.stacks)) * rows.stack} to a workgroup; "
            f"{'whole words' if self.whole_words else 'single elements'}, "
            f"coalesced {'along the row' if rows.along else 'across rows'}"
        )


def choose_schedule(rows: Rows, word: int, passes: int, target: Target) -> Schedule:
    """`passes` is the times that a row is gone over."""
    lanes = _lanes(rows, word)
    if not rows.along:
        return Schedule(*_divide_across(rows, lanes, passes, target), False, rows, word)
    sizes = _divide_along(rows, lanes, passes, word, target)
    return Schedule(*sizes, SUBGROUPS in target.features, rows, word)


def divisions(default: Schedule, target: Target) -> list[Division]:
    """The default, then those of its neighbours that can run."""
    team, teams, unroll = default.team, default.teams, default.unroll
    sizes = [
        (team // 2, teams * 2, unroll * 2),
        (team * 2, max(1, teams // 2), ceil_div(unroll, 2)),
        (team, teams * 2, unroll),
        (team, teams // 2, unroll),
        (team // 2, teams, unroll * 2),
        (team // 2, teams * 2, unroll),
        (team, teams, unroll * 2),
        (team, teams, unroll // 2),
    ]
    others = [replace(default, team=a, teams=b, unroll=c) for a, b, c in sizes if a * b * c]
    others.append(replace(default, shuffles=False))
    kept = [default, *(schedule for schedule in others if _can_run(schedule, target))]
    return list(dict.fromkeys(Division(s.team, s.teams, s.unroll, s.shuffles) for s in kept))


def _can_run(schedule: Schedule, target: Target) -> bool:
    chunk, step = schedule.rows.chunk, schedule.step_columns
    return (
        schedule.threads <= _thread_limits(target)[1]
        and (chunk or 0) % step == 0
        and most(schedule.rows.span) <= 4 * MOST_STEPS * step
    )


def fits_in_registers(rows: Rows, target: Target) -> bool:
    return all(choose_schedule(rows, lanes, 2, target).is_resident for lanes in (QUAD, 2 * QUAD))


def should_store_elements(rows: Rows, dtype: DType, target: Target) -> bool:
    """Packed f16 takes two atomics for each element of a shared word. Reading twice is faster."""
    needs_atomics = dtype is DType.F16 and target.packs_f16 and not rows.fills_words(dtype.per_word)
    return not needs_atomics or rows.count * rows.length < MOST_ATOMIC_STORES


def split_chunk(rows: Rows, target: Target) -> int | None:
    """The columns in each part, if a workgroup for each row would be too few or take too long."""
    schedule = choose_schedule(rows, 2 * QUAD, 1, target)
    stacks, length, longest = int(rows.stacks), int(rows.length), most(rows.length)
    workgroups = int(schedule.workgroups_per_part)
    width = min(stacks, schedule.stacks_per_workgroup)
    # A stack joins and writes a partial for each of its rows, so its parts are longer by as much.
    share = min(stacks * length // (2 * ENOUGH_WORKGROUPS), MOST_PART_ELEMENTS) * rows.stack
    elements = PART_ELEMENTS if rows.along else max(share, PART_ELEMENTS)
    chunk = power_of_two(max(elements // width, ceil_div(longest, MOST_PARTS)))
    pays_from = max(SHORTEST_SPLIT, chunk * max(2, workgroups // 8))
    too_few = workgroups < ENOUGH_WORKGROUPS and length > pays_from
    too_long = longest > MOST_STEPS * schedule.step_columns
    return chunk if too_long or too_few else None


def _divide_along(rows: Rows, lanes: int, passes: int, word: int, target: Target) -> _Sizes:
    usual, widest = _thread_limits(target)
    loads = ceil_div(_planned_span(rows), lanes)
    unroll = VALUES // lanes
    if passes > 1 and loads > widest * (MOST_VALUES // lanes):
        # Wide teams keep few rows in flight, so the next pass finds more of its row in cache.
        threads, values = STREAMING[word]
        return min(widest, threads), 1, values // lanes
    if rows.stack > 1 and rows.stacks >= ENOUGH_WORKGROUPS and loads > STACK_THREADS * STACK_UNROLL:
        team = min(STACK_THREADS, usual)
        return team, usual // team, STACK_UNROLL
    if passes == 1 and loads > usual * unroll:
        are_few = rows.stacks < ENOUGH_WORKGROUPS and not rows.chunk
        return widest if are_few else usual, 1, unroll
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if rows.fills_words(word) else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    team = min(power_of_two(wanted), round_up(wanted, WARP), widest)
    return team, min(max(1, usual // team), int(rows.stacks)), ceil_div(loads, team)


def _divide_across(rows: Rows, lanes: int, passes: int, target: Target) -> _Sizes:
    usual, widest = _thread_limits(target)
    length, wanted = _planned_span(rows), ceil_div(int(rows.stacks), lanes)
    if passes == 1 and length <= SHORT_ACROSS and (rows.stack > 1 or rows.count >= MANY_ROWS):
        return 1, min(STACK_THREADS if rows.stack > 1 else usual, usual, wanted), length
    narrowest = min(power_of_two(wanted), ACROSS)
    unroll = MOST_VALUES // lanes
    team = power_of_two(ceil_div(length, unroll))
    if team * narrowest <= (widest if passes > 1 else usual):
        return team, min(max(usual // team, narrowest), wanted), ceil_div(length, team)
    return usual // narrowest, min(narrowest, wanted), unroll


def _planned_span(rows: Rows) -> int:
    return max(int(rows.span), ceil_div(most(rows.span), MOST_GROWTH))


def _lanes(rows: Rows, word: int) -> int:
    return word if rows.fills_words(word) else QUAD


def _thread_limits(target: Target) -> tuple[int, int]:
    scratch = target.limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    allowed = min(MOST_THREADS, most_threads(target), scratch)
    widest = 1 << (allowed.bit_length() - 1)
    return min(THREADS, widest), widest
