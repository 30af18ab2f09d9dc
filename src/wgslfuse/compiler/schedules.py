"""How a row program's work is divided among threads. Every tuned number for rows is here."""

from dataclasses import dataclass
from math import gcd

from wgslfuse.compiler.code import QUAD
from wgslfuse.compiler.rows import Rows
from wgslfuse.core.dtypes import DType
from wgslfuse.core.shapes import ceil_div, round_up
from wgslfuse.core.target import SUBGROUPS, Limit, Target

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
ACROSS = 32
"""Threads side by side across rows: enough that each access covers whole cache lines."""

MOST_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MOST_PARTS = 4096
SHORTEST_SPLIT = 512
PART_ELEMENTS = 1 << 14
MOST_PART_ELEMENTS = 1 << 16
"""Across rows, each part writes many partials, so a large tensor takes larger parts."""
ENOUGH_WORKGROUPS = 512
MOST_ATOMIC_STORES = 1 << 20

_SCRATCH_BYTES_PER_THREAD = 16

Division = tuple[int, int, int]
"""A Schedule's `team`, `teams` and `unroll`."""


@dataclass(frozen=True)
class Schedule:
    """A workgroup is `teams` teams of `team` threads. A team works on one row at a time.

    Across rows, a thread's lanes are neighbouring rows, so a team works on `lanes` of them.
    """

    rows: Rows
    lanes: int
    whole_words: bool
    """Lanes are consecutive. If not, they interleave with the neighbouring threads' lanes."""
    team: int
    teams: int
    unroll: int
    """The loads that a thread makes in one step."""
    shuffle_width: int = 1
    """How many of a team join their results by subgroup shuffles, where subgroups are that wide."""

    @property
    def workgroup_bytes(self) -> int:
        return self.threads * (4 if self.rows.along else 4 * QUAD) if self.team > 1 else 0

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
        return self.step_columns >= (self.rows.chunk or self.rows.length)

    @property
    def rows_per_workgroup(self) -> int:
        return self.teams * (1 if self.rows.along else self.lanes)

    def __str__(self) -> str:
        rows = self.rows
        if rows.chunk:
            holding = f"each split over {rows.parts:,} workgroups, into f32 partials"
        else:
            holding = "held in registers" if self.is_resident else "streamed in a loop"
        return (
            f"{rows.count:,} row{'s' * (rows.count > 1)} of {rows.length:,}, {holding}; "
            f"{self.team} thread{'s' * (self.team > 1)} to a row and "
            f"{min(self.rows_per_workgroup, rows.count)} to a workgroup; "
            f"{'whole words' if self.whole_words else 'single elements'}, "
            f"coalesced {'along the row' if rows.along else 'across rows'}"
        )


def choose_schedule(rows: Rows, word: int, passes: int, target: Target) -> Schedule:
    """`word` is the elements in 16 bytes, and `passes` the times that a row is gone over."""
    whole_words = rows.fills_words(word)
    lanes = word if whole_words else QUAD
    if not rows.along:
        return Schedule(rows, lanes, whole_words, *_divide_across(rows, lanes, passes, target))
    team, teams, unroll = _divide_along(rows, lanes, passes, word, target)
    shuffle_width = gcd(team, WARP) if SUBGROUPS in target.features else 1
    return Schedule(rows, lanes, whole_words, team, teams, unroll, shuffle_width)


def fits_in_registers(rows: Rows, target: Target) -> bool:
    return all(choose_schedule(rows, lanes, 2, target).is_resident for lanes in (QUAD, 2 * QUAD))


def should_store_elements(rows: Rows, dtype: DType, target: Target) -> bool:
    """Packed f16 takes two atomics for each element of a shared word. Reading twice is faster."""
    needs_atomics = dtype is DType.F16 and target.packs_f16 and not rows.fills_words(dtype.per_word)
    return not needs_atomics or rows.count * rows.length < MOST_ATOMIC_STORES


def split_chunk(rows: Rows, target: Target) -> int | None:
    """The columns in each part, if a workgroup for each row would be too few or take too long."""
    schedule = choose_schedule(rows, 2 * QUAD, 1, target)
    workgroups = ceil_div(rows.count, schedule.rows_per_workgroup)
    width = min(rows.count, schedule.rows_per_workgroup)
    share = rows.count * rows.length // (2 * ENOUGH_WORKGROUPS)
    elements = PART_ELEMENTS if rows.along else min(max(share, PART_ELEMENTS), MOST_PART_ELEMENTS)
    chunk = _power_of_two(max(elements // width, ceil_div(rows.length, MOST_PARTS)))
    pays_from = max(SHORTEST_SPLIT, chunk * max(2, workgroups // 8))
    too_few = workgroups < ENOUGH_WORKGROUPS and rows.length > pays_from
    too_long = rows.length > MOST_STEPS * schedule.step_columns
    return chunk if too_long or too_few else None


def _divide_along(rows: Rows, lanes: int, passes: int, word: int, target: Target) -> Division:
    usual, most = _thread_limits(target)
    loads = ceil_div(rows.chunk or rows.length, lanes)
    unroll = VALUES // lanes
    if passes > 1 and loads > most * (MOST_VALUES // lanes):
        # Wide teams keep few rows in flight, so the next pass finds more of its row in cache.
        threads, values = STREAMING[word]
        return min(most, threads), 1, values // lanes
    if passes == 1 and loads > usual * unroll:
        are_few = rows.count < ENOUGH_WORKGROUPS and not rows.chunk
        return most if are_few else usual, 1, unroll
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if rows.fills_words(word) else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    team = min(_power_of_two(wanted), round_up(wanted, WARP), most)
    return team, min(max(1, usual // team), rows.count), ceil_div(loads, team)


def _divide_across(rows: Rows, lanes: int, passes: int, target: Target) -> Division:
    usual, most = _thread_limits(target)
    length, wanted = rows.chunk or rows.length, ceil_div(rows.count, lanes)
    narrowest = min(_power_of_two(wanted), ACROSS)
    unroll = MOST_VALUES // lanes
    team = _power_of_two(ceil_div(length, unroll))
    if team * narrowest <= (most if passes > 1 else usual):
        return team, min(max(usual // team, narrowest), wanted), ceil_div(length, team)
    return usual // narrowest, min(narrowest, wanted), unroll


def _thread_limits(target: Target) -> tuple[int, int]:
    limits = target.limits
    scratch = limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    allowed = min(MOST_THREADS, limits[Limit.INVOCATIONS], limits[Limit.WORKGROUP_X], scratch)
    most = 1 << (allowed.bit_length() - 1)
    return min(THREADS, most), most


def _power_of_two(at_least: int) -> int:
    return 1 << (max(at_least, 1) - 1).bit_length()
