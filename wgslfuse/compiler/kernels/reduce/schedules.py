"""How a reduce kernel's work is divided among threads. Every tuned number for rows is here."""

from dataclasses import dataclass, replace
from math import gcd

from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.walk import MANY_ROWS, Walk
from wgslfuse.compiler.wgsl.storage import LOADERS
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import SUBGROUPS, Limit, Target
from wgslfuse.symbolic.dynamic import Extent, always_le, nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

THREADS = 256
MAX_THREADS = 1024
VALUES = 16
"""The values that a thread should have in flight, to hide the latency of memory."""
MAX_VALUES = 32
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
BLOCK_STEPS = 4
BLOCKS_FILL = 1 << 16
"""Unpacking bounds rows of quantised blocks, so their teams are narrow and seldom fold. A team is
wider only to take no more steps than the first, or to give a GPU as many threads as the second."""
ACROSS = 32
"""Threads side by side across rows: enough that each access covers whole cache lines."""
NARROWEST_ACROSS = 4
FEW_WORKGROUPS = 32
SHORT_ACROSS = 64
"""Across many rows as short as this, such as a convolution's windows, a thread takes whole ones."""
SIDE_BY_SIDE = 16
"""Threads that follow the loads, where lanes cross those. The rest of a subgroup follows lanes."""
WINDOW_THREADS = 1 << 17
"""Threads share a window's channels or lines until there are so many."""
SHORT_INNER_RUN = 256

MAX_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MAX_GROWTH = 64
"""A dynamic row is planned at this share of its longest or more, so its loops stay short."""
MAX_PARTS = 4096
SHORTEST_SPLIT = 512
PART_ELEMENTS = 1 << 14
MAX_PART_ELEMENTS = 1 << 16
"""Across rows, each part writes many partials, so a large tensor takes larger parts."""
ENOUGH_WORKGROUPS = 512
IDLING_WORKGROUPS = 128
"""With fewer, some of a large GPU's cores have none."""
MIN_SPLIT_ELEMENTS = 1 << 22
MAX_ATOMIC_STORES = 1 << 20

_SCRATCH_BYTES_PER_THREAD = 16

_Sizes = tuple[int, int, int]
"""`team`, `teams` and `unroll`."""


@dataclass(frozen=True)
class ReduceSettings:
    """A workgroup is `teams` teams of `team` threads."""

    team: int
    teams: int
    unroll: int
    """The loads that a thread makes in one step."""
    shuffles: bool


@dataclass(frozen=True)
class Schedule(ReduceSettings):
    """A team works on one row at a time, or on one stack of rows.

    Across rows, a thread's lanes are neighbouring rows, so a team works on `lanes` of them.
    """

    walk: Walk
    word: int
    """The elements in 16 bytes."""

    @property
    def rows(self) -> Rows:
        return self.walk.rows

    @property
    def whole_words(self) -> bool:
        """Lanes are consecutive. If not, they interleave with the neighbouring threads' lanes."""
        return self.walk.fills_words(self.word)

    @property
    def lanes(self) -> int:
        return _lanes(self.walk, self.word)

    @property
    def shuffle_width(self) -> int:
        """How many of a team join their results by shuffles, where subgroups are that wide."""
        return gcd(self.team, WARP) if self.shuffles else 1

    @property
    def neighbours(self) -> tuple[int, int]:
        """Threads go over so many members of a team, then so many teams, and then over the rest."""
        walk = self.walk
        if walk.rows.along:
            return (1, gcd(self.teams, _side_by_side(walk))) if walk.crossing else (self.team, 1)
        if walk.crossing:
            return gcd(self.team, SIDE_BY_SIDE), self.teams
        return 1, gcd(self.teams, _words_in_a_short_run(walk, self.lanes) or self.teams)

    @property
    def deals(self) -> bool:
        """Whether each member folds and stores other rows of a stack, where one would do all."""
        return isinstance(self.rows, BlockRows) and self.rows.along and self.team > 1

    @property
    def workgroup_bytes(self) -> int:
        if self.deals:
            return round_up(4 * self.teams * self.rows.stack * (self.team + 1), 16)
        partials = self.threads * (4 if self.rows.along else 4 * QUAD) if self.team > 1 else 0
        return round_up(partials, 16)  # As WebGPU counts a variable.

    @property
    def threads(self) -> int:
        return self.team * self.teams

    @property
    def load_columns(self) -> int:
        """The columns that a team covers with one load each."""
        return self.team * (self.lanes if self.rows.along else self.walk.taps)

    @property
    def step_columns(self) -> int:
        return self.load_columns * self.unroll

    @property
    def is_resident(self) -> bool:
        """One step covers all, so values stay in registers from one stage to the next."""
        return always_le(self.walk.span, self.step_columns)

    @property
    def stacks_per_workgroup(self) -> int:
        return self.teams * (1 if self.rows.along else self.lanes)

    @property
    def workgroups_per_part(self) -> Extent:
        return ceil_div(self.rows.stacks, self.stacks_per_workgroup)

    def __str__(self) -> str:
        rows = self.rows
        if rows.chunk:
            holding = f"each split over {rows.parts:,} workgroups, into f32 partials"
        else:
            holding = "held in registers" if self.is_resident else "streamed in a loop"
        together = min(self.stacks_per_workgroup, upper_bound(rows.stacks)) * rows.stack
        share = "a row" if rows.stack == 1 else f"{rows.stack} rows that share their loads,"
        return (
            f"{rows.count:,} row{'s' * (rows.count != 1)} of {rows.length:,}, {holding}; "
            f"{self.team} thread{'s' * (self.team > 1)} to {share} and "
            f"{together} to a workgroup; "
            f"{'whole words' if self.whole_words else 'pairs' if self.walk.pairs else 'single elements'}, "
            f"coalesced {'along the row' if rows.along else 'across rows'}"
            f"{', in tiles for a transpose' if self.walk.crossing else ''}"
            f"{f', {self.walk.taps} taps at a time' if self.walk.taps > 1 else ''}"
        )


def choose_schedule(walk: Walk, word: int, passes: int, target: Target) -> Schedule:
    """`passes` is the times that a row is gone over."""
    lanes, along = _lanes(walk, word), walk.rows.along
    if along and not walk.crossing:
        sizes = _divide_along(walk, lanes, passes, word, target)
        shuffles = SUBGROUPS in target.features and not isinstance(walk.rows, BlockRows)
        return Schedule(*sizes, shuffles, walk, word)
    return Schedule(*_divide_across(walk, lanes, passes, target), False, walk, word)


def spread_out(schedule: Schedule) -> Schedule:
    """Where a few workgroups would loop across rows, more and narrower ones end sooner."""
    while (
        not (schedule.rows.along or schedule.rows.chunk or schedule.is_resident)
        and nominal(schedule.workgroups_per_part) < FEW_WORKGROUPS
        and schedule.teams % (2 * NARROWEST_ACROSS) == 0
    ):
        schedule = replace(schedule, team=2 * schedule.team, teams=schedule.teams // 2)
    return schedule


def candidates_around(default: Schedule, target: Target) -> list[ReduceSettings]:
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
    return list(dict.fromkeys(ReduceSettings(s.team, s.teams, s.unroll, s.shuffles) for s in kept))


def _can_run(schedule: Schedule, target: Target) -> bool:
    chunk, step = schedule.rows.chunk, schedule.step_columns
    return (
        schedule.threads <= _thread_limits(target)[1]
        and (chunk or 0) % step == 0
        and schedule.workgroup_bytes <= target.limits[Limit.WORKGROUP_BYTES]
        and (not schedule.walk.is_short or (schedule.team == 1 and schedule.is_resident))
        and upper_bound(schedule.rows.span) <= 4 * MAX_STEPS * step
    )


def fits_in_registers(rows: Rows, target: Target) -> bool:
    walk = Walk.of(rows)
    return all(choose_schedule(walk, lanes, 2, target).is_resident for lanes in (QUAD, 2 * QUAD))


def unit_of_stores(rows: Rows, dtype: DType, target: Target) -> int:
    """Packed f16 takes two atomics for each element of a shared word. Reading twice is faster."""
    is_large = nominal(rows.count * rows.length) >= MAX_ATOMIC_STORES
    return dtype.per_word if is_large and LOADERS[dtype].puts_atomically(target) else 1


def split_chunk(rows: Rows, target: Target) -> int | None:
    """The columns in each part, if a workgroup for each row would be too few or take too long."""
    schedule = choose_schedule(Walk.of(rows), 2 * QUAD, 1, target)
    stacks, length, longest = nominal(rows.stacks), nominal(rows.length), upper_bound(rows.length)
    workgroups = nominal(schedule.workgroups_per_part)
    width = min(stacks, schedule.stacks_per_workgroup)
    # A stack joins and writes a partial for each of its rows, so its parts are longer by as much.
    share = min(stacks * length // (2 * ENOUGH_WORKGROUPS), MAX_PART_ELEMENTS) * rows.stack
    elements = PART_ELEMENTS if rows.along else max(share, PART_ELEMENTS)
    chunk = power_of_two(max(elements // width, ceil_div(longest, MAX_PARTS)))
    pays_from = max(SHORTEST_SPLIT, chunk * max(2, workgroups // 8))
    too_few = workgroups < ENOUGH_WORKGROUPS and length > pays_from
    is_large = stacks * length >= MIN_SPLIT_ELEMENTS and length >= 2 * chunk
    idles = workgroups < IDLING_WORKGROUPS and is_large
    return chunk if too_few or idles or is_too_long(schedule.walk, target) else None


def is_too_long(walk: Walk, target: Target) -> bool:
    """For one workgroup's loop."""
    step_columns = choose_schedule(walk, 2 * QUAD, 1, target).step_columns
    return upper_bound(walk.rows.length) > MAX_STEPS * step_columns


def _divide_along(walk: Walk, lanes: int, passes: int, word: int, target: Target) -> _Sizes:
    rows, (usual, widest) = walk.rows, _thread_limits(target)
    loads, stacks = ceil_div(_planned_span(rows), lanes), nominal(rows.stacks)
    if lanes > 2 * QUAD or isinstance(rows, BlockRows):
        steps = ceil_div(loads, BLOCK_STEPS) if lanes > 2 * QUAD else 1
        wanted = max(power_of_two(max(steps, BLOCKS_FILL // stacks)), WARP)
        dealt = target.limits[Limit.WORKGROUP_BYTES] // (4 * rows.stack)
        team = min(power_of_two(loads), wanted, STACK_THREADS, usual, power_of_two(dealt) // 2)
        return team, min(max(1, WARP // team), stacks), 2 if lanes == 2 * QUAD >= rows.stack else 1
    unroll = VALUES // lanes
    if passes > 1 and loads > widest * (MAX_VALUES // lanes):
        # Wide teams keep few rows in flight, so the next pass finds more of its row in cache.
        threads, values = STREAMING[word]
        return min(widest, threads), 1, values // lanes
    if rows.stack > 1 and stacks >= ENOUGH_WORKGROUPS and loads > STACK_THREADS * STACK_UNROLL:
        team = min(STACK_THREADS, usual)
        return team, usual // team, STACK_UNROLL
    if passes == 1 and loads > usual * unroll:
        are_few = stacks < ENOUGH_WORKGROUPS and not rows.chunk
        return widest if are_few else usual, 1, unroll
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if walk.fills_words(word) else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    team = min(power_of_two(wanted), round_up(wanted, WARP), widest)
    return team, min(max(1, usual // team), stacks), ceil_div(loads, team)


def _divide_across(walk: Walk, lanes: int, passes: int, target: Target) -> _Sizes:
    """Teams lie side by side, whichever way their lanes go."""
    rows, (usual, widest) = walk.rows, _thread_limits(target)
    loads = ceil_div(_planned_span(rows), lanes if rows.along else walk.taps)
    wanted = ceil_div(nominal(rows.stacks), 1 if rows.along else lanes)
    are_many = rows.stack > 1 or nominal(rows.count) >= MANY_ROWS
    is_short = passes == 1 and _planned_span(rows) <= SHORT_ACROSS and not walk.crossing
    if walk.is_short:
        return 1, min(STACK_THREADS, usual, wanted), loads
    if is_short and are_many and not rows.chunk:
        return 1, min(STACK_THREADS if rows.stack > 1 else usual, usual, wanted), loads
    if walk.taps > 1:
        team = min(power_of_two(max(1, WINDOW_THREADS // wanted)), max(1, usual // ACROSS), loads)
        return team, min(max(ACROSS, STACK_THREADS // team), usual // team, wanted), 1
    narrowest = _teams_side_by_side(walk, lanes, wanted)
    unroll = MAX_VALUES // lanes
    team = power_of_two(ceil_div(loads, unroll))
    if walk.crossing and not rows.along:
        team = max(team, min(SIDE_BY_SIDE, power_of_two(ceil_div(loads, 2))))
    if team * narrowest <= (widest if passes > 1 else usual):
        teams = narrowest * max(1, usual // (team * narrowest))
        return team, min(teams, wanted), ceil_div(loads, team)
    return power_of_two(usual // narrowest + 1) // 2, min(narrowest, wanted), unroll


def _teams_side_by_side(walk: Walk, lanes: int, wanted: int) -> int:
    if walk.crossing:
        return _side_by_side(walk) if walk.rows.along else NARROWEST_ACROSS
    return _words_in_a_short_run(walk, lanes) or min(power_of_two(wanted), ACROSS)


def _side_by_side(walk: Walk) -> int:
    return walk.crossing if walk.crossing < 2 * SIDE_BY_SIDE else SIDE_BY_SIDE


def _words_in_a_short_run(walk: Walk, lanes: int) -> int | None:
    """If a few threads' lanes take all of a run across rows, and the next column follows it."""
    is_short = isinstance(walk.run, int) and walk.run < SIDE_BY_SIDE * lanes
    is_plain = (
        walk.rows.stack == 1 and walk.taps == 1 and walk.run % lanes == 0 and not walk.is_short
    )
    return nominal(walk.run) // lanes if is_short and is_plain else None


def _planned_span(rows: Rows) -> int:
    return max(nominal(rows.span), ceil_div(upper_bound(rows.span), MAX_GROWTH))


def _lanes(walk: Walk, word: int) -> int:
    return word if walk.fills_words(word) or walk.pairs else QUAD


def _thread_limits(target: Target) -> tuple[int, int]:
    scratch = target.limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    allowed = min(MAX_THREADS, target.max_threads, scratch)
    widest = 1 << (allowed.bit_length() - 1)
    return min(THREADS, widest), widest
