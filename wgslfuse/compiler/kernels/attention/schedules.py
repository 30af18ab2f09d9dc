"""Which kernel an attention takes, how far its keys are split, and with what settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from wgslfuse.compiler.kernels.attention import estimate, few_queries, matrices, one_query
from wgslfuse.compiler.kernels.attention.direct import Direct
from wgslfuse.compiler.kernels.attention.domain import (
    Attention,
    FewQueries,
    MatrixAttention,
    ShortCache,
    SmallProblems,
    Work,
)
from wgslfuse.compiler.kernels.attention.estimate import Cost, microseconds
from wgslfuse.compiler.kernels.attention.few_queries import Streaming
from wgslfuse.compiler.kernels.attention.matrices import MatrixTiling
from wgslfuse.compiler.kernels.attention.merge import Merging
from wgslfuse.compiler.kernels.attention.one_query import Teams
from wgslfuse.compiler.kernels.attention.tiles import Tiling
from wgslfuse.compiler.wgsl.hardware import CORES
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, minimum, nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

CANDIDATES = 12
PARTS = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 44, 64, 88, 128, 256)
MAX_PARTIALS = 1 << 25
"""What a default binding holds. A split that suits few queries must still fit at the most."""
MAX_ITERATIONS = 60_000
"""Of all a thread's loops. Mesa silently ends them at 65,535."""

# What one thread may hold in registers. With more it spills, or too few threads fit on a core.
MAX_SCORES = 64
MAX_SUMS = 80, 128
"""The second is for the widest heads, where no fewer fit in the workgroup memory."""
MAX_STREAMED = 112
MAX_IN_MATRICES = 200

# Larger workgroups leave a core idle at their barriers.
MAX_SIDE = 256
MAX_MATRIX_ROWS = 128
MAX_MATRIX_THREADS = 256

SMALL_KEYS = 32
SMALL_PRODUCTS = 1 << 12

SHORT_CACHE_WORDS = 11 << 10
"""Of keys and values: one workgroup reads them in less time than a split and its merge take."""
SHORT_CACHE_GROWTH = 3 << 17
"""The elements that a dynamic one may grow to, where it takes twice as long as a split."""
MAX_TEAM = 16
TEAM_THREADS = (384, 256, 512, 768, 128)
TURNS = 4, 8

MERGE_THREADS = 128
MERGED_PARTS = 4, 16
"""To a thread: where the results are few, and where they are many."""
MANY_RESULTS = 1 << 16

Tiled = Tiling | MatrixTiling | Streaming
Costs = dict[Tiled, Cost]


def scheduled(attention: Attention, may_round: bool, lanes: int, target: Target) -> Attention:
    work, kind = attention.work, Attention
    if _are_small(work, lanes):
        return SmallProblems(**vars(attention))
    if work.rows <= few_queries.ROWS:
        kind = FewQueries
    elif may_round and _matrix_tilings(work, target):
        kind = MatrixAttention
    attention = kind(**vars(attention))
    parts = _parts(attention, _costs(attention, lanes, target))
    if kind is FewQueries and parts != 1 and _is_short(work, lanes, target):
        return ShortCache(**vars(attention))
    return replace(attention, parts=parts)


def candidates(attention: Attention, lanes: int, target: Target) -> list[Tiled]:
    costs, work = _costs(attention, lanes, target), attention.work
    most = upper_bound(attention.parts)
    safe = [tile for tile, cost in costs.items() if not _loops_too_long(work, tile, cost, most)]
    times = {t: microseconds(work, t, costs[t], nominal(attention.parts)) for t in safe or costs}
    return sorted(times, key=times.__getitem__)[:CANDIDATES]


def directs(target: Target) -> list[Direct]:
    return [Direct(threads) for threads in (128, 64, 256) if threads <= target.max_threads]


def mergings(attention: Attention, target: Target) -> list[Merging]:
    work, threads = attention.work, min(MERGE_THREADS, target.max_threads)
    each = MERGED_PARTS[work.batch * work.rows * work.width >= MANY_RESULTS]
    team = power_of_two(ceil_div(upper_bound(attention.parts), each))
    teams = dict.fromkeys(min(max(size, 1), threads // 4) for size in (team, team // 2, team * 2))
    return [Merging(size, count // size) for count in (threads, threads // 2) for size in teams]


def teamings(work: Work, lanes: int, target: Target) -> list[Teams]:
    """Each takes the keys of this size in as few steps as it can, and leaves few turns empty."""
    team, found = one_query.team_size(work, lanes), []
    for threads in (count for count in TEAM_THREADS if count % (one_query.JOINED * team) == 0):
        teams = threads // team
        steps = ceil_div(work.keys, teams * TURNS[-1])
        least = min(TURNS[0], ceil_div(work.most_keys, teams))
        found.append(Teams(threads, max(ceil_div(work.keys, teams * steps), least)))
    return [t for t in found if target.holds(t.threads, t.workgroup_bytes(team, lanes))]


def _is_short(work: Work, lanes: int, target: Target) -> bool:
    """Its kernel may turn out to read only f32, and so to have fewer lanes."""
    usual, most = (keys * (work.depth + work.width) for keys in (work.keys, work.most_keys))
    is_short = usual <= SHORT_CACHE_WORDS * lanes and most <= SHORT_CACHE_GROWTH
    fits = one_query.team_size(work, lanes) <= MAX_TEAM and teamings(work, QUAD, target)
    return is_short and work.batch * work.rows <= CORES and bool(fits)


def _are_small(work: Work, lanes: int) -> bool:
    """Each word of a result then repeats its row's scores, which must be cheap."""
    products = work.rows * work.most_keys * work.depth * ceil_div(work.width, lanes)
    return work.batch >= 4 * CORES and work.most_keys <= SMALL_KEYS and products <= SMALL_PRODUCTS


def _parts(attention: Attention, costs: Costs) -> Extent:
    """With dynamic keys, parts keep their length as a cache grows, until there are enough."""
    room = MAX_PARTIALS // (upper_bound(attention.batch * attention.rows) * attention.part_pitch)
    options = list(product(costs.items(), (parts for parts in PARTS if parts <= max(room, 1))))

    def best(work: Work) -> int:
        return min(
            (_loops_too_long(work, *option, parts), microseconds(work, *option, parts), parts)
            for option, parts in options
        )[-1]

    work = attention.work
    parts = most = best(work)
    if isinstance(attention, FewQueries):
        most = max(parts, best(replace(work, keys=work.most_keys)))
    shortest = max(ceil_div(work.keys, parts), min(tile.keys for tile in costs))
    return minimum(most, ceil_div(attention.keys, shortest))


def _loops_too_long(work: Work, tile: Tiled, cost: Cost, parts: int) -> bool:
    return ceil_div(work.most_keys, tile.keys * parts) * cost.iterations > MAX_ITERATIONS


def _costs(attention: Attention, lanes: int, target: Target) -> Costs:
    work = attention.work
    if isinstance(attention, FewQueries):
        return _streamings(work, lanes, target)
    if isinstance(attention, MatrixAttention):
        return _matrix_tilings(work, target)
    tilings = next(filter(None, (list(_tilings(work, sums, target)) for sums in MAX_SUMS)))
    return {tiling: estimate.cost_of_tiles(work, tiling) for tiling in tilings}


def _streamings(work: Work, lanes: int, target: Target) -> Costs:
    costs = Costs()
    for threads, keys in product((128, 64), (16, 32, 64, 128)):
        layout = few_queries.Layout(work, Streaming(few_queries.ROWS, keys, threads), lanes)
        if layout.fits(target) and layout.registers <= MAX_STREAMED:
            costs[layout.settings] = estimate.cost_of_streaming(work, layout)
    return costs


def _matrix_tilings(work: Work, target: Target) -> Costs:
    costs = Costs()
    for matrix, bands, across, tall, keys in product(
        target.subgroup_matrices[:1], (1, 2, 4, 8), (1, 2, 4), (1, 2, 4), (16, 32, 64)
    ):
        tiling = MatrixTiling(bands * tall * matrix.m, keys, bands, across)
        layout = matrices.Layout(work, tiling, matrix)
        is_small = tiling.rows <= MAX_MATRIX_ROWS and layout.threads <= MAX_MATRIX_THREADS
        if is_small and layout.fits(target) and layout.registers <= MAX_IN_MATRICES:
            costs[tiling] = estimate.cost_on_matrices(layout)
    return costs


def _tilings(work: Work, max_sums: int, target: Target) -> Iterator[Tiling]:
    depths = [depth for depth in (16, 8, 32) if depth <= max(2 * work.depth - 1, 8)]
    widths = [across for across in (2, 4, 8, 16, 32) if across < max(work.width, 8)]
    for threads, across, rows, keys, depth in product(
        (128, 256, 64, 32), widths, (4, 8), (4, 8, 16), depths
    ):
        down, cols = threads // across, round_up(ceil_div(work.width, across), QUAD)
        turns = min(max(depth // across, 1), keys)
        tiling = Tiling(down * rows, across * keys, rows, keys, cols, depth, turns)
        is_held = rows * cols <= max_sums and rows * keys <= MAX_SCORES
        is_small = max(tiling.rows, tiling.keys) <= MAX_SIDE
        if down > 1 and is_held and is_small and target.holds(threads, tiling.workgroup_bytes):
            yield tiling
