"""Runs a function on stand-ins for its arrays, and gives the Graph that it builds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wgslfuse.frontend.host_arrays import storage_for
from wgslfuse.frontend.tracing.recorder import Called, Indexed, Recorder, TraceError, recording
from wgslfuse.frontend.tracing.traced import Traced, node_of
from wgslfuse.frontend.tracing.trees import Arguments, is_array, map_leaves
from wgslfuse.frontend.yaml.spec import DEFAULT_OUTPUT
from wgslfuse.graph.conditions import conditions_of
from wgslfuse.graph.graph import Graph, Input, Output
from wgslfuse.graph.nodes import Node, in_order
from wgslfuse.graph.ops.integers import CAST
from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array

Function = Callable[[dict[str, Any]], object]
"""Called with its arguments by name."""


class _Slot(int):
    """Stands for the output at this position."""


@dataclass(frozen=True)
class Results:
    """The form of what a function returned."""

    template: object

    def filled(self, outputs: Sequence[object]) -> Any:
        if isinstance(self.template, _Slot):
            return outputs[0]
        return map_leaves(lambda x, _: outputs[x] if isinstance(x, _Slot) else x, self.template, "")


@dataclass(frozen=True)
class Trace:
    graph: Graph
    dtype: DType
    sources: Sequence[int]
    """The array of each input, by its position among the arguments' and then the captured ones."""
    captured: Sequence[Array | DeviceArray]
    steps: Mapping[Node, Called | Indexed]
    results: Results


def trace(function: Function, arguments: Arguments, dtype: DType | None) -> Trace:
    if not arguments.arrays:
        raise TraceError(
            "a fused function needs an array among its arguments",
            hint="numbers and lists are not traced: pass np.array(...)",
        )
    result_dtype = dtype or _promoted(arguments.arrays)
    stand_ins: dict[int, Traced] = {}
    outputs: list[Output] = []
    fields = arguments.dynamic.fields_at(arguments.dims)
    recorder = Recorder(len(arguments.arrays), taken=arguments.dynamic.fields)

    def stand_in(leaf: object, name: str) -> object:
        if not is_array(leaf):
            return leaf
        if (position := arguments.position(leaf)) not in stand_ins:
            array = arguments.arrays[position]
            shape = arguments.dynamic.shape_of(arguments.shapes[position], arguments.dims)
            node = recorder.input(name, array, position, shape, storage_for(array, dtype))
            stand_ins[position] = Traced(recorder, node)
        return stand_ins[position]

    def slot(leaf: object, name: str) -> object:
        if is_array(leaf):
            node = node_of(leaf)
            outputs.append(Output(recorder.name(name), node, _dtype_of(node, result_dtype)))
            return _Slot(len(outputs) - 1)
        if leaf is None or isinstance(leaf, int | float | str | np.generic):
            return leaf
        raise TraceError(
            f"a fused function cannot return a {type(leaf).__name__}",
            hint="return tensors, or a tuple, list or dict of them",
        )

    with recording(recorder):
        returned = function(_map_arguments(stand_in, arguments.values))
        results = Results(map_leaves(slot, returned, DEFAULT_OUTPUT))
    if not outputs:
        raise TraceError("a fused function must return a tensor", hint=f"it returned {returned!r}")
    inputs = _needed_inputs(recorder, outputs)
    labels = {item.node: item.name for item in inputs}
    graph = Graph(inputs, tuple(outputs), labels, fields)
    if fields:
        graph = replace(graph, conditions=conditions_of(graph.nodes(), {}))
    sources = [recorder.sources[item.node] for item in inputs]
    return Trace(graph, result_dtype, sources, recorder.captured, recorder.steps, results)


def _dtype_of(result: Node, of_floats: DType) -> DType:
    """A last cast says how it is stored."""
    if result.op is CAST:
        return DType(result.attrs["dtype"])
    return DType.I32 if result.element is ElementType.I32 else of_floats


def _needed_inputs(recorder: Recorder, outputs: Sequence[Output]) -> tuple[Input, ...]:
    """An array that is read only as integers, or only as floats, is uploaded only so."""
    if not recorder.twins:
        return tuple(recorder.inputs)
    read = set(in_order(output.node for output in outputs))
    by_node = {item.node: item for item in recorder.inputs}
    for floats in by_node.keys() & recorder.twins.keys():
        integers = recorder.twins[floats]
        if integers not in read:
            del by_node[integers]
        elif floats not in read:
            by_node[floats] = replace(by_node.pop(integers), name=by_node[floats].name)
    return tuple(by_node.values())


def inline(recorder: Recorder, function: Function, values: dict[str, Any]) -> object:
    """Makes `function` part of the trace that is under way."""

    def stand_in(leaf: object, _: str) -> object:
        return Traced(recorder, node_of(leaf)) if is_array(leaf) else leaf

    return function(_map_arguments(stand_in, values))


def _map_arguments(change: Callable[[Any, str], object], values: dict[str, Any]) -> dict[str, Any]:
    return {name: map_leaves(change, value, name) for name, value in values.items()}


def _promoted(arrays: Sequence[Array | DeviceArray]) -> DType:
    """As in PyTorch, neither integers nor a scalar widen a float tensor."""
    floats = [array for array in arrays if _is_of_floats(array)]
    deciding = [array for array in floats if array.shape] or floats
    return DType.F16 if set(map(storage_for, deciding)) == {DType.F16} else DType.F32


def _is_of_floats(array: Array | DeviceArray) -> bool:
    if isinstance(array, DeviceArray):
        return not (array.dtype.is_integer or array.dtype.is_quantized)
    return array.dtype.kind == "f"
