"""Takes a model's nodes in order, and folds or translates each. It goes on past a fault."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, defs, helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_node_outputs

from wgslfuse.frontend.onnx.folding import fold
from wgslfuse.frontend.onnx.model_file import STANDARD_DOMAINS, ModelFile
from wgslfuse.frontend.onnx.ops import TRANSLATIONS
from wgslfuse.frontend.onnx.terms import Term, UnequalExtentsError
from wgslfuse.frontend.onnx.translation import Empty, Result, Site, Translation
from wgslfuse.frontend.onnx.values import Value, as_dtype, dtype_of, shortest, wrapped
from wgslfuse.graph.promotion import I32
from wgslfuse.support.errors import InputError, LimitError, SpecError, abridged
from wgslfuse.symbolic.dynamic import Extent

_MAX_CALL_DEPTH = 50

Values = MutableMapping[str, Value | None]
"""By name. None stands for what a fault has left unknown."""


@dataclass(frozen=True)
class _Caller:
    """Of a function's nodes."""

    attributes: Mapping[str, AttributeProto]
    depth: int = 0
    standard: NodeProto | None = None
    """The node whose op they spell out, if that is the standard's. Faults and names are its."""


class Walk:
    def __init__(self, model: ModelFile) -> None:
        self.faults: dict[str, list[NodeProto]] = defaultdict(list)
        """Each that was found, and the nodes that have it."""
        self.unequal: list[tuple[Extent, Extent]] = []
        """Dynamic extents that some node needs to be one."""
        self.origins: dict[Term, str] = {}
        """The model's name for each result."""
        self._model = model
        self._functions = {(f.domain, f.name, f.overload): f for f in model.proto.functions}

    def graph(
        self, graph: GraphProto, outer: Values, caller: _Caller | None = None
    ) -> list[Value | None]:
        """Its outputs."""
        values = ChainMap[str, Value | None]({}, outer)
        outputs = [output.name for output in graph.output]
        read = {*outputs, *(name for node in _needed(graph.node, outputs) for name in _reads(node))}
        for tensor in (tensor for tensor in graph.initializer if tensor.name in read):
            array = self._model.array(tensor)
            value = Value(tensor.data_type, array.shape, array, name=tensor.name, is_stored=True)
            values[tensor.name] = value
        return self._nodes(graph.node, outputs, values, caller or _Caller({}))

    def _nodes(
        self, nodes: Sequence[NodeProto], outputs: Sequence[str], values: Values, caller: _Caller
    ) -> list[Value | None]:
        needed = _needed(nodes, outputs)
        read = {*outputs, *(name for node in needed for name in _reads(node))}
        for node in needed:
            inputs = [self._find(name, values) for name in node.input]
            try:
                results = self._node(_resolved(node, caller), inputs, values, caller)
                if results and (lacking := read & set(node.output[len(results) :])):
                    place = list(node.output).index(min(lacking))
                    raise SpecError(f"its output number {place + 1} is not supported")
            except (SpecError, LimitError) as error:
                blamed, results = caller.standard or node, []
                self._note(f"{_op_name(blamed)}: {error.message}", blamed)
                if isinstance(error, UnequalExtentsError):
                    self.unequal.append(error.extents)
            values.update(
                dict.fromkeys(node.output) | dict(zip(node.output, results, strict=False))
            )
        return [self._find(name, values) for name in outputs]

    def _find(self, name: str, values: Values) -> Value | None:
        if name and name not in values:
            raise InputError(
                f"{self._model.path}: '{abridged(name)}' is read before anything gives it",
                hint="nodes must be in order, and tensors must not be sparse",
            )
        return values[name] if name else None

    def _note(self, fault: str, node: NodeProto) -> None:
        self.faults[fault].append(node)

    def _node(
        self, node: NodeProto, inputs: Sequence[Value | None], values: Values, caller: _Caller
    ) -> Sequence[Value | None]:
        """Its results, or none if a fault, of its own or an earlier one, leaves them unknown."""
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, replace(caller, attributes={}))
        if node.op_type == "If" and node.domain in STANDARD_DOMAINS:
            return self._branch(node, inputs, values, caller)
        translation = TRANSLATIONS.get(node.op_type) if node.domain in STANDARD_DOMAINS else None
        if not translation or not defs.has(node.op_type, self._model.opset):
            if caller.standard:
                raise SpecError(f"it needs {node.op_type}")
            self._note(_op_name(node), node)
            return []
        schema = defs.get_schema(node.op_type, self._model.opset)
        defaults = _defaults(schema)
        attributes = {name: self._attribute(given) for name, given in defaults.items()}
        is_known = all(value or not name for name, value in zip(node.input, inputs, strict=True))
        for given in node.attribute:
            value = self._attribute(given)
            is_usual = given.name in defaults and value == attributes[given.name]
            if not is_usual and not translation.honours(given.name, value):
                shown = f"={value}" if isinstance(value, int | float | str | list) else ""
                if caller.standard:
                    raise SpecError(f"it needs {node.op_type} with {given.name}{shown}")
                self._note(f"{node.op_type} with {given.name}{shown}", node)
                is_known = False
            attributes[given.name] = value
        if not is_known:
            return []
        types = self._result_types(node, schema, inputs)
        if not translation.function:
            function = self._definition(node, schema, inputs)
            standard = _Caller(defaults, caller.depth, caller.standard or node)
            return self._call(function, node, inputs, standard)
        results = self._results(translation, node, schema, inputs, attributes, types[0])
        name = (caller.standard or node).output[0]
        return [self._value(*pair, name) for pair in zip(results, types, strict=False)]

    def _results(
        self,
        translation: Translation,
        node: NodeProto,
        schema: defs.OpSchema,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        onnx_type: int,
    ) -> Sequence[Result]:
        if folded := fold(node, inputs, self._model.opset, onnx_type):
            return folded
        site = Site(self._model.opset, len(node.output), dtype_of(onnx_type))
        return translation.apply(schema, inputs, attributes, site)

    def _value(self, result: Result, onnx_type: int, name: str) -> Value:
        if isinstance(result, Value):
            return result
        if isinstance(result, Empty):
            return Value(onnx_type, result.shape)
        if isinstance(result, np.ndarray):
            return Value(onnx_type, result.shape, result, name=name)
        dtype, op = dtype_of(onnx_type), result.node.op
        if dtype.is_integer and op and result.node.element is not I32:
            if not op.promotion.joined and not result.node.is_logical and op.name != "cast":
                raise SpecError("it takes floats only")
        elif op and not op.promotion.picks and op.name != "cast":
            result = wrapped(result, dtype)
        term = as_dtype(result, dtype)
        self.origins.setdefault(term, name)
        return Value(onnx_type, term.shape, computed=term)

    def _attribute(self, attribute: AttributeProto) -> Any:
        match value := helper.get_attribute_value(attribute):
            case bytes():
                return value.decode(errors="replace")
            case float():
                return shortest(value)
            case TensorProto():
                return self._model.array(value)
        return value

    def _result_types(
        self, node: NodeProto, schema: defs.OpSchema, inputs: Sequence[Value | None]
    ) -> list[int]:
        """By the standard's own rules, which also refuse a node that breaks them."""
        types = {
            name: helper.make_tensor_type_proto(value.onnx_type, None)
            for name, value in zip(node.input, inputs, strict=True)
            if value
        }
        opsets = [helper.make_opsetid("", self._model.opset)]
        try:
            found = infer_node_outputs(schema, node, types, opset_imports=opsets)
        except (InferenceError, ValidationError, ValueError) as error:
            raise SpecError(f"it is not valid ONNX: {error}") from None
        return [found[name].tensor_type.elem_type if name in found else 0 for name in node.output]

    def _definition(
        self, node: NodeProto, schema: Any, inputs: Sequence[Value | None]
    ) -> FunctionProto:
        """The standard's newest for this opset."""
        opset = self._model.opset
        if versions := [v for v in schema.context_dependent_function_opset_versions if v <= opset]:
            types = [
                helper.make_tensor_type_proto(value.onnx_type, _static(value)).SerializeToString()
                if value
                else b""
                for value in inputs
            ]
            text = schema.get_context_dependent_function_with_opset_version(
                max(versions), node.SerializeToString(), types
            )
        else:
            text = schema.get_function_with_opset_version(opset)
        if not text:
            raise SpecError(f"this form of it, in opset {opset}, is not supported")
        return FunctionProto.FromString(text)

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        inputs: Sequence[Value | None],
        caller: _Caller,
    ) -> list[Value | None]:
        if caller.depth > _MAX_CALL_DEPTH:
            raise InputError(f"{self._model.path}: '{abridged(function.name)}' calls itself")
        given = {a.name: a for a in (*function.attribute_proto, *node.attribute)}
        inner = replace(caller, attributes={**caller.attributes, **given}, depth=caller.depth + 1)
        passed = zip(function.input, node.input, inputs, strict=False)
        values: Values = {name: value for name, own, value in passed if own}
        absent = set(function.input) - values.keys()
        nodes = [_without(absent, inner_node) for inner_node in function.node]
        outputs = [own and name for name, own in zip(function.output, node.output, strict=False)]
        return self._nodes(nodes, outputs, values, inner)

    def _branch(
        self, node: NodeProto, inputs: Sequence[Value | None], values: Values, caller: _Caller
    ) -> list[Value | None]:
        branches = {attribute.name: attribute.g for attribute in node.attribute}
        if len(inputs) != 1 or branches.keys() != {"then_branch", "else_branch"}:
            raise SpecError("it is not valid ONNX: it needs a condition and two branches")
        if not (condition := inputs[0]):
            return []
        if condition.array is None:
            raise SpecError("its condition depends on data, or on a dynamic dim")
        chosen = branches["then_branch" if condition.array.all() else "else_branch"]
        return self.graph(chosen, values, caller)


def _op_name(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def _static(value: Value) -> list[int | str]:
    return [extent if isinstance(extent, int) else str(extent) for extent in value.shape]


def _defaults(schema: defs.OpSchema) -> dict[str, AttributeProto]:
    attributes = schema.attributes.items()
    return {name: a.default_value for name, a in attributes if a.default_value.type}


def _resolved(node: NodeProto, caller: _Caller) -> NodeProto:
    """With its caller's attributes in place of references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    copy = NodeProto.FromString(node.SerializeToString())
    del copy.attribute[:]
    for attribute in node.attribute:
        if (
            source := caller.attributes.get(attribute.ref_attr_name)
            if attribute.ref_attr_name
            else attribute
        ):
            copy.attribute.append(source)
            copy.attribute[-1].name = attribute.name
    return copy


def _without(absent: set[str], node: NodeProto) -> NodeProto:
    if absent.isdisjoint(node.input):
        return node
    copy = NodeProto.FromString(node.SerializeToString())
    copy.input[:] = ["" if name in absent else name for name in node.input]
    return copy


def _needed(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    wanted, kept = set(filter(None, outputs)), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(_reads(node))
            kept.append(node)
    return kept[::-1]


def _reads(node: NodeProto) -> Iterator[str]:
    """With what its subgraphs read."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from _reads(inner)
