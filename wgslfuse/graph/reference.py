"""The reference: a Graph evaluated by NumPy in float64.

It works in slices wherever the ops allow, so that a long chain over a large tensor needs memory for
its inputs and outputs only.
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.op_kinds import Elementwise
from wgslfuse.graph.promotion import I32
from wgslfuse.graph.slicing import ROWS, Slicing, kept_whole, slicings
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.uniforms import Field
from wgslfuse.support.arrays import BLOCK, Array, map_blocks
from wgslfuse.support.progress import tracked
from wgslfuse.symbolic.dynamic import nominal
from wgslfuse.symbolic.shapes import nominal_shape


class Use(NamedTuple):
    """A value, as one op reads it."""

    reader: Node
    value: Node


Rounded = Node | Use
"""A value that a plan stores and reads back, or one that it rounds for a single reader."""
Rounding = Mapping[Rounded, DType]

_F32_NOISE = 8 * DType.F32.storage.epsilon
"""What a sum of some hundred terms loses in f32, relative to each of them."""
_LEAST_NORMAL_F32 = 2.0**-126


def evaluate(
    graph: Graph,
    inputs: Mapping[str, Array],
    rounding: Rounding | None = None,
    *,
    saturating: Container[Rounded] = (),
    fixed: Mapping[Node, Array] | None = None,
    noise_seed: int | None = None,
) -> dict[str, Array]:
    """Each result by name, rounded to its dtype.

    A value in `rounding` that is too large for its dtype stays as it is, unless it is `saturating`.
    One that is `fixed` is taken as given.
    With a `noise_seed`, every value is disturbed at random, by about as much as rounding could.
    """
    known = {item.node: inputs[item.name] for item in graph.inputs} | {**(fixed or {})}
    evaluator = _Evaluator(rounding or {}, saturating, noise_seed)
    values = evaluator.compute([output.node for output in graph.results], known)
    return {output.name: _stored(values[output.node], output.dtype) for output in graph.results}


def evaluate_op_by_op(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """As `evaluate`, for a model: it asks for each weight when that is read, and keeps none."""
    nodes, evaluator = graph.nodes(), _Evaluator({}, (), None)
    names = {item.node: item.name for item in graph.inputs}
    uses = Counter(operand for node in nodes for operand in node.operands)
    live: dict[Node, Array] = {}
    wanted = graph.results
    results = {r.name: _stored(inputs[names[r.node]], r.dtype) for r in wanted if r.node in names}
    for node in tracked([node for node in nodes if node not in names], "the reference, op"):
        known = {o: inputs[names[o]] if o in names else live[o] for o in node.operands}
        live[node] = evaluator.compute([node], known)[node]
        results |= {r.name: _stored(live[node], r.dtype) for r in wanted if r.node is node}
        uses.subtract(node.operands)
        for spent in (value for value in {node, *known} if not uses[value]):
            live.pop(spent, None)
    return results


def values_of(
    nodes: Sequence[Node],
    graph: Graph,
    inputs: Mapping[str, Array],
    rounding: Rounding | None = None,
    saturating: Container[Rounded] = (),
) -> dict[Node, Array]:
    """Values inside the graph, in float64, as the ops that use them read them."""
    evaluator = _Evaluator(rounding or {}, saturating, None)
    values = evaluator.compute(nodes, {item.node: inputs[item.name] for item in graph.inputs})
    return {node: evaluator.read(node, values[node], node, None) for node in nodes}


@dataclass(frozen=True)
class _Evaluator:
    rounding: Rounding
    saturating: Container[Rounded]
    noise_seed: int | None

    def compute(self, roots: Sequence[Node], known: Mapping[Node, Array]) -> dict[Node, Array]:
        """`roots`, and whatever else had to be kept whole on the way."""
        nodes = in_order(roots, known)
        values = {**known, **{n: _number(n) for n in nodes if n.is_number and not n.op}}
        sliced_as = slicings([node for node in nodes if node not in values])
        needed_whole = {*roots} | kept_whole(sliced_as)
        for node in nodes:
            if node not in values and node in needed_whole:
                values[node] = self._whole(node, values, sliced_as)
        return values

    def _whole(
        self, root: Node, known: Mapping[Node, Array], sliced_as: Mapping[Node, Slicing]
    ) -> Array:
        steps = [node for node in in_order([root], known) if node not in known]
        uses = [
            (n, *use) for n in steps for use in zip(n.operands, sliced_as[n].operands, strict=True)
        ]
        noise = self._noise(len(known))
        readers = {self._as_read(n, o): (n, o) for n, o, sliced in uses if not sliced}
        shared = {key: self.read(o, known[o], n, noise) for key, (n, o) in readers.items()}
        result, slicing = np.empty(nominal_shape(root.shape)), sliced_as[root]

        def fill(positions: slice) -> None:
            part = _part(slicing.axis, positions) if slicing.is_sliced else ...
            result[part] = self._slice(steps, known, shared, sliced_as, positions)

        count = result.shape[slicing.axis] if slicing.is_sliced else 1
        widest = max([result.size, *(nominal(o.size) for _, o, sliced in uses if sliced)])
        map_blocks(fill, count, max(slicing.least, BLOCK * count // widest))
        return result

    def _slice(
        self,
        steps: list[Node],
        known: Mapping[Node, Array],
        shared: Mapping[Rounded, Array],
        sliced_as: Mapping[Node, Slicing],
        positions: slice,
    ) -> Array:
        """`shared` holds the operands that every slice needs whole, read once for them all."""
        uses = Counter(operand for node in steps for operand in node.operands)
        live: dict[Node, Array] = {}
        noise = self._noise(len(known), 1 + positions.start)
        for node in steps:
            operands = []
            for operand, sliced in zip(node.operands, sliced_as[node].operands, strict=True):
                if not sliced:
                    operands.append(shared[self._as_read(node, operand)])
                    continue
                if operand in known:
                    value = known[operand][_part(sliced_as[node].axis, positions)]
                else:
                    uses[operand] -= 1
                    value = live[operand] if uses[operand] else live.pop(operand)
                operands.append(self.read(operand, value, node, noise))
            assert node.op
            by_rows = sliced_as[node].axis == ROWS
            attrs = node.op.attrs_for_rows(node, positions) if by_rows else node.attrs
            live[node] = node.compute(operands, attrs)
        return live[steps[-1]]

    def _as_read(self, reader: Node, node: Node) -> Rounded:
        """Equal for the readers that see equal values."""
        return use if (use := Use(reader, node)) in self.rounding else node

    def _noise(self, *place: int) -> Generator | None:
        """One for each place, so that the result does not depend on the order of threads."""
        return None if self.noise_seed is None else default_rng((self.noise_seed, *place))

    def read(self, node: Node, value: Array, reader: Node, noise: Generator | None) -> Array:
        # An input has no error of its own. But in a sum, noise on the terms stands for the sum's.
        is_exact = node.is_number or (node.op is None and isinstance(reader.op, Elementwise))
        is_exact |= node.element is I32
        with np.errstate(all="ignore"):
            value, use = np.asarray(value, np.float64), Use(reader, node)
            dtype = self.rounding.get(use) or self.rounding.get(node)
            if noise and not is_exact:
                # WGSL lets a store round to either neighbour, and flush subnormals.
                reach = max(_F32_NOISE, dtype.storage.epsilon / 2 if dtype else 0)
                value = value * noise.uniform(1 - reach, 1 + reach, value.shape)
                value = np.where(np.abs(value) < _LEAST_NORMAL_F32, 0, value)
            for rounded in (node, use):
                if dtype := self.rounding.get(rounded):
                    value = _rounded(value, dtype, rounded in self.saturating)
            return value


def _rounded(values: Array, dtype: DType, saturates: bool) -> Array:
    rounded, largest = to_storage(values, dtype).astype(np.float64), dtype.storage.largest
    if dtype.is_integer or not dtype.storage.saturates:
        return rounded
    if saturates:
        return np.asarray(np.fmin(rounded, largest))  # As in a kernel, NaN and +inf too.
    return np.where(np.abs(values) > largest, values, rounded)


def _number(node: Node) -> Array:
    if isinstance(node.uniform, Field):
        return np.array(np.float32(node.uniform.value), np.float64)
    return np.array(node.constant if node.uniform is None else nominal(node.uniform), np.float64)


def _part(axis: int, positions: slice) -> tuple[slice | EllipsisType, ...]:
    return (..., positions, slice(None)) if axis == ROWS else (positions,)


def _stored(values: Array, dtype: DType) -> Array:
    flat, result = values.reshape(-1), np.empty(values.size, dtype.numpy)
    map_blocks(lambda block: np.copyto(result[block], to_storage(flat[block], dtype)), flat.size)
    return result.reshape(values.shape)
