"""A top-k of many values, as a top-k of few: only the `k` runs with the highest peaks can hold it.

Finding the peaks is a plain reduction, which runs at the speed of memory. Ranking does not.
"""

from math import isqrt

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Build
from wgslfuse.graph.ops.lookups import LOOKUP
from wgslfuse.graph.ops.resampling import Sampling, pad_with
from wgslfuse.graph.ops.searching import TOPK
from wgslfuse.plan.dtypes import I32_MIN
from wgslfuse.symbolic.dynamic import lower_bound, nominal
from wgslfuse.symbolic.shapes import ceil_div, power_of_two

PAYS_FROM = 1 << 22
"""Values in all. Below it, the added dispatches cost more than they save."""
SHORTEST_RUN = 16
LEAST_SHRINKING = 8


def run_length(keys: Node, k: int) -> int | None:
    """If a shortlist pays. It makes the peaks about as many as the values on the list."""
    length = keys.shape[-1]
    run = max(power_of_two(isqrt(nominal(length) // k)), SHORTEST_RUN)
    shrinks = lower_bound(length) >= LEAST_SHRINKING * k * run
    return run if shrinks and nominal(keys.size) >= PAYS_FROM else None


def best_by_shortlist(op: Build, keys: Node, k: int, run: int) -> tuple[Node, Node]:
    """The best keys, and their indices."""

    def best(x: Node) -> list[Node]:
        return [op(result) for result in TOPK.results([x], {"k": k})]

    def pick(x: Node, index: Node) -> Node:
        return op(LOOKUP.node([x, index], {"axis": len(rows), "is_within": True}))

    *rows, length = keys.shape
    count = ceil_div(length, run)
    if length % run != 0:
        keys = pad_with(op, keys, I32_MIN, Sampling(count * run))
    runs = op("reshape", keys, (*rows, count, run))
    _, highest = best(op("max", runs, -1))
    # Back in their own order, so that of equals the one with the lower index still comes first.
    chosen = op("neg", best(op("neg", highest))[0])
    shortlist = pick(runs, op("reshape", chosen, (*rows, k, 1)))
    values, places = best(op("reshape", shortlist, (*rows, k * run)))
    starts = op("mul", pick(chosen, op("floor_divide", places, run)), run)
    return values, op("add", starts, op("remainder", places, run))
