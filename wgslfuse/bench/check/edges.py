"""Where a step, such as `floor`, a comparison or `argmax`, may rightly fall either way.

Each value that a kernel rounds is disturbed, and an element is in doubt if that could carry it over
the edge. A tie that no rounding breaks, as in `relu(h) > 0` or `h == max(h)`, has one answer.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import default_rng

from wgslfuse.bench.check.allowances import Intervals, Outputs
from wgslfuse.bench.check.error import scale_of
from wgslfuse.bench.check.footprint import float64_bytes, reference_bytes
from wgslfuse.bench.check.ties import is_a_search, near_ties
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Elementwise, Reduction
from wgslfuse.graph.reference import Rounded, Rounding, evaluate, values_of
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.host_memory import check_host_memory

_SLACK = 2e-6
"""How far, relatively, a value computed in f32 may be from the reference's: a few roundings."""
_DRAWS = 8
"""Each is also taken with the opposite sign, so two close values are all but sure to cross."""
_COPIES = 8
"""Of a step's result, in float64, that are held while its doubts are worked out."""

_EXACT_ON_WHOLE_NUMBERS = ("add", "sub", "mul", "scale", "square", "sum")
_MOVING = ("view", "look-up", "mask")


def around_edges(
    graph: Graph,
    inputs: Mapping[str, Array],
    rounding: Rounding,
    saturating: Container[Rounded],
    expected: Outputs,
) -> Intervals:
    """What each output can span, as values on the edge of a step fall either way."""
    lows = {name: values.astype(np.float64) for name, values in expected.items()}
    highs = dict(lows)
    for step in filter(_is_step, graph.nodes()):
        least, most = dict(expected), dict(expected)
        for result in _tipped_results(step, graph, inputs, rounding, saturating):
            moved = evaluate(graph, inputs, rounding, saturating=saturating, fixed={step: result})
            for name, values in moved.items():
                least[name], most[name] = np.fmin(least[name], values), np.fmax(most[name], values)
        for name, centre in expected.items():
            lows[name] = _shifted(lows[name], centre, least[name])
            highs[name] = _shifted(highs[name], centre, most[name])
    return {name: (lows[name], highs[name]) for name in expected}


def _tipped_results(
    step: Node,
    graph: Graph,
    inputs: Mapping[str, Array],
    rounding: Rounding,
    saturating: Container[Rounded],
) -> Iterator[Array]:
    """The step's result, in each way that its doubtful elements may fall."""
    nodes = in_order(step.operands, {node for node in graph.nodes() if not _can_be_exact(node)})
    check_host_memory(
        2 * float64_bytes(nodes) + _COPIES * float64_bytes([step]) + reference_bytes(graph),
        "the reference",
    )
    sources = [node for node in nodes if not _can_be_exact(node)]
    known = values_of([*sources, *step.operands], graph, inputs, rounding, saturating)
    operands = [known[operand] for operand in step.operands]
    coarse = (*rounding.values(), *graph.roundings)
    with np.errstate(all="ignore"):
        difference, reach = _difference(operands), np.zeros(())
        for seed, sign in product(range(_DRAWS), (-1, 1)):
            drawn = _Draw(rounding, coarse, seed, sign).compute(nodes, known)
            moved = _difference([drawn[operand] for operand in step.operands])
            reach = np.fmax(reach, np.abs(moved - difference))
    if not (reach > 0).any():
        return iter(())
    if isinstance(step.op, Elementwise):
        return _across_the_edge(step, operands, reach)
    return near_ties(step, operands[0], reach)


def _across_the_edge(step: Node, operands: Sequence[Array], reach: Array) -> Iterator[Array]:
    """Below it, on it, and above it."""
    assert isinstance(step.op, Elementwise) and step.op.edge
    x, *others = operands
    with np.errstate(all="ignore"):
        edge = step.op.edge(*operands, **step.attrs)
        is_doubtful = (np.abs(x - edge) <= reach) & (reach > 0) & np.isfinite(x - edge)
    if is_doubtful.any():
        for side in (np.nextafter(edge, -np.inf), edge, np.nextafter(edge, np.inf)):
            yield np.asarray(
                step.op.reference(np.where(is_doubtful, side, x), *others, **step.attrs)
            )


@dataclass(frozen=True)
class _Draw:
    """One way that a kernel might round."""

    rounding: Rounding
    coarse: Sequence[DType]
    """All to which the plan rounds anywhere."""
    seed: int
    sign: int

    def compute(self, nodes: Sequence[Node], known: Mapping[Node, Array]) -> dict[Node, Array]:
        """Those that cannot be exact are `known`."""
        drawn: dict[Node, Array] = {}
        for place, node in enumerate(nodes):
            dtype = self.rounding.get(node, DType.F32)
            if node.element is ElementType.I32 and node in known:
                drawn[node] = known[node]
                continue
            if node.op and _can_be_exact(node):
                operands = [drawn[operand] for operand in node.operands]
                value = node.compute(operands)
                is_exact, slack = _where_exact(node, operands, value), _slack(dtype)
            else:  # What it is computed from may have been stored in any of the plan's dtypes.
                value, is_exact = known[node], np.array(node.op is None)
                slack = _slack(*self.coarse) if node.op else _SLACK
            drawn[node] = self._disturbed(value, is_exact, dtype, slack, place)
        return drawn

    def _disturbed(
        self, values: Array, is_exact: Array, dtype: DType, slack: float, place: int
    ) -> Array:
        flat, exact = values.reshape(-1), np.broadcast_to(is_exact, values.shape).reshape(-1)
        result = np.empty(flat.size)
        least = slack * scale_of(flat) + 2 * dtype.storage.smallest_step

        def fill(block: slice) -> None:
            value = flat[block]
            stays = (exact[block] & (to_storage(value, dtype) == value)) | ~np.isfinite(value)
            if not stays.all():
                share = default_rng((self.seed, place, block.start)).uniform(-1, 1, value.size)
                moved = value + self.sign * share * (slack * np.abs(value) + least)
                value = np.where(stays, value, moved.astype(np.float32))
            result[block] = value

        map_blocks(fill, flat.size)
        return result.reshape(values.shape)


def _is_step(node: Node) -> bool:
    return node.op.jumps(node) if isinstance(node.op, Elementwise) else is_a_search(node)


def _can_be_exact(node: Node) -> bool:
    """Whether it only moves or picks its operands, or gives or keeps whole numbers."""
    if node.element is ElementType.I32:  # It is exact already. If it may tip, it is a step itself.
        return False
    if isinstance(node.op, Elementwise):
        picks = node.op.formula(node).only_picks
        return picks or _is_step(node) or node.op_name in _EXACT_ON_WHOLE_NUMBERS
    return node.op is not None and (isinstance(node.op, Reduction) or node.op.category in _MOVING)


def _where_exact(node: Node, operands: Sequence[Array], value: Array) -> Array:
    if node.op_name not in _EXACT_ON_WHOLE_NUMBERS:
        return np.array(True)
    if isinstance(node.op, Reduction):  # A sum that happens to be whole may round on the way.
        return np.asarray((np.trunc(operands[0]) == operands[0]).all())
    return np.asarray(np.trunc(value) == value)


def _slack(*dtypes: DType) -> float:
    return max([_SLACK, *(2 * dtype.storage.epsilon for dtype in dtypes)])


def _difference(operands: Sequence[Array]) -> Array:
    """What decides a step: its one operand, or the difference of the two that it compares."""
    return np.asarray(operands[0] - sum(operands[1:]))


def _shifted(bound: Array, centre: Array, moved: Array) -> Array:
    """Several steps may tip at one element, so their effects add up."""
    with np.errstate(invalid="ignore"):
        summed = bound + (moved.astype(np.float64) - centre)
    return np.where(moved == centre, bound, np.where(np.isnan(summed), moved, summed))
