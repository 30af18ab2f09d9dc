"""The default sizes of a reduce kernel's teams and steps, and the others that `tune` tries."""

from dataclasses import replace

from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedule import (
    WARP,
    ReduceSettings,
    Schedule,
    teams_in_a_short_run,
)
from wgslfuse.compiler.kernels.reduce.walk import MANY_ROWS, SHORT_RUN, Access, Walk
from wgslfuse.compiler.wgsl.staging import MAX_STAGED
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import SUBGROUPS, Limit, Target
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, power_of_two, round_up

THREADS = 256
SMALL_THREADS = 128
"""For a kernel that needs many registers, or whose threads often wait for each other."""
MAX_THREADS = 1024
FILL = 1 << 17
"""The threads that keep a large GPU's memory busy."""
ENOUGH_WORKGROUPS = 512

VALUES = 16
"""The values that a thread should have in flight, to hide the latency of memory."""
MAX_VALUES = 32
"""The values of a row that a thread can keep in registers, in the widest workgroup."""
STREAMING = {4: (1024, 32), 8: (512, 32)}
"""Threads and values for a row that is read more than once, by the elements in a word."""
NARROWEST = 8
"""The fewest threads to a row that is read in single elements."""
STACK_UNROLL = 2
"""A stack has a load in flight for each of its rows, and so needs more registers."""
BLOCK_STEPS = 4
BLOCKS_FILL = 1 << 16
"""Unpacking bounds rows of quantised blocks, so their teams are narrow and seldom fold. A team is
wider only to take no more steps than the first, or to give a GPU as many threads as the second."""
DEALT_SUMS = 512
"""A block's team times its sums. More members would spend longer on folding those."""

VALUES_ACROSS = 104, 128
"""Across rows a fold is slow, so a thread keeps this many values, or the second if it must."""
CROWDED_VALUES = 64
"""In a wide workgroup, a thread has no registers for more values of 32 bits."""
WORDS_ACROSS = 8
"""Threads side by side across rows: enough that each access covers a whole cache line."""
NARROWEST_ACROSS = 4
COALESCED = 4
LONG_STEPS = 1
FEW_WORKGROUPS = 32
WIDEST_ACROSS = 512
SHORT_ACROSS = 16
SHORT_WINDOW = 64
"""Of many rows as short as these, a thread takes whole ones."""
CACHED_ELEMENTS = 1 << 22
WINDOWS_FILL = 1 << 16
STAGED_LOADS = 3
"""By each thread of a short row whose results pass through workgroup memory."""
TRANSPOSED_ROWS = 16
"""The fewest in a workgroup that stores across them."""

MAX_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MAX_GROWTH = 64
"""A dynamic row is planned at this share of its longest or more, so its loops stay short."""

_SCRATCH_BYTES_PER_THREAD = 16

_Sizes = tuple[int, int, int]
"""`team`, `teams` and `unroll`."""


def choose_schedule(walk: Walk, passes: int, target: Target) -> Schedule:
    """`passes` is the times that a row is gone over."""
    rows = walk.rows
    is_along = rows.along and not walk.interleaves
    shuffles = is_along and SUBGROUPS in target.features
    if is_along and isinstance(rows, BlockRows) and not rows.is_quantized:
        sizes, shuffles = _divide_blocks(walk), False
    elif is_along and walk.staged_run:
        sizes = _divide_staged(walk, target)
    elif is_along:
        sizes = _divide_along(walk, passes, target)
    elif rows.stack > 1 or walk.taps > 1:
        sizes = _divide_stacks_across(walk, target)
    else:
        sizes = _divide_across(walk, passes, target)
    schedule = Schedule(*sizes, shuffles, walk)
    while not _fits(schedule, target) and schedule.threads > 1:
        team, teams = schedule.team, schedule.teams
        schedule = replace(
            schedule, team=team // 2 if teams == 1 else team, teams=ceil_div(teams, 2)
        )
    return schedule


def with_longer_steps(schedule: Schedule, target: Target) -> Schedule:
    """For an accumulator that ends each step with much work for each of its lanes."""
    walk = schedule.walk
    if walk.rows.along or walk.lanes <= QUAD or schedule.is_resident or schedule.team == 1 or not LONG_STEPS:
        return schedule
    longer = replace(schedule, team=schedule.team // 2, unroll=2 * schedule.unroll)
    return longer if _can_run(longer, target) else schedule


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


def fits_in_registers(rows: Rows, target: Target) -> bool:
    walks = (Walk.of(rows, word) for word in (QUAD, 2 * QUAD))
    return all(choose_schedule(walk, 2, target).is_resident for walk in walks)


def is_too_long(walk: Walk, target: Target) -> bool:
    """For one workgroup's loop."""
    step_columns = choose_schedule(walk, 1, target).step_columns
    return upper_bound(walk.rows.length) > MAX_STEPS * step_columns


def _fits(schedule: Schedule, target: Target) -> bool:
    shared = schedule.partials_bytes + (schedule.tile.workgroup_bytes if schedule.tile else 0)
    return schedule.threads <= _thread_limits(target)[1] and target.holds(1, shared)


def _can_run(schedule: Schedule, target: Target) -> bool:
    chunk, step = schedule.rows.chunk, schedule.step_columns
    is_short_enough = upper_bound(schedule.rows.span) <= 4 * MAX_STEPS * step
    return _fits(schedule, target) and (chunk or 0) % step == 0 and is_short_enough


def _divide_along(walk: Walk, passes: int, target: Target) -> _Sizes:
    rows, lanes, (usual, widest) = walk.rows, walk.lanes, _thread_limits(target)
    loads, stacks = _loads(walk), nominal(rows.stacks)
    if lanes > 2 * QUAD or isinstance(rows, BlockRows):
        steps = ceil_div(loads, BLOCK_STEPS) if lanes > 2 * QUAD else 1
        wanted = max(power_of_two(max(steps, BLOCKS_FILL // stacks)), WARP)
        team = min(power_of_two(loads), wanted, SMALL_THREADS, usual)
        return team, min(max(1, WARP // team), stacks), 2 if lanes == 2 * QUAD >= rows.stack else 1
    unroll = VALUES // lanes
    if passes > 1 and loads > widest * (MAX_VALUES // lanes):
        # Wide teams keep few rows in flight, so the next pass finds more of its row in cache.
        threads, values = STREAMING[walk.word]
        return min(widest, threads), 1, values // lanes
    if rows.stack > 1 and stacks >= ENOUGH_WORKGROUPS and loads > SMALL_THREADS * STACK_UNROLL:
        team = min(SMALL_THREADS, usual)
        return team, usual // team, STACK_UNROLL
    if passes == 1 and loads > usual * unroll:
        if rows.chunk:
            are_few = stacks * nominal(rows.parts) <= ENOUGH_WORKGROUPS
            return min(2 * usual if are_few else usual, widest), 1, unroll
        return min(max(power_of_two(FILL // (2 * stacks)), usual), widest), 1, unroll
    if walk.access is Access.PAIRS and loads <= WARP * 2 * unroll:
        unroll, usual = 2 * unroll, min(usual, SMALL_THREADS)
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if walk.is_consecutive else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    if passes == 1 and WARP < wanted <= 2 * WARP and stacks * WARP >= FILL:
        wanted = WARP  # One subgroup needs no barrier.
    team = min(power_of_two(wanted), round_up(wanted, WARP), widest)
    teams = 1 if walk.run == 1 else min(max(1, usual // team), stacks)
    return team, teams, ceil_div(loads, team)


def _divide_staged(walk: Walk, target: Target) -> _Sizes:
    """Along rows whose results pass through workgroup memory."""
    loads, run, unroll = _loads(walk), nominal(walk.staged_run or 1), MAX_VALUES // walk.lanes
    if run == 1:  # The tile holds whole rows.
        team = power_of_two(ceil_div(loads, STAGED_LOADS))
        return team, max(1, SMALL_THREADS // 2 // team), ceil_div(loads, team)
    usual, widest = _thread_limits(target)
    fewest, team = run if run < SHORT_RUN else TRANSPOSED_ROWS, power_of_two(ceil_div(loads, unroll))
    if run >= SHORT_RUN and team == WARP and WARP * team <= widest:
        return team, WARP, ceil_div(loads, team)  # Twice the rows give stores twice as long.
    team = min(team, floor_power_of_two(min(widest, WIDEST_ACROSS) // fewest))
    each = ceil_div(loads, team)
    return team, fewest * max(1, usual // (team * fewest)), each if each <= 2 * unroll else unroll


def _divide_blocks(walk: Walk) -> _Sizes:
    """Along the rows of a matrix, each by several vectors."""
    loads, stack, stacks = _loads(walk), walk.rows.stack, nominal(walk.rows.stacks)
    wanted = floor_power_of_two(DEALT_SUMS // stack) * (2 * QUAD // walk.word)
    team = max(min(wanted, WARP), min(power_of_two(FILL // 4 // stacks), SMALL_THREADS))
    team = min(team, floor_power_of_two(loads))
    teams = min(max(1, 2 * WARP // team), stacks)
    return team, teams, min(BLOCK_STEPS, floor_power_of_two(loads // team))


def _divide_across(walk: Walk, passes: int, target: Target) -> _Sizes:
    """Teams lie side by side, whichever way their lanes go."""
    rows, lanes = walk.rows, walk.lanes
    loads, unroll = _loads(walk), MAX_VALUES // lanes
    wanted = ceil_div(nominal(rows.count), 1 if rows.along else lanes)
    if walk.is_short or (passes == 1 and _are_many_and_short(walk)):
        in_a_tile = max(floor_power_of_two(MAX_STAGED // (lanes * loads)), WARP)
        threads = min(in_a_tile, THREADS) if walk.staged_run else THREADS
        return 1, min(threads, wanted), loads

    side = _side_by_side(walk, wanted)
    most = floor_power_of_two(min(_thread_limits(target)[1], WIDEST_ACROSS) // side)
    team = min(_fewest_members(walk, wanted), most)
    if passes > 1:
        usual, limit = (values // lanes for values in VALUES_ACROSS)
        usual = usual * 2 // 3 if walk.staged_run else usual
        team = min(max(team, power_of_two(ceil_div(loads, usual))), most)
        unroll = limit if loads <= team * limit else unroll
    elif 2 * loads <= 3 * team * unroll and not rows.chunk:  # A loop's second step would be half empty.
        unroll *= 2
    unroll = min(unroll, ceil_div(loads, team))
    may_spill = (walk.word == QUAD or walk.staged_run) and unroll * lanes > CROWDED_VALUES
    if may_spill and team * side > THREADS and side >= WORDS_ACROSS:
        side //= 2
    fewest = min(team, 2) * WARP if walk.staged_run else SMALL_THREADS
    return team, min(side * max(1, fewest // (team * side)), wanted), unroll


def _are_many_and_short(walk: Walk) -> bool:
    """Whether a thread should take whole rows, as it does the partial sums of a split matmul."""
    count, length = nominal(walk.rows.count), _planned_span(walk.rows)
    if walk.rows.chunk or teams_in_a_short_run(walk) or count < MANY_ROWS:
        return False
    is_in_cache = count * length <= CACHED_ELEMENTS
    return length <= (SHORT_WINDOW if is_in_cache else SHORT_ACROSS * QUAD // walk.lanes)


def _side_by_side(walk: Walk, wanted: int) -> int:
    """Of the `wanted` teams. Where a few workgroups would loop, narrower ones end sooner."""
    side = teams_in_a_short_run(walk) or (WORDS_ACROSS if walk.is_consecutive else WARP)
    may_narrow = not walk.rows.chunk and _loads(walk) * walk.lanes > MAX_VALUES
    side = min(side, wanted)
    while may_narrow and side > NARROWEST_ACROSS and wanted < side * FEW_WORKGROUPS:
        side = ceil_div(side, 2)
    return side


def _fewest_members(walk: Walk, teams: int) -> int:
    """Of a team across rows."""
    steps = ceil_div(_loads(walk) * walk.lanes, MAX_VALUES)
    to_fill = min(ceil_div(FILL, teams * nominal(walk.rows.parts)), steps)
    to_end = ceil_div(steps, MAX_STEPS) + (steps > 2)
    # Members follow a short run in memory, and so join it in one access.
    short_run = teams_in_a_short_run(walk) or WORDS_ACROSS
    to_coalesce = min(ceil_div(COALESCED, short_run), ceil_div(_loads(walk), 2))
    return power_of_two(max(to_fill, to_end, to_coalesce))


def _divide_stacks_across(walk: Walk, target: Target) -> _Sizes:
    """For a convolution's windows, or for a few vectors by a matrix's columns."""
    rows, usual = walk.rows, _thread_limits(target)[0]
    loads, wanted = _loads(walk), ceil_div(nominal(rows.stacks), walk.lanes)
    are_many = rows.stack > 1 or nominal(rows.count) >= MANY_ROWS
    if _planned_span(rows) <= SHORT_WINDOW and are_many and not rows.chunk:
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


def _loads(walk: Walk) -> int:
    """Those that cover a row."""
    return ceil_div(_planned_span(walk.rows), walk.lanes if walk.rows.along else walk.taps)


def _planned_span(rows: Rows) -> int:
    return max(nominal(rows.span), ceil_div(upper_bound(rows.span), MAX_GROWTH))


def _thread_limits(target: Target) -> tuple[int, int]:
    scratch = target.limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    widest = floor_power_of_two(min(MAX_THREADS, target.max_threads, scratch))
    return min(THREADS, widest), widest
