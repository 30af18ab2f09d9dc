"""The default sizes of a reduce kernel's teams and steps, and the others that `tune` tries."""

from dataclasses import asdict, replace

from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedule import (
    WARP,
    ReduceSettings,
    Schedule,
    teams_in_a_short_run,
)
from wgslfuse.compiler.kernels.reduce.walk import MANY_ROWS, SHORT_RUN, Walk
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import SUBGROUPS, Limit, Target
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

THREADS = 256
MAX_THREADS = 1024
VALUES = 16
"""The values that a thread should have in flight, to hide the latency of memory."""
MAX_VALUES = 32
"""The values of a row that a thread can keep in registers."""
STREAMING = {4: (1024, 32), 8: (512, 32)}
"""Threads and values for a row that is read more than once, by the elements in a word."""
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
WINDOW_THREADS = 1 << 16
"""Threads share a window's channels or lines until there are so many."""
STAGED_ROWS = 32
MAX_STAGED = 4096

MAX_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MAX_GROWTH = 64
"""A dynamic row is planned at this share of its longest or more, so its loops stay short."""
ENOUGH_WORKGROUPS = 512

_SCRATCH_BYTES_PER_THREAD = 16

_Sizes = tuple[int, int, int]
"""`team`, `teams` and `unroll`."""


def schedule_of(settings: ReduceSettings, walk: Walk, target: Target) -> Schedule:
    # Half of what is left is for partial results.
    room = (target.limits[Limit.WORKGROUP_BYTES] - 4096) * 31 // 32 // 4
    return Schedule(**asdict(settings), walk=walk, max_staged=min(room, MAX_STAGED))


def choose_schedule(walk: Walk, passes: int, target: Target) -> Schedule:
    """`passes` is the times that a row is gone over."""
    is_along = walk.rows.along and not walk.interleaves
    sizes = (_divide_along if is_along else _divide_across)(walk, passes, target)
    is_dealt = isinstance(walk.rows, BlockRows) and not walk.rows.is_quantized
    shuffles = is_along and SUBGROUPS in target.features and not is_dealt
    schedule = schedule_of(ReduceSettings(*sizes, shuffles), walk, target)
    return _fitted_to_its_tile(schedule, target) if walk.staged_run else schedule


def _fitted_to_its_tile(schedule: Schedule, target: Target) -> Schedule:
    walk, (_, widest) = schedule.walk, _thread_limits(target)
    run, length = nominal(walk.staged_run or 1), nominal(walk.rows.length)
    if run > 1 and walk.rows.along:
        teams = (
            run * max(1, schedule.teams // run)
            if run < SHORT_RUN
            else max(schedule.teams, STAGED_ROWS // 2)
        )
        team = min(schedule.team, power_of_two(widest // teams + 1) // 2)
        loads = ceil_div(length, team * walk.lanes)
        unroll = loads if loads * walk.lanes <= 2 * MAX_VALUES else MAX_VALUES // walk.lanes
        schedule = replace(schedule, team=team, teams=teams, unroll=unroll)
    least = min(length, SHORT_RUN // 2) if not walk.rows.along else length if run == 1 else 1
    while (schedule.teams % 2 == 0 and not _can_run(schedule, target)) or (
        schedule.staged_columns < least
        and schedule.stacks_per_workgroup > 8
        and schedule.teams % 2 == 0
    ):
        schedule = replace(schedule, teams=schedule.teams // 2)
    return schedule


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
    chunk, step, tile = schedule.rows.chunk, schedule.step_columns, schedule.tile
    shared = schedule.partials_bytes + (tile.workgroup_bytes if tile else 0)
    return (
        schedule.threads <= _thread_limits(target)[1]
        and shared <= target.limits[Limit.WORKGROUP_BYTES]
        and (chunk or 0) % step == 0
        and upper_bound(schedule.rows.span) <= 4 * MAX_STEPS * step
    )


def fits_in_registers(rows: Rows, target: Target) -> bool:
    walks = (Walk.of(rows, word) for word in (QUAD, 2 * QUAD))
    return all(choose_schedule(walk, 2, target).is_resident for walk in walks)


def is_too_long(walk: Walk, target: Target) -> bool:
    """For one workgroup's loop."""
    step_columns = choose_schedule(walk, 1, target).step_columns
    return upper_bound(walk.rows.length) > MAX_STEPS * step_columns


def _divide_along(walk: Walk, passes: int, target: Target) -> _Sizes:
    rows, lanes, (usual, widest) = walk.rows, walk.lanes, _thread_limits(target)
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
        threads, values = STREAMING[walk.word]
        return min(widest, threads), 1, values // lanes
    if rows.stack > 1 and stacks >= ENOUGH_WORKGROUPS and loads > STACK_THREADS * STACK_UNROLL:
        team = min(STACK_THREADS, usual)
        return team, usual // team, STACK_UNROLL
    if passes == 1 and loads > usual * unroll:
        are_few = stacks < ENOUGH_WORKGROUPS and not rows.chunk
        return widest if are_few else usual, 1, unroll
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if walk.is_consecutive else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    team = min(power_of_two(wanted), round_up(wanted, WARP), widest)
    return team, min(max(1, usual // team), stacks), ceil_div(loads, team)


def _divide_across(walk: Walk, passes: int, target: Target) -> _Sizes:
    """Teams lie side by side, whichever way their lanes go."""
    rows, lanes, (usual, widest) = walk.rows, walk.lanes, _thread_limits(target)
    loads = ceil_div(_planned_span(rows), lanes if rows.along else walk.taps)
    wanted = ceil_div(nominal(rows.stacks), 1 if rows.along else lanes)
    are_many = rows.stack > 1 or nominal(rows.count) >= MANY_ROWS
    is_short = passes == 1 and _planned_span(rows) <= SHORT_ACROSS and not walk.interleaves
    if walk.is_short:
        return 1, min(STACK_THREADS, usual, wanted), loads
    if is_short and are_many and not rows.chunk:
        return 1, min(STACK_THREADS if rows.stack > 1 else usual, usual, wanted), loads
    if walk.taps > 1:
        team = min(power_of_two(max(1, WINDOW_THREADS // wanted)), max(1, usual // ACROSS), loads)
        return team, min(max(ACROSS, STACK_THREADS // team), usual // team, wanted), 1
    narrowest = teams_in_a_short_run(walk) or min(power_of_two(wanted), ACROSS)
    unroll = MAX_VALUES // lanes
    team = power_of_two(ceil_div(loads, unroll))
    if team * narrowest <= (widest if passes > 1 else usual):
        teams = narrowest * max(1, usual // (team * narrowest))
        return team, min(teams, wanted), ceil_div(loads, team)
    return power_of_two(usual // narrowest + 1) // 2, min(narrowest, wanted), unroll


def _planned_span(rows: Rows) -> int:
    return max(nominal(rows.span), ceil_div(upper_bound(rows.span), MAX_GROWTH))


def _thread_limits(target: Target) -> tuple[int, int]:
    scratch = target.limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    allowed = min(MAX_THREADS, target.max_threads, scratch)
    widest = 1 << (allowed.bit_length() - 1)
    return min(THREADS, widest), widest
