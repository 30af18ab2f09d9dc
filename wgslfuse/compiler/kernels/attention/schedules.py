"""Which kernel an attention takes, and with what settings. Every tuned number for it is here."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from wgslfuse.compiler.kernels.attention import few_queries, matrices
from wgslfuse.compiler.kernels.attention.domain import Attention, FewQueries, MatrixAttention
from wgslfuse.compiler.kernels.attention.few_queries import Streaming
from wgslfuse.compiler.kernels.attention.matrices import MatrixTiling
from wgslfuse.compiler.kernels.attention.merge import Merging
from wgslfuse.compiler.kernels.attention.tiles import Tiling
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import ceil_div, power_of_two, round_up

Settings = Tiling | MatrixTiling | Streaming | Merging
FEW = 8
FORCED = {}


def scheduled(attention: Attention, may_round: bool, lanes: int, target: Target) -> Attention:
    kind = Attention
    if nominal(attention.rows) <= FEW:
        kind = FewQueries
    elif may_round and any(_matrix_tilings(attention, target)):
        kind = MatrixAttention
    kind = FORCED.get("kind", kind)
    return replace(kind(**vars(attention)), parts=FORCED.get("parts", 1))


def candidates(attention: Attention, lanes: int, target: Target) -> list[Settings]:
    if "settings" in FORCED:
        return [FORCED["settings"]]
    if isinstance(attention, FewQueries):
        return list(_streamings(attention, lanes, target))
    if isinstance(attention, MatrixAttention):
        return list(_matrix_tilings(attention, target))
    return list(_tilings(attention, target))


def mergings(attention: Attention, target: Target) -> list[Merging]:
    if "merge" in FORCED:
        return [Merging(*FORCED["merge"])]
    team = power_of_two(ceil_div(attention.parts, 8))
    return [Merging(team, max(64 // team, 4))]


def _streamings(attention: Attention, lanes: int, target: Target) -> Iterator[Streaming]:
    rows = min(round_up(nominal(attention.rows), QUAD), FEW)
    words = power_of_two(ceil_div(attention.depth, lanes))
    teams = dict.fromkeys(min(team, words) for team in (8, 4, 16))
    for threads, keys, team in product((128, 64, 256), (64, 32, 128, 16), teams):
        options = (Streaming(rows, keys, threads, team, joined) for joined in (4, 2, 1))
        fitting = (s for s in options if few_queries.Layout(attention, s, lanes).fits(target))
        if settings := next(fitting, None):
            yield settings


def _matrix_tilings(attention: Attention, target: Target) -> Iterator[MatrixTiling]:
    if not (matrix := target.subgroup_matrix):
        return
    for subgroups, keys, tall in product((4, 8, 2, 1), (32, 64, 16), (1, 2, 4)):
        tiling = MatrixTiling(subgroups * tall * matrix.m, keys, subgroups, 1)
        if matrices.Layout(attention, tiling, matrix).fits(target):
            yield tiling


def _tilings(attention: Attention, target: Target) -> Iterator[Tiling]:
    for rows, keys, cols, down in product((8, 4), (8, 4), (8, 4), (8, 16, 32, 4, 2)):
        across = max(ceil_div(attention.width, cols), 4)
        for depth, turns in product((16, 8, 32, 4), (1, 2, 4)):
            tiling = Tiling(down * rows, across * keys, rows, keys, cols, depth, turns)
            if target.holds(tiling.threads, tiling.workgroup_bytes):
                yield tiling
