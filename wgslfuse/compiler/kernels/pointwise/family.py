"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal, upper_bound
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

THREADS = (256, 128, 512, 1024, 64)
TILES = ((4, 64), (8, 32), (4, 16), (2, 128), (8, 128))
"""Width and height. In each list the default comes first."""
RAGGED_TILE_SHARE = 4
"""When the pitch is no whole number of words, a tile's lines drift apart, so it is kept low."""

_TEMPLATE = Path(__file__).with_name("pointwise.wgsl")


@dataclass(frozen=True)
class PointwiseSettings:
    """The tile's matter only where an input is transposed."""

    threads: int
    tile_width: int
    tile_height: int


class PointwiseFamily(KernelFamily[PointwiseSettings]):
    def runs(self, domain: Domain | None) -> bool:
        return domain is None

    def candidates(self, group: Group, target: Target) -> list[PointwiseSettings]:
        sizes = [PointwiseSettings(min(count, target.max_threads), *TILES[0]) for count in THREADS]
        tiles = [PointwiseSettings(sizes[0].threads, *tile) for tile in TILES]
        return list(dict.fromkeys(sizes + tiles))

    def write(self, group: Group, settings: PointwiseSettings, target: Target) -> EntryPoint:
        lanes, threads = group.lanes, settings.threads
        emitter = Emitter(group, lanes)
        largest = _write_stores(emitter, group)
        words = ceil_div(largest, lanes)
        tiles = _tiles(emitter.memory.transposed, largest, lanes, settings)
        grid = Grid.of(ceil_div(tiles.threads if tiles else words, threads), target)
        code = render(
            _TEMPLATE,
            threads=threads,
            lanes=lanes,
            words=as_expr(words),
            folded=grid.down > 1,
            threads_across=bracketed(grid.across * threads),
            tiled=bool(tiles),
            body=emitter.code.finished(),
            **(tiles.template_values() if tiles else {}),
        )
        schedule = f"pointwise, {lanes} elements per thread"
        if tiles:
            schedule += ", in tiles for a transpose"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.in_words)


def _write_stores(emitter: Emitter, group: Group) -> Extent:
    """Outputs of each size in turn. Gives the largest."""
    lanes = emitter.lanes.count
    sizes = sorted(dict.fromkeys(t.node.size for t in group.stores), key=upper_bound, reverse=True)
    largest = reduce(maximum, sizes)
    for size in sizes:
        words = ceil_div(size, lanes)
        first = Var("word", words).index * lanes
        element = emitter.lanes.ramp(size, first).index
        stores = [tensor for tensor in group.stores if tensor.node.size == size]
        ends_early = words != ceil_div(largest, lanes)
        with emitter.only_if(wgsl("word < {}", words) if ends_early else None):
            values = [emitter.value(tensor.node, element) for tensor in stores]
            for tensor, value in zip(stores, values, strict=True):
                emitter.memory.store_words(tensor, first // tensor.dtype.per_word, value)
    return largest


@dataclass(frozen=True)
class _Tiles:
    """The output as `lines` of `pitch` words, cut into tiles that lie `across` to a line."""

    pitch: Extent
    lines: Extent
    width: int
    height: int
    across: Extent

    @property
    def threads(self) -> Extent:
        return round_up(self.lines, self.height) * self.across * self.width

    def template_values(self) -> dict[str, object]:
        in_wgsl = {name: bracketed(getattr(self, name)) for name in ("pitch", "lines", "across")}
        return {**in_wgsl, "apart": self.pitch, "width": self.width, "height": self.height}


def _tiles(
    transposed: Mapping[Tensor, Extent], size: Extent, lanes: int, settings: PointwiseSettings
) -> _Tiles | None:
    """Tiles, if a full-size input is read across its memory and its lines are wider than one."""
    width = settings.tile_width
    for tensor, distance in transposed.items():
        if 2 * nominal(tensor.node.size) > nominal(size) and nominal(distance) // lanes > width:
            pitch = maximum(distance // lanes, 1)
            lines = ceil_div(size, pitch * lanes)
            height = settings.tile_height // (RAGGED_TILE_SHARE if distance % lanes else 1)
            return _Tiles(pitch, lines, width, min(height, nominal(lines)), ceil_div(pitch, width))
    return None
