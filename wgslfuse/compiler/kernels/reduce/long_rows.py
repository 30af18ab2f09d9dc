"""Rewrites reductions over rows that do not fit in registers."""

from dataclasses import replace

import numpy as np

from wgslfuse.compiler.family import Scheduler
from wgslfuse.compiler.ir.domain import Anchor
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.kernels.reduce.schedules import fits_in_registers, split_chunk
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.reductions import REDUCES
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.dtypes import F32_MAX

EXP_SUM = Reduction(
    "exp_sum",
    REDUCES,
    "sum(exp(x - max(x))), in the same pass as the maximum: rescaled whenever that grows",
    lambda x, axis, keepdims: np.exp(x - x.max(axis, keepdims=True)).sum(axis, keepdims=keepdims),
    None,
)


def reduce_rows(op: Op, x: Node, rows: Rows, scheduler: Scheduler) -> Node:
    """One value for each row of `x`.

    If `x` is in a buffer already, it is read as it is, whatever it was computed from.
    """
    build, target, is_stored = scheduler.build, scheduler.target, x in scheduler.stored

    def reduction(op: Op, x: Node, rows: Rows) -> Node:
        shape = (rows.parts, rows.count) if rows.chunk else (rows.count,)
        return scheduler.anchor(op, [x], shape, rows)

    chunk = split_chunk(rows, target)
    saves_a_pass = not is_stored and (chunk or not fits_in_registers(rows, target))
    if op is OPS["sum"] and saves_a_pass and (logits := _under_exp_less_max(x, rows)):
        op, x = EXP_SUM, logits
    if not chunk:
        return reduction(op, x, rows)

    split = replace(rows, chunk=chunk)
    parts = replace(Rows.of((split.parts, rows.count), [0]), along=rows.count == 1)
    partials = reduction(op, x, split)
    if isinstance(op, ArgReduction):
        bests = reduction(OPS[op.extreme], x, split)
        is_best = build("eq", bests, reduction(OPS[op.extreme], bests, parts))
        op, partials = OPS["min"], build("where", is_best, partials, rows.length - 1)
    if op is EXP_SUM:
        peaks = reduction(OPS["max"], x, split)
        peak = build("maximum", reduction(OPS["max"], peaks, parts), -F32_MAX)
        op, partials = OPS["sum"], build("mul", partials, build("exp", build("sub", peaks, peak)))
    return reduction(op, partials, parts)


def _under_exp_less_max(node: Node, rows: Rows) -> Node | None:
    """`x`, if `node` is `exp(x - max(x))` with that maximum over the same rows."""
    if node.op_name != "exp" or node.operands[0].op_name != "sub":
        return None
    difference = node.operands[0]
    x, peak = difference.operands
    position = rows.position_of(difference)
    assert position is not None and difference.op is not None
    if difference.op.operand_indices(difference, position)[1] != rows.position_of(peak):
        return None
    while peak.op_name == "reshape" or (
        peak.op_name == "maximum" and peak.operands[1].constant == -F32_MAX
    ):
        peak = peak.operands[0]
    if peak.op_name == "max" and peak.operands[0].op_name == "max":
        peak = peak.operands[0] if _rows_of(peak.operands[0]).chunk else peak
    is_its_max = peak.op_name == "max" and peak.operands[0] is x and x.shape == node.shape
    return x if is_its_max and _rows_of(peak).runs == rows.runs else None


def _rows_of(reduction: Node) -> Rows:
    assert isinstance(reduction, Anchor) and isinstance(reduction.domain, Rows)
    return reduction.domain
