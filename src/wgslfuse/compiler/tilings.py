"""How a matmul's work is divided among threads. Every tuned number for tiles is here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from wgslfuse.compiler.code import QUAD
from wgslfuse.compiler.groups import Group
from wgslfuse.compiler.kernel import most_threads
from wgslfuse.compiler.product import Product
from wgslfuse.core.dtypes import WORD_BYTES
from wgslfuse.core.shapes import ceil_div, power_of_two, round_up
from wgslfuse.core.target import Limit, Target

LARGEST_SIDE = 128
SMALLEST_SIDE = 8
SMALLEST_DEPTH = 4
MOST_SUMS = 128
"""That a thread can keep in registers."""
ENOUGH_WORKGROUPS = 256
BANKS = 8
"""Of workgroup memory, in `vec4f`s."""

ENOUGH_RESULTS = 1 << 20
SHORTEST_SPLIT = 1024
SHORTEST_PART = 256
LONGEST_PART = 1 << 14
"""It bounds rounding error, and a thread's loop: Mesa silently ends one at 65,535 iterations."""


@dataclass(frozen=True)
class Tiling:
    """A workgroup computes `rows` by `cols` results, taking `depth` of the operands at a step."""

    rows: int
    cols: int
    depth: int
    thread_rows: int
    thread_cols: int
    buffers: int = 1
    """With two, a step's tiles are written while the last step's are read: one barrier less."""
    interleaved: bool = False
    """A thread's columns lie between its neighbours', so single elements coalesce."""
    wide_loads: bool = True
    """An operand that lies along the depth is read in words, and transposed in registers."""
    rotated: bool = False
    looped: int = 0
    warp_cols: int = 16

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
    def most_workgroup_bytes(self) -> int:
        pitches = (self.rows + self.cols) // QUAD + 2 * self.padding(QUAD)
        return self.buffers * self.depth * pitches * WORD_BYTES

    def padding(self, lanes: int) -> int:
        """Keeps threads that write down a tile, `lanes` of its depth each, on different banks."""
        turns = self.depth // lanes
        return max(1, BANKS // turns) if turns > 1 else 0

    def workgroups(self, product: Product) -> int:
        tiles = ceil_div(product.rows, self.rows) * ceil_div(product.cols, self.cols)
        return tiles * product.batch * product.parts


def split_depth(product: Product) -> int | None:
    """The depth of each part, if the results are too few to fill a GPU, or the depth too long."""
    parts = ceil_div(2 * ENOUGH_RESULTS, product.size)
    if product.size >= ENOUGH_RESULTS or product.depth < SHORTEST_SPLIT:
        parts = 1
    parts = max(parts, ceil_div(product.depth, LONGEST_PART))
    return round_up(ceil_div(product.depth, parts), SHORTEST_PART) if parts > 1 else None


def tilings(group: Group, product: Product, target: Target) -> list[Tiling]:
    """The default, then its neighbours."""
    default = _fitted(_default(product), target)
    others = (_fitted(tiling, target) for tiling in _neighbours(default, product))
    return list(dict.fromkeys([default, *others]))


def _default(product: Product) -> Tiling:
    rows, cols = _side(product.rows), _side(product.cols)
    while rows * cols > 32 * 32 and _sized(rows, cols, product).workgroups(product) < 256:
        rows, cols = (rows // 2, cols) if rows > cols else (rows, cols // 2)
    return _sized(rows, cols, product)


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
    return (
        QUAD <= tiling.thread_rows <= tiling.rows < 2 * max(product.rows, SMALLEST_SIDE)
        and QUAD <= tiling.thread_cols <= tiling.cols < 2 * max(product.cols, SMALLEST_SIDE)
        and SMALLEST_DEPTH <= tiling.depth < 2 * max(product.depth, SMALLEST_DEPTH)
        and tiling.thread_rows * tiling.thread_cols <= MOST_SUMS
    )


def _side(extent: int) -> int:
    """The largest that does not overhang much more than a smaller one would."""
    side = min(max(power_of_two(extent), SMALLEST_SIDE), LARGEST_SIDE)
    halved = side > 64 and round_up(extent, side) > 1.15 * round_up(extent, side // 2)
    return side // 2 if halved else side


def _sized(rows: int, cols: int, product: Product) -> Tiling:
    block = 8 if rows * cols > 64 * 64 else 4
    depth = min(max(power_of_two(product.depth), SMALLEST_DEPTH), 16)
    return Tiling(rows, cols, depth, block, block, 2, not product.fills_words(QUAD))


def _fitted(tiling: Tiling, target: Target) -> Tiling:
    while tiling.threads > most_threads(target):
        tiling = replace(tiling, rows=tiling.rows // 2)
    while tiling.most_workgroup_bytes > target.limits[Limit.WORKGROUP_BYTES]:
        smaller = replace(tiling, depth=tiling.depth // 2)
        tiling = replace(tiling, buffers=1) if tiling.buffers > 1 else smaller
    return tiling
