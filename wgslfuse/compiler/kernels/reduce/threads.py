"""What threads and workgroups are good for, whichever way they go over rows."""

from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.kernels.reduce.walk import Walk
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, floor_power_of_two

THREADS = 256
SMALL_THREADS = 128
"""For a kernel that needs many registers, or whose threads often wait for each other."""
WIDE_THREADS = 512
"""The most for a kernel that needs many registers."""
MAX_THREADS = 1024
FILL = 1 << 17
"""The threads that keep a large GPU's memory busy."""
ENOUGH_WORKGROUPS = 512

MAX_VALUES = 32
"""The values of a row that a thread can keep in registers, in the widest workgroup."""
MAX_STEPS = 256
"""Of one loop. Mesa silently ends a thread's looping at 65,535 iterations."""
MAX_GROWTH = 64
"""A dynamic row is planned at this share of its longest or more, so its loops stay short."""

_SCRATCH_BYTES_PER_THREAD = 16

Sizes = tuple[int, int, int]
"""`team`, `teams` and `unroll`."""


def loads_of(walk: Walk) -> int:
    """Those that cover a row."""
    return ceil_div(planned_span(walk.rows), walk.lanes if walk.rows.along else walk.taps)


def planned_span(rows: Rows) -> int:
    return max(nominal(rows.span), ceil_div(upper_bound(rows.span), MAX_GROWTH))


def thread_limits(target: Target) -> tuple[int, int]:
    """Those of a usual workgroup, and of the widest."""
    scratch = target.limits[Limit.WORKGROUP_BYTES] // _SCRATCH_BYTES_PER_THREAD
    widest = floor_power_of_two(min(MAX_THREADS, target.max_threads, scratch))
    return min(THREADS, widest), widest
