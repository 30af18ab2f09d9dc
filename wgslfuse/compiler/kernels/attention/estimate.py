"""A rough model of a kernel's time in microseconds, to rank its settings and splits by.

Its numbers were fitted to some 60 shapes on an H200. WebGPU does not tell the size of a card, so
they stand for all.
"""

from dataclasses import dataclass

from wgslfuse.compiler.kernels.attention import few_queries, matrices
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.frame import Tile
from wgslfuse.compiler.kernels.attention.tiles import Tiling
from wgslfuse.symbolic.shapes import ceil_div, round_up

CORES = 132
CORE_BYTES = 48 << 10
CORE_REGISTERS = 1 << 16
CORE_THREADS = 128
"""With fewer, some of a core's units idle."""
MAX_REGISTERS = 200
"""Of data, in a thread. With more it spills."""

SPLIT = 2.4
PARTIAL = 1.5e-6
"""A split takes another dispatch, which reads the partials back."""

P = dict(
    t_start=1.0, t_end=1e-4, t_wait=0.1, t_fma=4e-6, t_read=1e-5, t_score=4e-5, t_copy=2e-5, t_regs=50.0, t_alone=1e-3, t_peak=1e-5,
    m_start=1.0, m_end=1e-4, m_wait=0.3, m_fma=3e-7, m_read=1e-5, m_score=4e-5, m_copy=2e-5, m_regs=50.0, m_alone=1e-4,
    f_start=1.0, f_end=1e-4, f_wait=0.5, f_fma=4e-6, f_score=4e-5, f_copy=1e-5, f_regs=50.0, f_alone=1e-4,
)


@dataclass(frozen=True)
class Cost:
    """Of one workgroup. Those that are on a core together wait together, and take turns to work."""

    threads: int
    bytes: int
    registers: float
    first_wait: float
    last_work: float
    step_wait: float
    step_work: float


def microseconds(work: Work, tile: Tile, cost: Cost, parts: int) -> float:
    row_tiles = ceil_div(work.rows, tile.rows)
    on_a_core = ceil_div(work.batch * row_tiles * parts, CORES)
    fitting = min(CORE_BYTES // cost.bytes, int(CORE_REGISTERS / (cost.threads * cost.registers)))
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
    reads = depth * (1 / rows + 1 / keys) + width * (1 / rows + 1 / cols)
    a_score = P["t_fma"] * (depth + width) + P["t_read"] * reads + P["t_score"] + P["t_peak"] * tiling.threads_across / keys
    copied = (tiling.rows + tiling.keys) * depth + tiling.keys * work.width
    barriers = depth // tiling.depth + keys // tiling.turns + 1
    return Cost(
        tiling.threads,
        tiling.workgroup_bytes,
        registers=rows * (keys + cols) + P["t_regs"],
        first_wait=P["t_start"],
        last_work=P["t_end"] * tiling.rows * width,
        step_wait=P["t_wait"] * barriers + P["t_alone"] * rows * keys * (depth + width) / 100,
        step_work=a_score * tiling.rows * tiling.keys + P["t_copy"] * copied,
    )


def cost_on_matrices(layout: matrices.Layout) -> Cost:
    tiling = layout.tiling
    both = layout.depth + layout.subgroup_cols * tiling.subgroups_across
    scores, copied = tiling.rows * tiling.keys, tiling.keys * both
    reads = tiling.bands * copied + tiling.subgroups_across * scores
    return Cost(
        layout.threads,
        layout.bytes,
        registers=layout.registers + P["m_regs"],
        first_wait=P["m_start"] * (1 + both / tiling.keys / 8),
        last_work=P["m_end"] * tiling.rows * both,
        step_wait=P["m_wait"] + P["m_alone"] * scores * both / layout.threads / 10,
        step_work=scores * (P["m_fma"] * both + P["m_score"]) + P["m_read"] * reads + P["m_copy"] * copied,
    )


def cost_of_streaming(work: Work, layout: few_queries.Layout) -> Cost:
    settings, both = layout.settings, work.depth + work.width
    words = settings.keys * both / layout.lanes
    a_score = P["f_fma"] * both + P["f_score"] * (layout.value_words + settings.team)
    return Cost(
        settings.threads,
        layout.bytes,
        registers=layout.registers + P["f_regs"],
        first_wait=P["f_start"],
        last_work=P["f_end"] * settings.rows * work.width * layout.crews,
        step_wait=P["f_wait"] + P["f_alone"] * settings.rows * settings.keys * both / layout.summing,
        step_work=max(a_score * settings.rows * settings.keys, P["f_copy"] * 50 * words),
    )
