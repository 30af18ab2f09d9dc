"""Eight f16 values as the bits of one word, for a kernel that moves them and computes nothing.

Its entry point must set `reads_bits`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.expr import Expr, Piece, as_expr, call, wgsl
from wgslfuse.compiler.wgsl.templates import helpers_in
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import View
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import ZERO, Index

HALVES = DType.F16.per_word
HALVES_HELPERS = helpers_in(Path(__file__).with_name("halves.wgsl"))


@dataclass(frozen=True)
class Halves:
    """Neighbours in an f16 buffer. They lie in one word, or straddle two."""

    tensor: Tensor
    first: Index
    bounds: tuple[tuple[Index, Extent], ...]
    """Of the views on the way. A lane outside one of them is padding."""

    @classmethod
    def find(cls, emitter: Emitter, node: Node, index: Index) -> "Halves | None":
        """If the lanes of `node` at `index` are such neighbours, seen through views alone."""
        loads, bounds = emitter.group.loads, []
        while node not in loads and isinstance(node.op, View):
            bounds += node.op.bounds(node, index)
            [index], [node] = node.op.operand_indices(node, index), node.operands
        if node not in loads or loads[node].dtype is not DType.F16 or loads[node].holds_scales:
            return None
        first = emitter.lanes.consecutive(index)
        return None if first is None else cls(loads[node], first, tuple(bounds))

    def reads(self, emitter: Emitter) -> list[Expr]:
        starts = [self.first] if self.first % HALVES == ZERO else [self.first, self.first + HALVES]
        return [emitter.memory.word(self.tensor, at // HALVES) for at in starts]

    def joined(self, words: Sequence[Piece]) -> Expr:
        """From what `reads` gave."""
        return call("straddling", *words, self.first % HALVES) if words[1:] else as_expr(words[0])


def masked_halves(code: Code, word: Expr, masks: Iterable[Value | None]) -> Expr:
    """With 0 in the lanes that any mask leaves out."""
    for mask in filter(None, masks):
        live = mask if mask.is_vector else code.let(mask, "live")
        if live.is_vector:
            word = call("where_live", word, *live.parts)
        else:
            word = wgsl("select(vec4u(), {}, {})", word, *live.parts)
    return word
