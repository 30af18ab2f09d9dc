"""How a matmul's work is divided among threads. Every tuned number for tiles is here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.kernels.matmul.splits import SHORTEST_PART, SHORTEST_SPLIT, chunk_for
from wgslfuse.compiler.kernels.matmul.tiles import MAX_SUMS, Tile
from wgslfuse.compiler.wgsl.hardware import WORD_BANKS
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Limit, Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import ceil_div, nominal_shape, power_of_two, round_up

SMALLEST_DEPTH = 4
ENOUGH_WORKGROUPS = 256
MAX_OVERHANG = 1.15
"""The work that tiles may do past the result's edges, against what small ones would."""
SHALLOW = 128
"""Up to this depth, a tile's first loads and its stores weigh, and only other tiles hide them."""
FEW_THREADS = 64
FEW_THREADS_DEPTH = 32

ENOUGH_RESULTS = 1 << 19


@dataclass(frozen=True)
class Tiling(Tile):
    """Each thread keeps a block of the tile's sums in its registers."""

    thread_rows: int
    thread_cols: int
    buffers: int = 1
    """With two, a step's tiles are written while the last step's are read: one barrier less."""
    interleaved: bool = False
    """A thread's columns lie between its neighbours', so single elements coalesce."""
    wide_loads: bool = True
    """An operand that lies along the depth is read in words, and transposed in registers."""

    @property
    def threads_down(self) -> int:
        return self.rows // self.thread_rows

    @property
    def threads_across(self) -> int:
        return self.cols // self.thread_cols

    @property
    def threads(self) -> int:
        return self.threads_down * self.threads_across

    @property
    def max_workgroup_bytes(self) -> int:
        pitches = (self.rows + self.cols) // QUAD + 2 * max(map(self.padding, (1, QUAD)))
        return self.buffers * self.depth * pitches * WORD_BYTES

    def padding(self, lanes: int) -> int:
        """Keeps threads that write down a tile, `lanes` of its depth each, on different banks."""
        turns = self.depth // lanes
        return max(1, WORD_BANKS // turns) if turns > 1 else 0


# The largest tiles depend on what a load costs, in registers and in instructions.
FOR_WORDS = (Tiling(128, 128, 8, 8, 16, buffers=2),)
FOR_GATHERS = (Tiling(128, 128, 8, 8, 8, buffers=2),)
FOR_NARROW = (Tiling(128, 256, 16, 8, 8), Tiling(128, 128, 16, 8, 8))
FOR_SHALLOW = (Tiling(64, 128, 8, 8, 8),)
SMALLER = (
    Tiling(64, 128, 8, 8, 8, buffers=2),
    Tiling(128, 64, 8, 8, 8, buffers=2),
    Tiling(64, 64, 16, 4, 4, buffers=2),
    Tiling(32, 64, 16, 4, 4, buffers=2),
    Tiling(32, 32, 16, 4, 4),
    Tiling(16, 64, 32, 4, 4),
    Tiling(64, 16, 32, 4, 4),
)
SMALLEST = Tiling(16, 16, 16, 4, 4)


def split_depth(product: Product) -> int | None:
    """The depth of each part, if the results are too few to fill a GPU, or the depth too long."""
    is_long = nominal(product.depth) >= SHORTEST_SPLIT
    to_fill = ceil_div(ENOUGH_RESULTS, nominal(product.size)) if is_long else 1
    return chunk_for(product, to_fill, SHORTEST_PART)


def tilings(group: Group, product: Product, target: Target) -> list[Tiling]:
    """The default, then its neighbours."""
    default = _fitted(_default(group, product, target), target)
    others = (_fitted(tiling, target) for tiling in _neighbours(default, product))
    return list(dict.fromkeys([default, *others]))


def _default(group: Group, product: Product, target: Target) -> Tiling:
    """The largest that keeps a GPU full, and does not hang far over the result's edges."""
    largest_load = max(group.loads.values(), key=lambda t: nominal(t.node.size), default=None)
    is_narrow = largest_load is not None and largest_load.dtype.per_word > QUAD
    has_windows = _gathers_windows(group, is_narrow)
    gathers = has_windows or not product.fills_words(QUAD)
    largest = FOR_NARROW if is_narrow else FOR_GATHERS if gathers else FOR_WORDS
    height, width, deep = nominal_shape((product.rows, product.cols, product.depth))
    ladder = (*(FOR_SHALLOW if deep <= SHALLOW else largest), *SMALLER)

    def area(rows: int, cols: int) -> int:
        return round_up(height, rows) * round_up(width, cols)

    sides = (min(max(power_of_two(n), SMALLEST.rows), 64) for n in (height, width))
    allowed = MAX_OVERHANG * area(*sides)
    tiling = max(
        (tiling for tiling in ladder if area(tiling.rows, tiling.cols) <= allowed),
        key=lambda tiling: min(nominal(tiling.workgroups(product)), ENOUGH_WORKGROUPS),
        default=SMALLEST,
    )
    if has_windows and target.shows_loop_counts:
        # NVIDIA's driver then orders the loads worse: with two buffers, or few threads and loads.
        least = FEW_THREADS_DEPTH if tiling.threads <= FEW_THREADS else 0
        tiling = replace(tiling, buffers=1, depth=max(tiling.depth, least))
    depth = min(tiling.depth, max(power_of_two(deep), SMALLEST_DEPTH))
    return replace(tiling, depth=depth, interleaved=gathers)


def _gathers_windows(group: Group, is_narrow: bool) -> bool:
    """In f16, a quad that stays on one line of the image is few enough bytes to coalesce."""
    [matmul] = group.anchors
    if not isinstance((b := matmul.operands[1]).op, Patches):
        return False
    _, across = b.attrs["windows"]
    is_a_plain_copy = across.stride == 1 and across.positions == across.extent == across.padded
    return not (is_a_plain_copy or (is_narrow and across.positions % QUAD == 0))


def _neighbours(tiling: Tiling, product: Product) -> Iterator[Tiling]:
    yield replace(tiling, buffers=3 - tiling.buffers)
    for factor in (0.5, 2):
        for name in ("depth", "rows", "cols", "thread_rows", "thread_cols"):
            scaled: dict[str, Any] = {name: int(getattr(tiling, name) * factor)}
            if _is_sensible(other := replace(tiling, **scaled), product):
                yield other
    yield replace(tiling, wide_loads=not tiling.wide_loads)
    if product.fills_words(QUAD):
        yield replace(tiling, interleaved=not tiling.interleaved)


def _is_sensible(tiling: Tiling, product: Product) -> bool:
    rows, cols, depth = nominal_shape((product.rows, product.cols, product.depth))
    return (
        QUAD <= tiling.thread_rows <= tiling.rows < 2 * max(rows, SMALLEST.rows)
        and QUAD <= tiling.thread_cols <= tiling.cols < 2 * max(cols, SMALLEST.cols)
        and SMALLEST_DEPTH <= tiling.depth < 2 * max(depth, SMALLEST_DEPTH)
        and tiling.thread_rows * tiling.thread_cols <= MAX_SUMS
    )


def _fitted(tiling: Tiling, target: Target) -> Tiling:
    while tiling.threads > target.max_threads:
        if tiling.cols > tiling.rows:
            tiling = replace(tiling, cols=tiling.cols // 2)
        else:
            tiling = replace(tiling, rows=tiling.rows // 2)
    while tiling.max_workgroup_bytes > target.limits[Limit.WORKGROUP_BYTES]:
        shallower = replace(tiling, depth=tiling.depth // 2)
        tiling = replace(tiling, buffers=1) if tiling.buffers > 1 else shallower
    return tiling
