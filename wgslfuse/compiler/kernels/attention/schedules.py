"""Which kernel an attention takes, how far its keys are split, and with what settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from wgslfuse.compiler.kernels.attention import estimate, few_queries, matrices
from wgslfuse.compiler.kernels.attention.domain import Attention, FewQueries, MatrixAttention, Work
from wgslfuse.compiler.kernels.attention.estimate import MAX_REGISTERS, Cost, microseconds
from wgslfuse.compiler.kernels.attention.few_queries import Streaming
from wgslfuse.compiler.kernels.attention.matrices import MatrixTiling
from wgslfuse.compiler.kernels.attention.merge import Merging
from wgslfuse.compiler.kernels.attention.tiles import Tiling
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, minimum, nominal, upper_bound
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

FEW = 8
"""The queries to a key head that a thread can keep sums for."""
CANDIDATES = 12
PARTS = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 44, 64, 88, 128, 256)
MAX_PARTIALS = 1 << 25
"""What a default binding holds. A split that suits few queries must still fit at the most."""

MAX_SUMS = 80
MAX_SCORES = 64
"""In one thread's registers."""
MERGE_THREADS = 128
MERGE_PARTS = 4
"""To a thread, if the results are few."""
MANY_RESULTS = 1 << 16

Costs = dict[Tiling | MatrixTiling | Streaming, Cost]


def scheduled(attention: Attention, may_round: bool, lanes: int, target: Target) -> Attention:
    work, kind = attention.work, Attention
    if work.rows <= FEW:
        kind = FewQueries
    elif may_round and _matrix_tilings(work, target):
        kind = MatrixAttention
    attention = kind(**vars(attention))
    return replace(attention, parts=_parts(attention, _costs(attention, lanes, target)))


def candidates(attention: Attention, lanes: int, target: Target) -> list[Tiling | MatrixTiling | Streaming]:
    costs, work, parts = _costs(attention, lanes, target), attention.work, nominal(attention.parts)
    return sorted(costs, key=lambda tile: microseconds(work, tile, costs[tile], parts))[:CANDIDATES]


def mergings(attention: Attention, target: Target) -> list[Merging]:
    work, threads = attention.work, min(MERGE_THREADS, target.max_threads)
    each = MERGE_PARTS * (4 if work.batch * work.rows * work.width >= MANY_RESULTS else 1)
    team = power_of_two(ceil_div(upper_bound(attention.parts), each))
    teams = dict.fromkeys(min(max(size, 1), threads // 4) for size in (team, team // 2, team * 2))
    return [Merging(size, count // size) for count in (threads, threads // 2) for size in teams]


def _parts(attention: Attention, costs: Costs) -> Extent:
    """With dynamic keys, they keep their length as a cache grows, until there are enough."""
    room = MAX_PARTIALS // (upper_bound(attention.batch * attention.rows) * attention.part_pitch)

    def best(work: Work) -> int:
        options = product(costs.items(), (parts for parts in PARTS if parts <= max(room, 1)))
        return min((microseconds(work, *option, parts), parts) for option, parts in options)[1]

    work = attention.work
    parts = most = best(work)
    if isinstance(attention, FewQueries) and upper_bound(attention.keys) > work.keys:
        most = max(parts, best(replace(work, keys=upper_bound(attention.keys))))
    shortest = max(ceil_div(work.keys, parts), min(tile.keys for tile in costs))
    return minimum(most, ceil_div(attention.keys, shortest))


def _costs(attention: Attention, lanes: int, target: Target) -> Costs:
    work = attention.work
    if isinstance(attention, FewQueries):
        return _streamings(work, lanes, target)
    if isinstance(attention, MatrixAttention):
        return _matrix_tilings(work, target)
    return {tiling: estimate.cost_of_tiles(work, tiling) for tiling in _tilings(work, target)}


def _streamings(work: Work, lanes: int, target: Target) -> Costs:
    rows, costs = round_up(work.rows, QUAD), Costs()
    team = min(power_of_two(ceil_div(work.depth, lanes)), 8)
    for threads, keys, joined in product((128, 64), (16, 32, 64, 128), (4, 2, 1)):
        layout = few_queries.Layout(work, Streaming(rows, keys, threads, team, joined), lanes)
        if layout.fits(target) and layout.registers <= MAX_REGISTERS:
            costs[layout.settings] = estimate.cost_of_streaming(work, layout)
    return costs


def _matrix_tilings(work: Work, target: Target) -> Costs:
    costs = Costs()
    for matrix, bands, across, tall, keys in product(
        target.subgroup_matrices[:1], (1, 2, 4, 8), (1, 2, 4), (1, 2, 4), (16, 32, 64)
    ):
        tiling = MatrixTiling(bands * tall * matrix.m, keys, bands, across)
        layout = matrices.Layout(work, tiling, matrix)
        if layout.fits(target) and layout.registers <= MAX_REGISTERS:
            costs[tiling] = estimate.cost_on_matrices(layout)
    return costs


def _tilings(work: Work, target: Target) -> Iterator[Tiling]:
    for threads, across, rows, keys, depth in product(
        (128, 256, 64, 32), (2, 4, 8, 16, 32), (4, 8), (4, 8, 16), (16, 8, 32)
    ):
        cols, turns = round_up(ceil_div(work.width, across), QUAD), max(depth // across, 1)
        is_sensible = across < min(threads, max(work.width, 2 * QUAD)) and depth < max(2 * work.depth, 16)
        if is_sensible and rows * cols <= MAX_SUMS and rows * keys <= MAX_SCORES:
            down = threads // across
            tiling = Tiling(down * rows, across * keys, rows, keys, cols, depth, min(turns, keys))
            if target.holds(threads, tiling.workgroup_bytes):
                yield tiling
