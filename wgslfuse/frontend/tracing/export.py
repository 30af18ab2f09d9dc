"""Writes a Trace as a spec."""

import math
import re
from collections.abc import Mapping
from itertools import count

import yaml

from wgslfuse.frontend.tracing.recorder import Called, Indexed, TraceError
from wgslfuse.frontend.tracing.trace import Trace
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.views import Subscript
from wgslfuse.graph.params import REQUIRED

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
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
    for item in graph.inputs:
        shape, pinned = list(item.node.shape), item.dtype != trace.dtype
        inputs[item.name] = {"shape": shape, "dtype": item.dtype.value} if pinned else shape
    heading = {
        "name": re.sub(r"\W", "", name)[:_LONGEST_NAME] or "traced",
        **({"description": description} if description else {}),
        "dtypes": [trace.dtype.value],
        "inputs": inputs,
    }
    outputs = {"outputs": [output.name for output in graph.outputs]}
    return _dump(heading) + _dump({"ops": _steps(trace)}, one_a_line=True) + _dump(outputs)


def _dump(document: object, one_a_line: bool = False) -> str:
    flow = False if one_a_line else None
    return yaml.safe_dump(
        document, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=math.inf
    )


def _steps(trace: Trace) -> list[str]:
    graph = trace.graph
    taken = {item.name for item in graph.inputs} | {output.name for output in graph.outputs}
    unused = (name for number in count(1) if (name := f"t{number}") not in taken)
    stored = {output.node: output.name for output in reversed(graph.outputs)}
    names = {item.node: item.name for item in graph.inputs}
    steps = []
    for node in graph.nodes():
        if node.op:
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
    if step.op.name in _SYMBOLS and (step.op.name, node.operands[1].constant) != ("div", 0):
        return f" {_SYMBOLS[step.op.name]} ".join(_value(x, names) for x in node.operands)
    arguments = [
        ("" if param.default is REQUIRED else f"{param.name}=") + _value(value, names)
        for param in step.op.params
        if (value := step.arguments.get(param.name)) is not None
    ]
    return f"{step.op.name}({', '.join(arguments)})"


def _value(value: object, names: Names, bracketed: bool = False) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_value(item, names) for item in value)}]"
    if not isinstance(value, Node):
        return str(value).lower()
    if value.constant is None:
        return names[value]
    number = repr(value.constant).removesuffix(".0")
    return f"({number})" if bracketed else number


def _pick(pick: Subscript) -> str:
    if not isinstance(pick, slice):
        return "..." if pick is ... else str(pick)
    bounds = ("" if bound is None else str(bound) for bound in (pick.start, pick.stop, pick.step))
    return ":".join(bounds).removesuffix(":")
