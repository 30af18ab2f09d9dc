"""The default sizes of teams that go along their rows."""

from wgslfuse.compiler.kernels.reduce.rows import BlockRows
from wgslfuse.compiler.kernels.reduce.threads import (
    ENOUGH_WORKGROUPS,
    FILL,
    MAX_VALUES,
    SMALL_THREADS,
    WIDE_THREADS,
    Sizes,
    loads_of,
    thread_limits,
)
from wgslfuse.compiler.kernels.reduce.walk import SHORT_RUN, Access, Walk
from wgslfuse.compiler.wgsl.hardware import WARP
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two, power_of_two, round_up

VALUES = 16
"""The values that a thread should have in flight, to hide the latency of memory."""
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
LONE_TEAMS = 256
LONE_WARP_LOADS = 3
"""Where so many short rows do not fill a GPU, each has a workgroup: one subgroup, if so many loads
by each thread cover it."""
STAGED_LOADS = 3
"""By each thread of a short row whose results pass through workgroup memory."""
TRANSPOSED_ROWS = 16
"""The fewest in a workgroup that stores across them."""


def divide_along(walk: Walk, passes: int, target: Target) -> Sizes:
    rows, lanes, (usual, widest) = walk.rows, walk.lanes, thread_limits(target)
    loads, stacks = loads_of(walk), nominal(rows.stacks)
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
            return min(WIDE_THREADS if are_few else usual, widest), 1, unroll
        return min(max(power_of_two(FILL // (2 * stacks)), usual), widest), 1, unroll
    if passes == 1 and loads > WARP and LONE_TEAMS <= stacks < FILL * unroll // loads:
        # Its time is that of one row, which then waits for no other, and seldom at a barrier.
        team = WARP if loads <= LONE_WARP_LOADS * WARP else min(round_up(loads, WARP), usual)
        return team, 1, ceil_div(loads, team)
    if walk.access is Access.PAIRS and loads <= WARP * 2 * unroll:
        unroll, usual = 2 * unroll, min(usual, SMALL_THREADS)
    # A team's loads lie side by side, and must span a 32-byte sector to coalesce.
    narrowest = min(loads, 2 if walk.is_consecutive else NARROWEST)
    wanted = max(ceil_div(loads, unroll), narrowest)
    if passes == 1 and WARP < wanted <= 2 * WARP and stacks * WARP >= FILL:
        wanted = WARP  # One subgroup needs no barrier.
    team = min(power_of_two(wanted), round_up(wanted, WARP), widest)
    teams = 1 if walk.strides else min(max(1, usual // team), stacks)
    return team, teams, ceil_div(loads, team)


def divide_staged(walk: Walk, target: Target) -> Sizes:
    """Along rows whose results pass through workgroup memory."""
    loads, run, unroll = loads_of(walk), nominal(walk.staged_run or 1), MAX_VALUES // walk.lanes
    if run == 1:  # The tile holds whole rows.
        team = power_of_two(ceil_div(loads, STAGED_LOADS))
        return team, max(1, SMALL_THREADS // 2 // team), ceil_div(loads, team)
    usual, widest = thread_limits(target)
    team = power_of_two(ceil_div(loads, unroll))
    if run >= SHORT_RUN and team == WARP and WARP * team <= widest:
        return team, WARP, ceil_div(loads, team)  # More rows make longer runs of stores.
    fewest = run if run < SHORT_RUN else TRANSPOSED_ROWS
    team = min(team, floor_power_of_two(min(widest, WIDE_THREADS) // fewest))
    each = ceil_div(loads, team)
    return team, fewest * max(1, usual // (team * fewest)), each if each <= 2 * unroll else unroll


def divide_blocks(walk: Walk) -> Sizes:
    """Along the rows of a matrix, each by several vectors."""
    loads, stack, stacks = loads_of(walk), walk.rows.stack, nominal(walk.rows.stacks)
    wanted = floor_power_of_two(DEALT_SUMS // stack) * (2 * QUAD // walk.word)
    team = max(min(wanted, WARP), min(power_of_two(FILL // 4 // stacks), SMALL_THREADS))
    team = min(team, floor_power_of_two(loads))
    teams = min(max(1, 2 * WARP // team), stacks)
    return team, teams, min(BLOCK_STEPS, floor_power_of_two(loads // team))
