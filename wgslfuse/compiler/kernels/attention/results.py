"""The last step of a row: its sums over its total weight, then the epilogue and the stores."""

from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import wgsl
from wgslfuse.compiler.wgsl.values import Value, literal
from wgslfuse.graph.ops.reductions import TINY
from wgslfuse.symbolic.index import Index


def write_result(
    emitter: Emitter, attention: Attention, row: Index, col: Index, sums: Value
) -> None:
    """For the word from `col` on, beside the WGSL variable `total`. With no weight it is 0."""
    group, [anchor] = emitter.group, emitter.group.anchors
    emitter.code.line("let share = 1.0 / max(total, {});", literal(TINY, sums.type).first_lane)
    means = Value.vector(sums.type, (wgsl("{} * share", quad) for quad in sums.parts))
    emitter.provide(anchor, emitter.code.let(means))
    ramp = emitter.lanes.ramp(attention.width, col)
    index, live = row * attention.width + ramp.index, emitter.lanes.live(ramp)
    owns_words = attention.width % emitter.lanes.count == 0
    emitter.store_all(emitter.results(group.stores, index), index, live, owns_words)
