"""Rewrites reductions over rows that do not fit in registers, so that fewer passes read them."""

import numpy as np

from wgslfuse.compiler.family import Scheduler
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.compiler.kernels.reduce.sizes import fits_in_registers
from wgslfuse.compiler.kernels.reduce.splits import Split
from wgslfuse.graph.nodes import Node, Op
from wgslfuse.graph.op_kinds import Reduction
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.ops.reductions import DEVIATION, REDUCES
from wgslfuse.graph.ops.searching import ArgReduction
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.plan.elements import ElementType

EXP_SUM = Reduction(
    "exp_sum",
    REDUCES,
    "sum(exp(x - max(x))), in the same pass as the maximum: rescaled whenever that grows",
    lambda x, axis, keepdims: np.exp(x - x.max(axis, keepdims=True)).sum(axis, keepdims=keepdims),
    None,
)


def _about_the_mean(name: str, power: int) -> Reduction:
    return Reduction(
        name,
        REDUCES,
        f"sum((x - pivot(x)) ** {power}), in the same pass as the pivot",
        lambda x, axis, keepdims: np.sum(
            (x - x.mean(axis, keepdims=True)) ** power, axis, keepdims=keepdims
        ),
        None,
    )


PIVOT = Reduction("pivot", REDUCES, "the mean, as nearly as f32 holds it", np.mean, None)
MOMENTS = PIVOT, _about_the_mean("deviations", 1), _about_the_mean("squared_deviations", 2)


def reduce_rows(op: Op, x: Node, rows: Rows, scheduler: Scheduler) -> Node:
    """One value for each row of `x`.

    If `x` is in a buffer already, it is read as it is, whatever it was computed from.
    """
    split = Split.of(rows, scheduler, keeps_columns=isinstance(op, ArgReduction))
    if isinstance(op, ArgReduction):
        return _best_place(op, x, split)
    is_read_again = split.is_split or not fits_in_registers(rows, scheduler.target)
    may_save_a_pass = op is OPS["sum"] and is_read_again and x not in scheduler.stored
    found = may_save_a_pass and (_exp_sum(x, split) or _central_moment(x, split))
    return found or split.reduced(op, x)


def _best_place(op: ArgReduction, x: Node, split: Split) -> Node:
    places, build = split.partials(op, x), split.scheduler.build
    if not split.is_split:
        return places
    bests = split.partials(OPS[op.extreme], x)
    is_best = build("eq", bests, split.merged(OPS[op.extreme], bests))
    return split.merged(OPS["min"], build("where", is_best, places, split.rows.length - 1))


def _exp_sum(terms: Node, split: Split) -> Node | None:
    """The sum of `terms`, if they are `exp(x - max(x))` with that maximum over the same rows."""
    if terms.op_name != "exp" or not (pair := _less_a_value_of_the_row(terms.operands[0], split)):
        return None
    (x, peak), build = pair, split.scheduler.build
    while _keeps_order(peak) or (
        peak.op_name == "maximum" and peak.operands[1].constant == -F32_MAX
    ):
        peak = peak.operands[0]
    if peak is not split.reduced(OPS["max"], x):
        return None
    totals = split.partials(EXP_SUM, x)
    if not split.is_split:
        return totals
    peak = split.for_each_part(build("maximum", peak, -F32_MAX))
    scales = build("exp", build("sub", split.partials(OPS["max"], x), peak))
    return split.merged(OPS["sum"], build("mul", totals, scales))


def _central_moment(terms: Node, split: Split) -> Node | None:
    """The sum of `terms`, if they are `x - mean(x)` or its square, over the same rows."""
    base = _squared(terms)
    if terms.element is not ElementType.F32 or base in split.scheduler.stored:
        return None
    if not (pair := _less_a_value_of_the_row(base or terms, split)):
        return None
    (x, mean), build = pair, split.scheduler.build
    total = mean
    while _keeps_order(total) or total.op_name in ("div", "mul"):
        total = total.operands[0]
    if total is not split.reduced(OPS["sum"], x):
        return None
    pivot, deviations, squares = (split.partials(op, x) for op in MOMENTS)
    shift = build(DEVIATION.node([pivot, split.for_each_part(mean)], {}))
    moment = build("add", deviations, build("mul", shift, split.part_lengths()))
    if base:
        moment = build("add", squares, build("mul", shift, build("add", deviations, moment)))
    return split.merged(OPS["sum"], moment)


def _keeps_order(node: Node) -> bool:
    """As a reshape does, and `x[..., None]`."""
    return node.op_name in ("reshape", "slice") and node.size == node.operands[0].size


def _squared(node: Node) -> Node | None:
    match node.op_name, node.operands:
        case "square", [base]:
            return base
        case "mul", [base, other] if other is base:
            return base
        case "pow", [base, exponent] if exponent.constant == 2:
            return base
    return None


def _less_a_value_of_the_row(node: Node, split: Split) -> tuple[Node, Node] | None:
    """The operands of `node`, if it takes one value for each row from each of its elements."""
    if node.op_name != "sub" or not node.op or (position := split.rows.position_of(node)) is None:
        return None
    x, value = node.operands
    is_by_row = node.op.operand_indices(node, position)[1] == split.rows.position_of(value)
    return (
        (x, value)
        if is_by_row and value.size == split.rows.count and x.shape == node.shape
        else None
    )
