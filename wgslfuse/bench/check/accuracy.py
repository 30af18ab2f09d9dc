"""How far a plan's outputs are from the reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from wgslfuse.bench.check.footprint import float64_bytes, reference_bytes
from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.reference import Nudge, Rounding, evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array, map_blocks
from wgslfuse.support.errors import LimitError, WgslfuseError
from wgslfuse.support.host_memory import check_host_memory

_EDGE_SLACK = 2e-6
"""How near to a jump, relatively, a value computed in f32 may fall either way: a few roundings."""

_COPIES_FOR_EDGES = 8
"""Of each output, in float64, while `_either_way` works."""


class NotFiniteError(WgslfuseError):
    """The reference holds NaN or +inf, so there is nothing to compare with."""


@dataclass(frozen=True)
class Deviation:
    output: str
    error: float
    tolerance: float
    is_ill_conditioned: bool = False
    """Rounding the reference's own steps to f32 moves it past the tolerance too."""

    @property
    def is_wrong(self) -> bool:
        return self.error > self.tolerance

    def __str__(self) -> str:
        fault = f"max_error {self.error:.2g}, above {self.tolerance:g}"
        if math.isinf(self.error):
            fault = "elements that are unwritten, not finite, or wrongly not 0"
        if self.is_ill_conditioned:
            fault += " (NumPy in f32 steps misses it too: set `range` or `tolerance`)"
        return f"'{self.output}' has {fault}"


class Reference:
    """What a graph must give on some inputs. `dtype` is the case's."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        rounding: Rounding,
        dtype: DType,
        tolerance: float | None = None,
    ) -> None:
        self._graph, self._inputs, self._rounding = graph, inputs, rounding
        self._tolerances = {
            o.name: default_tolerance(dtype, o.dtype) if tolerance is None else tolerance
            for o in graph.outputs
        }
        self._expected = _evaluate(graph, inputs, rounding)
        for name, values in self._expected.items():
            if not (values < np.inf).all():
                raise NotFiniteError(
                    f"the reference for '{name}' is not finite on the generated data",
                    hint="set `range` on the inputs, as in `x: {shape: [n], range: [0.1, 2]}`",
                )

    def compare(self, outputs: Mapping[str, Array]) -> list[Deviation]:
        """One Deviation for each output."""
        graph, inputs, rounding = self._graph, self._inputs, self._rounding
        found = self._deviations(outputs, {})
        if any(deviation.is_wrong for deviation in found) and _doubtful_steps(graph):
            found = self._deviations(outputs, _either_way(graph, inputs, rounding, self._expected))
        if not any(deviation.is_wrong for deviation in found):
            return found
        try:
            in_f32 = _evaluate(
                graph, inputs, dict.fromkeys(graph.nodes(), DType.F32) | {**rounding}
            )
        except (LimitError, MemoryError):  # It is wrong all the same.
            return found
        return [
            replace(deviation, is_ill_conditioned=own.is_wrong)
            for deviation, own in zip(found, self._deviations(in_f32, {}), strict=True)
        ]

    def _deviations(
        self, outputs: Mapping[str, Array], bounds: Mapping[str, tuple[Array, Array]]
    ) -> list[Deviation]:
        return [
            Deviation(
                o.name,
                max_error(outputs[o.name], self._expected[o.name], o.dtype, bounds.get(o.name)),
                self._tolerances[o.name],
            )
            for o in self._graph.outputs
        ]


def default_tolerance(*dtypes: DType) -> float:
    return max(dtype.storage.tolerance for dtype in dtypes)


def _evaluate(graph: Graph, inputs: Mapping[str, Array], rounding: Rounding) -> dict[str, Array]:
    check_host_memory(reference_bytes(graph), "the reference")
    return evaluate(graph, inputs, rounding)


def max_error(
    actual: Array,
    expected: Array,
    dtype: DType = DType.F32,
    bounds: tuple[Array, Array] | None = None,
) -> float:
    """The largest `|actual - expected| / (|expected| + rms(expected))`.

    With `bounds`, the distance is taken to that interval instead.
    """
    # Among f16's subnormals one step is a large share of the value, and still a right rounding.
    forgiven = dtype.storage.smallest_step
    flat = [array.reshape(-1) for array in (actual, expected, *(bounds or ()))]
    rms = _rms(flat[1])

    def worst(block: slice) -> float:
        out, ref, *interval = (array[block].astype(np.float64) for array in flat)
        nearest = np.clip(out, *interval) if interval else ref
        distance = np.abs(out - nearest)
        errors = np.where((out == nearest) | (distance <= forgiven), 0, distance / (abs(ref) + rms))
        return float(np.nan_to_num(errors.max(), nan=np.inf, posinf=np.inf))

    return max(map_blocks(worst, actual.size))


def _rms(values: Array) -> float:
    """Of the finite values: a mask's -inf must not make every error look small."""

    def squares(block: slice) -> tuple[float, int]:
        finite = values[block].astype(np.float64)
        finite = finite[np.isfinite(finite)]
        return float(np.square(finite).sum()), finite.size

    totals, counts = zip(*map_blocks(squares, values.size), strict=True)
    return math.sqrt(sum(totals) / max(1, sum(counts)))


def _doubtful_steps(graph: Graph) -> list[Node]:
    """The steps whose operands carry rounding error. On exact operands a step has one answer."""
    return [
        node for node in graph.nodes() if _is_step(node) and not all(map(_is_exact, node.operands))
    ]


def _is_step(node: Node) -> bool:
    return isinstance(node.op, Elementwise) and node.op.edge is not None


def _is_exact(node: Node) -> bool:
    if node.constant is not None:
        with np.errstate(over="ignore"):
            return float(np.float32(node.constant)) == node.constant
    return node.op is None


def _either_way(
    graph: Graph, inputs: Mapping[str, Array], rounding: Rounding, expected: Mapping[str, Array]
) -> dict[str, tuple[Array, Array]]:
    """For each output, the interval that it can span as values on an edge fall either way."""
    intervals = _COPIES_FOR_EDGES * float64_bytes(output.node for output in graph.outputs)
    check_host_memory(intervals + reference_bytes(graph), "the reference")
    slack = max([_EDGE_SLACK, *(2 * dtype.storage.epsilon for dtype in rounding.values())])
    lows = {name: values.astype(np.float64) for name, values in expected.items()}
    highs = {name: values.copy() for name, values in lows.items()}
    for step in _doubtful_steps(graph):
        least, most = dict(expected), dict(expected)
        for side in (-1, 0, 1):
            for name, values in evaluate(graph, inputs, rounding, Nudge(step, side, slack)).items():
                least[name], most[name] = np.fmin(least[name], values), np.fmax(most[name], values)
        for name, centre in expected.items():
            lows[name] = _shifted(lows[name], centre, least[name])
            highs[name] = _shifted(highs[name], centre, most[name])
    return {name: (lows[name], highs[name]) for name in expected}


def _shifted(bound: Array, centre: Array, moved: Array) -> Array:
    """Several steps may tip at one element, so their effects add up."""
    with np.errstate(invalid="ignore"):
        summed = bound + (moved.astype(np.float64) - centre)
    return np.where(moved == centre, bound, np.where(np.isnan(summed), moved, summed))
