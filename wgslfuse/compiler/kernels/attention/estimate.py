"""A rough model of a kernel's time in microseconds, to rank its settings and splits by.

Its numbers were fitted to some 50 shapes on an H200.
"""

from dataclasses import dataclass

from wgslfuse.compiler.kernels.attention import few_queries, matrices
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.tile import Tile
from wgslfuse.compiler.kernels.attention.tiles import Tiling
from wgslfuse.compiler.wgsl.hardware import CORE_BYTES, CORES
from wgslfuse.symbolic.shapes import ceil_div, round_up

CORE_REGISTERS = 1 << 16
CORE_THREADS = 128
"""With fewer, some of a core's units idle."""

SPLIT = 2.4
PARTIAL = 1.5e-6
"""A split takes another dispatch, which reads the partials back."""


@dataclass(frozen=True)
class Cost:
    """Of one workgroup. Those that are on a core together wait together, and take turns to work."""

    threads: int
    bytes: int
    registers: int
    """In a thread, with those that hold addresses and values on their way."""
    first_wait: float
    step_wait: float
    step_work: float
    last_work: float = 0
    iterations: int = 2
    """Of its loops, for each step."""


def microseconds(work: Work, tile: Tile, cost: Cost, parts: int) -> float:
    row_tiles = ceil_div(work.rows, tile.rows)
    on_a_core = ceil_div(work.batch * row_tiles * parts, CORES)
    fitting = min(CORE_BYTES // cost.bytes, CORE_REGISTERS // (cost.threads * cost.registers))
    rounds = ceil_div(on_a_core, max(fitting, 1))
    turns = max(on_a_core, rounds * CORE_THREADS / cost.threads)
    longest = ceil_div(ceil_div(work.keys, tile.keys), parts)
    steps = longest * (1 - work.hidden * (1 - 1 / row_tiles))
    stepping = max(
        steps * (rounds * cost.step_wait + turns * cost.step_work),
        longest * (cost.step_wait + cost.step_work),
    )
    merging = SPLIT + PARTIAL * parts * work.batch * work.rows * work.width if parts > 1 else 0
    return rounds * cost.first_wait + turns * cost.last_work + stepping + merging


def cost_of_tiles(work: Work, tiling: Tiling) -> Cost:
    depth, width = round_up(work.depth, tiling.depth), tiling.threads_across * tiling.thread_cols
    rows, keys, cols = tiling.thread_rows, tiling.thread_keys, tiling.thread_cols
    scores = tiling.rows * tiling.keys
    products = scores * (depth + width)
    reads = scores * (depth * (1 / rows + 1 / keys) + width * (1 / rows + 1 / cols))
    copied = (tiling.rows + tiling.keys) * depth + tiling.keys * work.width
    barriers = depth // tiling.depth + keys // tiling.turns + 1
    return Cost(
        tiling.threads,
        tiling.workgroup_bytes,
        registers=rows * (keys + cols) + 90,
        first_wait=2,
        step_wait=0.12 * barriers + 3e-4 * products / tiling.threads,
        step_work=4.5e-6 * products + 5e-7 * reads + 4.1e-5 * scores + 4.9e-5 * copied,
        iterations=barriers + 2,
    )


def cost_on_matrices(layout: matrices.Layout) -> Cost:
    """Its time goes to workgroup memory, and not to the products."""
    tiling = layout.tiling
    both = layout.depth + layout.subgroup_cols * tiling.subgroups_across
    scores, copied = tiling.rows * tiling.keys, tiling.keys * both
    reads = tiling.bands * copied + tiling.subgroups_across * scores
    slabs = both / tiling.keys
    return Cost(
        layout.threads,
        layout.bytes,
        registers=layout.registers + 70,
        first_wait=2.3 + 0.29 * slabs,
        step_wait=1.14e-4 * scores * both / layout.threads,
        step_work=9.6e-5 * scores + 7.3e-6 * reads + 1.6e-5 * copied,
        last_work=1.9e-5 * tiling.rows * both,
    )


def cost_of_streaming(work: Work, layout: few_queries.Layout) -> Cost:
    settings = layout.settings
    scores, elements = settings.rows * settings.keys, settings.keys * (work.depth + work.width)
    products = settings.rows * elements
    computing = 2.2e-6 * products + 8.7e-5 * scores * (layout.value_words + layout.team)
    return Cost(
        settings.threads,
        layout.bytes,
        registers=layout.registers + 60,
        first_wait=1.9,
        step_wait=0.38 + 3.7e-4 * products / layout.summing,
        step_work=max(computing, 4.6e-4 * elements / layout.lanes),
        last_work=7.8e-5 * settings.rows * work.width * layout.crews,
    )
