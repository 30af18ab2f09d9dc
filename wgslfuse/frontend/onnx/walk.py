"""Takes a model's nodes in order, and folds or translates each. It goes on past a fault."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, defs, helper

from wgslfuse.frontend.onnx import protos
from wgslfuse.frontend.onnx.folding import fold
from wgslfuse.frontend.onnx.model_file import ModelFile
from wgslfuse.frontend.onnx.ops import TRANSLATIONS
from wgslfuse.frontend.onnx.terms import Term, UnequalExtentsError
from wgslfuse.frontend.onnx.translation import Empty, Result, Site, Translation
from wgslfuse.frontend.onnx.values import Value, dtype_of, of_result, shortest
from wgslfuse.support.errors import InputError, LimitError, SpecError, abridged
from wgslfuse.symbolic.dynamic import Extent

BRANCH = "If"
"""It is no translation: the walk goes down the branch that is taken."""

_MAX_CALL_DEPTH = 50

Known = Sequence[Value | None]
"""None is an input that is left out, or a value that a fault has left unknown."""
Scope = MutableMapping[str, Value | None]


class Walk:
    def __init__(self, model: ModelFile) -> None:
        self.faults: dict[str, list[NodeProto]] = defaultdict(list)
        """Each that was found, and the nodes that have it."""
        self.unequal: list[tuple[Extent, Extent]] = []
        """Dynamic extents that some node needs to be one."""
        self.origins: dict[Term, str] = {}
        """Where in the model each result is from."""
        self._model = model
        self._functions = {(f.domain, f.name, f.overload): f for f in model.proto.functions}
        self._calls: list[NodeProto] = []

    def graph(self, graph: GraphProto, outer: Scope) -> Known:
        """Its outputs."""
        scope = ChainMap[str, Value | None]({}, outer)
        outputs = [output.name for output in graph.output]
        _, read = protos.needed(graph.node, outputs)
        for tensor in (tensor for tensor in graph.initializer if tensor.name in read):
            array = self._model.array(tensor)
            value = Value(tensor.data_type, array.shape, array, name=tensor.name, is_stored=True)
            scope[tensor.name] = value
        return self._nodes(graph.node, outputs, scope)

    def _nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> Known:
        needed, read = protos.needed(nodes, outputs)
        for node in needed:
            try:
                results = self._node(node, [self._find(name, scope) for name in node.input], scope)
                for place, name in enumerate(node.output):
                    if results and place >= len(results) and name in read:
                        raise SpecError(f"its output number {place + 1} is not supported")
            except (SpecError, LimitError) as error:
                self._note(f"{protos.op_name(node)}: {error.message}", node)
                self.unequal += [error.extents] if isinstance(error, UnequalExtentsError) else []
                results = []
            scope.update(dict.fromkeys(node.output))
            scope.update(zip(node.output, results, strict=False))
        return [self._find(name, scope) for name in outputs]

    def _find(self, name: str, scope: Scope) -> Value | None:
        if name and name not in scope:
            raise InputError(
                f"{self._model.path}: '{abridged(name)}' is read before anything gives it",
                hint="nodes must be in order, and tensors must not be sparse",
            )
        return scope[name] if name else None

    def _note(self, fault: str, node: NodeProto) -> None:
        """A fault in a function is that of the model's own node which calls it."""
        caller = self._calls[0] if self._calls else None
        self.faults[f"{fault}, inside {protos.op_name(caller)}" if caller else fault].append(
            caller or node
        )

    def _node(self, node: NodeProto, inputs: Known, scope: Scope) -> Known:
        """Its results, or none if a fault, its own or an earlier one, leaves them unknown."""
        name, opset = protos.op_name(node), self._model.opset
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, {a.name: a for a in function.attribute_proto})
        if name == BRANCH:
            return self._branch(node, inputs, scope)
        if name not in TRANSLATIONS or not defs.has(name, opset):
            self._note(name, node)
            return []
        translation, schema = TRANSLATIONS[name], defs.get_schema(name, opset)
        attributes = self._attributes(node, schema, translation)
        lacks_input = any(own and not value for own, value in zip(node.input, inputs, strict=True))
        if attributes is None or lacks_input:
            return []
        types = protos.result_types(node, schema, inputs, opset)
        if not translation.function:
            function = protos.definition(node, schema, inputs, opset)
            return self._call(function, node, inputs, protos.defaults_of(schema))
        results: Sequence[Result] | None = fold(node, inputs, opset, types[0])
        if not results:
            site = Site(opset, len(node.output), dtype_of(types[0]))
            results = translation.apply(schema, inputs, attributes, site)
        place = protos.place_of(self._calls[0] if self._calls else node)
        return [self._value(*pair, place) for pair in zip(results, types, strict=False)]

    def _attributes(
        self, node: NodeProto, schema: defs.OpSchema, translation: Translation
    ) -> dict[str, Any] | None:
        """With the defaults. None if any is not honoured."""
        defaults = {name: self._plain(a) for name, a in protos.defaults_of(schema).items()}
        given = {attribute.name: self._plain(attribute) for attribute in node.attribute}
        refused = [
            f"{name}={value}" if isinstance(value, int | float | str | list) else name
            for name, value in given.items()
            if not translation.honours(name, value) and (name, value) not in defaults.items()
        ]
        for attribute in refused:
            self._note(f"{node.op_type} with {attribute}", node)
        return None if refused else defaults | given

    def _plain(self, attribute: AttributeProto) -> Any:
        match value := helper.get_attribute_value(attribute):
            case bytes():
                return value.decode(errors="replace")
            case float():
                return shortest(value)
            case TensorProto():
                return self._model.array(value)
        return value

    def _value(self, result: Result, onnx_type: int, place: str) -> Value:
        if isinstance(result, Value):
            return result
        if isinstance(result, Empty):
            return Value(onnx_type, result.shape)
        if isinstance(result, np.ndarray):
            return Value(onnx_type, result.shape, result, name=place)
        term = of_result(result, dtype_of(onnx_type))
        self.origins.setdefault(term, place)
        return Value(onnx_type, term.shape, computed=term)

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        inputs: Known,
        defaults: Mapping[str, AttributeProto],
    ) -> Known:
        if len(self._calls) > _MAX_CALL_DEPTH:
            raise InputError(f"{self._model.path}: '{abridged(function.name)}' calls itself")
        attributes = {**defaults, **{attribute.name: attribute for attribute in node.attribute}}
        passed = zip(function.input, node.input, inputs, strict=False)
        scope: Scope = {name: value for name, own, value in passed if own}
        absent = set(function.input) - scope.keys()
        nodes = [protos.as_called(inner, attributes, absent) for inner in function.node]
        outputs = [own and name for name, own in zip(function.output, node.output, strict=False)]
        self._calls.append(node)
        results = self._nodes(nodes, outputs, scope)
        self._calls.pop()
        return results

    def _branch(self, node: NodeProto, inputs: Known, scope: Scope) -> Known:
        branches = {attribute.name: attribute.g for attribute in node.attribute}
        if len(inputs) != 1 or branches.keys() != {"then_branch", "else_branch"}:
            raise SpecError("it is not valid ONNX: it needs a condition and two branches")
        if not (condition := inputs[0]):
            return []
        if condition.array is None:
            raise SpecError("its condition depends on data, or on a dynamic dim")
        return self.graph(
            branches["then_branch" if condition.array.all() else "else_branch"], scope
        )
