"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.kernels.pointwise.tiles import Axis, Tiles, axes_of
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, bracketed, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

THREADS = (256, 128, 512, 1024, 64)
TILES = ((4, 64), (8, 32), (4, 16), (2, 128), (8, 128))
"""Width and height. In each list the default comes first."""
EARLY = True
MAX_PLANES = 4
PAIRED_THREADS = 128
MIN_PAIRED_WORDS = 1 << 20
MAX_PAIRED_STREAMS = 2
"""With so few large inputs, one word to a thread leaves too few loads in flight to hide latency."""
UPSAMPLING_WORDS = 3
"""Where every input is much smaller than the output, so that each word takes few bytes to make."""

_TEMPLATE = Path(__file__).with_name("pointwise.wgsl")

_Word = tuple[Index, Value | None]
"""Of the outputs, and whether it is within them."""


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
        threads = min(PAIRED_THREADS, target.max_threads)
        default = replace(paired[0], threads=threads, words=2 if streams else UPSAMPLING_WORDS)
        return list(dict.fromkeys([default, *sizes, *paired]))

    def write(self, group: Group, settings: PointwiseSettings, target: Target) -> EntryPoint:
        lanes, threads = group.lanes, settings.threads
        largest = reduce(maximum, _sizes(group))
        words, layouts = ceil_div(largest, lanes), _layouts(group, largest)
        tiles = _tiles(layouts, lanes, settings)
        emitter = Emitter(group, lanes, may_slide=True)
        if tiles and tiles.length % lanes == 0 and len(_sizes(group)) == 1:
            _write_words(emitter, group.stores, [(tiles.word, None)])
        else:
            _write_stores(emitter, group, range(0, settings.words * threads, threads))
        if planes := _planes(layouts, group):
            by_pixel = Emitter(group, lanes)
            _write_planes(by_pixel, group, planes, words // planes.extent)
            if by_pixel.memory.has_gathered:  # It pays only where the planes share whole loads.
                planes = None
            else:
                emitter, tiles, words = by_pixel, None, words // planes.extent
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
            word_count="two" if settings.words == 2 else settings.words,
            skipped=threads * (settings.words - 1),
            body=emitter.code.finished(),
            **(tiles.template_values() if tiles else {}),
        )
        schedule = f"pointwise, {lanes * settings.words} elements per thread"
        if tiles:
            schedule += ", in tiles for a transpose"
        elif planes:
            schedule += f", in each of {planes.extent} planes"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.accesses)


def _can_pair(group: Group) -> bool:
    """Whether it is large, has outputs of one size, and reads words in their order."""
    size, *others = {tensor.node.size for tensor in group.stores}
    if others or nominal(size) < MIN_PAIRED_WORDS * group.lanes:
        return False
    layouts = _layouts(group, size)
    if _planes(layouts, group) or any(Tiles.of(axes, group.lanes, 1, 1) for axes in layouts):
        return False
    words: list[_Word] = [(Var("word", ceil_div(size, group.lanes)).index, None)]
    return not _gathers(group, group.stores, words)


def _sizes(group: Group) -> list[Extent]:
    """Of the outputs, the largest first."""
    return sorted(dict.fromkeys(t.node.size for t in group.stores), key=upper_bound, reverse=True)


def _write_stores(emitter: Emitter, group: Group, offsets: Sequence[int]) -> None:
    """Outputs of each size in turn, at these offsets from the thread's word."""
    lanes, sizes = emitter.lanes.count, _sizes(group)
    largest = reduce(maximum, sizes)
    for size in sizes:
        words = ceil_div(size, lanes)
        stores = [tensor for tensor in group.stores if tensor.node.size == size]
        ends_early = words != ceil_div(largest, lanes)
        with emitter.only_if(wgsl("word < {}", words) if ends_early else None):
            _write_by_lines(emitter, stores, list(_words_at(emitter, offsets, words)))


def _write_by_lines(emitter: Emitter, stores: Sequence[Tensor], words: Sequence[_Word]) -> None:
    if not (test := _line_test(emitter.group, stores, words)):
        _write_words(emitter, stores, words)
        return
    for word, _ in words if EARLY else ():  # Those that need no test are in flight during it.
        ramp = emitter.lanes.ramp(stores[0].node.size, word * emitter.lanes.count)
        for node, index in (load for t in stores for load in emitter.loads(t.node, ramp.index)):
            if index == ramp.index:
                emitter.value(node, index)
    emitter.code.line("// Most threads' elements lie in one line, and can be loaded as words.")
    with emitter.only_if(test), emitter.lanes.within_lines(_variables(words)):
        _write_words(emitter, stores, words)
    with emitter.block("else"), emitter.memory.seldom():
        _write_words(emitter, stores, words)


def _line_test(group: Group, stores: Sequence[Tensor], words: Sequence[_Word]) -> Expr | None:
    """That a thread's lanes lie in one line, if only such a thread can do without gathering."""
    lanes, lengths = group.lanes, {node.shape[-1] for node in group.nodes if len(node.shape) > 1}
    if all(length == 1 or length % lanes == 0 for length in lengths):
        return None
    if not _gathers(group, stores, words):
        return None
    probe = Emitter(group, group.lanes, may_slide=True)
    with probe.lanes.within_lines(_variables(words)) as lines:
        _write_words(probe, stores, words)
    return None if probe.memory.has_gathered else lines.test


def _gathers(group: Group, stores: Sequence[Tensor], words: Sequence[_Word]) -> bool:
    probe = Emitter(group, group.lanes, may_slide=True)
    _write_words(probe, stores, words)
    return probe.memory.has_gathered


def _variables(words: Sequence[_Word]) -> set[Var]:
    return {var for word, _ in words for var in word.variables}


def _words_at(emitter: Emitter, offsets: Sequence[int], words: Extent) -> Iterator[_Word]:
    word = Var("word", words).index
    for turn, offset in enumerate(offsets):
        name = f"later{turn}" if turn > 1 else "later"
        yield emitter.bounded(name, word + offset, words) if offset else (word, None)


def _write_words(emitter: Emitter, stores: Sequence[Tensor], words: Iterable[_Word]) -> None:
    lanes, results = emitter.lanes, []
    for word, live in words:
        ramp = lanes.ramp(stores[0].node.size, word * lanes.count)
        if emitter.lanes.is_within_lines:
            # The first of a window's loads sets the words that the others are cut from.
            loads = [load for t in stores for load in emitter.loads(t.node, ramp.index)]
            for load in sorted(loads, key=lambda load: nominal(load[1].offset)):
                emitter.value(*load)
        results.append((ramp, live, [emitter.value(t.node, ramp.index) for t in stores]))
    # All loads before any store: a compiler may not move a load up past a store.
    for ramp, live, values in results:
        with emitter.only_if(live.first_lane if live else None):
            for tensor, value in zip(stores, values, strict=True):
                # A whole word may spill into padding, but a part of state has none.
                in_range = lanes.live(ramp) if tensor.placement else None
                emitter.store(tensor, ramp.index, value, in_range, owns_words=True)


def _layouts(group: Group, size: Extent) -> list[list[Axis]]:
    """How each input of about the outputs' size lies against them."""
    probe, position = Emitter(group, group.lanes), Var("position", size)
    stores = (tensor.node for tensor in group.stores if tensor.node.size == size)
    addresses = dict(load for node in stores for load in probe.loads(node, position.index))
    large = (node for node in addresses if 2 * nominal(node.size) > nominal(size))
    return [axes_of(addresses[node], position) for node in large]


def _tiles(
    layouts: Sequence[Sequence[Axis]], lanes: int, settings: PointwiseSettings
) -> Tiles | None:
    each = (Tiles.of(axes, lanes, settings.tile_width, settings.tile_height) for axes in layouts)
    return next(filter(None, each), None)


def _planes(layouts: Sequence[Sequence[Axis]], group: Group) -> Axis | None:
    """If an input's few channels go to planes of whole words. One thread then takes them all."""
    if len({tensor.node.size for tensor in group.stores}) > 1:
        return None
    channels = (axis for axes in layouts for axis in axes if axis.distance == 1)
    few = (axis for axis in channels if axis.extent in range(2, MAX_PLANES + 1))
    return next((axis for axis in few if axis.step % group.lanes == 0), None)


def _write_planes(emitter: Emitter, group: Group, planes: Axis, words: Extent) -> None:
    word, pitch = Var("word", words).index, planes.step // emitter.lanes.count
    first = word // pitch * (planes.extent * pitch) + word % pitch
    each = ((first + plane * pitch, None) for plane in range(nominal(planes.extent)))
    _write_words(emitter, group.stores, each)
