"""The pointwise skeleton: each thread owns whole 16-byte words of the flat outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from wgslfuse.compiler.emitter import Emitter, Labeller
from wgslfuse.compiler.grid import Grid
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.kernel import Kernel, most_threads
from wgslfuse.compiler.preprocessor import render
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import maximum, most, u32, u32_operand
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

THREADS = 256
TILE_WIDTH = 4
TILE_HEIGHT = 64
RAGGED_TILE_SHARE = 4
"""When the pitch is no whole number of words, a tile's lines drift apart, so it is kept low."""


@dataclass(frozen=True)
class Spread:
    """A pointwise kernel's settings. The tile's matter only where an input is transposed."""

    threads: int = THREADS
    tile_width: int = TILE_WIDTH
    tile_height: int = TILE_HEIGHT


def spreads(target: Target) -> list[Spread]:
    """The default, then its neighbours."""
    most = most_threads(target)
    sizes = [Spread(min(threads, most)) for threads in (THREADS, 128, 512, 1024, 64)]
    tiles = [Spread(sizes[0].threads, *tile) for tile in ((8, 32), (4, 16), (2, 128), (8, 128))]
    return list(dict.fromkeys(sizes + tiles))


@dataclass(frozen=True)
class _Tiles:
    """The output as `lines` of `pitch` words, cut into tiles that lie `across` to a line."""

    pitch: int
    lines: int
    width: int
    height: int
    across: int

    @property
    def threads(self) -> int:
        return round_up(self.lines, self.height) * self.across * self.width

    def template_values(self) -> dict[str, object]:
        in_wgsl = {name: u32_operand(getattr(self, name)) for name in ("pitch", "lines", "across")}
        return {**in_wgsl, "apart": self.pitch, "width": self.width, "height": self.height}


def pointwise_kernel(group: Group, spread: Spread, target: Target, label: Labeller) -> Kernel:
    lanes = group.lanes
    emitter = Emitter(group, label, lanes)
    sizes = sorted(dict.fromkeys(t.node.size for t in group.stores), key=most, reverse=True)
    largest = reduce(maximum, sizes)
    most_words = ceil_div(largest, lanes)
    for size in sizes:
        words = ceil_div(size, lanes)
        first = Var("word", words).index * lanes
        element = emitter.lanes.spread(size, first).index
        stores = [tensor for tensor in group.stores if tensor.node.size == size]
        with emitter.only_if(f"word < {u32(words)}" if words != most_words else None):
            values = [emitter.value(tensor.node, element) for tensor in stores]
            for tensor, value in zip(stores, values, strict=True):
                emitter.memory.store_words(tensor, first // tensor.dtype.per_word, value)

    threads = spread.threads
    tiles = _tiles(emitter.memory.crossings, largest, lanes, spread)
    grid = Grid.of(ceil_div(tiles.threads if tiles else most_words, threads), target)
    code = render(
        "pointwise.wgsl",
        threads=threads,
        lanes=lanes,
        words=u32(most_words),
        folded=grid.down > 1,
        threads_across=u32_operand(grid.across * threads),
        tiled=bool(tiles),
        body=emitter.code,
        **(tiles.template_values() if tiles else {}),
    )
    schedule = f"pointwise, {lanes} elements per thread"
    if tiles:
        schedule += ", in tiles for a transpose"
    return Kernel(code, grid, threads, lanes, schedule, emitter.memory.in_words)


def _tiles(crossings: Mapping[Tensor, int], size: int, lanes: int, spread: Spread) -> _Tiles | None:
    """Tiles, if a full-size input is read across its memory and its lines are wider than one."""
    for tensor, distance in crossings.items():
        pitch, is_ragged = divmod(distance, lanes)
        if 2 * tensor.node.size > size and pitch > spread.tile_width:
            pitch = maximum(pitch, 1)
            lines = ceil_div(size, pitch * lanes)
            height = min(spread.tile_height // (RAGGED_TILE_SHARE if is_ragged else 1), int(lines))
            return _Tiles(
                pitch, lines, spread.tile_width, height, ceil_div(pitch, spread.tile_width)
            )
    return None
