"""The pointwise skeleton: each thread owns whole 16-byte words of the flat outputs."""

from collections.abc import Mapping

from wgslfuse.compiler.emitter import Emitter, Labeller
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.kernel import Kernel, fold_grid
from wgslfuse.compiler.preprocessor import render
from wgslfuse.core.index import Var
from wgslfuse.core.shapes import ceil_div, round_up
from wgslfuse.core.target import Limit, Target

THREADS = 256
TILE_WIDTH = 4
TILE_HEIGHT = 64


def pointwise_kernel(group: Group, target: Target, label: Labeller) -> Kernel:
    lanes = group.lanes
    emitter = Emitter(group, label, lanes)
    sizes = sorted({tensor.node.size for tensor in group.stores}, reverse=True)
    most_words = ceil_div(sizes[0], lanes)
    for size in sizes:
        words = ceil_div(size, lanes)
        first = Var("word", words).index * lanes
        element = emitter.lanes.spread(size, first).index
        stores = [tensor for tensor in group.stores if tensor.node.size == size]
        with emitter.only_if(f"word < {words}u" if words < most_words else None):
            values = [emitter.value(tensor.node, element) for tensor in stores]
            for tensor, value in zip(stores, values, strict=True):
                emitter.memory.store_words(tensor, first // tensor.dtype.per_word, value)

    threads = min(THREADS, target.limits[Limit.INVOCATIONS], target.limits[Limit.WORKGROUP_X])
    pitch = _pitch_in_words(emitter.memory.crossings, sizes[0], lanes)
    lines, tiles_across = ceil_div(most_words, pitch or most_words), ceil_div(pitch, TILE_WIDTH)
    tile_height = min(TILE_HEIGHT, lines)
    tiled = round_up(lines, tile_height) * tiles_across * TILE_WIDTH
    grid = fold_grid(ceil_div(tiled or most_words, threads), target)
    code = render(
        "pointwise.wgsl",
        threads=threads,
        lanes=lanes,
        words=most_words,
        folded=grid[1] > 1,
        threads_across=grid[0] * threads,
        pitch=pitch,
        lines=lines,
        tiles_across=tiles_across,
        tile_width=TILE_WIDTH,
        tile_height=tile_height,
        tile_size=TILE_WIDTH * tile_height,
        body=emitter.code,
    )
    schedule = f"pointwise, {lanes} elements per thread" + ", in tiles for a transpose" * bool(
        pitch
    )
    return Kernel(code, grid, threads, schedule, emitter.memory.in_words)


def _pitch_in_words(crossings: Mapping[Tensor, int], size: int, lanes: int) -> int:
    """For a full-size input that is read across its memory; 0 if tiles would not help."""
    pitches = (pitch // lanes for tensor, pitch in crossings.items() if 2 * tensor.node.size > size)
    return next((pitch for pitch in pitches if pitch > TILE_WIDTH), 0)
