"""What ONNX's messages and schemas say of a node."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, helper
from onnx.checker import ValidationError
from onnx.defs import OpSchema
from onnx.shape_inference import InferenceError, infer_node_outputs

from wgslfuse.frontend.onnx.model_file import STANDARD_DOMAINS
from wgslfuse.frontend.onnx.values import Value
from wgslfuse.support.errors import SpecError

_SCOPES = "pkg.torch.onnx.name_scopes"
_INNERMOST_MODULE = re.compile(r"'([^']+)', '[^']*'\]$")


def op_name(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def place_of(node: NodeProto) -> str:
    """In the model: the module that `torch.export` noted, or else its result's name."""
    scopes = "".join(entry.value for entry in node.metadata_props if entry.key == _SCOPES)
    return str(found[1] if (found := _INNERMOST_MODULE.search(scopes)) else node.output[0])


def needed(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that the outputs depend on, and the names that are read."""
    read, kept = set(filter(None, outputs)), []
    for node in reversed(nodes):
        if not read.isdisjoint(node.output):
            read.update(_reads(node))
            kept.append(node)
    return kept[::-1], read


def _reads(node: NodeProto) -> Iterator[str]:
    """With what its subgraphs read."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from _reads(inner)


def defaults_of(schema: OpSchema) -> dict[str, AttributeProto]:
    attributes = schema.attributes.items()
    return {name: a.default_value for name, a in attributes if a.default_value.type}


def result_types(
    node: NodeProto, schema: OpSchema, inputs: Sequence[Value | None], opset: int
) -> list[int]:
    """By the standard's own rules, which also refuse a node that breaks them."""
    types = {
        name: helper.make_tensor_type_proto(value.onnx_type, None)
        for name, value in zip(node.input, inputs, strict=True)
        if value
    }
    try:
        opsets = [helper.make_opsetid("", opset)]
        found = infer_node_outputs(schema, node, types, opset_imports=opsets)
    except (InferenceError, ValidationError, ValueError) as error:
        raise SpecError(f"it is not valid ONNX: {error}") from None
    return [found[name].tensor_type.elem_type if name in found else 0 for name in node.output]


def definition(
    node: NodeProto, schema: Any, inputs: Sequence[Value | None], opset: int
) -> FunctionProto:
    """The standard's own, of its op in other ops."""
    if versions := [v for v in schema.context_dependent_function_opset_versions if v <= opset]:
        types = [_type_of(value).SerializeToString() for value in inputs]
        text = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), types
        )
    else:
        text = schema.get_function_with_opset_version(opset)
    if not text:
        raise SpecError(f"this form of it, in opset {opset}, is not supported")
    (function := FunctionProto()).ParseFromString(text)
    return function


def _type_of(value: Value | None) -> TypeProto:
    if not value:
        return TypeProto()
    shape = [extent if isinstance(extent, int) else str(extent) for extent in value.shape]
    return helper.make_tensor_type_proto(value.onnx_type, shape)


def as_called(
    node: NodeProto, attributes: Mapping[str, AttributeProto], absent: Container[str]
) -> NodeProto:
    """A function's node, given its caller's `attributes` and not its `absent` inputs."""
    called = deepcopy(node)
    called.input[:] = ["" if name in absent else name for name in node.input]
    del called.attribute[:]
    for own in node.attribute:
        if source := attributes.get(own.ref_attr_name) if own.ref_attr_name else own:
            called.attribute.append(source)
            called.attribute[-1].name = own.name
    for graph in (attribute.g for attribute in called.attribute if attribute.HasField("g")):
        for inner in graph.node:
            inner.CopyFrom(as_called(inner, attributes, absent))
    return called
