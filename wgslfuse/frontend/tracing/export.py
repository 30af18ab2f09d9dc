"""Writes a Trace as a spec."""

import math
import re
from collections.abc import Mapping
from itertools import count

import yaml

from wgslfuse.frontend.tracing.recorder import Called, Indexed, TraceError
from wgslfuse.frontend.tracing.trace import Trace
from wgslfuse.graph.graph import Input
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.quantized import DEQUANTIZE
from wgslfuse.graph.ops.slices import Subscript
from wgslfuse.graph.params import REQUIRED
from wgslfuse.plan.elements import ElementType

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "floor_divide": "//",
    "remainder": "%",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "matmul": "@",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
_LONGEST_NAME = 50

Names = Mapping[Node, str]


def to_yaml(trace: Trace, name: str, description: str) -> str:
    graph = trace.graph
    if trace.captured:
        raise TraceError(
            f"{name} reads an array that is not an argument, and a spec holds no data",
            hint="pass that array as an argument",
        )
    inputs: dict[str, object] = {}
    twins = _twins(trace)
    for before, item in zip((None, *graph.inputs), graph.inputs, strict=False):
        shape = [extent if isinstance(extent, int) else str(extent) for extent in item.node.shape]
        dtype = item.quantized or twins.get(item, item).dtype
        if not (before and before.quantized) and item not in twins.values():
            inputs[item.name] = (
                shape if dtype == trace.dtype else {"shape": shape, "dtype": str(dtype)}
            )
    heading: dict[str, object] = {
        "name": re.sub(r"\W", "", name)[:_LONGEST_NAME] or "traced",
        **({"description": description} if description else {}),
        "dtypes": [trace.dtype.value],
        "inputs": inputs,
    }
    if graph.uniforms:
        heading["dynamic"] = {field.name: [field.least, field.largest] for field in graph.uniforms}
        heading["sizes"] = {"traced": {field.name: field.value for field in graph.uniforms}}
    pins = {o.name: None if o.dtype == trace.dtype else str(o.dtype) for o in graph.outputs}
    outputs = {"outputs": pins if any(pins.values()) else list(pins)}
    return _dump(heading) + _dump({"ops": _steps(trace)}, one_a_line=True) + _dump(outputs)


def _twins(trace: Trace) -> dict[Input, Input]:
    """The arrays that are read both as floats and as integers. A spec has only the integers."""
    inputs = list(zip(trace.graph.inputs, trace.sources, strict=True))
    integers = {at: item for item, at in inputs if item.dtype.is_integer and not item.quantized}
    return {item: integers[at] for item, at in inputs if integers.get(at, item) is not item}


def _dump(document: object, one_a_line: bool = False) -> str:
    flow = False if one_a_line else None
    return yaml.safe_dump(
        document, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=math.inf
    )


def _steps(trace: Trace) -> list[str]:
    graph = trace.graph
    taken = {item.name for item in graph.inputs} | {output.name for output in graph.outputs}
    taken |= {field.name for field in graph.uniforms}
    unused = (name for number in count(1) if (name := f"t{number}") not in taken)
    stored = {output.node: output.name for output in reversed(graph.outputs)}
    names = {item.node: item.name for item in graph.inputs}
    steps = []
    for floats, integers in _twins(trace).items():
        names |= {integers.node: floats.name, floats.node: integers.name}
        steps.append(f"{integers.name} = cast({floats.name}, f32)")
    for node in graph.nodes():
        if node.op is DEQUANTIZE:
            names[node] = names[node.operands[0]]
        elif node.op:
            expression = _expression(node, trace.steps[node], names)
            names[node] = stored.get(node) or next(unused)
            steps.append(f"{names[node]} = {expression}")
    aliases = [output for output in graph.outputs if names.get(output.node) != output.name]
    return steps + [f"{output.name} = {_value(output.node, names)}" for output in aliases]


def _expression(node: Node, step: Called | Indexed, names: Names) -> str:
    if isinstance(step, Indexed):
        picks = ", ".join(map(_pick, step.key)) or "..."
        return f"{_value(node.operands[0], names, bracketed=True)}[{picks}]"
    # A spec refuses `x / 0` as a slip, and takes `div(x, 0)`.
    symbol = _SYMBOLS.get(step.op.name)
    if symbol and not (symbol in ("/", "//", "%") and node.operands[1].constant == 0):
        return f" {symbol} ".join(_value(x, names) for x in node.operands)
    arguments = [
        ("" if param.default is REQUIRED else f"{param.name}=") + _value(value, names)
        for param in step.op.params
        if (value := step.arguments.get(param.name)) is not None
    ]
    return f"{step.op.name}({', '.join(arguments)})" + f"[{step.part}]" * (step.part is not None)


def _value(value: object, names: Names, bracketed: bool = False) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_value(item, names) for item in value)}]"
    if not isinstance(value, Node):
        return str(value).lower()
    if value.constant is None and value.uniform is None:
        return names[value]
    number = f"({value.uniform})" if value.constant is None else repr(value.constant)
    if value.element is ElementType.I32:
        return f"cast({number.removesuffix('.0')}, i32)"
    number = number.removesuffix(".0") if value.is_weak else number
    return f"({number})" if bracketed else number


def _pick(pick: Subscript) -> str:
    if not isinstance(pick, slice):
        return "..." if pick is ... else str(pick)
    bounds = ("" if bound is None else str(bound) for bound in (pick.start, pick.stop, pick.step))
    return ":".join(bounds).removesuffix(":")
