"""The default sizes of teams that lie side by side, across rows."""

from wgslfuse.compiler.kernels.reduce.schedule import teams_in_a_short_run
from wgslfuse.compiler.kernels.reduce.threads import (
    FILL,
    MAX_STEPS,
    MAX_VALUES,
    SMALL_THREADS,
    THREADS,
    WIDE_THREADS,
    Sizes,
    loads_of,
    planned_span,
    thread_limits,
)
from wgslfuse.compiler.kernels.reduce.walk import MANY_ROWS, Walk
from wgslfuse.compiler.wgsl.hardware import WARP
from wgslfuse.compiler.wgsl.staging import MAX_STAGED
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, power_of_two

VALUES_ACROSS = 104, 128
"""Across rows a fold is slow, so a thread keeps this many values, or the second if it must."""
CROWDED_VALUES = 64
"""In a wide workgroup, a thread has no registers for more values of 32 bits."""
WORDS_ACROSS = 8
"""Threads side by side across rows: enough that each access covers a whole cache line."""
NARROWEST_ACROSS = 4
"""The fewest whose accesses still use memory well."""
FEW_WORKGROUPS = 32
SHORT_ACROSS = 16
SHORT_WINDOW = 64
"""Of many rows as short as these, a thread takes whole ones."""
CACHED_ELEMENTS = 1 << 22
WINDOWS_FILL = 1 << 16


def divide_across(walk: Walk, passes: int, target: Target) -> Sizes:
    """Teams lie side by side, whichever way their lanes go."""
    rows, lanes = walk.rows, walk.lanes
    loads, unroll = loads_of(walk), MAX_VALUES // lanes
    wanted = ceil_div(nominal(rows.count), 1 if rows.along else lanes)
    if walk.is_short or (passes == 1 and _are_many_and_short(walk)):
        in_a_tile = max(floor_power_of_two(MAX_STAGED // (lanes * loads)), WARP)
        threads = min(in_a_tile, THREADS) if walk.staged_run else THREADS
        return 1, min(threads, wanted), loads

    side = _side_by_side(walk, wanted)
    most = floor_power_of_two(min(thread_limits(target)[1], WIDE_THREADS) // side)
    team = min(_fewest_members(walk, wanted), most)
    if passes > 1:
        usual, limit = (values // lanes for values in VALUES_ACROSS)
        usual = usual * 2 // 3 if walk.staged_run else usual
        team = min(max(team, power_of_two(ceil_div(loads, usual))), most)
        unroll = limit if loads <= team * limit else unroll
    elif 2 * loads <= 3 * team * unroll and not rows.chunk:
        unroll *= 2  # A loop's second step would be half empty.
    unroll = min(unroll, ceil_div(loads, team))
    may_spill = (walk.word == QUAD or walk.staged_run) and unroll * lanes > CROWDED_VALUES
    if may_spill and team * side > THREADS and side >= WORDS_ACROSS:
        side //= 2
    fewest = min(team, 2) * WARP if walk.staged_run else SMALL_THREADS
    return team, min(side * max(1, fewest // (team * side)), wanted), unroll


def _are_many_and_short(walk: Walk) -> bool:
    """Whether a thread should take whole rows, as it does the partial sums of a split matmul."""
    count, length = nominal(walk.rows.count), planned_span(walk.rows)
    if walk.rows.chunk or teams_in_a_short_run(walk) or count < MANY_ROWS:
        return False
    is_in_cache = count * length <= CACHED_ELEMENTS
    return length <= (SHORT_WINDOW if is_in_cache else SHORT_ACROSS * QUAD // walk.lanes)


def _side_by_side(walk: Walk, wanted: int) -> int:
    """Of the `wanted` teams. Where a few workgroups would loop, narrower ones end sooner."""
    side = teams_in_a_short_run(walk) or (WORDS_ACROSS if walk.is_consecutive else WARP)
    may_narrow = not walk.rows.chunk and loads_of(walk) * walk.lanes > MAX_VALUES
    side = min(side, wanted)
    while may_narrow and side > NARROWEST_ACROSS and wanted < side * FEW_WORKGROUPS:
        side = ceil_div(side, 2)
    return side


def _fewest_members(walk: Walk, teams: int) -> int:
    """Of a team across rows."""
    steps = ceil_div(loads_of(walk) * walk.lanes, MAX_VALUES)
    to_fill = min(ceil_div(FILL, teams * nominal(walk.rows.parts)), steps)
    to_end = ceil_div(steps, MAX_STEPS) + (steps > 2)
    # Members follow a short run in memory, and so join it in one access.
    short_run = teams_in_a_short_run(walk) or WORDS_ACROSS
    to_coalesce = min(ceil_div(NARROWEST_ACROSS, short_run), ceil_div(loads_of(walk), 2))
    return power_of_two(max(to_fill, to_end, to_coalesce))


def divide_stacks_across(walk: Walk, target: Target) -> Sizes:
    """For a convolution's windows, or for a few vectors by a matrix's columns."""
    rows, usual = walk.rows, thread_limits(target)[0]
    loads, wanted = loads_of(walk), ceil_div(nominal(rows.stacks), walk.lanes)
    are_many = rows.stack > 1 or nominal(rows.count) >= MANY_ROWS
    if planned_span(rows) <= SHORT_WINDOW and are_many and not rows.chunk:
        return 1, min(SMALL_THREADS if rows.stack > 1 else usual, usual, wanted), loads
    if walk.taps > 1:
        team = min(power_of_two(max(1, WINDOWS_FILL // wanted)), WARP, floor_power_of_two(loads))
        return team, min(max(WORDS_ACROSS, SMALL_THREADS // team), wanted), 1
    side, unroll = min(power_of_two(wanted), WARP), MAX_VALUES // walk.lanes
    if rows.stack > QUAD:
        usual, unroll = min(usual, SMALL_THREADS), 2 * unroll
    team = power_of_two(ceil_div(loads, unroll))
    if team * side <= usual:
        return team, min(usual // team, wanted), ceil_div(loads, team)
    return max(1, usual // side), min(side, wanted), unroll
