"""The default settings of a pointwise kernel, and the others that `tune` tries."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.pointwise.inputs import Inputs
from wgslfuse.compiler.kernels.pointwise.words import gathers, write_tile
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div

THREADS = (256, 128, 512, 1024, 64)
TILES = ((4, 64), (8, 32), (4, 16), (2, 128), (8, 128))
BLOCK_TILES = ((8, 16), (4, 32), (4, 16), (8, 8), (8, 32))
STENCIL_TILES = ((32, 4), (64, 4), (32, 8), (32, 16), (16, 16), (256, 1))
"""Width and height. In each list the default comes first."""
MAX_BLOCKED_SIDE = 2048
"""Where both sides of a transpose are longer, blocks are slower than single words."""
PAIRED_THREADS = 128
LARGE_WORDS = 1 << 20
MAX_PAIRED_STREAMS = 2
"""With so few large inputs, one word to a thread leaves too few loads in flight to hide latency."""
UPSAMPLING_WORDS = 3
"""Where every input is much smaller than the output, so that each word takes few bytes to make."""


@dataclass(frozen=True)
class PointwiseSettings:
    """The tile's matter only where an input is transposed, or is read in shifted lines."""

    threads: int
    tile_width: int
    tile_height: int
    words: int = 1
    """To a thread. In tiles there is one, or one in each line of a square block."""


def settings_for(group: Group, target: Target) -> list[PointwiseSettings]:
    """The default first."""
    inputs = Inputs(group)
    if inputs.shifted_lines:
        return _tile_to_a_workgroup(STENCIL_TILES, 1, target)
    sizes = [PointwiseSettings(min(count, target.max_threads), *TILES[0]) for count in THREADS]
    if not _can_pair(group, inputs):
        tiles = [PointwiseSettings(sizes[0].threads, *tile) for tile in TILES]
        blocks, pays = _in_blocks(group, inputs, target)
        return (blocks[:1] if pays else []) + sizes + blocks + tiles
    paired = [replace(settings, words=2) for settings in sizes]
    size = nominal(inputs.size)
    streams = sum(2 * nominal(tensor.node.size) > size for tensor in group.loads.values())
    if streams > MAX_PAIRED_STREAMS:
        return sizes + paired
    threads = min(PAIRED_THREADS, target.max_threads)
    default = replace(paired[0], threads=threads, words=2 if streams else UPSAMPLING_WORDS)
    return [default, *sizes, *paired]


def _tile_to_a_workgroup(
    shapes: Iterable[tuple[int, int]], words: int, target: Target
) -> list[PointwiseSettings]:
    return [PointwiseSettings(min(w * h, target.max_threads), w, h, words) for w, h in shapes]


def _in_blocks(
    group: Group, inputs: Inputs, target: Target
) -> tuple[list[PointwiseSettings], bool]:
    """And whether blocks pay. They save the most loads on narrow elements, and take few threads."""
    shapes = {shape: tiles for shape in BLOCK_TILES if (tiles := inputs.blocks(*shape))}
    if not shapes:
        return [], False
    lanes, tiles = group.lanes, next(iter(shapes.values()))
    probe = Emitter(group, lanes, may_slide=True)
    write_tile(probe, group, tiles)
    if probe.memory.has_gathered:
        return [], False
    side = min(nominal(tiles.length), nominal(tiles.axes[-1].extent) * lanes)
    pays = lanes > QUAD and side <= MAX_BLOCKED_SIDE and _is_large(inputs, lanes)
    return _tile_to_a_workgroup(shapes, lanes, target), pays


def _can_pair(group: Group, inputs: Inputs) -> bool:
    """Whether it is large, has outputs of one size, and reads words in their order."""
    if not (inputs.has_one_size and _is_large(inputs, group.lanes)) or inputs.are_permuted:
        return False
    word = Var("word", ceil_div(inputs.size, group.lanes)).index
    return not gathers(group, group.stores, [(word, None)])


def _is_large(inputs: Inputs, lanes: int) -> bool:
    return nominal(inputs.size) >= LARGE_WORDS * lanes
