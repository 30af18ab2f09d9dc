"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from pathlib import Path

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.pointwise.tiles import (
    Axis,
    Tiles,
    input_layouts,
    large_layouts,
    planes_of,
    shifted_lines,
)
from wgslfuse.compiler.kernels.pointwise.words import (
    gathers,
    output_sizes,
    write_planes,
    write_stores,
    write_tile,
)
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

THREADS = (256, 128, 512, 1024, 64)
TILES = ((4, 64), (8, 32), (4, 16), (2, 128), (8, 128))
BLOCK_TILES = ((8, 16), (4, 32), (4, 16), (8, 8), (16, 8), (16, 16), (8, 32))
STENCIL_TILES = ((32, 4), (64, 4), (32, 8), (32, 16), (16, 16), (256, 1))
"""Width and height. In each list the default comes first."""
MAX_BLOCKED_SIDE = 2048
"""Where both sides of a transpose are longer, blocks were slower than single words."""
PAIRED_THREADS = 128
MIN_PAIRED_WORDS = 1 << 20
MAX_PAIRED_STREAMS = 2
"""With so few large inputs, one word to a thread leaves too few loads in flight to hide latency."""
UPSAMPLING_WORDS = 3
"""Where every input is much smaller than the output, so that each word takes few bytes to make."""

_TEMPLATE = Path(__file__).with_name("pointwise.wgsl")


@dataclass(frozen=True)
class PointwiseSettings:
    """The tile's matter only where an input is transposed, or is read in shifted lines."""

    threads: int
    tile_width: int
    tile_height: int
    words: int = 1
    """To a thread. In tiles there is one, or one in each line of a square block."""


class PointwiseFamily(KernelFamily[PointwiseSettings]):
    def runs(self, domain: Domain | None) -> bool:
        return domain is None

    def candidates(self, group: Group, target: Target) -> list[PointwiseSettings]:
        if _shifted_lines(group):
            return _tile_to_a_workgroup(STENCIL_TILES, 1, target)
        sizes = [PointwiseSettings(min(count, target.max_threads), *TILES[0]) for count in THREADS]
        tiles = [PointwiseSettings(sizes[0].threads, *tile) for tile in TILES]
        if not _can_pair(group):
            blocks = _in_blocks(group, target)
            first = blocks[:1] if blocks and _blocks_pay(group, blocks[0]) else []
            return list(dict.fromkeys(first + sizes + blocks + tiles))
        paired = [replace(settings, words=2) for settings in sizes]
        size = nominal(group.stores[0].node.size)
        streams = sum(2 * nominal(tensor.node.size) > size for tensor in group.loads.values())
        if streams > MAX_PAIRED_STREAMS:
            return list(dict.fromkeys(sizes + paired))
        threads = min(PAIRED_THREADS, target.max_threads)
        default = replace(paired[0], threads=threads, words=2 if streams else UPSAMPLING_WORDS)
        return list(dict.fromkeys([default, *sizes, *paired]))

    def write(self, group: Group, settings: PointwiseSettings, target: Target) -> EntryPoint:
        lanes, threads = group.lanes, settings.threads
        largest = reduce(maximum, output_sizes(group))
        words, layouts = ceil_div(largest, lanes), input_layouts(group, largest)
        tiles = _transposed(layouts, lanes, settings)
        if lines := _shifted_lines(group):
            tiles = Tiles([lines], lines.step, lanes, settings.tile_width, settings.tile_height)
        emitter = Emitter(group, lanes, may_slide=True)
        if tiles and tiles.length % lanes == 0 and len(output_sizes(group)) == 1:
            write_tile(emitter, group, tiles)
        else:
            write_stores(emitter, group, range(0, settings.words * threads, threads))
        if planes := planes_of(layouts, group):
            by_pixel = Emitter(group, lanes)
            write_planes(by_pixel, group, planes, words // planes.extent)
            if by_pixel.memory.has_gathered:  # It pays only where the planes share whole loads.
                planes = None
            else:
                emitter, tiles, words = by_pixel, None, words // planes.extent
        turns = tiles.threads if tiles else ceil_div(words, settings.words)
        grid = Grid.of(ceil_div(turns, threads), target)
        code = render(
            _TEMPLATE,
            threads=threads,
            lanes=lanes,
            words=as_expr(words),
            folded=grid.down > 1,
            threads_across=bracketed(grid.across * threads),
            tiled=bool(tiles),
            shifted=bool(lines),
            paired=settings.words > 1,
            word_count="two" if settings.words == 2 else settings.words,
            skipped=threads * (settings.words - 1),
            body=emitter.code.finished(),
            **(tiles.template_values() if tiles else {}),
        )
        schedule = f"pointwise, {lanes * settings.words} elements per thread"
        if tiles:
            schedule += f", in tiles for a {'stencil' if lines else 'transpose'}"
        elif planes:
            schedule += f", in each of {planes.extent} planes"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.accesses)


def _tile_to_a_workgroup(
    shapes: Iterable[tuple[int, int]], words: int, target: Target
) -> list[PointwiseSettings]:
    return [PointwiseSettings(min(w * h, target.max_threads), w, h, words) for w, h in shapes]


def _in_blocks(group: Group, target: Target) -> list[PointwiseSettings]:
    size, *others = output_sizes(group)
    layouts = large_layouts(group, size)
    if others or planes_of(layouts, group):
        return []
    shapes = _tile_to_a_workgroup(BLOCK_TILES, group.lanes, target)
    blocks = {s: tiles for s in shapes if (tiles := _transposed(layouts, group.lanes, s))}
    probe = Emitter(group, group.lanes, may_slide=True)
    for tiles in islice(blocks.values(), 1):
        write_tile(probe, group, tiles)
    return [] if probe.memory.has_gathered else list(blocks)


def _blocks_pay(group: Group, settings: PointwiseSettings) -> bool:
    """They save the most loads on narrow elements, and leave a small tensor too few threads."""
    [size], lanes = output_sizes(group), group.lanes
    tiles = _transposed(large_layouts(group, size), lanes, settings)
    assert tiles
    side = min(nominal(tiles.length), nominal(tiles.axes[-1].extent) * lanes)
    return lanes > QUAD and nominal(size) >= MIN_PAIRED_WORDS * lanes and side <= MAX_BLOCKED_SIDE


def _transposed(
    layouts: Sequence[Sequence[Axis]], lanes: int, settings: PointwiseSettings
) -> Tiles | None:
    each = (Tiles.of(axes, lanes, settings.tile_width, settings.tile_height) for axes in layouts)
    tiles = next(filter(None, each), None)
    return tiles.in_blocks() if tiles and settings.words > 1 else tiles


def _shifted_lines(group: Group) -> Axis | None:
    """Unless an input is permuted too: its order then matters more."""
    size, *others = output_sizes(group)
    lines = None if others else shifted_lines(group)
    return lines if lines and not _is_permuted(group, size) else None


def _is_permuted(group: Group, size: Extent) -> bool:
    layouts = input_layouts(group, size)
    return bool(planes_of(layouts, group)) or any(Tiles.of(a, group.lanes, 1, 1) for a in layouts)


def _can_pair(group: Group) -> bool:
    """Whether it is large, has outputs of one size, and reads words in their order."""
    size, *others = {tensor.node.size for tensor in group.stores}
    if others or nominal(size) < MIN_PAIRED_WORDS * group.lanes or _is_permuted(group, size):
        return False
    word = Var("word", ceil_div(size, group.lanes)).index
    return not gathers(group, group.stores, [(word, None)])
