"""The pointwise skeleton: each thread owns whole 16-byte words of the flat outputs."""

from wgslfuse.compiler.emitter import Emitter, Labeller
from wgslfuse.compiler.groups import Group
from wgslfuse.compiler.kernel import Kernel, fold_grid
from wgslfuse.compiler.preprocessor import render
from wgslfuse.core.index import Var
from wgslfuse.core.shapes import ceil_div
from wgslfuse.core.target import Limit, Target

THREADS = 256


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
    grid = fold_grid(ceil_div(most_words, threads), target)
    code = render(
        "pointwise.wgsl",
        threads=threads,
        lanes=lanes,
        words=most_words,
        folded=grid[1] > 1,
        threads_across=grid[0] * threads,
        body=emitter.code,
    )
    return Kernel(
        code, grid, threads, f"pointwise, {lanes} elements per thread", emitter.memory.in_words
    )
