"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, bracketed, wgsl
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.memory import Crossing
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

THREADS = (256, 128, 512, 1024, 64)
TILES = ((4, 64), (8, 32), (4, 16), (2, 128), (8, 128))
"""Width and height. In each list the default comes first."""
RAGGED_TILE_SHARE = 4
"""When the pitch is no whole number of words, a tile's lines drift apart, so it is kept low."""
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
        emitter = Emitter(group, lanes, may_slide=True)
        largest = _write_stores(emitter, group, range(0, settings.words * threads, threads))
        words = ceil_div(largest, lanes)
        tiles = _tiles(emitter.memory.transposed, largest, lanes, settings)
        if planes := _planes(emitter.memory.transposed, group, lanes):
            by_pixel = Emitter(group, lanes)
            _write_planes(by_pixel, group, planes, words // planes.run)
            if by_pixel.memory.has_gathered:  # It pays only where the planes share whole loads.
                planes = None
            else:
                emitter, tiles, words = by_pixel, None, words // planes.run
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
            schedule += f", in each of {planes.run} planes"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.accesses)


def _can_pair(group: Group) -> bool:
    """Whether it is large, has outputs of one size, and gathers nothing."""
    size, *others = {tensor.node.size for tensor in group.stores}
    if others or nominal(size) < MIN_PAIRED_WORDS * group.lanes:
        return False
    words: list[_Word] = [(Var("word", ceil_div(size, group.lanes)).index, None)]
    return not _gathers(group, group.stores, words) or bool(_line_test(group, group.stores, words))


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
            _write_by_lines(emitter, stores, list(_words_at(emitter, offsets, words)))
    return largest


def _write_by_lines(emitter: Emitter, stores: Sequence[Tensor], words: Sequence[_Word]) -> None:
    if not (test := _line_test(emitter.group, stores, words)):
        _write_words(emitter, stores, words)
        return
    emitter.code.line("// Most threads' elements lie in one line, and can be loaded as words.")
    with emitter.only_if(test), emitter.lanes.within_lines(_variables(words)):
        _write_words(emitter, stores, words)
    with emitter.block("else"), emitter.memory.seldom():
        _write_words(emitter, stores, words)


def _line_test(group: Group, stores: Sequence[Tensor], words: Sequence[_Word]) -> Expr | None:
    """That a thread's lanes lie in one line, if only such a thread can do without gathering."""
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
        results.append((ramp, live, [emitter.value(t.node, ramp.index) for t in stores]))
    # All loads before any store: a compiler may not move a load up past a store.
    for ramp, live, values in results:
        with emitter.only_if(live.first_lane if live else None):
            for tensor, value in zip(stores, values, strict=True):
                # A whole word may spill into padding, but a part of state has none.
                in_range = lanes.live(ramp) if tensor.placement else None
                emitter.store(tensor, ramp.index, value, in_range, owns_words=True)


def _planes(transposed: Mapping[Tensor, Crossing], group: Group, lanes: int) -> Crossing | None:
    """If an input's few channels go to planes of whole words. One thread then takes them all."""
    size, *others = {tensor.node.size for tensor in group.stores}
    for tensor, crossing in transposed.items():
        are_few = crossing.run in range(2, MAX_PLANES + 1) and crossing.pitch % lanes == 0
        is_full_size = not others and 2 * nominal(tensor.node.size) > nominal(size)
        if are_few and is_full_size and size % (crossing.run * crossing.pitch) == 0:
            return crossing
    return None


def _write_planes(emitter: Emitter, group: Group, planes: Crossing, words: Extent) -> None:
    word, pitch = Var("word", words).index, planes.pitch // emitter.lanes.count
    first = word // pitch * (planes.run * pitch) + word % pitch
    each = ((first + plane * pitch, None) for plane in range(nominal(planes.run)))
    _write_words(emitter, group.stores, each)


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
    transposed: Mapping[Tensor, Crossing], size: Extent, lanes: int, settings: PointwiseSettings
) -> _Tiles | None:
    """Tiles, if a full-size input is read across its memory and its lines are wider than one."""
    width = settings.tile_width
    for tensor, crossing in transposed.items():
        distance = crossing.pitch
        if 2 * nominal(tensor.node.size) > nominal(size) and nominal(distance) // lanes > width:
            pitch = maximum(distance // lanes, 1)
            lines = ceil_div(size, pitch * lanes)
            height = settings.tile_height // (RAGGED_TILE_SHARE if distance % lanes else 1)
            return _Tiles(pitch, lines, width, min(height, nominal(lines)), ceil_div(pitch, width))
    return None
