"""A rough model of a kernel's time, to rank tilings by.

Its numbers were fitted to some 80 products and convolutions on an H200.
"""

from dataclasses import dataclass

from wgslfuse.compiler.kernels.matmul.matrices.layout import MatrixTiling
from wgslfuse.compiler.wgsl.hardware import CORE_BYTES, CORES
from wgslfuse.symbolic.shapes import ceil_div

CORE_SUMS = 1 << 15
"""The sums in registers that the workgroups on a core share."""

# In microseconds. Workgroups that are on a core together wait together...
WORKGROUP_WAIT = 1.75
STEP_WAIT = 0.125
# ...and take turns to work.
ELEMENT_COPY = 2.7e-5
MULTIPLICATION = 6e-7
# A split takes another dispatch, which reads the partials back.
SPLIT = 2.9
PARTIAL = 1.5e-6

CACHE_LINE = 64
"""In elements of f16."""
PART_LINE_COST = 1.7
"""Of a copy that takes part of each cache line, where no other tile has brought the line in."""
SHARED_PART_LINE_COST = 1.35
"""Of such copies from lines that other tiles read too, where both operands are copied so."""
LONE_TAP_COST = 3.5
"""Of a copy of windows, where their taps do not share loads."""


@dataclass(frozen=True)
class Work:
    """All that decides how a product is tiled, at the size being built."""

    batch: int
    rows: int
    cols: int
    depth: int
    along_depth: tuple[bool, bool]
    fills_words: bool
    has_windows: bool
    shared_taps: int
    """How many taps of a window can share their loads, in a step that holds them all."""


def microseconds(
    work: Work, tiling: MatrixTiling, workgroup_bytes: int, chunk: int | None
) -> float:
    parts = ceil_div(work.depth, chunk or work.depth)
    steps = ceil_div(min(chunk or work.depth, work.depth), tiling.depth)
    down, across = ceil_div(work.rows, tiling.rows), ceil_div(work.cols, tiling.cols)
    on_a_core = ceil_div(work.batch * down * across * parts, CORES)
    sums = tiling.rows * tiling.cols
    at_once = max(1, min(CORE_BYTES // workgroup_bytes, CORE_SUMS // sums))
    waiting = ceil_div(on_a_core, at_once) * (WORKGROUP_WAIT + steps * STEP_WAIT)

    copied = _copied(work, tiling, down, across)
    working = on_a_core * steps * tiling.depth * (copied * ELEMENT_COPY + sums * MULTIPLICATION)

    joining = SPLIT + parts * work.batch * work.rows * work.cols * PARTIAL if chunk else 0
    return waiting + working + joining


def _copied(work: Work, tiling: MatrixTiling, down: int, across: int) -> float:
    """The lines of both operands that a step copies, each weighed by its cost."""
    if work.has_windows:
        shares_taps = work.shared_taps > 1 and tiling.depth % work.shared_taps == 0
        return tiling.rows + tiling.cols * (1 if shares_taps else LONE_TAP_COST)
    if tiling.depth >= CACHE_LINE:
        return tiling.rows + tiling.cols
    usual = SHARED_PART_LINE_COST if all(work.along_depth) else 1
    a_cost = PART_LINE_COST if across == 1 else usual
    b_cost = PART_LINE_COST if down == 1 and work.along_depth[1] else usual
    return tiling.rows * a_cost + tiling.cols * b_cost
