"""The default sizes of a reduce kernel's teams and steps, and the others that `tune` tries."""

from dataclasses import replace

from wgslfuse.compiler.kernels.reduce.across import divide_across, divide_stacks_across
from wgslfuse.compiler.kernels.reduce.along import divide_along, divide_blocks, divide_staged
from wgslfuse.compiler.kernels.reduce.rows import BlockRows, Rows
from wgslfuse.compiler.kernels.reduce.schedule import (
    ReduceSettings,
    Schedule,
)
from wgslfuse.compiler.kernels.reduce.threads import (
    MAX_STEPS,
    thread_limits,
)
from wgslfuse.compiler.kernels.reduce.walk import Walk
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import SUBGROUPS, Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.shapes import ceil_div


def choose_schedule(walk: Walk, passes: int, target: Target) -> Schedule:
    """`passes` is the times that a row is gone over."""
    rows = walk.rows
    is_along = rows.along and not walk.interleaves
    shuffles = is_along and SUBGROUPS in target.features
    if is_along and isinstance(rows, BlockRows) and not rows.is_quantized:
        sizes, shuffles = divide_blocks(walk), False
    elif is_along and walk.staged_run:
        sizes = divide_staged(walk, target)
    elif is_along:
        sizes = divide_along(walk, passes, target)
    elif rows.stack > 1 or walk.taps > 1:
        sizes = divide_stacks_across(walk, target)
    else:
        sizes = divide_across(walk, passes, target)
    schedule = Schedule(*sizes, shuffles, walk)
    while not _fits(schedule, target) and schedule.threads > 1:
        team, teams = schedule.team, schedule.teams
        schedule = replace(
            schedule, team=team // 2 if teams == 1 else team, teams=ceil_div(teams, 2)
        )
    return schedule


def with_longer_steps(schedule: Schedule, target: Target) -> Schedule:
    """For an accumulator that ends each step with much work for each of its lanes."""
    has_many_lanes = not schedule.rows.along and schedule.lanes > QUAD
    if not has_many_lanes or schedule.is_resident or schedule.team == 1:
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
    return schedule.threads <= thread_limits(target)[1] and target.holds(1, shared)


def _can_run(schedule: Schedule, target: Target) -> bool:
    chunk, step = schedule.rows.chunk, schedule.step_columns
    is_short_enough = upper_bound(schedule.rows.span) <= 4 * MAX_STEPS * step
    return _fits(schedule, target) and (chunk or 0) % step == 0 and is_short_enough
