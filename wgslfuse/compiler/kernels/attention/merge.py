"""Joins the parts of an attention whose keys are split. These ops then fuse as any others do."""

from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build
from wgslfuse.graph.ops.reductions import TINY
from wgslfuse.graph.ops.views import EXPAND, subscript


def merged(op: Build, parts: Node, attention: Attention) -> Node:
    """`parts` is `[parts, rows, part_pitch]`. Each is scaled to the highest peak of them all."""
    sums = op(subscript(parts, [..., slice(attention.width)]))

    def beside_each_sum(col: int) -> Node:
        """So that all reductions are over the same rows, and share a kernel."""
        column = op(subscript(parts, [..., slice(col, col + 1)]))
        return op(EXPAND.node([column], {"shape": sums.shape}))

    peaks, totals = beside_each_sum(attention.peak_col), beside_each_sum(attention.peak_col + 1)
    shares = op("exp", op("mul", op("sub", peaks, op("max", peaks, 0)), attention.steps.gain))
    total = op("maximum", op("sum", op("mul", totals, shares), 0), TINY)
    return op("div", op("sum", op("mul", sums, shares), 0), total)
