"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
PAIRED_THREADS = 128
MIN_PAIRED_WORDS = 1 << 20
MAX_PAIRED_STREAMS = 2
"""With so few large inputs, one word to a thread leaves too few loads in flight to hide latency."""

_TEMPLATE = Path(__file__).with_name("pointwise.wgsl")


@dataclass(frozen=True)
class PointwiseSettings:
    """The tile's matter only where an input is transposed."""

    threads: int
    tile_width: int
    tile_height: int
    words: int = 1
    """To a thread. There is one in tiles, and where the outputs differ in size."""


class PointwiseFamily(KernelFamily[PointwiseSettings]):
    def runs(self, domain: Domain | None) -> bool:
        return domain is None

    def candidates(self, group: Group, target: Target) -> list[PointwiseSettings]:
        sizes = [PointwiseSettings(min(count, target.max_threads), *TILES[0]) for count in THREADS]
        tiles = [PointwiseSettings(sizes[0].threads, *tile) for tile in TILES]
        if not _can_pair(group):
            return list(dict.fromkeys(sizes + tiles))
        paired = [replace(settings, words=2) for settings in sizes]
        size = nominal(group.stores[0].node.size)
        streams = sum(2 * nominal(tensor.node.size) > size for tensor in group.loads.values())
        if streams > MAX_PAIRED_STREAMS:
            return list(dict.fromkeys(sizes + paired))
        default = replace(paired[0], threads=min(PAIRED_THREADS, target.max_threads))
        return list(dict.fromkeys([default, *sizes, *paired]))

    def write(self, group: Group, settings: PointwiseSettings, target: Target) -> EntryPoint:
        lanes, threads = group.lanes, settings.threads
        emitter = Emitter(group, lanes)
        largest = _write_stores(emitter, group, range(0, settings.words * threads, threads))
        words = ceil_div(largest, lanes)
        tiles = _tiles(emitter.memory.transposed, largest, lanes, settings)
        grid = Grid.of(
            ceil_div(tiles.threads if tiles else words, threads * settings.words), target
        )
        code = render(
            _TEMPLATE,
            threads=threads,
            lanes=lanes,
            words=as_expr(words),
            folded=grid.down > 1,
            threads_across=bracketed(grid.across * threads),
            tiled=bool(tiles),
            paired=settings.words > 1,
            body=emitter.code.finished(),
            **(tiles.template_values() if tiles else {}),
        )
        schedule = f"pointwise, {lanes * settings.words} elements per thread"
        if tiles:
            schedule += ", in tiles for a transpose"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.in_words)


def _can_pair(group: Group) -> bool:
    """Whether it is large, has outputs of one size, and gathers nothing."""
    size, *others = {tensor.node.size for tensor in group.stores}
    if others or nominal(size) < MIN_PAIRED_WORDS * group.lanes:
        return False
    emitter = Emitter(group, group.lanes)
    _write_stores(emitter, group, [0])
    return not emitter.memory.has_gathered


def _write_stores(emitter: Emitter, group: Group, offsets: Sequence[int]) -> Extent:
    """Outputs of each size in turn, at these offsets from the thread's word. Gives the largest."""
    lanes = emitter.lanes.count
    sizes = sorted(dict.fromkeys(t.node.size for t in group.stores), key=upper_bound, reverse=True)
    largest = reduce(maximum, sizes)
    for size in sizes:
        words = ceil_div(size, lanes)
        stores = [tensor for tensor in group.stores if tensor.node.size == size]
        ends_early = words != ceil_div(largest, lanes)
        with emitter.only_if(wgsl("word < {}", words) if ends_early else None):
            results = []
            for offset in offsets:
                word, live = Var("word", words).index, None
                if offset:
                    word, live = emitter.bounded("later", word + offset, words)
                ramp = emitter.lanes.ramp(size, word * lanes)
                results.append((ramp, live, [emitter.value(t.node, ramp.index) for t in stores]))
            # All loads before any store: a compiler may not move a load up past a store.
            for ramp, live, values in results:
                with emitter.only_if(live.first_lane if live else None):
                    for tensor, value in zip(stores, values, strict=True):
                        # A whole word may spill into padding, but a part of state has none.
                        in_range = emitter.lanes.live(ramp) if tensor.placement else None
                        emitter.store(tensor, ramp.index, value, in_range, owns_words=True)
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
