"""Checks a model kernel by kernel. Each reference starts from what the plan really stored.

Rounding adds up over layers, so from end to end no tolerance could tell it from a small fault.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wgslfuse.bench.check.accuracy import Deviation, NotFiniteError, Reference, describe_store
from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.program import Program
from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.reference import Rounded, Use
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Plan
from wgslfuse.runtime.device import Device
from wgslfuse.runtime.executor import BoundPlan, Memory, poison_scratch
from wgslfuse.support.arrays import Array
from wgslfuse.support.progress import tracked
from wgslfuse.symbolic.shapes import nominal_shape


@dataclass(frozen=True)
class _Stretch:
    """The ops from stored values up to what one kernel stores."""

    stores: dict[Tensor, list[Node]]
    """Each holds these written values, which are equal but for their shape."""
    starts: frozenset[Node]
    kernels: frozenset[int]
    """Its own, and any before it that stored only parts of an op, as partial sums are."""


class Stepwise:
    def __init__(
        self, program: Program, inputs: Mapping[str, Array], tolerance: float | None
    ) -> None:
        self.saturated: str | None = None
        """The first value that a run could not store whole, and the remedy."""
        self._fusion, self._graph = program.fusion, program.fusion.graph
        self._inputs = inputs
        self._tolerance = tolerance
        self._rounding = program.fusion.rounding
        self._given = {item.node: item for item in self._graph.inputs}

    def run(
        self, device: Device, plan: Plan, memory: Memory, only: int | None = None
    ) -> list[Deviation]:
        """It ends at the first kernel that is wrong. `only` is the one kernel that is in doubt."""
        stretches = self._stretches
        judged = {at for at, s in enumerate(stretches) if only is None or only in s.kernels}
        last_use = {node: at for at in sorted(judged) for node in stretches[at].starts}
        known: dict[Node, tuple[Array, DType]] = {}
        found: list[Deviation] = []
        poison_scratch(plan, memory)
        for at in tracked(range(max(judged) + 1), "checking kernel"):
            dispatch, stretch, group = plan.dispatches[at], stretches[at], self._fusion.groups[at]
            BoundPlan(device, [dispatch], memory).run()
            buffers = dict(zip(group.tensors, (b.buffer for b in dispatch.bindings), strict=False))
            stored = {
                tensor: memory[buffers[tensor]].read_as(nominal_shape(ops[0].shape), tensor.dtype)
                for tensor, ops in stretch.stores.items()
                if at in judged or not last_use.keys().isdisjoint(ops)
            }
            if at in judged and stored:
                found += self._compare(stretch, stored, known, dispatch.file)
                if any(deviation.is_wrong for deviation in found[-len(stored) :]):
                    break
            known = {node: held for node, held in known.items() if last_use[node] > at}
            for tensor, values in stored.items():
                if tensor.role != "output" or tensor in self._written:
                    known |= {
                        op: (values.reshape(nominal_shape(op.shape)), tensor.dtype)
                        for op in stretch.stores[tensor]
                        if op in last_use
                    }
        return found

    def _compare(
        self,
        stretch: _Stretch,
        stored: Mapping[Tensor, Array],
        known: Mapping[Node, tuple[Array, DType]],
        file: str,
    ) -> list[Deviation]:
        ends = [stretch.stores[tensor][0] for tensor in stored]
        twins, inputs, arrays = self._apart(ends, stretch.starts, known)
        outputs = [Output(str(n), twins[ends[n]], tensor.dtype) for n, tensor in enumerate(stored)]
        graph = Graph(tuple(inputs), tuple(outputs), {})
        try:
            reference = Reference(
                graph, arrays, dict(self._rounded(twins)), self._fusion.dtype, self._tolerance
            )
        except NotFiniteError as error:
            message = f"the reference for {self._graph.describe(ends[0])} is not finite"
            raise NotFiniteError(message, hint="look at the weights and the inputs") from error
        for end, (tensor, values) in zip(ends, stored.items(), strict=True):
            if not self.saturated and tensor.role == "temp" and _saturates(values, tensor.dtype):
                effect = f"saturates at ±{tensor.dtype.storage.largest:g}"
                self.saturated = describe_store(self._graph, end, tensor.dtype, effect)
        deviations = reference.compare({str(n): values for n, values in enumerate(stored.values())})
        return [
            replace(d, where=f"{self._graph.describe(end)}, from {file},") if d.is_wrong else d
            for d, end in zip(deviations, ends, strict=True)
        ]

    def _apart(
        self,
        ends: Sequence[Node],
        starts: frozenset[Node],
        known: Mapping[Node, tuple[Array, DType]],
    ) -> tuple[dict[Node, Node], list[Input], dict[str, Array]]:
        """A copy of the ops between, whose inputs hold the `starts` and what the plan is given."""
        twins: dict[Node, Node] = {}
        inputs, arrays = list[Input](), {}
        for node in in_order(ends, starts):
            if given := self._given.get(node):
                values, dtype = self._inputs[given.name], given.dtype
            elif node in starts:
                values, dtype = known[node]
            else:
                twins[node] = node.reading(twins)
                continue
            twins[node] = Node(node.shape, element=node.element, is_logical=node.is_logical)
            inputs.append(Input(f"input {len(inputs)}", twins[node], dtype))
            arrays[inputs[-1].name] = values
        return twins, inputs, arrays

    def _rounded(self, twins: Mapping[Node, Node]) -> Iterator[tuple[Rounded, DType]]:
        for node, twin in (pair for pair in twins.items() if pair[1].op):
            if node in self._rounding:
                yield twin, self._rounding[node]
            for operand in (o for o in node.operands if Use(node, o) in self._rounding):
                yield Use(twin, twins[operand]), self._rounding[Use(node, operand)]

    @cached_property
    def _written(self) -> Mapping[Tensor, list[Node]]:
        """Of the tensors that one kernel stores for another."""
        fusion, written = self._fusion, defaultdict(list)
        for op, primitive in fusion.primitive_of.items():
            while primitive not in fusion.stored and primitive.op_name == "reshape":
                [primitive] = primitive.operands
            if (tensor := fusion.stored.get(primitive)) and tensor.role in ("temp", "output"):
                written[tensor].append(op)
        return dict(written)

    @cached_property
    def _stretches(self) -> list[_Stretch]:
        outputs = {output.name: output.node for output in self._graph.outputs}
        stretches: list[_Stretch] = []
        unjudged: dict[Tensor, _Stretch] = {}
        for at, group in enumerate(self._fusion.groups):
            starts, kernels, stores = set[Node](), {at}, dict[Tensor, list[Node]]()
            for tensor in group.loads.values():
                if earlier := unjudged.get(tensor):
                    starts, kernels = starts | earlier.starts, kernels | earlier.kernels
                starts.update(self._values_in(tensor))
            for tensor in group.stores:
                ops = self._values_in(tensor)
                if tensor.role == "state":
                    starts.add(ops[0].operands[0])
                elif tensor.role == "output" and not ops:
                    ops = [outputs[str(tensor.name)]]
                stores |= {tensor: ops} if ops else {}
            stretches.append(_Stretch(stores, frozenset(starts), frozenset(kernels)))
            unjudged |= {tensor: stretches[-1] for tensor in group.stores if tensor not in stores}
        return stretches

    def _values_in(self, tensor: Tensor) -> list[Node]:
        if tensor.version:
            return [self._graph.writes[tensor.version - 1].node]
        return self._written.get(tensor, [])


def _saturates(values: Array, dtype: DType) -> bool:
    storage = dtype.storage
    return (
        storage.saturates and not dtype.is_integer and bool(np.abs(values).max() == storage.largest)
    )
