"""The body of a pointwise kernel: the loads, arithmetic and stores for a thread's words."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.kernels.pointwise.tiles import Axis, Tiles
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, wgsl
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.symbolic.dynamic import Extent, maximum, nominal, upper_bound
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_Word = tuple[Index, Value | None]
"""Of the outputs, and whether it is within them."""


def output_sizes(group: Group) -> list[Extent]:
    """Of the outputs, the largest first."""
    return sorted(dict.fromkeys(t.node.size for t in group.stores), key=upper_bound, reverse=True)


def write_stores(emitter: Emitter, group: Group, offsets: Sequence[int]) -> None:
    """Outputs of each size in turn, at these offsets from the thread's word."""
    lanes, sizes = emitter.lanes.count, output_sizes(group)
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
    for word, _ in words:  # Those that need no test are in flight during it.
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
    if not gathers(group, stores, words):
        return None
    probe = Emitter(group, group.lanes, may_slide=True)
    with probe.lanes.within_lines(_variables(words)) as lines:
        _write_words(probe, stores, words)
    return None if probe.memory.has_gathered else lines.test


def gathers(group: Group, stores: Sequence[Tensor], words: Sequence[_Word]) -> bool:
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
        results.append((ramp, live, emitter.results(stores, ramp.index)))
    for ramp, live, values in results:
        with emitter.only_if(live):
            for tensor, value in values.items():
                # A whole word may spill into padding, but a part of state has none.
                in_range = lanes.live(ramp) if tensor.placement else None
                emitter.store(tensor, ramp.index, value, in_range, owns_words=True)


def write_tile(emitter: Emitter, group: Group, tiles: Tiles) -> None:
    """Where lines are whole words."""
    emitter.memory.takes_blocks = len(tiles.block) > 1
    _write_words(emitter, group.stores, ((tiles.word + gap, None) for gap in tiles.block))


def write_planes(emitter: Emitter, group: Group, planes: Axis, words: Extent) -> None:
    word, pitch = Var("word", words).index, planes.step // emitter.lanes.count
    first = word // pitch * (planes.extent * pitch) + word % pitch
    each = ((first + plane * pitch, None) for plane in range(nominal(planes.extent)))
    _write_words(emitter, group.stores, each)
