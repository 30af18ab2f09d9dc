"""How far rounding alone can move a right result, found by evaluating the reference again."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from wgslfuse.bench.check.error import Interval
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.reference import Nudge, Rounding
from wgslfuse.support.arrays import Array

Outputs = Mapping[str, Array]
Intervals = dict[str, Interval]
Evaluate = Callable[..., Outputs]
"""`reference.evaluate`, bound to a graph, its inputs and a plan's rounding."""

COPIES = 12
"""Of each output, in float64, that are held while allowances are worked out."""

_EDGE_SLACK = 2e-6
"""How near to a jump, relatively, a value computed in f32 may fall either way: a few roundings."""

_NOISY_RUNS = 12
_NOISE_MARGIN = 3
"""A plan's rounding is one more draw, and may be an unluckier one than any of ours."""
_MAX_TOLERANCES, _MAX_SHARE = 100, 0.05
"""A result that rounding moves further than either is of no use, whoever computes it."""


def around_edges(
    graph: Graph, rounding: Rounding, evaluate: Evaluate, expected: Outputs
) -> Intervals:
    """What each output can span, as values on the edge of a step fall either way."""
    slack = max([_EDGE_SLACK, *(2 * dtype.storage.epsilon for dtype in rounding.values())])
    lows = {name: values.astype(np.float64) for name, values in expected.items()}
    highs = dict(lows)
    for step in filter(_is_doubtful_step, graph.nodes()):
        least, most = dict(expected), dict(expected)
        for side in (-1, 0, 1):
            for name, values in evaluate(nudge=Nudge(step, side, slack)).items():
                least[name], most[name] = np.fmin(least[name], values), np.fmax(most[name], values)
        for name, centre in expected.items():
            lows[name] = _shifted(lows[name], centre, least[name])
            highs[name] = _shifted(highs[name], centre, most[name])
    return {name: (lows[name], highs[name]) for name in expected}


def noise_limit(expected: Array, tolerance: float) -> Array:
    """The most that noise may excuse. Cancellation follows the largest terms, so this does too."""
    sizes = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)
    rms = math.sqrt(np.square(sizes).mean())
    return np.asarray(min(_MAX_TOLERANCES * tolerance, _MAX_SHARE) * (sizes + rms))


def noise_reaches(evaluate: Evaluate, expected: Outputs) -> Iterator[Outputs]:
    """How far noise has moved each element, with a margin, after each of some noisy runs."""
    reach = {name: np.zeros(values.shape) for name, values in expected.items()}
    for seed in range(_NOISY_RUNS):
        for name, values in evaluate(noise_seed=seed).items():
            with np.errstate(invalid="ignore"):
                moved = np.abs(values.astype(np.float64) - expected[name])
            reach[name] = np.fmax(reach[name], _NOISE_MARGIN * moved)
        yield reach


def widened(intervals: Intervals, by: Outputs) -> Intervals:
    return {name: (low - by[name], high + by[name]) for name, (low, high) in intervals.items()}


def _is_doubtful_step(node: Node) -> bool:
    """On exact operands a step has one answer."""
    is_step = isinstance(node.op, Elementwise) and node.op.edge is not None
    return is_step and not all(map(_is_exact, node.operands))


def _is_exact(node: Node) -> bool:
    if node.constant is not None:
        with np.errstate(over="ignore"):
            return float(np.float32(node.constant)) == node.constant
    return node.op is None


def _shifted(bound: Array, centre: Array, moved: Array) -> Array:
    """Several steps may tip at one element, so their effects add up."""
    with np.errstate(invalid="ignore"):
        summed = bound + (moved.astype(np.float64) - centre)
    return np.where(moved == centre, bound, np.where(np.isnan(summed), moved, summed))
