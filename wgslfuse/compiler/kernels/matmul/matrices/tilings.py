"""How a product on subgroup matrices is tiled and split: the choices that are estimated fastest."""

from collections.abc import Container, Iterator
from functools import lru_cache
from math import lcm

from wgslfuse.compiler.kernels.matmul.matrices.estimate import Work, microseconds
from wgslfuse.compiler.kernels.matmul.matrices.layout import Layout, MatrixTiling
from wgslfuse.compiler.kernels.matmul.matrices.operands import shared_taps
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.splits import SHORTEST_PART, SHORTEST_SPLIT, chunk_for
from wgslfuse.compiler.kernels.matmul.tiles import MAX_SUMS, factors_of
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.compiler.wgsl.hardware import CORES, WARP
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.plan.target import Limit, SubgroupMatrix, Target
from wgslfuse.support.errors import LimitError
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import nominal_shape

Grids = dict[tuple[int, int, int, int], tuple[int, ...]]

GRIDS: Grids = {
    (8, 8, 2, 2): (2, 4),
    (8, 4, 2, 2): (2, 4),
    (4, 8, 2, 2): (2, 4),
    (4, 8, 1, 2): (2,),
    (4, 16, 1, 4): (2,),
    (4, 4, 2, 2): (2, 4, 8),
    (2, 8, 1, 4): (2, 4),
    (8, 2, 4, 1): (2, 4),
    (2, 4, 2, 2): (4, 8),
    (4, 2, 2, 2): (4, 8),
    (2, 2, 2, 2): (2, 4, 8, 16),
    (1, 8, 1, 4): (2, 4),
    (1, 4, 1, 4): (4, 8, 16),
    (4, 1, 4, 1): (4, 8, 16),
}
"""Rows and columns in units, and subgroups down and across; and the depths of a step, in units."""
LAST_RESORT: Grids = {(1, 1, 1, 1): (2,)}
CANDIDATES = 12

Sized = tuple[MatrixTiling, int]
"""With its bytes of workgroup memory."""


def work_of(product: Product, operands: tuple[Node, ...], stored: Container[Node]) -> Work:
    a, b = factors_of(operands, product, stored)
    batch, rows, cols, depth = nominal_shape(
        (product.batch, product.rows, product.cols, product.depth)
    )
    return Work(
        *(batch, rows, cols, depth),
        along_depth=(a.along_depth, b.along_depth),
        fills_words=product.fills_words(HALVES),
        has_windows=not b.along_depth and _has_windows(b.node),
        shared_taps=shared_taps(b, product.cols),
    )


def split_depth(product: Product, work: Work, target: Target) -> int | None:
    """The depth of each part, if several are faster than one, or the depth is too long for one."""
    most = work.depth // SHORTEST_PART if work.depth >= SHORTEST_SPLIT else 1
    sized, times = _sized(work, target), {}
    # So that some tiling fits the parts, even if the operands turn out to lie another way.
    shallowest = min(tiling.depth for tiling, _ in sized)
    for tiling, size in sized:
        tiles = nominal(tiling.workgroups(product))
        for parts in sorted({1, min(most, CORES // tiles), min(most, 2 * CORES // tiles)} - {0}):
            chunk = chunk_for(product, parts, lcm(tiling.depth, shallowest))
            times[microseconds(work, tiling, size, chunk)] = chunk
    return times[min(times)]


def tilings(product: Product, work: Work, target: Target) -> list[MatrixTiling]:
    """The default, then the runners-up."""
    fitting = [pair for pair in _sized(work, target) if (product.chunk or 0) % pair[0].depth == 0]
    fitting.sort(key=lambda pair: microseconds(work, pair[0], pair[1], product.chunk))
    return [tiling for tiling, _ in fitting[:CANDIDATES]]


def _has_windows(operand: Node) -> bool:
    """Those of a 1 by 1 convolution are the image as it lies."""
    windows = operand.attrs["windows"] if isinstance(operand.op, Patches) else ()
    return any(window.taps > 1 or window.positions != window.extent for window in windows)


def _sized(work: Work, target: Target) -> list[Sized]:
    matrix = target.subgroup_matrix
    assert matrix
    limits = target.max_threads, target.limits[Limit.WORKGROUP_BYTES]
    return _within(limits, matrix, work.along_depth, work.fills_words, work.shared_taps)


@lru_cache(maxsize=256)
def _within(
    limits: tuple[int, int],
    matrix: SubgroupMatrix,
    along_depth: tuple[bool, bool],
    fills_words: bool,
    taps: int,
) -> list[Sized]:
    max_threads, max_bytes = limits
    for grids in (GRIDS, LAST_RESORT):
        found = []
        for tiling in _scaled(grids, matrix, taps):
            threads = tiling.subgroups * matrix.subgroup_size
            size = Layout.of(tiling, matrix, along_depth, fills_words).bytes
            holds_its_sums = tiling.rows * tiling.cols <= threads * MAX_SUMS or grids is LAST_RESORT
            if threads <= max_threads and size <= max_bytes and holds_its_sums:
                found.append((tiling, size))
        if found:
            return found
    raise LimitError(f"no tile of {matrix} subgroup matrices fits the adapter's limits")


def _scaled(grids: Grids, matrix: SubgroupMatrix, taps: int) -> Iterator[MatrixTiling]:
    """A unit is 16 elements, or 8 where subgroups are narrow."""
    unit = 16 if matrix.subgroup_size >= WARP else 8
    m, n, k = (max(unit, side) for side in (matrix.m, matrix.n, matrix.k))
    for (rows, cols, down, across), depths in grids.items():
        holding_all_taps = (depth // 2 * taps for depth in depths if taps > 1)
        for depth in sorted({*depths, *holding_all_taps}):
            yield MatrixTiling(rows * m, cols * n, depth * k, down, across)
